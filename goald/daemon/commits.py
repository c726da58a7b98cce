"""The commit loop: the only writer of the log.

All commands that arrive in one turn of the event loop are decided, staged and made durable under one fsync, with no
await in between. So nothing can read, answer or act on an event before it is durable.
"""

import asyncio
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from goald.daemon.logs import log
from goald.domain.base import HOST, Event, World
from goald.domain.model import advance
from goald.errors import GoaldError
from goald.journal.index import Applied
from goald.journal.journal import Journal

ADVANCES_MAX = 100_000
RETRY_S = 1.0


class NotDurable(GoaldError):
    def __init__(self, error: OSError) -> None:
        message = f"The log cannot be written ({error.strerror}), so nothing was recorded."
        super().__init__("not-durable", message, "Free some space or mend the disk, then try again.")


class Transaction:
    """One command. Its events, and all that follow from them, commit together or not at all."""

    def __init__(self, journal: Journal, actor: str, key: str, now: datetime) -> None:
        self.world: World = journal.world
        self.now = now
        self.first: Applied | None = None
        self._journal, self._actor, self._key = journal, actor, key
        self._to_advance: dict[str, None] = {}

    def record(self, stream: str, events: Sequence[Event], actor: str | None = None) -> None:
        if not events:
            self._to_advance[stream] = None
        for event in self._journal.stage(stream, events, actor or self._actor, self.now, self._key):
            self.first = self.first or Applied(event.stream, event.seq)
            if event.inert:
                continue
            self._to_advance[event.stream] = None
            if parent := self.world[event.stream].parent:
                # It goes first, so that a limit of its own can stop the next round.
                self._to_advance.pop(parent, None)
                self._to_advance[parent] = None

    def run_to_rest(self) -> None:
        for _ in range(ADVANCES_MAX):
            if not self._to_advance:
                return
            stream, _ = self._to_advance.popitem()
            if following := advance(self.world[stream], self.world, self.now):
                self.record(stream, following, HOST)
        raise AssertionError(f"{', '.join(self._to_advance)} never came to rest")


class _Pending(NamedTuple):
    decide: Callable[[Transaction], None]
    actor: str
    key: str
    reply: asyncio.Future[Applied | None]


class CommitLoop:
    def __init__(self, journal: Journal, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self.journal = journal
        self.clock = clock
        self.listeners: list[Callable[[list[Event]], None]] = []  # Told of events once they are durable.
        self._pending: list[_Pending] = []

    def commit(
        self, decide: Callable[[Transaction], None], actor: str = HOST, key: str = ""
    ) -> asyncio.Future[Applied | None]:
        """Resolves to the command's first event, also for a repeat of its key; or to None if it recorded nothing."""
        loop = asyncio.get_running_loop()
        if not self._pending:
            loop.call_soon(self._commit_pending)
        self._pending.append(_Pending(decide, actor, key, loop.create_future()))
        return self._pending[-1].reply

    async def insist(self, decide: Callable[[Transaction], None], actor: str = HOST) -> None:
        """For a result that must not be lost: waits out a full disk."""
        while True:
            try:
                await self.commit(decide, actor)
            except NotDurable:
                await asyncio.sleep(RETRY_S)
            else:
                return

    def _commit_pending(self) -> None:
        pending, self._pending = self._pending, []
        outcomes: list[tuple[_Pending, Applied | Exception | None]] = []
        now = self.clock()
        for command in pending:
            outcomes.append((command, self._stage(command, now)))
            if self.journal.command_is_open:
                # It failed half-way. Only a flush takes back what it did to the state.
                self._flush(outcomes)
                outcomes = []
        self._flush(outcomes)

    def _stage(self, command: _Pending, now: datetime) -> Applied | Exception | None:
        try:
            if command.key and (applied := self.journal.applied(command.key)):
                return applied
            transaction = Transaction(self.journal, command.actor, command.key, now)
            command.decide(transaction)
            transaction.run_to_rest()
        except Exception as error:
            return error
        self.journal.end_command()
        return transaction.first

    def _flush(self, outcomes: list[tuple[_Pending, Applied | Exception | None]]) -> None:
        try:
            events = self.journal.flush()
        except OSError as error:
            log().error("log_write_failed", cause=str(error))
            events, outcomes = [], [(command, NotDurable(error)) for command, _ in outcomes]
        for command, outcome in outcomes:
            if command.reply.cancelled():
                continue
            if isinstance(outcome, Exception):
                command.reply.set_exception(outcome)
            else:
                command.reply.set_result(outcome)
        for listener in self.listeners if events else ():
            try:
                listener(events)
            except Exception:
                log().exception("listener_failed")
        self.journal.snapshot_if_due()
