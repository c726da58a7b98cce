"""Live progress on stderr, while a command waits for work to stop. Closing the terminal only detaches from it."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Mapping
from typing import Any

from goald.cli.event_text import describe, subject_of
from goald.cli.output import indented, is_terminal, print_json, say, styled
from goald.cli.status_text import show_status, spend_text
from goald.client import Client
from goald.errors import Invalid, Refused
from goald.text import encodable, one_line
from goald.units import local_time

_TOLD = ("attempt.", "contract.", "budget.warned", "owner.steered", "plan.step", "decision.closed", "wave.")


class _LiveLine:
    """On a terminal, a last line that keeps the time and shows what is going on. Elsewhere, a line for each change."""

    def __init__(self) -> None:
        self._view: Mapping[str, Any] | None = None
        self._activity = ""
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._on_terminal = is_terminal(sys.stderr)
        if self._on_terminal:
            threading.Thread(target=self._tick, daemon=True).start()

    def _tick(self) -> None:
        while not self._closed.wait(1):
            with self._lock:
                self._draw()

    def _draw(self) -> None:
        text = ""
        if view := self._view:
            text = f"{view['status']} | {view['progress']} | {spend_text(view)} | {view.get('activity', '')}"
        if self._on_terminal:
            width = max(os.get_terminal_size(sys.stderr.fileno()).columns, 20)
            # Wrapping is off while it is drawn, since wide characters would spill onto a second line.
            sys.stderr.write(f"\r\x1b[K\x1b[?7l{encodable(one_line(text, width - 1), sys.stderr.encoding)}\x1b[?7h")
            sys.stderr.flush()

    def update(self, events: list[Mapping[str, Any]], view: Mapping[str, Any]) -> None:
        with self._lock:
            self._view = None
            self._draw()
            for event in events:
                _tell(event, view)
            activity = view.get("activity", "")
            if not self._on_terminal and activity not in ("", self._activity) and view["status"] == "running":
                say(f"{'':9}  {one_line(activity, 160)}")
            self._view, self._activity = view, activity
            self._draw()

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            self._view = None
            self._draw()


def _tell(event: Mapping[str, Any], view: Mapping[str, Any]) -> None:
    subject = "" if event["stream"] == view["stream"] else f"{subject_of(event)}: "
    lead = styled(f"{local_time(event['at'], '%H:%M:%S')} {subject}", "dim")
    kind = event["type"]
    if kind in ("verification.finished", "wave.verified") and not subject and not event["verdict"].get("void"):
        _tell_verdict(lead, event["verdict"])
    elif kind == "verification.judged" and event["outcome"] == "refused":
        say(lead, styled("refused", "refused"), f": not proved ({one_line(', '.join(event.get('criteria', ())))})")
    elif kind.endswith(".status") and event["status"] not in ("queued", "running", "verifying"):
        until = f", until {local_time(event['until'])}" if event.get("until") else ""
        if subject or event["status"] == "waiting":
            say(lead, styled(describe(event) + until, event["status"]))
    elif kind.startswith(_TOLD) and not kind.endswith(("stop-requested", ".status")):
        say(lead, styled(describe(event), "bold" if kind == "attempt.started" else "plain"))
        for notice in event.get("notices", ()):
            say(lead, one_line(notice, 500))


def _tell_verdict(lead: str, verdict: Mapping[str, Any]) -> None:
    title = "first run" if verdict["scope"] == "first" else "host check"
    for result in verdict.get("results", ()):
        say(lead, f"{title}: {one_line(result['criterion'])} ", styled("pass" if result["passed"] else "fail"))
        if not result["passed"] and result.get("detail", "").strip():
            say(styled(indented(result["detail"], " " * 11 + "| ", 8), "dim"))
    for finding in verdict.get("findings", ()):
        say(lead, f"{finding['kind']}: {one_line(finding['message'], 500)}")


def follow(args: argparse.Namespace, client: Client, view: Mapping[str, Any], cursor: int) -> int:
    """Until the work is at rest. Ctrl-C pauses it."""
    stream, live = view["stream"], _LiveLine()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A script's background job starts with it ignored.
    try:
        while True:
            page = client.call("events", goal=stream, cursor=cursor, wait=True, activity=view.get("activity", ""))
            view, cursor = page["status"], page["cursor"]
            live.update(page["events"], view)
            if view["at_rest"] and not page["more"]:
                break
    except KeyboardInterrupt:
        live.close()
        view = pause_for_interrupt(client, stream)
    finally:
        live.close()
    return conclude(args, view)


def pause_for_interrupt(client: Client, stream: str) -> Mapping[str, Any]:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A second Ctrl-C must not leave the agent running.
    try:
        view: Mapping[str, Any] = client.call("pause", goal=stream)
    except Refused:
        view = client.call("wait", goal=stream)
    if view["status"] == "paused":
        say(f"Paused. Go on with: goalctl resume {view['id']}")
    return view


def conclude(args: argparse.Namespace, view: Mapping[str, Any]) -> int:
    if view["status"] == "failed" and view["reason"] == "start":
        raise Invalid("cannot-start", f"{view['id']} did not start: {view['detail']}")
    (print_json if args.json else show_status)(view)
    return int(view["exit"])
