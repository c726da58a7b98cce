import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


class Receiver(ThreadingHTTPServer):
    """A webhook on loopback. It keeps what it accepts, and can be made to refuse or to hang."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.posts, self.tries, self.status = [], 0, 200
        self.answers = threading.Event()
        self.answers.set()

    def titles(self):
        return [post.json["title"] for post in self.posts]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        self.server.tries += 1
        self.server.answers.wait()
        if status == 200:
            self.server.posts.append(SimpleNamespace(path=self.path, headers=self.headers, json=json.loads(body)))
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receivers():
    started = []

    def start():
        started.append(server := Receiver())
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return server

    yield start
    for server in started:
        server.answers.set()
        server.shutdown()
        server.server_close()
