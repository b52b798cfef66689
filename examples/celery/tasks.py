"""A task that takes a while. Only the worker's main process may get TERM: sent to
a pool process, it would kill the task."""

import time

from celery import Celery

app = Celery("tasks", broker="redis://127.0.0.1:6379")
# A worker takes one task at a time, and redis keeps it until it is done.
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=1)


def note(event: str) -> None:
    with open("events", "a") as events:
        print(event, file=events)


@app.task
def work(name: str, seconds: float) -> None:
    note(f"{name} began")
    time.sleep(seconds)
    note(f"{name} done")
