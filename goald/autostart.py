"""Starts the daemon for a client that found none."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from goald.errors import GoaldError

T = TypeVar("T")

ALREADY_RUNNING_STATUS = 3
DAEMON_LOG_BYTES_MAX = 16 << 20
_START_WAIT_S = 600  # A first start after an upgrade replays the whole log.


def start_daemon(home: str, connect: Callable[[], T | None]) -> T:
    try:
        os.makedirs(home, mode=0o700, exist_ok=True)
        turn = open(os.path.join(home, "start.lock"), "w")  # noqa: SIM115
    except OSError as error:
        message = f"Cannot use {home} as the state folder: {error.strerror}."
        raise GoaldError("bad-home", message, "Set GOALD_HOME to a folder that you can write to.") from None
    with turn:
        # Clients that arrive together take turns, so only the first pays for a start.
        fcntl.flock(turn, fcntl.LOCK_EX)
        log = Path(home, "daemon.log")
        daemon, log_start = None, 0
        deadline = time.monotonic() + _START_WAIT_S
        while (connection := connect()) is None:
            if daemon is None or daemon.poll() == ALREADY_RUNNING_STATUS:
                daemon, log_start = _spawn(home, log)
            elif daemon.returncode is not None or time.monotonic() > deadline:
                last_words = log.read_bytes()[log_start:].decode(errors="replace").strip().removeprefix("goald: ")
                raise GoaldError("no-start", f"The daemon did not start. {last_words[-2000:]}", f"Its log is {log}")
            time.sleep(0.005)
        return connection


def _spawn(home: str, log: Path) -> tuple[subprocess.Popen[bytes], int]:
    if log.exists() and log.stat().st_size > DAEMON_LOG_BYTES_MAX:
        log.replace(log.with_suffix(".log.old"))
    with log.open("ab") as output:
        log_start = output.tell()
        daemon = subprocess.Popen(
            [sys.executable, "-P", "-m", "goald.daemon"],
            cwd="/",
            env={**os.environ, "GOALD_HOME": home},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    return daemon, log_start
