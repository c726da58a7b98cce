"""A headless Chromium, driven through its DevTools pipe. It can resolve no host name."""

import contextlib
import itertools
import json
import shutil
import subprocess

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = ("--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", "--disable-background-networking")


class Tab:
    def __init__(self, process):
        self._process, self._ids, self._session = process, itertools.count(1), {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        self.call("Page.enable")
        self.call("Network.enable")

    def _read(self):
        data = bytearray()
        while (byte := self._process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has gone"
            data += byte
        self.events.append(json.loads(data))
        return self.events[-1]

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._read()).get("id") != request["id"]:
            pass
        return reply["result"]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while self.ask("location.protocol + document.readyState") != "file:complete":
            pass

    def ask(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def requests(self):
        sent = (event for event in self.events if event.get("method") == "Network.requestWillBeSent")
        return [event["params"]["request"]["url"] for event in sent]


@contextlib.contextmanager
def browser(folder):
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null', "sh", CHROMIUM, *_FLAGS, f"--user-data-dir={folder}"]
    command.append("--host-resolver-rules=MAP * ~NOTFOUND")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    # Chromium leaves when its pipe is closed.
    with subprocess.Popen(command, env={"HOME": str(folder), "PATH": "/usr/bin:/bin"}, **pipes) as process:
        yield Tab(process)
