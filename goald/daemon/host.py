"""What the methods and the effects share."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from goald.daemon.commits import CommitLoop
from goald.daemon.identity import Caller, identify
from goald.daemon.layout import Layout
from goald.daemon.rpc import CONNECTIONS_MAX, CONNECTIONS_PER_ATTEMPT_MAX, Connection, Dispatch
from goald.daemon.sessions.bindings import Sessions
from goald.domain.attempts import Usage
from goald.domain.base import Event, Subject, World
from goald.domain.goals.state import Goal
from goald.errors import GoaldError
from goald.home import SocketAddress
from goald.journal.blobs import Blobs
from goald.secret_values import without_marked
from goald.text import clip

ANY_STREAM = "*"
ATTACHMENT_CHARS_MAX = 20_000
WAITING = "waiting"  # How the activity of remote work begins while no worker has it.


@dataclass(frozen=True)
class Activity:
    """What running work is doing. It is shown, but is no part of the record."""

    text: str = ""
    usage: Usage | None = None


class Host:
    dispatch: Dispatch

    def __init__(self, layout: Layout, commits: CommitLoop) -> None:
        self.layout = layout
        self.commits = commits
        self.journal = commits.journal
        self.blobs = Blobs(layout.blobs)
        self.sessions = Sessions(layout, commits)
        self.started_at = commits.clock()
        self.socket_address = str(layout.socket)
        self.activity: dict[str, Activity] = {}
        self.stop_requested = asyncio.Event()
        self._waiters: dict[str, dict[asyncio.Future[None], Callable[[], bool]]] = {}
        commits.listeners.append(self._wake_for_events)

    @property
    def world(self) -> World:
        """Subjects are replaced after a failed write, so look one up again after every await."""
        return self.journal.world

    def goal(self, stream: str) -> Goal:
        return self.world.get(stream, Goal)

    def now(self) -> datetime:
        return self.commits.clock()

    def attachment(self, subject: Subject, blob: str | None) -> str | None:
        """A diff or a hold-out's output, fit to be shown. None if there is none, or if it has been deleted."""
        with contextlib.suppress(FileNotFoundError):
            if blob:
                content = without_marked(self.blobs.get(blob), self.layout.marks(subject.stream))
                return clip(content.decode(errors="replace"), ATTACHMENT_CHARS_MAX)
        return None

    def show(self, stream: str, activity: Activity | None) -> None:
        if activity == self.activity.get(stream):
            return
        if activity is None:
            del self.activity[stream]
        else:
            self.activity[stream] = activity
        self._wake(stream)

    def awaits_worker(self, stream: str) -> bool:
        return self.activity.get(stream, Activity()).text.startswith(WAITING)

    async def changed(
        self, streams: Sequence[str], timeout_s: float | None = None, matters: Callable[[], bool] = lambda: True
    ) -> None:
        """Returns when one of these has new events or new activity, or when the time is up."""
        waiter = asyncio.get_running_loop().create_future()
        for stream in streams:
            self._waiters.setdefault(stream, {})[waiter] = matters
        try:
            await asyncio.wait([waiter], timeout=timeout_s)
        finally:
            for stream in streams:
                self._waiters[stream].pop(waiter, None)
                if not self._waiters[stream]:
                    del self._waiters[stream]

    async def until(self, stream: str, condition: Callable[[], bool], timeout_s: float | None = None) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self.changed([stream], matters=condition)
        return condition()

    def _wake_for_events(self, events: list[Event]) -> None:
        for stream in {event.stream for event in events}:
            self._wake(stream)

    def _wake(self, stream: str) -> None:
        for name in (stream, self.world[stream].parent, ANY_STREAM) if self._waiters else ():
            for waiter, matters in self._waiters.get(name or "", {}).items():
                if not waiter.done() and matters():  # A wave's every post would else wake hundreds of tasks.
                    waiter.set_result(None)

    def serving(
        self, listener: socket.socket, expected: Caller | None = None
    ) -> contextlib.AbstractAsyncContextManager[None]:
        return serving(self.layout, self.dispatch, listener, expected)


@contextlib.asynccontextmanager
async def serving(
    layout: Layout, dispatch: Dispatch, listener: socket.socket, expected: Caller | None
) -> AsyncIterator[None]:
    """Answers on a socket: the owner's, or the one that was opened for `expected`."""
    connections: set[Connection] = set()

    def connect() -> Connection:
        limit = CONNECTIONS_PER_ATTEMPT_MAX if expected else CONNECTIONS_MAX
        return Connection(lambda peer: identify(peer, layout.jobs, expected), dispatch, connections, limit)

    # As a plain stream server, since a Unix server may unlink a path that belongs to systemd.
    server = await asyncio.get_running_loop().create_server(connect, sock=listener, backlog=CONNECTIONS_MAX)
    try:
        yield
    finally:
        server.close()
        for connection in list(connections):
            connection.close(GoaldError("daemon-stopping", "The daemon is stopping."))


def listen(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with SocketAddress(str(path)) as address:
        listener.bind(address)
    path.chmod(0o600)
    listener.listen(CONNECTIONS_MAX)
    return listener
