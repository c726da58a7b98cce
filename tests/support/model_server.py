"""A scripted model on loopback, for real agent CLIs. It is no model: it plays back the steps that a test gives it.

    with ScriptedModel() as model:
        model.worker(Say("done"), Shell("echo 1 > a"), Say("fixed"))   # Say ends a turn, so this is two rounds.
        model.reviewer(Say("fine"))
        model.when("agent A2", Say("mine"))                            # For requests that contain this text.

Each request takes one step. A step may be a function from the `Received` request to a step. When a script runs out,
its last `Say` or error repeats. Requests that offer no tools are side calls, and take no step.
"""

import contextlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_dialects import Dialect, dialect_for
from tests.support.model_steps import SUMMARY, Compact, HttpError, Mcp, Read, Say, Shell, Tool, UsageLimit, Write

__all__ = ["Compact", "HttpError", "Mcp", "Read", "Say", "ScriptedModel", "Shell", "Tool", "UsageLimit", "Write"]


@dataclass
class Received:
    dialect: Dialect
    body: dict
    script: str = "side"  # "worker", "reviewer", the text given to `when`, "compaction" or "side".

    @property
    def text(self):
        """Every string in the request: instructions, prompts and tool results."""
        return "\n".join(_strings(self.body))


class ScriptedModel:
    def __init__(self):
        self.requests = []
        self._scripts = {}
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def worker(self, *steps):
        self.when("worker", *steps)

    def reviewer(self, *steps):
        """For requests from a CLI that was started read-only."""
        self.when("reviewer", *steps)

    def when(self, text, *steps):
        with self._lock:
            self._scripts[text] = list(steps)

    def received(self, script="worker"):
        return [request for request in self.requests if request.script == script]

    def answer(self, dialect, body):
        request = Received(dialect, body)
        with self._lock:
            step = self._next_step(request)
            self.requests.append(request)
            number = len(self.requests)
        return dialect.answer(step(request) if callable(step) else step, number)

    def _next_step(self, request):
        if request.dialect.asks_for_summary(request):
            request.script = "compaction"
            return Say(request.dialect.summary.format(SUMMARY))
        if not request.dialect.offers_tools(request.body):
            return Say("scripted side answer")
        role = "reviewer" if request.dialect.is_read_only(request) else "worker"
        text = request.text
        markers = (name for name in self._scripts if name not in ("worker", "reviewer") and name in text)
        request.script = next(markers, role)
        steps = self._scripts.get(request.script)
        if not steps:
            return Say(f"The script for {request.script} has ended.")
        repeats = len(steps) == 1 and isinstance(steps[0], Say | HttpError | UsageLimit)
        return steps[0] if repeats else steps.pop(0)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        dialect = dialect_for(self.path)
        if dialect is None:
            self.send_error(404)
            return
        status, headers, content = self.server.model.answer(dialect, json.loads(body))
        self.send_response(status)
        for name, value in {**headers, "content-length": len(content.encode())}.items():
            self.send_header(name, str(value))
        with contextlib.suppress(ConnectionError):  # The test has stopped the CLI.
            self.end_headers()
            self.wfile.write(content.encode())

    def log_message(self, *_):
        pass


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
