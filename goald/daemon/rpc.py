"""JSON-RPC 2.0 on a Unix socket, one message a line. A connection can hold up no one but itself."""

import asyncio
import json
import select
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, cast

import msgspec

from goald.client import MESSAGE_BYTES_MAX
from goald.daemon.identity import Caller
from goald.daemon.logs import log
from goald.errors import GoaldError, Invalid
from goald.text import encodable

CONNECTIONS_MAX = 1024  # On the owner's socket.
CONNECTIONS_PER_ATTEMPT_MAX = 32
REQUESTS_IN_FLIGHT_MAX = 128  # For each connection; it is not read from until some are answered.
_RPC_CODES = {"parse-error": -32700, "bad-request": -32600, "no-such-method": -32601, "bad-params": -32602}

Dispatch = Callable[[Caller, str, dict[str, Any]], Awaitable[object]]
_encode = msgspec.json.Encoder().encode


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


# Not msgspec, which refuses the lone surrogates that stand for undecodable bytes in an environment.
_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode


class Connection(asyncio.Protocol):
    def __init__(
        self, identify: Callable[[Any], Caller], dispatch: Dispatch, siblings: set[Connection], siblings_max: int
    ) -> None:
        self._identify, self._dispatch = identify, dispatch
        self._siblings, self._siblings_max = siblings, siblings_max
        self._buffer = bytearray()
        self._searched = 0
        self._in_flight: dict[asyncio.Task[None], object] = {}
        self._may_write = True
        self._peer_is_done = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._caller = self._identify(transport.get_extra_info("socket"))
        self._siblings.add(self)
        if len(self._siblings) > self._siblings_max:
            message = f"The daemon already has {self._siblings_max} connections, which is its limit."
            self._refuse(GoaldError("too-many-connections", message, "Close some, and try again."))

    def connection_lost(self, exc: Exception | None) -> None:
        self._siblings.discard(self)
        for task in self._in_flight:
            task.cancel()

    def eof_received(self) -> bool:
        """A script may send its requests and close its half; it is still owed the answers."""
        self._peer_is_done = True
        self.data_received(b"\n")
        self._close_if_gone()
        return True

    def _close_if_gone(self) -> None:
        if not self._transport.is_closing():
            poller = select.poll()
            poller.register(self._transport.get_extra_info("socket").fileno(), select.POLLHUP)
            if poller.poll(0):
                # Requests that have just arrived get their turn first.
                asyncio.get_running_loop().call_soon(self._transport.close)

    def pause_writing(self) -> None:
        self._may_write = False

    def resume_writing(self) -> None:
        self._may_write = True
        self._take_requests()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        self._take_requests()

    def close(self, why: GoaldError) -> None:
        """Answers each open request with the reason."""
        for request_id in self._in_flight.values():
            self._send(failure_reply(request_id, why))
        self._transport.close()

    def _refuse(self, why: GoaldError) -> None:
        self._send(failure_reply(None, why))
        self.close(why)

    def _take_requests(self) -> None:
        while self._may_write and len(self._in_flight) < REQUESTS_IN_FLIGHT_MAX and not self._transport.is_closing():
            end = self._buffer.find(b"\n", self._searched)
            if (end if end >= 0 else len(self._buffer)) >= MESSAGE_BYTES_MAX:
                message = f"A message may have at most {MESSAGE_BYTES_MAX:,} bytes."
                self._refuse(Invalid("message-too-large", message, "Send less at once."))
            elif end >= 0:
                line, self._searched = self._buffer[:end], 0
                del self._buffer[: end + 1]
                if line.strip():
                    self._begin(line)
            else:
                self._searched = len(self._buffer)
                if not self._peer_is_done:
                    self._transport.resume_reading()
                elif not self._in_flight:
                    self._transport.close()
                return
        self._transport.pause_reading()

    def _begin(self, line: bytearray) -> None:
        try:
            request = _parse(line)
        except Invalid as error:
            self._send(failure_reply(None, error))
        else:
            self._in_flight[asyncio.create_task(self._answer(request))] = request.get("id")

    async def _answer(self, request: dict[str, Any]) -> None:
        request_id = request.get("id")
        try:
            result = await self._dispatch(self._caller, request["method"], request.get("params") or {})
            reply = _encode({"jsonrpc": "2.0", "id": request_id, "result": result})
        except GoaldError as error:
            reply = failure_reply(request_id, error)
        except Exception as error:
            reply = failure_reply(request_id, unexpected(request["method"], error))
        del self._in_flight[cast(asyncio.Task[None], asyncio.current_task())]
        if "id" in request:
            self._send(reply)
        if self._buffer or self._peer_is_done or len(self._in_flight) == REQUESTS_IN_FLIGHT_MAX - 1:
            self._take_requests()

    def _send(self, reply: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(reply + b"\n")


def unexpected(method: str, error: Exception) -> GoaldError:
    log().exception("method_failed", method=method)
    message = f"goald failed unexpectedly: {type(error).__name__}: {error}"
    return GoaldError("internal", message, "The daemon's own log has the details.")


def _parse(line: bytearray) -> dict[str, Any]:
    try:
        request = _decode(line.decode())
    except (ValueError, RecursionError) as error:
        raise Invalid("parse-error", f"The message is not JSON: {error}") from None
    if not isinstance(request, dict) or not _is_id(request.get("id")) or not isinstance(request.get("method"), str):
        hint = "Send one request on each line, as an object with a method and an id."
        raise Invalid("bad-request", "The message is not a JSON-RPC request.", hint)
    return request


def _is_id(value: object) -> bool:
    return value is None or isinstance(value, int | float) or (isinstance(value, str) and value == encodable(value))


def failure_reply(request_id: object, error: GoaldError) -> bytes:
    data = {"code": error.code, "hint": encodable(error.hint), "exit": error.exit_status}
    body = {"code": _RPC_CODES.get(error.code, -32000), "message": encodable(error.message), "data": data}
    return _encode({"jsonrpc": "2.0", "id": request_id, "error": body})
