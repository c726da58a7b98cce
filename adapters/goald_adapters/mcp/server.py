"""The MCP server: JSON-RPC on stdio, with the few methods that a server of tools needs.

The official SDK takes a second to import, whichever part of it is wanted, and every session would wait for that. The
tests talk to this server through the SDK's client, and through the agent CLIs.
"""

import json
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from goald.client import MESSAGE_BYTES_MAX
from goald.version import __version__
from goald_adapters import MCP_SERVER

if TYPE_CHECKING:
    from goald_adapters.mcp.calls import ToolCall

PROTOCOL_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
LINE_BYTES_MAX = 4 * MESSAGE_BYTES_MAX  # Above the daemon's own limit, which gives the better error.
_PARSE_ERROR, _INVALID_REQUEST, _METHOD_NOT_FOUND, _INVALID_PARAMS = -32700, -32600, -32601, -32602
_GRACE_S = 1.0  # For calls that are still running when the client closes stdin.
_INSTRUCTIONS = (
    "goald holds you to a goal until its own checks have proved it. Use these tools in place of goalctl, which a "
    "sandbox may keep from its daemon. Only the user approves, changes, pauses or ends a goal."
)

Id = str | int | None


class Server:
    def __init__(self) -> None:
        self._writing = threading.Lock()
        self._calls: dict[Id, ToolCall] = {}

    def serve(self) -> None:
        for line in _lines():
            try:
                message = json.loads(line)
            except (ValueError, RecursionError):
                self._refuse(None, _PARSE_ERROR, f"Send one JSON object a line, of at most {LINE_BYTES_MAX:,} bytes.")
            else:
                self._take(message)
        deadline = time.monotonic() + _GRACE_S
        for call in list(self._calls.values()):
            call.join(deadline - time.monotonic())

    def _take(self, message: object) -> None:
        match message:
            case {"method": str(method), "id": str() | int() as number, **rest}:
                params = rest.get("params")
                self._answer(number, method, params if isinstance(params, dict) else {})
            case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as number}}:
                if call := self._calls.pop(number, None):
                    call.cancel()
            case {"method": str()} | {"result": _} | {"error": _}:
                pass  # No other notification matters, and this server asks nothing.
            case _:
                self._refuse(None, _INVALID_REQUEST, "That is not a JSON-RPC request.")

    def _answer(self, number: Id, method: str, params: dict[str, Any]) -> None:
        match method, params:
            case "initialize", _:
                self._send(number, result=_greeting(params.get("protocolVersion")))
            case "ping", _:
                self._send(number, result={})
            case "tools/list", _:
                from goald_adapters.mcp.calls import TOOLS

                self._send(number, result={"tools": [tool.described() for tool in TOOLS.values()]})
            case "tools/call", {"name": str(name)} if isinstance(params.get("arguments") or {}, dict):
                self._start(number, name, params.get("arguments") or {})
            case "tools/call", _:
                self._refuse(number, _INVALID_PARAMS, "A call needs a tool's name, and its arguments as an object.")
            case _:  # After this answer to server/discover, a newer client falls back to initialize.
                self._refuse(number, _METHOD_NOT_FOUND, "Method not found")

    def _start(self, number: Id, name: str, arguments: dict[str, Any]) -> None:
        from goald_adapters.mcp.calls import ToolCall

        def finish(text: str, is_error: bool) -> None:
            if self._calls.get(number) is call:  # A cancelled request gets no answer.
                self._send(number, result={"content": [{"type": "text", "text": text}], "isError": is_error})
                self._calls.pop(number, None)

        call = self._calls[number] = ToolCall(name, arguments, finish)
        call.start()

    def _refuse(self, number: Id, code: int, message: str) -> None:
        self._send(number, error={"code": code, "message": message})

    def _send(self, number: Id, **outcome: object) -> None:
        with self._writing:
            print(json.dumps({"jsonrpc": "2.0", "id": number, **outcome}), flush=True)


def _lines() -> Iterator[bytes]:
    """Of one that is too long, only the start."""
    is_start = True
    while piece := sys.stdin.buffer.readline(LINE_BYTES_MAX):
        if is_start and piece.strip():
            yield piece
        is_start = piece.endswith(b"\n")


def _greeting(wanted_version: object) -> dict[str, object]:
    return {
        "protocolVersion": wanted_version if wanted_version in PROTOCOL_VERSIONS else PROTOCOL_VERSIONS[-1],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": MCP_SERVER, "version": __version__},
        "instructions": _INSTRUCTIONS,
    }
