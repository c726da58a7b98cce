"""Runs one job, owns all of its descendants, and records its exit on disk.

The job arrives on stdin, a socket, so that no environment value is in a file or an argument. A keeper starts for every
round and every check, so it imports only modules that cost nothing to load.

In the job's folder, it reads `stdin`, and writes `stdout`, `stderr`, `pid` and, last, `exit`.
Descriptor 3 holds that folder's lock, which therefore says whether a keeper is alive. Descriptor 4 is a pipe that gets
a byte whenever `stdout` has grown, so that no one has to poll.
"""

import _ctypes
import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import select
import sys
import time
lazy from typing import Any

PR_SET_CHILD_SUBREAPER = 36
LOCK_DESCRIPTOR, BELL_DESCRIPTOR = 3, 4
GRACE_S = 3.0
CHUNK_BYTES = 1 << 20


def become_subreaper() -> None:
    """Orphans then become this process's children, so that a double fork neither hides nor survives."""

    class Function(_ctypes.CFuncPtr):
        _flags_ = _ctypes.FUNCFLAG_CDECL

    prctl = Function(_ctypes.dlsym(_ctypes.dlopen(None), "prctl"))  # type: ignore[arg-type]
    if prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError("cannot become a subreaper")


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, posix.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except OSError, IndexError:
            continue
        children.setdefault(parent, []).append(int(name))
    found = [posix.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def signal_each(pids: list[int], number: int) -> None:
    for pid in pids:
        try:
            posix.kill(pid, number)
        except OSError:
            continue


def end_descendants() -> None:
    while True:
        try:
            if posix.waitpid(-1, posix.WNOHANG)[0] == 0:
                signal_each(descendants(), _signal.SIGKILL)
                posix.waitpid(-1, 0)
        except ChildProcessError:
            return


def record(name: str, text: str) -> None:
    with open(f"{name}.new", "w") as file:
        file.write(text)
    posix.rename(f"{name}.new", name)


def ring() -> None:
    try:
        posix.write(BELL_DESCRIPTOR, b".")
    except BlockingIOError, BrokenPipeError:
        return  # It has rung already, or no one listens.


class Output:
    """Copies a pipe to a file. Given the file itself, `echo >/dev/stdout` would erase what came before."""

    def __init__(self, name: str, bytes_max: int, rotate: bool) -> None:
        self.name, self.bytes_max, self.rotate = name, bytes_max, rotate
        self.source, self.sink = posix.pipe()
        self.file = open(name, "wb", buffering=0)  # noqa: SIM115
        self.overflowed = False

    def copy(self) -> bool:
        chunk = posix.read(self.source, CHUNK_BYTES)
        try:
            if self.rotate and self.file.tell() + len(chunk) > self.bytes_max:
                self.file.close()
                posix.rename(self.name, f"{self.name}.old")
                self.file = open(self.name, "wb", buffering=0)  # noqa: SIM115
            self.overflowed |= self.file.tell() + len(chunk) > self.bytes_max or self.file.write(chunk) != len(chunk)
        except OSError:
            self.overflowed = True
        return bool(chunk)


class Keeper:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        posix.chdir(self.job["folder"])
        posix.dup2(posix.open("keeper.log", posix.O_WRONLY | posix.O_CREAT, 0o600), 1)
        posix.dup2(1, 2)
        names = ("stdout", "stderr")
        self.outputs = [Output(name, self.job["output_bytes_max"], self.job["rotate"]) for name in names]
        self.ending = "exited"
        self.started = self.heard = time.monotonic()
        self.kill_at = float("inf")
        self.wakeup, notify = posix.pipe2(posix.O_NONBLOCK | posix.O_CLOEXEC)
        _signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.signal(_signal.SIGTERM, lambda *_: None)

    def spawn(self) -> int:
        """Not with posix_spawn, which cannot start a session in every build of Python."""
        child = posix.fork()
        if not child:
            # A job would inherit what Python ignores, and what the daemon's parent may have.
            for name in ("SIGTERM", "SIGPIPE", "SIGXFSZ", "SIGHUP", "SIGINT", "SIGQUIT"):
                _signal.signal(getattr(_signal, name), _signal.SIG_DFL)
        # Blocked since the keeper was started, so that a stop which comes early is neither fatal nor lost.
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGTERM])
        if child:
            for output in self.outputs:
                posix.close(output.sink)
            return child
        try:
            posix.setsid()
            posix.dup2(self.outputs[0].sink, 1)
            posix.dup2(self.outputs[1].sink, 2)
            posix.dup2(posix.open("stdin", posix.O_RDONLY), 0)
            posix.closerange(LOCK_DESCRIPTOR, BELL_DESCRIPTOR + 1)
            posix.chdir(self.job["cwd"])
            posix.execve(self.job["argv"][0], self.job["argv"], self.job["env"])
        except (OSError, ValueError) as error:
            posix.write(2, f"cannot start the job: {error}\n".encode(errors="replace"))
        finally:
            posix._exit(127)

    def stop(self, ending: str, child: int) -> None:
        if self.ending == "exited":
            self.ending, self.kill_at = ending, time.monotonic() + GRACE_S
            # bubblewrap answers SIGTERM by killing everything at once, which would leave the agent no grace.
            spared = child if self.job["sandboxed"] else None
            signal_each([pid for pid in descendants() if pid != spared], _signal.SIGTERM)

    def watch(self, child: int) -> int:
        """Returns the job's exit code."""
        sources = {output.source: output for output in self.outputs}
        tether = [0] if self.job["tethered"] else []
        while True:
            deadlines = {"timeout": self.started + self.job["timeout_s"], "silent": self.heard + self.job["silence_s"]}
            ending = min(deadlines, key=deadlines.__getitem__)
            wait_s = (deadlines[ending] if self.ending == "exited" else self.kill_at) - time.monotonic()
            if wait_s <= 0 and self.ending != "exited":
                return 128 + int(_signal.SIGKILL)
            if wait_s <= 0:
                self.stop(ending, child)
            for ready in select.select([self.wakeup, *tether, *sources], [], [], min(max(wait_s, 0), 3600))[0]:
                if ready in sources:
                    self.heard = time.monotonic()
                    if not sources[ready].copy():
                        del sources[ready]
                    elif ready == self.outputs[0].source:
                        ring()
                elif ready == 0 or _signal.SIGTERM in posix.read(self.wakeup, 512):
                    tether = []
                    self.stop("stopped", child)
            if any(output.overflowed for output in self.outputs):
                self.stop("overflow", child)
            while (reaped := posix.waitpid(-1, posix.WNOHANG))[0]:
                if reaped[0] == child:
                    code = posix.waitstatus_to_exitcode(reaped[1])
                    return code if code >= 0 else 128 - code

    def run(self) -> None:
        record("pid", str(posix.getpid()))
        try:
            child = self.spawn()
        except OSError as error:
            self.outputs[1].file.write(f"cannot start the job: {error}\n".encode(errors="replace"))
            exit_code = 127
        else:
            try:
                exit_code = self.watch(child)
            finally:
                end_descendants()
        for output in self.outputs:
            while select.select([output.source], [], [], 0)[0] and output.copy():
                pass
            if output.overflowed and self.ending == "exited":
                self.ending = "overflow"
        record("exit", f"{self.ending} {exit_code} {time.monotonic() - self.started:.3f}")


