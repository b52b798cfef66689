"""A server whose requests take a while, and which finishes them on TERM."""

import os
import signal
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/work":
            print("working", flush=True)
            time.sleep(float(os.environ.get("WORK_SECONDS", "0.3")))
        body = f"done by {socket.gethostname()}\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    daemon_threads = False  # So closing waits for in-flight requests.
    request_queue_size = 64


with Server(("", 8000), Handler) as server:
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.shutdown).start())
    server.serve_forever()
