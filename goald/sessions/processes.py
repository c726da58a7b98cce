"""What the kernel says about a process. Hooks load this, so it imports next to nothing."""

import os
import time
lazy from collections.abc import Iterator

GONE = (FileNotFoundError, ProcessLookupError)
TICK_S = 1 / os.sysconf("SC_CLK_TCK")

with open("/proc/sys/kernel/random/boot_id", "rb", buffering=0) as _file:
    _BOOT = _file.read(8).decode()


class Process:
    def __init__(self, pid: int) -> None:
        """Raises one of `GONE`."""
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read().rpartition(b")")[2].split()
        self.pid, self.has_ended = pid, fields[0] == b"Z"
        self.parent, self.group, self.session = map(int, fields[1:4])
        self.terminal, self.foreground_group, self.start_ticks = int(fields[4]), int(fields[5]), int(fields[19])

    @property
    def key(self) -> str:
        """Unlike its pid, this never names another process."""
        return f"{self.pid}-{self.start_ticks}-{_BOOT}"

    @property
    def started_by(self) -> float:
        """Seconds since the epoch, rounded up to the kernel's tick. An exec does not change it."""
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + (self.start_ticks + 1) * TICK_S

    def link(self, name: str) -> str:
        """Such as `cwd` or `fd/0`; empty where the kernel does not tell."""
        try:
            return os.readlink(f"/proc/{self.pid}/{name}")
        except OSError:
            return ""


def lineage(pid: int, stop_at: int = 0) -> Iterator[Process]:
    """The process itself, then its parent, and so on."""
    while pid > 1 and pid != stop_at:
        yield (process := Process(pid))
        pid = process.parent


def running(key: str) -> Process | None:
    try:
        process = Process(int(key.partition("-")[0]))
    except (*GONE, ValueError):
        return None
    return process if process.key == key and not process.has_ended else None


class Launch:
    """Who started a hook or an MCP server, and how.

    A shell that only wraps the command shares its stdin. The first ancestor that does not is the one that feeds it.
    """

    def __init__(self, pid: int) -> None:
        self.wrapped = [Process(pid)]  # The command, then its wrappers.
        stdin = self.wrapped[0].link("fd/0")
        kind = stdin.partition(":[")[0] if ":[" in stdin else "file"
        self.feeder = Process(self.wrapped[0].parent)
        while kind != "file" and self.feeder.parent > 1 and self.feeder.link("fd/0") == stdin:
            self.wrapped.append(self.feeder)
            self.feeder = Process(self.feeder.parent)
        apart = self.wrapped[-1].group != self.feeder.group
        # A CLI starts all of its hooks in one way, and its agent's commands in another.
        self.manner = f"{kind} {len(self.wrapped)} {'apart' if apart else 'together'}"
