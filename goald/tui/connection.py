"""Calls to the daemon that can be cancelled. The blocking client's cannot, and a long poll must be."""

import asyncio
import json
import os
from typing import Any

from goald.client import Unreachable, error_of
from goald.home import SOCKET_NAME, SocketAddress
from goald.version import __version__

REPLY_BYTES_MAX = 256 << 20


class Connection:
    """Each call has a socket to itself while it lasts. Closing that socket is what cancels it in the daemon."""

    def __init__(self, home: str, folder: str) -> None:
        self.home = home
        self._common = {"cwd": folder, "client": __version__}
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def call(self, method: str, **params: object) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": self._common | params}
        try:
            reply = await self._exchange(json.dumps(request).encode() + b"\n")
        except OSError, EOFError:
            self.close()
            raise Unreachable("no-daemon", "The daemon is not running.") from None
        if "error" not in reply:
            return reply["result"]
        error = error_of(reply)
        if error.code != "daemon-stopping":
            raise error
        self.close()
        raise Unreachable(error.code, error.message)

    async def _exchange(self, request: bytes) -> Any:
        if self._idle:
            reader, writer = self._idle.pop()
        else:
            with SocketAddress(os.path.join(self.home, SOCKET_NAME)) as address:
                reader, writer = await asyncio.open_unix_connection(address, limit=REPLY_BYTES_MAX)
        try:
            writer.write(request)
            line = await reader.readuntil()
        except BaseException:
            writer.close()
            raise
        self._idle.append((reader, writer))
        return json.loads(line)

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()
