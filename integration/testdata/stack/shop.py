"""A web app whose /order takes two seconds, and then writes to its database."""

import os
import time
from typing import Callable, Iterable


def store() -> None:
    if "DATABASE" not in os.environ:
        import redis

        redis.Redis().set("order", "paid-in-full")
        return
    import psycopg2

    with psycopg2.connect(os.environ["DATABASE"]) as connection:
        connection.cursor().execute("insert into orders values ('paid-in-full')")


def app(environ: dict[str, str], start_response: Callable[..., object]) -> Iterable[bytes]:
    if environ["PATH_INFO"] == "/order":
        with open("events", "a") as events:
            events.write("request began\n")
        time.sleep(2)
        store()
    start_response("200 OK", [])
    return [b"thanks"]
