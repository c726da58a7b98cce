"""systemd's side of the daemon: sd_notify(3), sd_watchdog_enabled(3) and sd_listen_fds(3)."""

import asyncio
import contextlib
import os
import socket
import time

from goald.autostart import SYSTEMD_VARIABLES
from goald.daemon.logs import log
from goald.daemon.rpc import failure_reply
from goald.errors import GoaldError
from goald.text import encodable, one_line

_FIRST_PASSED_DESCRIPTOR = 3
_REFUSAL_WAIT_S = 1.0


class Systemd:
    """Without systemd, it has no listeners and tells no one."""

    def __init__(self) -> None:
        # Taken out of the environment, so that no child mistakes them for its own.
        given = {name: os.environ.pop(name, "") for name in SYSTEMD_VARIABLES}
        address, pid = given["NOTIFY_SOCKET"], str(os.getpid())
        self._address = "\0" + address[1:] if address.startswith("@") else address
        is_watched = given["WATCHDOG_USEC"].isdigit() and given["WATCHDOG_PID"] in ("", pid)
        self._watchdog_s = int(given["WATCHDOG_USEC"]) / 1e6 if is_watched else 0
        passed = int(given["LISTEN_FDS"]) if given["LISTEN_PID"] == pid else 0
        self.listeners = [socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR + number) for number in range(passed)]
        for listener in self.listeners:
            listener.set_inheritable(False)

    @property
    def supervises(self) -> bool:
        return bool(self._address)

    def notify(self, *assignments: str) -> None:
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(encodable("\n".join(assignments)).encode(), socket.MSG_DONTWAIT, self._address)
        except OSError as error:
            log().warning("systemd_not_notified", cause=str(error))

    async def feed_watchdog(self) -> None:
        """From the event loop, so that it stops when the daemon stops answering."""
        while self._watchdog_s:
            self.notify("WATCHDOG=1")
            await asyncio.sleep(self._watchdog_s / 3)

    def report_failure(self, error: GoaldError) -> None:
        """A client that waits on systemd's socket would otherwise hang, and have the daemon started again and again."""
        self.notify(f"STATUS={one_line(f'{error.message} {error.hint}', 1000)}")
        deadline = time.monotonic() + _REFUSAL_WAIT_S
        for listener in self.listeners:
            with contextlib.suppress(OSError):  # No one else is waiting.
                listener.setblocking(False)
                while time.monotonic() < deadline:
                    with listener.accept()[0] as connection, contextlib.suppress(OSError):
                        connection.settimeout(_REFUSAL_WAIT_S)
                        connection.recv(1 << 20)  # To close with a request unread would reset the connection.
                        connection.sendall(failure_reply(None, error) + b"\n")
