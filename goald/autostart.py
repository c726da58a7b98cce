"""Starts the daemon for a client that found none."""

import contextlib
import fcntl
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from goald import service_manager
from goald.errors import GoaldError

ALREADY_RUNNING_STATUS = 3
DAEMON_LOG_BYTES_MAX = 16 << 20
SYSTEMD_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "LISTEN_FDS", "LISTEN_PID", "LISTEN_FDNAMES")
_LOCKS = Path("/proc/locks")
_START_WAIT_S = 600  # A first start after an upgrade replays the whole log.
HOLDER_WAIT_S = 15  # For a daemon that is on its way out, or that was started in another way.


def lock_home(home: Path) -> int | None:
    """The descriptor that holds the lock; None if it is taken. The kernel drops it with the process."""
    descriptor = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def silent_holder(home: str) -> GoaldError | None:
    """For a caller whom no daemon has answered. It takes no lock, since that could turn away one that is starting."""
    with contextlib.suppress(OSError):
        for pid in re.findall(rf"(?m)^\d+: FLOCK .* (\d+) \w+:\w+:{os.stat(home).st_ino} ", _LOCKS.read_text()):
            if home in map(os.path.realpath, Path("/proc", pid, "fd").iterdir()):
                message = f"Process {pid} holds {home}, but does not answer on its socket."
                hint = f"It may be reading a long log. If its socket was removed: kill {pid}. Running rounds go on."
                return GoaldError("no-answer", message, hint)
    return None


def start_daemon[T](home: str, connect: Callable[[], T | None]) -> T:
    try:
        os.makedirs(home, mode=0o700, exist_ok=True)
        turn = open(os.path.join(home, "start.lock"), "w")  # noqa: SIM115
    except OSError as error:
        message = f"Cannot use {home} as the state folder: {error.strerror}."
        raise GoaldError("bad-home", message, "Set GOALD_HOME to a folder that you can write to.") from None
    with turn:
        # Clients that arrive together take turns, so only the first pays for a start.
        fcntl.flock(turn, fcntl.LOCK_EX)
        if connection := connect() or _through_systemd(home, connect):
            return connection
        log = Path(home, "daemon.log")
        daemon, log_start = None, 0
        began = time.monotonic()
        while (connection := connect()) is None:
            waited_s = time.monotonic() - began
            if daemon is None or (daemon.poll() == ALREADY_RUNNING_STATUS and waited_s < _START_WAIT_S):
                if waited_s > HOLDER_WAIT_S and (silence := silent_holder(home)):
                    raise silence
                daemon, log_start = _spawn(home, log)
            elif daemon.returncode is not None or waited_s > _START_WAIT_S:
                last_words = log.read_bytes()[log_start:].decode(errors="replace").strip().removeprefix("goald: ")
                raise GoaldError("no-start", f"The daemon did not start. {last_words[-2000:]}", f"Its log is {log}")
            time.sleep(0.005)
        return connection


def _through_systemd[T](home: str, connect: Callable[[], T | None]) -> T | None:
    """None where systemd does not look after this state folder just now."""
    if service_manager.has_user_units(home) and service_manager.user_manager_has_units():
        service_manager.start_user_service()
        return connect()
    # Only root may start a system service, but one that is restarting must not find its place taken.
    unit, deadline = service_manager.system_service(home), time.monotonic() + _START_WAIT_S
    while unit and service_manager.unit_property("--system", unit, "ActiveState") not in ("", "inactive", "failed"):
        if connection := connect():
            return connection
        failed = service_manager.unit_property("--system", unit, "Result") == "exit-code"
        if failed or time.monotonic() > deadline:
            cause = service_manager.unit_property("--system", unit, "StatusText")
            raise GoaldError(
                "no-start", f"{unit} has failed, and will be tried again. {cause}", f"See journalctl -u {unit}"
            )
        time.sleep(0.1)
    return None


def _spawn(home: str, log: Path) -> tuple[subprocess.Popen[bytes], int]:
    if log.exists() and log.stat().st_size > DAEMON_LOG_BYTES_MAX:
        log.replace(log.with_suffix(".log.old"))
    with log.open("ab") as output:
        log_start = output.tell()
        daemon = subprocess.Popen(
            [sys.executable, "-P", "-m", "goald.daemon"],
            cwd="/",
            env={name: os.environ[name] for name in os.environ.keys() - SYSTEMD_VARIABLES} | {"GOALD_HOME": home},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    return daemon, log_start
