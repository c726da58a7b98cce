"""Writes signal files once their events are durable, and turns ack files into events."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote
lazy import ctypes

import msgspec

from goald.daemon.commits import Transaction
from goald.daemon.host import Host
from goald.daemon.layout import ACK_FILE, SIGNAL_FILE
from goald.daemon.logs import log
from goald.domain import signals
from goald.domain.base import Event, Subject
from goald.domain.mailboxes import TERMINAL, Ack
from goald.files import read_untrusted
from goald.projections.signals import signal_document
from goald.projections.subjects import signal_attachments, signal_keys

ACK_BYTES_MAX = 16 << 10
RESCAN_S = 10.0
WATCHER_START_S = 0.5
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
HALF_WRITTEN_GRACE_S = 0.5  # A shell's `>` leaves the file empty for a moment, which is no fault.


class _AckFile(msgspec.Struct, rename="camel"):
    agent_id: str
    version: Annotated[int, msgspec.Meta(ge=0, le=(1 << 63) - 1)]
    signal: str = ""
    observed_at: str = ""


@functools.cache
def _renameat2() -> Callable[..., int]:
    return getattr(ctypes.CDLL(None), "renameat2", lambda *_: -1)


def _swap_in(path: Path, content: bytes) -> None:
    """Atomic for readers. ext4 writes a file out when it is renamed over another, but not when the two are exchanged.

    That is many times faster, and costs nothing here: these files are written again after a crash.
    """
    new = f"{path.parent}/.new-{os.urandom(8).hex()}"
    try:
        with open(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
        if _renameat2()(_AT_FDCWD, os.fsencode(new), _AT_FDCWD, bytes(path), _RENAME_EXCHANGE):
            os.replace(new, path)  # There is no old file, or this file system cannot exchange.
    finally:
        with contextlib.suppress(OSError):
            os.unlink(new)


def write_signal(host: Host, subject: Subject, agent: str, *, attachments: bool = True) -> dict[str, Any]:
    folder = host.layout.signals(subject.stream, agent)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    artifacts = {"signalPath": folder / SIGNAL_FILE} | (
        {} if agent == signals.WHOLE else {"ackPath": folder / ACK_FILE}
    )
    for key, (name, render) in signal_attachments(subject, agent).items():
        artifacts[key] = folder / name
        if attachments:  # Before the signal, so that an agent never wakes to an old inbox.
            _swap_in(folder / name, render().encode())
    document = signal_document(subject, agent, signal_keys(subject), artifacts)
    _swap_in(folder / SIGNAL_FILE, msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    return document


class SignalFiles:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._tasks: set[asyncio.Task[None]] = set()
        self._running: set[object] = set()
        self._awaited: set[tuple[str, str]] = set()  # Streams and agents that owe an ack.
        self._unwritten: set[tuple[str, str]] = set()
        self._seen: dict[Path, int] = {}  # When each ack file that has been read was last changed.
        host.commits.listeners.insert(0, self._on_events)

    def start(self) -> None:
        self._spawn(self._catch_up())

    def _spawn(self, work: Coroutine[object, object, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _catch_up(self) -> None:
        """A crash may have come between an event and its file, and agents may have acked meanwhile."""
        on_disk = (folder.name for folder in self._host.layout.signals_root.glob("*"))
        for stream in dict.fromkeys((*self._host.world.subjects, *on_disk)):
            with contextlib.suppress(KeyError):
                for agent in list(self._host.world[stream].mailboxes):
                    self._write(stream, agent, attachments=True)
                    self._spawn(self._read_ack(stream, agent))
            await asyncio.sleep(0)

    def _on_events(self, events: list[Event]) -> None:
        changed: dict[tuple[str, str], bool] = {}
        for event in events:
            if isinstance(event, signals.SignalPublished | signals.SignalAcked):
                is_new = isinstance(event, signals.SignalPublished)
                changed[event.stream, event.agent] = is_new or changed.get((event.stream, event.agent), False)
        for (stream, agent), is_new in changed.items():
            self._write(stream, agent, attachments=is_new)

    def _write(self, stream: str, agent: str, *, attachments: bool) -> None:
        subject = self._host.world[stream]
        try:
            write_signal(self._host, subject, agent, attachments=attachments)
            self._unwritten.discard((stream, agent))
        except OSError as error:
            if (stream, agent) not in self._unwritten:
                log().warning("signal_file_not_written", stream=stream, agent=agent, cause=str(error))
            self._unwritten.add((stream, agent))
        mailbox = subject.mailboxes[agent]
        owes_ack = mailbox.expects_ack and mailbox.should_wake and not subject.finished
        (self._awaited.add if owes_ack else self._awaited.discard)((stream, agent))
        self._keep_running(self._rescan)
        # The watcher is slow to load and never quite idle, and most agents just do their work and exit.
        if mailbox.ack.version or (
            mailbox.state.signal not in TERMINAL and (mailbox.expects_ack or mailbox.should_wake)
        ):
            self._keep_running(self._watch)

    def _keep_running(self, work: Callable[[], Coroutine[object, object, None]]) -> None:
        if work not in self._running:
            self._running.add(work)
            self._spawn(work())

    async def _watch(self) -> None:
        watchfiles = await asyncio.to_thread(__import__, "watchfiles")
        root = self._host.layout.signals_root
        asyncio.get_running_loop().call_later(WATCHER_START_S, self._look_for_acks)  # It sees only what comes later.
        while True:
            try:
                root.mkdir(mode=0o700, exist_ok=True)
                options = {"watch_filter": None, "step": 50, "debounce": 100, "rust_timeout": 60_000}
                async for changes in watchfiles.awatch(root, **options):
                    for path in {Path(name) for _, name in changes if name.endswith(f"/{ACK_FILE}")}:
                        self._spawn(self._read_ack(path.parent.parent.name, unquote(path.parent.name)))
            except Exception as error:
                log().warning("ack_watcher_restarts", cause=repr(error))
                await asyncio.sleep(RESCAN_S)

    async def _rescan(self) -> None:
        """File events are only hints: they can be lost without an error."""
        while True:
            await asyncio.sleep(RESCAN_S)
            for stream, agent in list(self._unwritten):
                self._write(stream, agent, attachments=True)
            self._look_for_acks()

    def _look_for_acks(self) -> None:
        for stream, agent in self._awaited:
            path = self._host.layout.signals(stream, agent) / ACK_FILE
            with contextlib.suppress(OSError):
                if path.lstat().st_ctime_ns != self._seen.get(path):
                    self._spawn(self._read_ack(stream, agent))

    async def _read_ack(self, stream: str, agent: str, patient: bool = True) -> None:
        path = self._host.layout.signals(stream, agent) / ACK_FILE
        try:
            if agent == signals.WHOLE or agent not in self._host.world[stream].mailboxes:
                return
            if (stream, agent) in self._awaited:
                self._seen[path] = path.lstat().st_ctime_ns
            else:
                self._seen.pop(path, None)
            text = read_untrusted(path, ACK_BYTES_MAX).decode("utf-8-sig")
            found: _AckFile | str = msgspec.json.decode(text, type=_AckFile, strict=False)
        except KeyError, FileNotFoundError:
            return
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            if patient:
                await asyncio.sleep(HALF_WRITTEN_GRACE_S)
                await self._read_ack(stream, agent, patient=False)
                return
            found = f"it cannot be read: {error.strerror if isinstance(error, OSError) else str(error)[:200]}"

        def record(transaction: Transaction) -> None:
            subject = transaction.world[stream]
            if isinstance(found, str):
                transaction.record(stream, signals.reject_ack(subject, agent, found))
            else:
                ack = Ack(found.version, found.signal, found.observed_at)
                transaction.record(stream, signals.acknowledge(subject, agent, found.agent_id, ack))

        await self._host.commits.insist(record, f"agent:{agent}")
