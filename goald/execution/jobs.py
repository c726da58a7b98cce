"""Starts, finds and stops keepers. A job is any process that runs an agent or an agent's code."""

import contextlib
import fcntl
import marshal
import math
import os
import select
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self, cast

from goald import pidfds
from goald.domain.attempts import Ending
from goald.execution.sandbox import Sandbox
from goald.secret_values import filled_in

# Imported, not run by path, so that its compiled form is cached. Its folder goes last: it must shadow nothing.
_KEEPER_BOOT = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import keeper; keeper.main()"
LOCK_DESCRIPTOR, _BELL_DESCRIPTOR = 3, 4
# A keeper that waits for the next job, so that no job waits for Python to start. It ends with this process.
_spares: list[tuple[int, socket.socket]] = []


@dataclass(frozen=True, kw_only=True)
class Job:
    argv: tuple[str, ...]
    cwd: Path
    env: Mapping[str, str]
    sandbox: Sandbox | None
    stdin: bytes = b""
    timeout_s: float = math.inf
    silence_s: float = math.inf
    output_bytes_max: int = 2 << 30  # For each of stdout and stderr.
    rotate: bool = False  # At the limit, drop the oldest output instead of ending the job.
    tethered: bool = True  # Ends with the process that started it. An attempt is not: it survives a restart.


@dataclass(frozen=True)
class Exit:
    ending: Ending
    code: int
    seconds: float
    stdout: Path
    stderr: Path
    at: float  # Seconds since the epoch.


class Keeper:
    """A handle on the keeper of one job's folder, which this process or an earlier daemon started."""

    def __init__(self, folder: Path, pid: int, tether: socket.socket | None = None) -> None:
        self.folder = folder
        self.pid = pid
        self.pidfd = pidfds.open_process(pid)
        self._tether = tether

    @classmethod
    def start(cls, job: Job, folder: Path) -> Self:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "stdin").write_bytes(job.stdin)
        order = marshal.dumps({"folder": str(folder), **_order(job)})
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # Taken before a keeper hears of the job, so that a crash at any moment cannot lead to two for one job.
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            pid, line = _keeper_holding(lock)
        finally:
            os.close(lock)
        keeper = cls(folder, pid, line)
        with contextlib.suppress(OSError):  # If the keeper has died, its job reads as lost. A spare is only for speed.
            line.sendall(order)
            if not _spares:
                _spares.append(_spawn_keeper())
        return keeper

    @classmethod
    def find(cls, folder: Path) -> Self | None:
        """The folder's keeper, if one is alive."""
        while _is_locked(folder):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                keeper = cls(folder, int((folder / "pid").read_text()))
                if _is_locked(folder):  # Otherwise the pid may be someone else's by now.
                    return keeper
                keeper.close()
            select.select([], [], [], 0.005)
        return None

    def open_bell(self) -> int:
        """A pipe that is readable when stdout has grown. By way of /proc, a later daemon can listen too."""
        return os.open(f"/proc/{self.pid}/fd/{_BELL_DESCRIPTOR}", os.O_RDONLY | os.O_NONBLOCK)

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            pidfds.send_signal(self.pidfd, signal.SIGTERM)

    def wait(self) -> None:
        poller = select.poll()
        poller.register(self.pidfd)
        poller.poll()

    def close(self) -> None:
        pidfds.reap(self.pidfd)
        os.close(self.pidfd)
        if self._tether is not None:
            self._tether.close()


def _keeper_holding(lock: int) -> tuple[int, socket.socket]:
    """Its pid, and the line to it."""
    with contextlib.suppress(IndexError):
        pid, line = _spares.pop()
        try:
            socket.send_fds(line, [b"."], [lock])
        except ConnectionError:  # Someone has killed it.
            line.close()
            os.waitpid(pid, 0)
        else:
            return pid, line
    pid, line = _spawn_keeper()
    socket.send_fds(line, [b"."], [lock])
    return pid, line


def _spawn_keeper() -> tuple[int, socket.socket]:
    ours, theirs = socket.socketpair()
    unheard, bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), (os.POSIX_SPAWN_DUP2, bell, _BELL_DESCRIPTOR)]
    argv = [sys.executable, "-IS", "-c", _KEEPER_BOOT]
    try:
        return os.posix_spawn(argv[0], argv, {}, file_actions=actions, setsigmask=[signal.SIGTERM]), ours
    finally:
        theirs.close()
        os.close(unheard)
        os.close(bell)


def was_started(folder: Path) -> bool:
    return (folder / "pid").exists()


def read_exit(folder: Path) -> Exit:
    """How a job ended, once its keeper has gone. `lost` follows a reboot or a killed keeper."""
    stdout, stderr = folder / "stdout", folder / "stderr"
    try:
        ending, code, seconds = (folder / "exit").read_text().split()
    except FileNotFoundError, ValueError:
        stdout.touch()
        stderr.touch()
        return Exit("lost", 128 + signal.SIGKILL, 0.0, stdout, stderr, stdout.stat().st_mtime)
    return Exit(cast(Ending, ending), int(code), float(seconds), stdout, stderr, (folder / "exit").stat().st_mtime)


def end_strays(variable: str) -> None:
    """Without a sandbox, a job outlives a keeper that was killed. A variable that only that job was given finds it."""
    entry, found = b"\0" + os.fsencode(variable) + b"\0", True
    while found:
        found = False
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError), open(pidfds.open_process(pid), "rb") as process:
                if pid != os.getpid() and entry in b"\0" + Path(f"/proc/{pid}/environ").read_bytes():
                    pidfds.send_signal(process.fileno(), signal.SIGKILL)
                    found = True


class Abandoned(Exception):
    """The work that a runner served is no longer wanted."""


class Runner:
    """Runs jobs to their end, for code in a worker thread. Output files last until `close`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._keepers: set[Keeper] = set()
        self._jobs_started = 0
        self._abandoned = False
        self._lock = threading.Lock()

    def run(self, job: Job) -> Exit:
        with self._lock:
            if self._abandoned:
                raise Abandoned
            self._jobs_started += 1
            keeper = Keeper.start(job, self._folder / str(self._jobs_started))
            self._keepers.add(keeper)
        keeper.wait()
        with self._lock:
            self._keepers.remove(keeper)
            keeper.close()
            if self._abandoned:
                raise Abandoned
        return read_exit(keeper.folder)

    def abandon(self) -> None:
        with self._lock:
            self._abandoned = True
            for keeper in self._keepers:
                keeper.stop()

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _order(job: Job) -> dict[str, object]:
    program = shutil.which(job.argv[0], path=job.env.get("PATH", os.defpath)) or job.argv[0]
    is_a_command = job.argv[1:2] == ("-c",) and os.path.basename(program) == "sh"
    argv = [program, *(filled_in(word, job.env) if is_a_command else word for word in job.argv[1:])]
    return {
        "argv": job.sandbox.wrap(argv, job.cwd, job.env) if job.sandbox else argv,
        "cwd": str(job.cwd),
        "env": {**job.env, "PWD": str(job.cwd)},
        "sandboxed": job.sandbox is not None,
        "timeout_s": job.timeout_s,
        "silence_s": job.silence_s,
        "output_bytes_max": job.output_bytes_max,
        "rotate": job.rotate,
        "tethered": job.tethered,
    }


def _is_locked(folder: Path) -> bool:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Closing is not enough: a process that another thread is just starting has a copy of the descriptor.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
