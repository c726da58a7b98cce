"""The statuses of a goal and the one table of moves between them.

A goal is active, stopped or final. It stops only for the owner, and only the owner moves it on. A stopped goal can
still become `done`, because the owner may fix the last thing by hand and ask for verification.
"""

from typing import Literal

Status = Literal[
    "draft",
    "queued",
    "running",
    "waiting",
    "verifying",
    "paused",
    "needs-decision",
    "done",
    "failed",
    "cancelled",
    "superseded",
]

WORKING: frozenset[Status] = frozenset({"running", "waiting", "verifying"})
ACTIVE: frozenset[Status] = WORKING | {"queued"}
STOPPED: frozenset[Status] = frozenset({"paused", "needs-decision"})
GIVEN_UP: frozenset[Status] = frozenset({"failed", "cancelled", "superseded"})
FINAL: frozenset[Status] = GIVEN_UP | {"done"}

TRANSITIONS: dict[Status, frozenset[Status]] = {
    "draft": GIVEN_UP | {"queued"},
    "queued": GIVEN_UP | STOPPED | WORKING,
    "running": GIVEN_UP | STOPPED | ACTIVE,
    "waiting": GIVEN_UP | STOPPED | ACTIVE,
    "verifying": FINAL | STOPPED | ACTIVE,
    "paused": FINAL | STOPPED | {"queued"},
    "needs-decision": FINAL | STOPPED | {"queued"},
    "done": frozenset(),
    "failed": frozenset(),
    "cancelled": frozenset(),
    "superseded": frozenset(),
}


def require_transition(before: Status, after: Status) -> None:
    if after not in TRANSITIONS[before]:
        raise AssertionError(f"the lifecycle has no move from {before} to {after}")


def exit_status(status: Status) -> int:
    """What `run`, `wait` and their like exit with."""
    if status == "done":
        return 0
    if status in GIVEN_UP:
        return 40
    return 10 if status in ACTIVE else 20
