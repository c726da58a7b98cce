"""A machine of its own for each test: a scratch home, the real goalctl and the real daemon. Agents are scripted."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from goald import pidfds
from goald.client import Client, Unreachable
from goald.execution.sandbox import find_bwrap
from tests.support.repos import make_repo

BIN = Path(sys.executable).parent
DEADLINE_S = 90
AGENT_CLIS = {"claude", "codex", "opencode", "gemini"}
CLAIM = """echo '{"status": "complete", "summary": "scripted claim"}' >"$GOALD_HANDOFF\""""

needs_sandbox = pytest.mark.skipif(find_bwrap(os.environ) is None, reason="bubblewrap does not work here")


def wait_for(condition, what="the condition", deadline_s=DEADLINE_S):
    deadline = time.monotonic() + deadline_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def link_tools(folder):
    """A PATH with the system's programs but no agent CLI, so that no test can discover one."""
    folder.mkdir()
    programs = {path.name: path for source in ("/bin", "/usr/bin") for path in Path(source).iterdir()}
    programs |= {name: Path(found) for name in ("git", "bwrap", "node", "npm", "npx") if (found := shutil.which(name))}
    for name, path in programs.items():
        if name not in AGENT_CLIS:
            (folder / name).symlink_to(path)
    return folder


class Host:
    def __init__(self, root, tools):
        self.root = root
        self.home = root / "state"
        self.project = root / "project"
        self.shared = root / "shared"  # Agents may write here, given `--writable`; it is $SHARED to them.
        self.shared.mkdir()
        (root / "user").mkdir()
        self.env = {
            "PATH": f"{BIN}:{tools}",
            "HOME": str(root / "user"),
            "GOALD_HOME": str(self.home),
            "SHARED": str(self.shared),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self._started = []

    def repo(self, files=None):
        return make_repo(self.project, files or {"value.txt": "broken\n"})

    def settings(self, text):
        path = self.root / "user/.config/goald/config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def spawn(self, *arguments, cwd=None, env=None, program="goalctl", **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        cwd = cwd or (self.project if self.project.exists() else self.root)
        # As from a terminal, also where the tests themselves run under nohup.
        command = ["/usr/bin/env", "--default-signal=HUP", BIN / program, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=cwd, env=self.env | (env or {}), text=True, **options)
        self._started.append(process)
        return process

    def ctl(self, *arguments, expect=0, stdin=None, timeout=DEADLINE_S, **options):
        """Runs goalctl to its end. `expect` is its exit status; None for any."""
        process = self.spawn(*arguments, stdin=subprocess.PIPE, **options)
        stdout, stderr = process.communicate(stdin, timeout=timeout)
        assert "Traceback (most recent call last)" not in stderr, stderr
        assert expect in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self.ctl(*arguments, "--json", **options).stdout)

    def run(self, agent, *arguments, until="grep -q fixed value.txt", goal_id="g", **options):
        """`goalctl run` with a scripted agent. Returns the final status."""
        flags = ("--id", goal_id, "--until", until, "--agent-cmd", agent, "--writable", self.shared)
        return self.json("run", "make it pass", *flags, *arguments, **options)

    def status(self, goal_id="g"):
        return self.json("status", goal_id)

    def until_status(self, wanted, goal_id="g"):
        return wait_for(lambda: (status := self.status(goal_id))["status"] == wanted and status, wanted)

    def events(self, goal_id="g", event_type=None):
        events = map(json.loads, self.ctl("log", goal_id, "--json").stdout.splitlines())
        return [event for event in events if event_type in (None, event["type"])]

    def client(self):
        """For a daemon that is already running."""
        return Client(str(self.home), autostart=False, timeout_s=DEADLINE_S)

    def daemon_pid(self):
        with contextlib.suppress(Unreachable), self.client() as client:
            return client.call("daemon.status")["pid"]
        return None

    def kill_daemon(self):
        if pid := self.daemon_pid():
            end_process(pid, signal.SIGKILL)

    @staticmethod
    def can_lock(path):
        """Shows that every process which held this file's lock has gone, also inside a sandbox."""
        return subprocess.run(["flock", "--nonblock", path, "true"], check=False).returncode == 0

    def keepers(self):
        """The pids of this home's running keepers."""
        found = []
        for entry in Path("/proc").iterdir():
            with contextlib.suppress(OSError):
                if entry.name.isdigit() and os.readlink(entry / "fd/3").startswith(f"{self.home}/jobs/"):
                    found += [int(entry.name)] if b"keeper.main()" in (entry / "cmdline").read_bytes() else []
        return found

    def close(self):
        for process in self._started:
            if process.poll() is None:
                process.kill()
                process.communicate()
        self.kill_daemon()
        for pid in self.keepers():
            end_process(pid, signal.SIGTERM)
        log = self.home / "daemon.log"
        assert "Traceback" not in (log.read_text() if log.exists() else ""), log.read_text()


def end_process(pid, number):
    with contextlib.suppress(ProcessLookupError), open(pidfds.open_process(pid), "rb") as process:
        pidfds.send_signal(process.fileno(), number)
        assert select.select([process], [], [], DEADLINE_S)[0]
