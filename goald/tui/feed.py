"""Keeps a board up to date from the daemon's event stream, and finds the daemon again after a restart."""

import asyncio
from collections import deque
from collections.abc import Callable, Set

from goald.errors import GoaldError
from goald.projections.report.blocks import Data
from goald.tui.board import CHATTER, Board
from goald.tui.connection import Connection

# Events are taken in batches, and the more there are the less often, so a busy daemon costs few frames.
GATHER_S, GATHER_S_MAX, GATHER_S_PER_EVENT = 0.2, 1.0, 0.004
RECONNECT_S = 0.3
HELD_EVENTS_MAX = 5000

# The streams that changed, and those of them in which more than notes and signals did.
Listener = Callable[[Set[str], Set[str]], None]


class Feed:
    def __init__(self, connection: Connection, board: Board, listener: Listener, also: str | None) -> None:
        """`also` is a stream to list however long ago it ended."""
        self._connection, self._board, self._listener = connection, board, listener
        self._held: deque[Data] = deque(maxlen=HELD_EVENTS_MAX)
        self._moved: set[str] = set()  # Streams whose rows are out of date. Chatter changes no row.
        self._activity: dict[str, str] = {}
        self._applying = asyncio.Lock()
        self._also = [also] if also else []

    async def run(self) -> None:
        while True:
            try:
                cursor = await self._open()
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._follow_events(cursor))
                    tasks.create_task(self._follow_activity())
            except* GoaldError as errors:
                self._board.trouble = str(errors.exceptions[0])
                self._listener(set(), set())
            await asyncio.sleep(RECONNECT_S)

    async def _open(self) -> int:
        board, opened = self._board, await self._connection.call("dashboard.open")
        if board.frozen and board.rows:
            self._moved.update(row["stream"] for row in opened["rows"])
            self._held.extend(event for event in opened["events"] if event["seq"] > board.latest_seq)
        else:
            board.rows.clear()
            board.is_disordered = True
            board.changes.clear()
            self._held.clear()
            board.take(opened["rows"], opened["events"])
            board.seq = opened["seq"]
        self._moved.update(self._also)
        board.here, board.latest_seq, board.trouble = opened["project"], opened["seq"], ""
        board.hear()
        self._listener(board.rows.keys(), board.rows.keys())
        return int(opened["cursor"])

    async def _follow_events(self, cursor: int) -> None:
        while True:
            page = await self._connection.call("events", all=True, cursor=cursor, wait=True)
            cursor, events = page["cursor"], page["events"]
            self._held.extend(events)
            self._moved.update(event["stream"] for event in events if not event["type"].startswith(CHATTER))
            self._board.latest_seq = events[-1]["seq"] if events else self._board.latest_seq
            await self.apply()
            if not page["more"]:
                await asyncio.sleep(min(GATHER_S + len(events) * GATHER_S_PER_EVENT, GATHER_S_MAX))

    async def _follow_activity(self) -> None:
        seen = None
        while True:
            reply = await self._connection.call("dashboard.activity", seen=seen)
            seen, self._activity = reply["seen"], reply["activity"]
            await self.apply()
            await asyncio.sleep(GATHER_S)

    async def apply(self) -> None:
        """Shows what has arrived, unless the view is frozen."""
        board = self._board
        board.hear()
        async with self._applying:
            if board.frozen:
                self._listener(set(), set())
                return
            streams, events, seq = list(self._moved), list(self._held), board.latest_seq
            self._moved.clear()
            self._held.clear()
            rows = await self._connection.call("dashboard.rows", streams=streams) if streams else []
            board.take(rows, events)
            board.activity, board.seq = self._activity, seq
            moved = {row["stream"] for row in rows}
            chatted = {event["stream"] for event in events} & board.rows.keys()
            self._listener(moved | chatted | {board.rows[stream]["parent"] for stream in chatted}, moved)
