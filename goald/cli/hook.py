"""`hook`: answers an agent CLI's hook. It runs for every tool call, so most calls end without asking the daemon.

Whatever goes wrong, it exits with 0 and lets the agent go on: a CLI takes exit status 2 for a block, for ever.
"""

import json
import os
import sys
import time
lazy import argparse
lazy from typing import Any

from goald.errors import GoaldError
from goald.home import find_home
from goald.sessions import traces
from goald.sessions.registrations import register_hook
from goald_adapters.hooks.dialects import DIALECTS, HOOK_TIMEOUT_S
lazy from goald.client import Client
lazy from goald.sessions.replies import as_reply, decisions_replied_to
lazy from goald_adapters.hooks.edits import edited_paths

EVENTS = ("stop", "session-start", "prompt", "pre-tool")
PAYLOAD_BYTES_MAX = 64 << 20
PATIENCE_S = HOOK_TIMEOUT_S - 60
FIRST_ANSWER_S_MAX = 8
LATER_ANSWER_S_MAX = 45  # The daemon is there, and the checks may be taking all of the machine.


def add_hook_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("harness", choices=tuple(DIALECTS), metavar="HARNESS", help=", ".join(DIALECTS))
    parser.add_argument("event", choices=EVENTS, metavar="EVENT", help=", ".join(EVENTS))
    parser.epilog = "It reads the CLI's JSON on stdin. goalctl install HARNESS sets these hooks up."


def hook(args: argparse.Namespace) -> int:
    print(json.dumps(_answer(args.harness, args.event)))
    return 0


def answered_without_parser(arguments: list[str]) -> bool:
    """The form in which hooks are installed. argparse would add a third to its time."""
    if len(arguments) != 2 or arguments[0] not in DIALECTS or arguments[1] not in EVENTS:
        return False
    if answer := _answer(*arguments):
        print(json.dumps(answer))
    return True


def _answer(harness: str, event: str) -> dict[str, object]:
    try:
        content = sys.stdin.buffer.read(PAYLOAD_BYTES_MAX + 1) if sys.stdin and not sys.stdin.isatty() else b""
        # goald counts and guards its own rounds itself.
        told = {} if "GOALD_SOCKET" in os.environ else _consult(find_home(), harness, event, content)
    except (GoaldError, OSError, ValueError) as error:
        why = f"{error.message} {error.hint}".strip() if isinstance(error, GoaldError) else str(error)
        told = {"notice": f"goald: nothing is enforcing a goal here, and nothing is proved. {why}"}
        print(told["notice"], file=sys.stderr)
    return DIALECTS[harness].answer(event, *(told.get(part, "") for part in ("refusal", "context", "notice")))


def _parsed(content: bytes) -> dict[str, Any]:
    if len(content) > PAYLOAD_BYTES_MAX:
        raise ValueError(f"The hook's input is larger than the limit of {PAYLOAD_BYTES_MAX >> 20} MiB.")
    try:
        payload = json.loads(content)
    except ValueError, RecursionError:
        payload = None
    if not isinstance(payload, dict) or not traces.is_session_id(payload.get("session_id")):
        raise ValueError("The hook needs its CLI's JSON on stdin: an object with a session_id.")
    return payload


def _consult(home: str, harness: str, event: str, content: bytes) -> dict[str, str]:
    payload = _parsed(content)
    session, named = payload["session_id"], payload.get("cwd")
    folder = os.path.abspath(named) if isinstance(named, str) and os.path.isdir(named) else os.getcwd()
    goal = _sign_in(home, harness, event, session, folder)
    params: dict[str, Any] = {"harness": harness, "session": session, "cwd": folder}
    is_needed = bool(goal)
    if event == "session-start":
        params["source"] = str(payload.get("source", "startup"))
    elif event == "prompt":
        typed = "" if payload.get("agent_id") else DIALECTS[harness].typed(str(payload.get("prompt", "")))
        params |= {"reply": as_reply(typed), "always_brief": not DIALECTS[harness].reports_compaction}
        is_needed = is_needed or params["reply"] is not None
    elif event == "pre-tool" and goal:
        params |= _about_tool(payload, content, folder)
    may_have_news = goal == "" if event == "stop" else event == "session-start" and traces.has_bindings(home)
    if not (is_needed or may_have_news):
        return {}
    # A session that comes back to its goal, say after a reboot, needs the daemon. Other hooks must not wait for one.
    starts = bool(goal) and (params.get("source") not in (None, "request") or params.get("reply") is not None)
    try:
        return _ask(home, f"hook.{event}", params, starts=starts)
    except GoaldError:
        if is_needed:
            raise
        return {}


def _sign_in(home: str, harness: str, event: str, session: str, folder: str) -> str | None:
    """The id of the session's goal; empty if that has ended, and None if it has none."""
    try:
        traces.mark_fired(home, harness, event)
        register_hook(home, harness, session, folder, is_start=event == "session-start")
    except OSError as error:  # On a full disk the gate must still hold.
        print(f"goald: cannot register this session: {error}", file=sys.stderr)
    try:
        with open(traces.binding_path(home, session), "rb", buffering=0) as file:
            os.utime(file.fileno())
            return file.read().decode()
    except FileNotFoundError, NotADirectoryError:
        return None


def _about_tool(payload: dict[str, Any], content: bytes, folder: str) -> dict[str, object]:
    paths = edited_paths(str(payload.get("tool_name")), payload.get("tool_input"), folder)
    # The daemon takes only well-formed text, and no glob names such a file.
    paths = [path.encode(errors="replace").decode() for path in paths]
    return {"paths": paths, "replies": decisions_replied_to(content)}


def _ask(home: str, method: str, params: dict[str, Any], *, starts: bool) -> dict[str, str]:
    deadline, timeout_s = time.monotonic() + PATIENCE_S, FIRST_ANSWER_S_MAX
    while True:
        if method in ("hook.stop", "hook.verdict", "hook.accepted"):
            params = {name: params[name] for name in ("harness", "session", "cwd")}
            params["patience_s"] = deadline - time.monotonic()
        with Client(home, autostart=starts, timeout_s=timeout_s) as client:
            told: dict[str, str] = client.call(method, **params)
        if not (method := told.get("again", "")):
            return told
        timeout_s = LATER_ANSWER_S_MAX
