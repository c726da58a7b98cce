"""goal-on's ledger receipt: one POST whenever a goal's status or its count of rounds changes. None is repeated."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit
lazy from http.client import HTTPConnection, HTTPSConnection

import msgspec

from goald.daemon.host import Host
from goald.daemon.logs import log
from goald.domain.base import Event
from goald.domain.goals.events import AttemptEnded, StatusChanged, TurnEnded
from goald.domain.goals.limits import ROUNDS_BACKSTOP
from goald.domain.goals.state import Goal
from goald.errors import GoaldError
from goald.settings import load_settings
from goald.text import one_line

RECEIPT_S_MAX = 1.5
RECEIPTS_QUEUED_MAX = 256
_MAY_CHANGE_IT = frozenset({AttemptEnded, StatusChanged, TurnEnded})
_GOAL_ON_STATUSES = {
    "draft": "PENDING-APPROVAL",
    "paused": "NEEDS-DECISION",
    "needs-decision": "NEEDS-DECISION",
    "done": "DONE",
    "failed": "FAILED",
    "cancelled": "CLEARED",
    "superseded": "CLEARED",
}


class _Post(NamedTuple):
    url: str
    headers: dict[str, str]
    body: bytes


class Receipts:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._queue: asyncio.Queue[_Post] = asyncio.Queue(RECEIPTS_QUEUED_MAX)
        self._last = {goal.stream: _standing(goal) for goal in host.world.unfinished(Goal)}
        host.commits.listeners.append(self._on_events)

    def _on_events(self, events: list[Event]) -> None:
        """At once, since the goal's environment goes when it has ended."""
        for stream in dict.fromkeys(event.stream for event in events if type(event) in _MAY_CHANGE_IT):
            goal = self._host.world[stream]
            if isinstance(goal, Goal) and self._last.get(stream, ("ACTIVE", 0)) != _standing(goal):
                self._last[stream] = _standing(goal)
                with contextlib.suppress(asyncio.QueueFull, GoaldError):
                    for post in self._posts(goal):
                        self._queue.put_nowait(post)
                for ended in self._last.keys() - self._host.world.subjects.keys():
                    del self._last[ended]

    def _posts(self, goal: Goal) -> Iterator[_Post]:
        env = self._host.layout.env_if_kept(goal.stream)
        if (receiver := env.get("HIVE_RECEIVER_URL")) and (token := env.get("HIVE_HOOK_TOKEN")):
            session = goal.session.session if goal.session else goal.id
            headers = {"x-hive-token": token, "x-hive-session": env.get("HIVE_SESSION_ID") or session}
            yield _Post(f"{receiver.rstrip('/')}/ledger", headers, _receipt(goal, session))
        if url := load_settings().notify.receipt_url:
            yield _Post(url, {}, _receipt(goal, goal.id))

    async def run(self) -> None:
        while True:
            post = await self._queue.get()
            try:
                await asyncio.wait_for(asyncio.to_thread(_send, post), RECEIPT_S_MAX)
            except Exception as error:  # Not in its own words, which may quote the token.
                cause = error.message if isinstance(error, GoaldError) else type(error).__name__
                log().warning("receipt_not_sent", cause=cause)
            finally:
                self._queue.task_done()

    async def finish(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._queue.join(), RECEIPT_S_MAX)


def _standing(goal: Goal) -> tuple[str, int]:
    return _GOAL_ON_STATUSES.get(goal.status, "ACTIVE"), goal.rounds


def _receipt(goal: Goal, name: str) -> bytes:
    (status, used), budget = _standing(goal), goal.budget.rounds or ROUNDS_BACKSTOP
    body = f"{goal.id} is {status} after {used} of {budget} rounds: {one_line(goal.contract.title)}"
    meta = {"goal": name, "status": status, "turns_used": used, "turn_budget": budget}
    return msgspec.json.encode({"kind": "event", "body": body, "meta": meta})


def _send(post: _Post) -> None:
    """Not with urllib, which would follow a redirect and take the token along."""
    url = urlsplit(post.url)
    connect = {"http": HTTPConnection, "https": HTTPSConnection}[url.scheme]
    with contextlib.closing(connect(url.netloc, timeout=RECEIPT_S_MAX)) as connection:
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        connection.request("POST", target, post.body, {"content-type": "application/json", **post.headers})
        if (status := connection.getresponse().status) >= 300:
            raise GoaldError("receipt-refused", f"The receiver answered {status}.")
