"""The worker's end of the relay: a job's socket, signal files and acks behave as they would beside the daemon."""

import asyncio
import contextlib
import itertools
import json
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from temporalio.service import RPCError

from goald.daemon.effects.redaction import Redactor
from goald.daemon.identity import Caller
from goald.daemon.layout import ACK_FILE, SIGNAL_FILE
from goald.daemon.signal_files import ACK_BYTES_MAX
from goald.files import read_untrusted, replace_file
from goald.remote.history import RETRY_S, Handle, message_in, post
from goald.remote.messages import Acked, Fault, Reply, Request, SignalFiles, ToDaemon, Withdrawn, pack
from goald.remote.workflow import TO_DAEMON

ACK_LOOK_S = 0.1
_NAMES_AND_CHOICES = frozenset({"goal", "agent", "type", "kind", "status", "key", "client", "cwd", "to"})


class Places:
    """Rewrites one machine's paths as another's."""

    def __init__(self, moves: Mapping[str, str]) -> None:
        self._moves = moves
        self._pattern = re.compile(
            f"(?:{'|'.join(map(re.escape, sorted(moves, key=len, reverse=True)))})(?![\\w-]|\\.\\w)"
        )

    def text(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._moves[found[0]], text)

    def path(self, path: bytes) -> Path:
        return Path(self.text(os.fsdecode(path)))

    def reversed(self) -> Places:
        return Places({new: old for old, new in self._moves.items()})


def redacted(redactor: Redactor, value: Any) -> Any:
    """The same JSON value without the values of the worker's environment."""
    if isinstance(value, dict):
        return {name: each if name in _NAMES_AND_CHOICES else redacted(redactor, each) for name, each in value.items()}
    if isinstance(value, list):
        return [redacted(redactor, each) for each in value]
    return redactor.text(value) if isinstance(value, str) else value


class Relay:
    def __init__(self, handle: Handle, places: Places, redactor: Redactor, signals: Path) -> None:
        self._handle, self._places, self._redactor, self._signals = handle, places, redactor, signals
        self._ids = itertools.count(1)
        self._awaited: dict[int, asyncio.Future[str | Fault]] = {}
        self._ack: bytes | None = None
        self._withdrawing: set[asyncio.Task[None]] = set()
        self.before_each_call: Callable[[str], Awaitable[None]] | None = None

    async def send(self, message: ToDaemon) -> None:
        await post(self._handle, TO_DAEMON, pack(message))

    async def dispatch(self, _: Caller, method: str, params: dict[str, Any]) -> object:
        """The daemon knows who is calling from the workflow that the call comes through."""
        await self.pass_on_ack()
        if self.before_each_call:
            await self.before_each_call(method)
        number = next(self._ids)
        answer = self._awaited[number] = asyncio.get_running_loop().create_future()
        text = self._places.reversed().text(json.dumps(redacted(self._redactor, params)))
        sending = asyncio.ensure_future(self.send(Request(number, method, text)))
        try:
            await asyncio.shield(sending)
            result = await answer
        except asyncio.CancelledError:
            self._withdrawing.add(task := asyncio.create_task(self._withdraw(number, sending)))
            task.add_done_callback(self._withdrawing.discard)
            raise
        finally:
            del self._awaited[number]
        if isinstance(result, Fault):
            raise result.error()
        return msgspec.Raw(self._places.text(result))

    async def _withdraw(self, number: int, sending: Awaitable[None]) -> None:
        await sending
        await self.send(Withdrawn(number))

    def write_signal_files(self, files: Mapping[str, bytes]) -> None:
        """Attachments come first, so that an agent never wakes to an old inbox."""
        self._signals.mkdir(exist_ok=True)
        for name in sorted(files, key=lambda name: name == SIGNAL_FILE):
            with contextlib.suppress(IsADirectoryError):  # The agent's doing.
                replace_file(self._signals / Path(name).name, os.fsencode(self._places.text(os.fsdecode(files[name]))))
        self._ack = files.get(ACK_FILE, self._ack)

    async def listen(self) -> None:
        heard = 0
        while True:
            with contextlib.suppress(RPCError):
                async for event in self._handle.fetch_history_events(wait_new_event=True):
                    message = message_in(event) if event.event_id > heard else None
                    heard = max(heard, event.event_id)
                    if isinstance(message, SignalFiles):
                        self.write_signal_files(message.files)
                    elif isinstance(message, Reply) and (answer := self._awaited.get(message.id)) and not answer.done():
                        answer.set_result(message.result)
            await asyncio.sleep(RETRY_S)

    async def watch_acks(self) -> None:
        while True:
            await asyncio.sleep(ACK_LOOK_S)
            await self.pass_on_ack()

    async def pass_on_ack(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            content = read_untrusted(self._signals / ACK_FILE, ACK_BYTES_MAX)
            if content and content != self._ack:
                await self.send(Acked(content))
                self._ack = content
