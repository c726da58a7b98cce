"""`doctor`: checks everything that goald relies on, and repairs a damaged log. It needs no daemon."""

import argparse
import contextlib
import os
from collections import Counter
from pathlib import Path
from typing import Any

from goald import service_manager
from goald.autostart import lock_home
from goald.cli import health
from goald.cli.daemon import shut_down
from goald.cli.health import Check, check
from goald.cli.output import print_json, show, styled
from goald.client import Client
from goald.daemon.layout import Layout
from goald.domain.base import World
from goald.errors import GoaldError, Refused
from goald.journal.log import Damaged
from goald.journal.repair import Lost, Salvage, verify
from goald.text import count
lazy from goald.cli.hook_health import agent_checks
lazy from goald.daemon.service.recovery import recover

ANSWER_S_MAX = 10
_STYLES = {"pass": "pass", "warn": "stale", "fail": "fail"}


def add_doctor_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="count warnings as faults")
    parser.add_argument("--repair", action="store_true", help="salvage a damaged log, keeping the damaged bytes")
    parser.epilog = "It exits with 1 if it finds a fault. Without --repair it changes nothing, and starts no daemon."


def doctor(args: argparse.Namespace) -> int:
    if "GOALD_SOCKET" in os.environ:
        raise Refused("owner-only", "Only the owner may use doctor.", "An agent cannot see the state that it checks.")
    with Client(autostart=False, timeout_s=ANSWER_S_MAX) as client:
        layout = Layout(Path(client.home))
        log, world, loss = _examine_log(layout)
        if args.repair and loss:
            loss = _repair(layout, client)
            log, world, _ = _examine_log(layout)
        checks: list[Any] = [
            log,
            *health.state_checks(layout, world),
            *health.settings_checks(layout),
            health.git_check(),
            *health.protection_checks(layout),
            *health.service_checks(client.home),
            health.daemon_check(client),
            *agent_checks(client, Path.cwd()),
        ]
    totals = Counter(found["status"] for found in checks)
    ok = not (totals["fail"] or (args.strict and totals["warn"]))
    if args.json:
        summary = {"passed": totals["pass"], "warned": totals["warn"], "failed": totals["fail"]}
        print_json(
            {"ok": ok, "strict": args.strict, "home": client.home, "checks": checks, "summary": summary, "repair": loss}
        )
    else:
        _show_checks(checks)
        show(f"\n{totals['pass']} passed, {count(totals['warn'], 'warning')}, {count(totals['fail'], 'fault')}.")
        if loss:
            _show_loss(loss)
    return 0 if ok else 1


def _examine_log(layout: Layout) -> tuple[Check, World | None, dict[str, Any] | None]:
    """With the state, if the log is sound; or with what a repair would lose."""
    folder = layout.home / "log"
    try:
        if not folder.exists():
            return check("log", "pass", "Nothing is on record yet."), None, None
        found = verify(folder)
    except OSError as error:
        return check("log", "fail", f"It cannot be read: {error}", "Mend its permissions, or the disk."), None, None
    except Damaged as damage:
        salvage = Salvage(folder)
        try:
            salvage.survey()
        except Refused as refusal:
            return check("log", "fail", refusal.message, refusal.hint), None, None
        fix = "Restore that file from a backup, or run goalctl doctor --repair"
        return check("log", "fail", damage.message, fix), None, _loss_view(salvage, None)
    message = f"All {count(found.events, 'event')} verified: checksums, order and replay."
    if found.torn_bytes and not _is_in_use(layout):
        message += f" The last {count(found.torn_bytes, 'byte')} are a torn write, which was never acknowledged."
        return check("log", "warn", message, "The daemon sets them aside when it starts."), found.world, None
    return check("log", "pass", message), found.world, None


def _is_in_use(layout: Layout) -> bool:
    lock = lock_home(layout.home)
    if lock is not None:
        os.close(lock)
    return lock is None


def _repair(layout: Layout, client: Client) -> dict[str, Any]:
    with contextlib.suppress(GoaldError):  # The lock is what counts.
        shut_down(client)
    lock = lock_home(layout.home)
    if lock is None:
        raise Refused("daemon-running", "A daemon still uses the log.", "Stop it with goalctl daemon stop, or kill.")
    try:
        salvage, kept = recover(layout)
    except OSError as error:
        raise GoaldError(
            "not-repaired", f"The repair did not finish: {error}", "Mend that, and run it again."
        ) from None
    finally:
        os.close(lock)
    if service_manager.has_user_units(client.home):
        service_manager.systemctl("--user", "reset-failed", service_manager.SERVICE)
    return _loss_view(salvage, kept)


def _loss_view(salvage: Salvage, kept: Path | None) -> dict[str, Any]:
    return {
        "done": kept is not None,
        "kept": kept and str(kept),
        "damaged_lines": salvage.damaged_lines,
        "unreadable": [{"first": gap.start, "last": gap[-1]} for gap in salvage.unreadable],
        "lost": [_lost_view(stream, lost) for stream, lost in salvage.lost.items()],
    }


def _lost_view(stream: str, lost: Lost) -> dict[str, Any]:
    subject = lost.subject
    return {
        "id": subject.id if subject else stream.rpartition(".")[0],
        "stream": stream,
        "project": subject and subject.project,
        "from_event": lost.from_seq,
        "extent": "all" if subject is None else "rest" if lost.is_cut else "some",
        "events": dict(lost.types),
    }


def _show_checks(checks: list[Check]) -> None:
    width = max(len(found["name"]) for found in checks) + 2
    for found in checks:
        show(styled(found["status"], _STYLES[found["status"]]), f"  {found['name']:<{width}}{found['message']}")
        if found["fix"]:
            show(" " * (width + 6), styled(found["fix"], "dim"))


def _show_loss(loss: dict[str, Any]) -> None:
    show("\nThe repair has lost:" if loss["done"] else "\nA repair would lose:")
    for gap in loss["unreadable"]:
        numbers = f"event {gap['first']}" if gap["first"] == gap["last"] else f"events {gap['first']} to {gap['last']}"
        show(f"  {numbers}, which cannot be read")
    for lost in loss["lost"]:
        extent = {
            "all": "its whole record",
            "rest": f"its record from event {lost['from_event']} on, so it is paused there unless it had stopped",
            "some": "only these",
        }[lost["extent"]]
        events = ", ".join(f"{number} {name}" for name, number in lost["events"].items()) or "no readable event"
        show(f"  of {lost['id']}", f" in {lost['project']}" if lost["project"] else "", f", {extent}: {events}")
    if not loss["unreadable"] and not loss["lost"]:
        show(f"  no event, only stray bytes in {count(loss['damaged_lines'], 'line')}")
    if loss["done"]:
        show(f"The files as they were are in {loss['kept']}. No branch or workspace was touched.")
    else:
        show("It keeps the damaged files, and touches no branch or workspace.")
