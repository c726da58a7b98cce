"""The daemon's end of the relay: it answers a remote job's calls as that job, and passes on signals and acks."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec

from goald.daemon.effects.keeping import alongside
from goald.daemon.host import Host
from goald.daemon.identity import Caller
from goald.daemon.layout import ACK_FILE
from goald.daemon.rpc import unexpected
from goald.errors import GoaldError
from goald.files import replace_file
from goald.remote.history import Handle, post, posted
from goald.remote.messages import Acked, AgentTask, Fault, Message, Order, Reply, Request, SignalFiles, Withdrawn, pack
from goald.remote.workflow import TO_WORKER

RESCAN_S = 1.0


def read_signal_files(folder: Path) -> dict[str, bytes]:
    files = {}
    for path in folder.glob("[!.]*"):
        with contextlib.suppress(OSError):
            files[path.name] = path.read_bytes()
    return files


class Switchboard:
    _handle: Handle

    def __init__(self, host: Host, caller: Caller, order: Order) -> None:
        self._host, self._caller = host, caller
        self._signals = Path(order.task.signals) if isinstance(order.task, AgentTask) and order.task.signals else None
        self._sent = dict(order.task.signal_files) if isinstance(order.task, AgentTask) else {}
        self._sending = asyncio.Lock()
        self._settled: set[int] = set()
        self._answering: dict[int, asyncio.Task[None]] = {}

    @contextlib.asynccontextmanager
    async def serving(self, handle: Handle) -> AsyncIterator[None]:
        self._handle = handle
        try:
            async with alongside(self._pass_on_signals()):
                yield
        finally:
            for task in self._answering.values():
                task.cancel()

    async def recall(self, handle: Handle) -> None:
        """What an earlier daemon has already dealt with. A call that it left open is repeated, and applied once."""
        async for message in posted(handle):
            if isinstance(message, Reply | Withdrawn):
                self._settled.add(message.id)

    def hear(self, message: Message, is_new: bool) -> None:
        if isinstance(message, Request) and message.id not in self._settled:
            task = self._answering[message.id] = asyncio.create_task(self._answer(message))
            task.add_done_callback(lambda _: self._answering.pop(message.id, None))
        elif isinstance(message, Withdrawn) and message.id in self._answering:
            self._answering[message.id].cancel()
        elif isinstance(message, Acked) and is_new and self._signals:
            self._signals.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(self._signals / ACK_FILE, message.content)

    async def _answer(self, request: Request) -> None:
        try:
            result = await self._host.dispatch(self._caller, request.method, json.loads(request.params))
            reply = pack(Reply(request.id, msgspec.json.encode(result).decode()))
        except Exception as error:
            failure = error if isinstance(error, GoaldError) else unexpected(request.method, error)
            reply = pack(Reply(request.id, Fault.of(failure)))
        await self._send_signal_files()  # So that the files are never behind the answer.
        await post(self._handle, TO_WORKER, reply)

    async def _pass_on_signals(self) -> None:
        while self._signals:
            if not await self._send_signal_files():
                await self._host.changed([self._caller.stream], RESCAN_S)

    async def _send_signal_files(self) -> bool:
        async with self._sending:
            files = read_signal_files(self._signals) if self._signals else {}
            changed = {name: text for name, text in files.items() if name != ACK_FILE and self._sent.get(name) != text}
            if changed:
                await post(self._handle, TO_WORKER, pack(SignalFiles(changed)))
                self._sent |= changed
            return bool(changed)
