"""Messages between the daemon and a worker. They are signals, so Temporal keeps them, in order, across restarts."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from goald.remote.messages import Message, unpack
from goald.remote.server import CALL_TIMEOUT
from goald.remote.workflow import JobWorkflow

RETRY_S = 2.0
Handle = WorkflowHandle[JobWorkflow, None]


async def post(handle: Handle, direction: str, packed: bytes) -> None:
    """Waits for a server that is down. A message for a job that is over is dropped."""
    while True:
        try:
            return await handle.signal(direction, packed, rpc_timeout=CALL_TIMEOUT)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return None
            if error.status == RPCStatusCode.INVALID_ARGUMENT:  # It has had all the signals that the server allows.
                with contextlib.suppress(RPCError):
                    return await handle.terminate(reason=error.message, rpc_timeout=CALL_TIMEOUT)
        await asyncio.sleep(RETRY_S)


def message_in(event: HistoryEvent) -> Message | None:
    payloads = event.workflow_execution_signaled_event_attributes.input.payloads
    return unpack(payloads[0].data) if payloads else None


async def posted(handle: Handle) -> AsyncIterator[Message]:
    """So far, in both directions."""
    async for event in handle.fetch_history_events():
        if message := message_in(event):
            yield message
