"""Writes a locked contract back to the owner's file."""

import contextlib
import hashlib
import stat
from pathlib import Path

from goald.daemon.host import Host
from goald.domain.goals.state import Goal
from goald.errors import Refused
from goald.files import replace_file


def settle_on_disk(host: Host, goal: Goal, expected: str, *, restore: bool) -> None:
    source = Path(goal.source or "")
    content = source.read_bytes() if source.is_file() else None
    if content is not None and hashlib.sha256(content).hexdigest() not in (expected, goal.locked.lock):
        message = f"{source} has changed again since this was put to you."
        raise Refused("file-changed", message, f"Run goalctl verify {goal.id} to see the new difference.")
    if restore:
        host.blobs.put(content or b"", durable=True)  # Under the hash that the decision's event names.
        _write_source(host, goal)


def _write_source(host: Host, goal: Goal) -> None:
    source = Path(goal.source or "")
    if source.parent.resolve() != source.parent:
        raise Refused("moved-contract", f"{source.parent} has become a link, so goald will not write there.")
    source.parent.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(source.stat().st_mode) if source.is_file() else 0o644
    replace_file(source, host.blobs.get(goal.locked.lock), durable=True, mode=mode)


def update_source(host: Host, stream: str, lock_before: str) -> None:
    """After an amendment the contract's file follows, unless it holds something that goald has not kept."""
    goal = host.goal(stream)
    if goal.source is None or goal.locked.lock == lock_before:
        return
    same_format = bool(goal.earlier) and goal.earlier[-1].format == goal.locked.format
    with contextlib.suppress(OSError, Refused):
        untouched = hashlib.sha256(Path(goal.source).read_bytes()).hexdigest() == lock_before
        if untouched and (same_format or not goal.earlier):
            _write_source(host, goal)
