"""Calls hooks as the owner's own script would, or from a process that stands in for an agent CLI."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

from goald.home import SOCKET_NAME, SocketAddress

CHECK = "grep -q fixed value.txt || { echo the value is still $(cat value.txt); exit 1; }"
DRAFT = "goalctl start 'fix it' --id g --until 'grep -q fixed value.txt' --no-review --json"
CONTRACT = """\
schema: goal/v1
id: g
title: Fix the value
intent: Fix the value.
outcome: The value and its copy are fixed
non_goals: [Any other file]
constraints: [Keep the file in ASCII, Add no dependency]
protect: [golden/**]
criteria:
  - {id: C1, statement: The readme is there, check: {kind: file, path: README}}
  - {id: C2, statement: The value is fixed, check: {kind: contains, path: value.txt, text: fixed}}
  - {id: C3, statement: The copy is fixed, check: {kind: contains, path: copy.txt, text: fixed}}
"""
FILES = {"value.txt": "broken\n", "README": "", "golden/out.txt": "1\n", "src/a.txt": "", "goal.yaml": CONTRACT}


def start(host, *flags, until=CHECK):
    host.repo()
    return host.json(
        "start", "fix it", "--id", "g", "--until", until, "--session", "A", "--writable", host.shared, *flags
    )


def start_contract(host, text=CONTRACT):
    host.repo(FILES | {"goal.yaml": text})
    return host.json("start", "goal.yaml", "--session", "A")


def payload(host, session="A", **fields):
    return json.dumps({"session_id": session, "cwd": str(host.project), **fields}, default=str)


def hook(host, event, session="A", harness="claude", **fields):
    done = host.ctl("hook", harness, event, stdin=payload(host, session, **fields), cwd=fields.get("cwd"))
    return json.loads(done.stdout or "{}")


def begin_hook(host, event, session="A"):
    """Returns a function that waits for the answer."""
    process = host.spawn("hook", "claude", event, stdin=subprocess.PIPE)
    process.stdin.write(payload(host, session))
    process.stdin.close()
    process.stdin = None
    return process, lambda: json.loads(process.communicate(timeout=90)[0] or "{}")


def context(answer):
    return answer["hookSpecificOutput"]["additionalContext"]


def status(host, goal="g"):
    with host.client() as client:
        return client.call("status", goal=goal, cwd=str(host.project))


def add_notes(host, notes, goal="g"):
    """Many at a time, so that they share their writes to disk."""
    with socket.socket(socket.AF_UNIX) as connection, SocketAddress(str(host.home / SOCKET_NAME)) as address:
        connection.connect(address)
        answers = connection.makefile("rb")
        for first in range(0, len(notes), 100):
            params = [{"goal": goal, "type": kind, "text": text} for kind, text in notes[first : first + 100]]
            connection.sendall(
                "".join(json.dumps({"id": 1, "method": "note", "params": p}) + "\n" for p in params).encode()
            )
            assert all("result" in json.loads(answers.readline()) for _ in params)


def reply_in(text):
    return re.search(r"accept goal d\d+", text)[0]


class StandIn:
    def __init__(self, host, session="A", harness="codex"):
        self.host, self.session, self.harness = host, session, harness
        script = Path(__file__).with_name("stand_in.py")
        self.process = host.spawn("-IS", script, program=Path(sys.executable).name, stdin=subprocess.PIPE)

    def _order(self, **order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return subprocess.CompletedProcess(order, *json.loads(self.process.stdout.readline()))

    def hook(self, event, **fields):
        done = self._order(
            command=f"goalctl hook {self.harness} {event}", stdin=payload(self.host, self.session, **fields)
        )
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout or "{}")

    def shell(self, command, announce=False):
        if announce:
            self.hook("pre-tool", tool_name="Bash", tool_input={"command": "./script"})
        return self._order(command=command)

    def feed(self, command, stdin):
        return self._order(command=command, stdin=stdin)

    def exit(self):
        self.process.communicate(timeout=30)


def running_cli(host, session="A", harness="codex"):
    cli = StandIn(host, session, harness)
    cli.hook("session-start", source="startup")
    return cli
