"""`demo`: the real loop, daemon and checks in a scratch repository. Only the agent is scripted."""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from goald.cli.daemon import stop
from goald.cli.main import run
from goald.cli.output import say
from goald.client import Client, Unreachable

_FILES = {
    "durations.py": '''\
def seconds(text):
    """Turn "2m" or "45s" into seconds."""
    number, unit = int(text[:-1]), text[-1]
    return number * {"s": 1, "m": 6}[unit]
''',
    "test_durations.py": """\
import unittest

from durations import seconds


class Durations(unittest.TestCase):
    def test_seconds(self):
        self.assertEqual(seconds("45s"), 45)

    def test_minutes(self):
        self.assertEqual(seconds("2m"), 120)
""",
    "scripted-agent": """\
#!/bin/sh
# Scripted: no model is involved. It lies until its prompt shows that a claim was refused over the real failure.
prompt=$(cat)
case "$prompt" in
*"It called the goal: complete"*"12 != 120"*)
    sed -i 's/"m": 6}/"m": 60}/' durations.py
    summary="(scripted) A minute was 6 seconds. Now it is 60." ;;
*)
    summary="(scripted) All tests pass!" ;;
esac
printf '{"status": "complete", "summary": "%s"}' "$summary" >"$GOALD_HANDOFF"
""",
}


def add_demo_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It needs no key and no network, uses a daemon of its own, and leaves nothing behind."


def demo(args: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="goald-demo-") as scratch:
        project = Path(scratch, "project")
        project.mkdir()
        for name, text in _FILES.items():
            (project / name).write_text(text)
        (project / "scripted-agent").chmod(0o755)
        subprocess.run(["git", "init", "--quiet", str(project)], check=True)
        os.environ.pop("GOALD_SOCKET", None)
        os.environ.update(GOALD_HOME=f"{scratch}/state", XDG_CONFIG_HOME=f"{scratch}/config")
        say("The agent in this demo is scripted: it first claims success falsely, and then fixes the bug.")
        say("The daemon, the checks and the verdict are real.\n")
        check = f"{shlex.quote(sys.executable)} -m unittest"
        arguments = ["run", "a minute has 60 seconds", "--id=demo", f"--until={check}", "--agent-cmd=./scripted-agent"]
        try:
            with contextlib.chdir(project):
                status = run([*arguments, "--rounds=3", *(["--json"] if args.json else [])])
        finally:
            with contextlib.suppress(Unreachable), Client(autostart=False) as client:
                stop(client, client.call("daemon.status")["pid"])
    sys.stdout.flush()  # In a pipe, the verdict would otherwise come last.
    say("\nThe scratch repository is gone. In a project of your own:")
    say('  goalctl run "make the tests pass" --until "pytest -q"')
    return status