def await_lock() -> bool:
    """It comes before the job, perhaps long after the keeper's start. False if the daemon has gone first."""
    line = _socket.socket(fileno=0)
    _, attached, _, _ = line.recvmsg(1, _socket.CMSG_SPACE(4))
    line.detach()
    if not attached:
        return False
    if (lock := int.from_bytes(attached[0][2], sys.byteorder)) != LOCK_DESCRIPTOR:
        posix.dup2(lock, LOCK_DESCRIPTOR)
        posix.close(lock)
    # A stop that someone else sent while there was no job is not meant for this one.
    if (pending := _signal.sigtimedwait([_signal.SIGTERM], 0)) and pending.si_pid == posix.getppid():
        _signal.raise_signal(_signal.SIGTERM)
    return True


def read_job() -> dict[str, Any] | None:
    try:
        return dict(marshal.load(sys.stdin.buffer))
    except EOFError:  # The daemon died meanwhile. Nothing has started, so the next one starts the job.
        return None


def main() -> None:
    posix.setsid()
    posix.chdir("/")
    # Whoever started the daemon may have left it descriptors, which would lead out of a sandbox.
    posix.closerange(BELL_DESCRIPTOR + 1, max(map(int, posix.listdir("/proc/self/fd"))) + 1)
    become_subreaper()
    if await_lock() and (job := read_job()):
        Keeper(job).run()
    posix._exit(0)
