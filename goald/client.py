"""The Python client of the daemon's socket.

    with Client() as client:
        client.note("my-goal", "decision", "Keep the old parser.")
        print(client.status("my-goal")["status"])

It starts the daemon if none runs, and repeats a call that a restart cut off; a repeat is applied once.
goalctl is built on it, so it imports only what is quick to load.
"""

import _socket
import json
import os
import time
lazy import contextlib
lazy from collections.abc import Iterator
lazy from typing import Any, Self

from goald.errors import GoaldError, Invalid, Refused
from goald.home import SOCKET_NAME, SocketAddress, find_home
from goald.version import __version__
lazy from goald.autostart import start_daemon
lazy from goald.domain.goals.events import NoteType
lazy from goald.projections.views import GoalView

MESSAGE_BYTES_MAX = 4 << 20
TRIES_MAX = 1000
_AT_ONCE_S = 0.1
_RESTART_WAIT_S = 15


class Unreachable(GoaldError):
    """No daemon answers."""


class Client:
    def __init__(self, home: str | None = None, *, autostart: bool = True, timeout_s: float | None = None) -> None:
        """Inside an attempt, GOALD_SOCKET names the attempt's own socket, and no daemon is ever started."""
        given = None if home else os.environ.get("GOALD_SOCKET")
        self.home = home or find_home()
        self._path = given or os.path.join(self.home, SOCKET_NAME)
        self._confined = bool(given) or os.path.islink(self._path)
        self._autostart = autostart
        self._timeout_s = timeout_s
        self._socket: _socket.socket | None = None
        self._has_hung_up = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def hang_up(self) -> None:
        """From another thread: makes the call that is under way fail, and any later one."""
        self._has_hung_up = True
        if connection := self._socket:
            with contextlib.suppress(OSError):  # The call has just ended.
                connection.shutdown(_socket.SHUT_RDWR)

    def status(self, goal: str) -> GoalView:
        view: GoalView = self.call("status", goal=goal)
        return view

    def note(self, goal: str, type: NoteType, text: str) -> str:
        """Returns the note's id, once it is durable."""
        return str(self.call("note", goal=goal, type=type, text=text)["id"])

    def events(self, goal: str | None = None, *, follow: bool = False, **filters: Any) -> Iterator[dict[str, Any]]:
        """The events of a goal, or of the project. With `follow`, goes on with new ones until the goal has ended."""
        cursor = 0
        while True:
            page = self.call("events", goal=goal, cursor=cursor, wait=follow, **filters)
            yield from page["events"]
            cursor = page["cursor"]
            if not page["more"] and (not follow or page["finished"]):
                return

    def call(self, method: str, **params: Any) -> Any:
        """Any method of the socket. Raises `goald.errors.GoaldError` or a subclass."""
        common = {"cwd": _working_folder(), "client": __version__, "key": f"{time.time_ns():x}{os.urandom(4).hex()}"}
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": common | params}).encode() + b"\n"
        if len(request) > MESSAGE_BYTES_MAX:
            raise Invalid("message-too-large", f"A request may have at most {MESSAGE_BYTES_MAX:,} bytes.", "Send less.")
        stopping, tries_left = False, TRIES_MAX
        while tries_left > 0:
            connection = self._socket = self._socket or self._reach(stopping)
            if self._has_hung_up:
                raise GoaldError("hung-up", "The call was cancelled.")
            asked_at = time.monotonic()
            reply = self._exchange(connection, request)
            stopping = reply is not None and "error" in reply and error_of(reply).code == "daemon-stopping"
            if reply is not None and not stopping:
                if "error" in reply:
                    raise error_of(reply)
                return reply["result"]
            self.close()
            # A night's wait may see many restarts, whereas a request that brings the daemon down does so at once.
            tries_left -= 1 if time.monotonic() - asked_at > _AT_ONCE_S else TRIES_MAX // 10
        raise Unreachable("daemon-lost", "The daemon keeps closing the connection.", f"See {self.home}/daemon.log")

    def _exchange(self, connection: _socket.socket, request: bytes) -> Any:
        """The reply, or None if the connection broke."""
        chunks = []
        try:
            connection.sendall(request)
            while chunk := connection.recv(1 << 16):
                chunks.append(chunk)
                if chunk.endswith(b"\n"):
                    return json.loads(b"".join(chunks))
        except TimeoutError:
            self.close()
            raise Unreachable("daemon-silent", "The daemon did not answer in time.", "Run goalctl doctor.") from None
        except ConnectionError:
            pass
        except BaseException:
            self.close()  # Or the next call would read this one's reply.
            raise
        return None

    def _reach(self, stopping: bool) -> _socket.socket:
        if connection := self._connect():
            return connection
        if self._autostart and not self._confined and not stopping:
            return start_daemon(self.home, self._connect)
        # A daemon that was stopped on purpose stays stopped, but it may be on its way back.
        deadline = time.monotonic() + (_RESTART_WAIT_S if self._autostart else 0)
        while time.monotonic() < deadline and (stopping or os.path.exists(self._path)):
            time.sleep(0.05)
            if connection := self._connect():
                return connection
        if self._confined:
            raise Unreachable("no-daemon", "The daemon cannot be reached from here.", "Use the file $GOALD_HANDOFF.")
        raise Unreachable("no-daemon", "The daemon is not running.", "Start it with goalctl daemon start.")

    def _connect(self) -> _socket.socket | None:
        try:
            connection = _socket.socket(_socket.AF_UNIX)
            try:
                with SocketAddress(self._path) as address:
                    connection.connect(address)
            except OSError:
                connection.close()
                raise
        except FileNotFoundError, NotADirectoryError, ConnectionRefusedError:
            return None
        except PermissionError:
            hint = "Inside an agent's own sandbox, use the tools of goald's MCP server. Elsewhere, check GOALD_HOME."
            raise Refused("socket-denied", f"This process may not connect to {self._path}.", hint) from None
        connection.settimeout(self._timeout_s)
        return connection


def error_of(reply: dict[str, Any]) -> GoaldError:
    details = reply["error"].get("data") or {}
    kind = {2: Invalid, 3: Refused}.get(details.get("exit", 1), GoaldError)
    return kind(details.get("code", "error"), reply["error"]["message"], details.get("hint", ""))


def _working_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None
