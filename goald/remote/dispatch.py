"""The daemon's end of one remote job: starts its workflow or finds it again, follows it, and stops it."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from temporalio.api.enums.v1 import EventType, PendingActivityState
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from goald.daemon.effects.keeping import Oversight, alongside
from goald.daemon.effects.surroundings import SET_FOR_EACH_JOB
from goald.daemon.host import WAITING, Host
from goald.daemon.identity import Caller
from goald.daemon.reconciler import in_thread
from goald.domain.attempts import Usage
from goald.errors import Refused
from goald.files import replace_file
from goald.remote.history import RETRY_S, Handle, message_in
from goald.remote.messages import Delivery, Message, Order, Pulse, pack, unpack
from goald.remote.mirror import Mirror
from goald.remote.receipts import Receipts
from goald.remote.server import CALL_TIMEOUT, NoServer, Server, is_served, unserved
from goald.remote.switchboard import Switchboard
from goald.remote.workflow import JobWorkflow
from goald.settings import load_settings
from goald.text import one_line
from goald.version import __version__

LOOK_S_MIN, LOOK_S_MAX = 0.2, 1.0
UNTAKEN_S_MAX = 2.0  # Any live worker takes a new workflow at once, however busy it is.
STOP_WAIT_S_MAX = 30.0
_TASK_TIMEOUT = timedelta(seconds=5)  # How long a worker that died with a workflow's step can hold up its history.
_PASSING = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.RESOURCE_EXHAUSTED)
_ENDS_WITHOUT_REPORT = (
    EventType.EVENT_TYPE_ACTIVITY_TASK_FAILED,
    EventType.EVENT_TYPE_ACTIVITY_TASK_TIMED_OUT,
    EventType.EVENT_TYPE_ACTIVITY_TASK_CANCELED,
)
_texts: dict[str, dict[str, str]] = {}  # By stream, then by job: a wave has many at once, and one line for them all.
_in_background: set[asyncio.Future[None]] = set()


@dataclass(frozen=True)
class Ended:
    report: Message | None  # None: the worker was lost, or the job was stopped before one took it.
    worker: str | None
    usage: Usage  # As last heard.


async def order_once(folder: Path, make_order: Callable[[], Order], mirror: Mirror) -> Order:
    """The same order after a restart, since the workspace may have moved on meanwhile."""

    def make() -> Order:
        if not (file := folder / "order").exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(file, pack(make_order()), durable=True)
        order = unpack(file.read_bytes())
        assert isinstance(order, Order)
        return order

    return await in_thread(make, mirror.remote.impatient.set)


def set_by_goald(variables: Mapping[str, str], submitters: Mapping[str, str]) -> dict[str, str]:
    """The only variables that are sent."""
    own = (name for name in variables if name.startswith("GOALD_") and name != "GOALD_SOCKET")
    return {name: variables[name] for name in own if name in SET_FOR_EACH_JOB or name not in submitters}


def in_background(work: Awaitable[None]) -> None:
    _in_background.add(task := asyncio.ensure_future(work))
    task.add_done_callback(_in_background.discard)


class RemoteJob:
    def __init__(
        self,
        host: Host,
        caller: Caller,
        folder: Path,
        order: Order,
        mirror: Mirror,
        server: Server,
        oversight: Oversight,
    ) -> None:
        self._order, self._server, self._oversight = order, server, oversight
        self._id = f"goald/{order.stream}/{folder.name}"
        self._queue = order.options.queue or ""
        self._folder = folder
        self.receipts = Receipts(folder, order.shipment, mirror)
        self._was_started = self.receipts.is_saved
        self._switchboard = Switchboard(host, caller, order)
        self._worker: str | None = None
        self._usage = Usage()

    async def run(self) -> Ended:
        """If this is cancelled, the job goes on. It waits for a server that is down, unless it must stop."""
        following = asyncio.create_task(self._follow_to_the_end())
        try:
            async with alongside(self._stop_when_told(following)):
                await asyncio.wait([following])
        finally:
            following.cancel()
            await asyncio.wait([following])
            if (texts := _texts.get(self._order.stream, {})).pop(self._id, None) and not texts:
                del _texts[self._order.stream]
        if following.cancelled() or following.exception() or following.result() is None:
            self.abandon()
        return Ended(None if following.cancelled() else following.result(), self._worker, self._usage)

    def tidy_up(self) -> None:
        in_background(asyncio.to_thread(self.receipts.clear_up))

    def abandon(self) -> None:
        """Its worker, if it has one, learns of that with its next heartbeat."""

        async def terminate() -> None:
            await (await self._handle()).terminate(reason="goald no longer wants it", rpc_timeout=CALL_TIMEOUT)

        in_background(self._until_it_arrives(terminate))

    async def _handle(self) -> Handle:
        return (await self._server.connect()).get_workflow_handle(self._id)

    async def _follow_to_the_end(self) -> Message | None:
        while True:
            try:
                client = await self._server.connect()
                handle = client.get_workflow_handle(self._id)
                if self._was_started:
                    await self._switchboard.recall(handle)
                else:
                    await self._start(client)
                async with alongside(self._watch(client, handle)), self._switchboard.serving(handle):
                    return await self._follow(handle)
            except NoServer as error:
                cause = error.message
            except RPCError as error:
                if self._was_started and error.status == RPCStatusCode.NOT_FOUND:
                    return None
                cause = f"Temporal at {self._server.address}: {one_line(error.message, 300)}"
                if not self._was_started and error.status not in _PASSING:
                    raise Refused("not-queued", cause, "Check the namespace and the credentials.") from None
            await self._tell(f"{WAITING}: {cause}")
            await asyncio.sleep(RETRY_S)

    async def _start(self, client: Client) -> None:
        with contextlib.suppress(WorkflowAlreadyStartedError):
            await client.start_workflow(
                JobWorkflow.run,
                args=(__version__, self._order.lane, load_settings().remote.worker_timeout.seconds, pack(self._order)),
                id=self._id,
                task_queue=self._queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                task_timeout=_TASK_TIMEOUT,
                rpc_timeout=CALL_TIMEOUT,
            )
        await in_thread(self.receipts.save)
        self._was_started = True

    async def _follow(self, handle: Handle) -> Message | None:
        """Reads no further than the job's end, so whatever a worker says after it was given up changes nothing."""
        async for event in handle.fetch_history_events(wait_new_event=True):
            if event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_STARTED:
                self._worker = one_line(event.activity_task_started_event_attributes.identity, 100)
            elif event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
                return unpack(event.activity_task_completed_event_attributes.result.payloads[0].data)
            elif event.event_type in _ENDS_WITHOUT_REPORT:
                return None
            elif message := message_in(event):
                await self._hear(event.event_id, message)
        return None

    async def _hear(self, event: int, message: Message) -> None:
        is_new = event > self.receipts.progress.event
        if is_new and isinstance(message, Delivery):
            await self.receipts.take(message.returned)
            if message.stdout is not None:
                replace_file(self._folder / "stdout", message.stdout)
        self._switchboard.hear(message, is_new)
        if is_new:
            self.receipts.progress.event = event
            await in_thread(self.receipts.save)

    async def _tell(self, text: str) -> None:
        texts = _texts.setdefault(self._order.stream, {})
        texts[self._id] = text
        await self._oversight.tell("; ".join(dict.fromkeys(texts.values())), self._usage)

    async def _watch(self, client: Client, handle: Handle) -> None:
        pause_s, began = LOOK_S_MIN, time.monotonic()
        while True:
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 1.5, LOOK_S_MAX)
            with contextlib.suppress(RPCError):
                text = await self._whereabouts(client, handle, time.monotonic() - began)
                if text:
                    await self._tell(text)

    async def _whereabouts(self, client: Client, handle: Handle, age_s: float) -> str | None:
        described = (await handle.describe(rpc_timeout=CALL_TIMEOUT)).raw_description
        pending = described.pending_activities[0] if described.pending_activities else None
        if pending and pending.state != PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED:
            pulses = [unpack(payload.data) for payload in pending.heartbeat_details.payloads]
            pulse = next((each for each in pulses if isinstance(each, Pulse)), Pulse())
            self._worker, self._usage = one_line(pending.last_worker_identity, 100), pulse.usage
            agent = self._order.variables.get("GOALD_AGENT", "")
            return f"{agent} on {self._worker}: {pulse.activity}".removesuffix(": ").lstrip()
        if self._worker:
            return None
        if (pending is None and age_s > UNTAKEN_S_MAX) or not await is_served(client, self._queue):
            return f"{WAITING}: {unserved(self._queue)}"
        return f"{WAITING} for a free worker on the queue {self._queue}" if age_s > UNTAKEN_S_MAX else None

    async def _stop_when_told(self, following: asyncio.Task[Message | None]) -> None:
        async def stop() -> None:
            handle = await self._handle()
            pending = (await handle.describe(rpc_timeout=CALL_TIMEOUT)).raw_description.pending_activities
            if any(each.state != PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED for each in pending):
                await handle.cancel(rpc_timeout=CALL_TIMEOUT)
            else:  # A cancellation takes a worker to carry it out, and there may be none.
                await handle.terminate(reason="stopped before a worker took it", rpc_timeout=CALL_TIMEOUT)

        await self._oversight.until_stop()
        try:
            async with asyncio.timeout(STOP_WAIT_S_MAX):
                while not self._was_started:
                    await asyncio.sleep(LOOK_S_MIN)
                await self._until_it_arrives(stop)
        except TimeoutError:
            following.cancel()

    async def _until_it_arrives(self, call: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await call()
            except (NoServer, RPCError) as error:
                if isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND:
                    return None  # It is over.
            await asyncio.sleep(RETRY_S)
