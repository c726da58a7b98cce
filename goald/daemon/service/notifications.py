"""Tells the owner, at least once and whatever crashes.

A cursor follows the log. Each message is put in the outbox, in a folder for each URL, before the cursor passes its
event. A courier for each URL then empties that folder, so a dead receiver holds up no other, and no goal.
"""

import asyncio
import contextlib
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import msgspec

from goald.daemon.host import Host
from goald.daemon.logs import log
from goald.daemon.service.courier import MESSAGE_AGE_MAX
from goald.daemon.service.messages import ATTEMPT_ENDS, TOLD_OF, Message, message_for, shared_budget_warning
from goald.domain.base import Event
from goald.domain.batches.state import Batch
from goald.domain.contract import fingerprint
from goald.domain.waves.state import Wave
from goald.files import remove_folder, replace_file
from goald.journal.lines import line_start
from goald.settings import load_settings

RETRY_S_MIN, RETRY_S_MAX = 5.0, 900.0
COURIER_S_MAX = 1800
_PAGE_BYTES = 256 << 10
_LINE_STARTS = tuple(map(line_start, TOLD_OF))


class Notifications:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._outbox = host.layout.outbox
        self._cursor = self._read_cursor()
        self._news = asyncio.Event()
        self._couriers: dict[str, tuple[asyncio.Task[None], asyncio.Event]] = {}
        host.commits.listeners.append(self._on_events)

    def _read_cursor(self) -> int:
        """Without one, as in a new or restored state folder, nothing that has already happened is told."""
        end = self._host.journal.log.end
        with contextlib.suppress(OSError, ValueError):
            if 0 <= (cursor := int((self._outbox / "cursor").read_text())) <= end:
                return cursor
        with contextlib.suppress(OSError):  # A full disk. The next message tries again.
            self._store({}, (), end)
        return end

    def _on_events(self, events: list[Event]) -> None:
        if not TOLD_OF.isdisjoint(map(type, events)):
            self._news.set()

    async def run(self) -> None:
        while True:
            self._news.clear()
            urls = load_settings().notify.urls
            messages, cursor = await self._read_on() if urls else ({}, self._host.journal.log.end)
            if cursor != self._cursor:
                await asyncio.to_thread(self._store, messages, urls, cursor)
                self._cursor = cursor
            self._dispatch(urls)
            await self._news.wait()

    async def _read_on(self) -> tuple[dict[int, Message], int]:
        host, cursor, messages = self._host, self._cursor, {}
        while lines := host.journal.log.lines_from(cursor, _PAGE_BYTES):
            for line in lines:
                if line.startswith(_LINE_STARTS):
                    try:
                        event = host.journal.log.event_in(line, cursor)
                        if host.now() - event.at < MESSAGE_AGE_MAX and (message := self._message_for(event)):
                            messages[event.seq] = message
                    except Exception:  # Or one event would hold up all later messages for good.
                        log().exception("notification_not_written", offset=cursor)
                cursor += len(line)
            await asyncio.sleep(0)
        return messages, cursor

    def _message_for(self, event: Event) -> Message | None:
        world = self._host.world
        if not isinstance(event, ATTEMPT_ENDS):
            return message_for(event, world)
        group = world[world[event.stream].parent or event.stream]
        if not isinstance(group, Batch | Wave):
            return None
        told = self._host.layout.jobs / group.stream / f"warned-{fingerprint(group.budget)}"
        if told.exists() or (message := shared_budget_warning(group, world)) is None:
            return None
        told.parent.mkdir(exist_ok=True)
        told.touch()
        return message

    def _folder(self, url: str) -> Path:
        return self._outbox / sha256(url.encode()).hexdigest()[:16]  # A URL holds a secret.

    def _store(self, messages: dict[int, Message], urls: tuple[str, ...], cursor: int) -> None:
        self._outbox.mkdir(mode=0o700, exist_ok=True)
        for folder in map(self._folder, urls):
            folder.mkdir(exist_ok=True)
            for seq, message in messages.items():
                replace_file(folder / f"{seq:016d}.json", msgspec.json.encode(message), durable=True)
        replace_file(self._outbox / "cursor", b"%d\n" % cursor, durable=bool(messages))

    def _dispatch(self, urls: tuple[str, ...]) -> None:
        for url in self._couriers.keys() - urls:
            self._couriers.pop(url)[0].cancel()
        for folder in set(self._outbox.glob("*/")) - set(map(self._folder, urls)):
            remove_folder(folder)
        for url in urls:
            if url not in self._couriers:
                wake = asyncio.Event()
                self._couriers[url] = asyncio.create_task(self._deliver(url, wake)), wake
            self._couriers[url][1].set()

    async def _deliver(self, url: str, wake: asyncio.Event) -> None:
        folder, pause_s = self._folder(url), RETRY_S_MIN
        while True:
            wake.clear()
            problem = await asyncio.to_thread(_send, folder, url) if any(folder.glob("*.json")) else None
            if problem:
                log().warning("notification_not_sent", service=url.partition(":")[0], cause=problem, retry_s=pause_s)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), pause_s if problem else None)
            pause_s = min(pause_s * 2, RETRY_S_MAX) if problem else RETRY_S_MIN


def _send(folder: Path, url: str) -> str | None:
    """What went wrong. Apprise would double the daemon's memory for good, so it runs in a process of its own."""
    command = [sys.executable, "-P", "-m", "goald.daemon.service.courier", str(folder)]
    try:
        done = subprocess.run(command, input=url, capture_output=True, encoding="utf-8", timeout=COURIER_S_MAX)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}") if done.returncode else None
