"""`doctor`'s checks of the agent CLIs, their hooks and the checkpoints."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from goald.cli.install import own_goalctl, project_around
from goald.client import Client
from goald.errors import GoaldError
from goald.sessions.traces import fired_path
from goald.text import count, one_line
from goald.units import format_duration
from goald_adapters.hooks.dialects import DIALECTS
from goald_adapters.install.harnesses import HARNESSES, Harness

PROBE_TIMEOUT_S = 20


def agent_checks(client: Client, cwd: str | os.PathLike[str]) -> list[dict[str, Any]]:
    checks = [_agent_clis()]
    for name, kind in HARNESSES.items():
        for harness in (kind(project_around(os.fspath(cwd))), kind(None)):
            try:
                checks += _hooks(client.home, harness)
            except GoaldError as error:
                checks.append(_check(f"{name} hooks", "warn", error.message, "Correct the file."))
    if len(checks) == 1:
        message = "None are installed. Only goals inside your own agent's session need them: goalctl install HARNESS."
        checks.append(_check("hooks", "pass", message))
    return checks + _sessions(client, os.fspath(cwd))


def _check(name: str, status: str, message: str, fix: str = "") -> dict[str, Any]:
    return {"name": name, "status": status, "message": message, "fix": fix}


def _agent_clis() -> dict[str, Any]:
    if found := [name for name in HARNESSES if shutil.which(name)]:
        return _check("agent CLIs", "pass", f"On the PATH: {', '.join(found)}.")
    fix = f"Install one of {', '.join(HARNESSES)}, or use --agent-cmd."
    return _check("agent CLIs", "warn", "None is on the PATH.", fix)


def _hooks(home: str, harness: Harness) -> list[dict[str, Any]]:
    commands = harness.hook_commands()
    if not commands:
        return []
    name = f"{harness.name} hooks ({'project' if harness.project else 'user'})"
    again = f"Run goalctl install {harness.name}{'' if harness.project else ' --user'}"
    if missing := [event for event in DIALECTS[harness.name].events if event not in commands]:
        return [_check(name, "fail", f"Not installed: {', '.join(missing)}.", again)]
    if obstacle := harness.obstacle():
        return [_check(name, "fail", obstacle, "Remove that setting.")]
    for event, command in commands.items():
        if harness.project and not _is_safe_to_try(command, ["hook", harness.name, event], harness.project):
            return [_check(name, "warn", f"Not tried, since it is this project's own code: {one_line(command)}", again)]
        if fault := _fault_of(command, harness.name, event):
            return [_check(name, "fail", f"The {event} hook, {one_line(command)}, {fault}", again)]
    ages = {event: _age(fired_path(home, harness.name, event)) for event in commands}
    fired = ", ".join(f"{event} {age}" for event, age in ages.items())
    status, fix = ("warn", " ".join(harness.steps_left())) if set(ages.values()) == {"never"} else ("pass", "")
    return [_check(name, status, f"They run. Last fired: {fired}.", fix)]


def _is_safe_to_try(command: str, arguments: list[str], project: Path) -> bool:
    """A project's settings may come from a stranger, and doctor asks for no trust."""
    if command == shlex.join([*own_goalctl(), *arguments]):
        return True
    program = command.removesuffix(f" {shlex.join(arguments)}").strip("'")
    places = (Path(os.path.abspath(program)), Path(os.path.realpath(program)))
    is_outside = program == "goalctl" or not any(place.is_relative_to(project) for place in places)
    return command == shlex.join([program, *arguments]) and Path(program).name == "goalctl" and is_outside


def _fault_of(command: str, harness: str, event: str) -> str | None:
    """Runs the command as its CLI would, but with a bare environment and a state folder of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        payload = json.dumps({"session_id": "doctor", "cwd": scratch})
        env = {"PATH": os.defpath, "HOME": os.path.expanduser("~"), "GOALD_HOME": scratch}
        try:
            done = subprocess.run(
                command,
                shell=True,
                input=payload.encode(),
                cwd=scratch,
                env=env,
                capture_output=True,
                timeout=PROBE_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            return f"gave no answer in {PROBE_TIMEOUT_S} seconds."
        if done.returncode:
            return f"exits with {done.returncode}: {one_line(done.stderr[-300:].decode(errors='replace'), 300)}"
        return None if os.path.exists(fired_path(scratch, harness, event)) else "did not reach goald."


def _age(path: str) -> str:
    try:
        return f"{format_duration(max(time.time() - os.stat(path).st_mtime, 0))} ago"
    except OSError:
        return "never"


def _sessions(client: Client, cwd: str) -> list[dict[str, Any]]:
    try:
        goals = client.call("checkpoint.sizes", cwd=cwd)
    except GoaldError:
        return []  # Another check says that the daemon is out of reach.
    checks = []
    for goal in goals:
        name, sizes = goal["id"], f"{goal['checkpoint_bytes']:,} bytes; context pack {goal['context_bytes']:,} bytes."
        if goal["left_out"]:
            message = f"{sizes} It has no room for {count(goal['left_out'], 'constraint')}."
            fix = f"Merge or retire some: goalctl note {name} --type user_constraint --supersedes NOTE TEXT"
            checks.append(_check(f"checkpoint of {name}", "warn", message, fix))
        else:
            checks.append(_check(f"checkpoint of {name}", "pass", sizes))
        if goal["unattended"]:
            checks.append(_check(f"session of {name}", "warn", goal["unattended"], f"See goalctl status {name}"))
    return checks
