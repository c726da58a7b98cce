"""What every benchmark needs: scratch machines, interleaved timing, and rows with a ratio and a target."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.support.host import BIN, Host, link_tools
from tests.support.repos import git


class Bench:
    def __init__(self, scratch):
        self.scratch = scratch
        self._tools = link_tools(scratch / "bin")
        self._hosts = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in self._hosts:
            host.close()

    def host(self):
        """A scratch machine with a daemon of its own, as in the tests."""
        root = self.scratch / f"host-{len(self._hosts)}"
        root.mkdir()
        self._hosts.append(Host(root, self._tools))
        return self._hosts[-1]


def command(host, *argv, stdin=b"", expect=0):
    """A function that runs a whole process in the host's project. `goalctl` and `python` are the installed ones."""
    program = {"goalctl": str(BIN / "goalctl"), "python": sys.executable}.get(argv[0], argv[0])

    def run():
        done = subprocess.run([program, *argv[1:]], cwd=host.project, env=host.env, input=stdin, capture_output=True)
        assert done.returncode == expect, (argv, done.returncode, done.stderr)

    return run


def interleave(*functions, times=25, warm_up=2):
    """Seconds for each call of each function. They take turns, so that a busy spell hits all alike."""
    samples = [[] for _ in functions]
    for turn in range(warm_up + times):
        for function, taken in zip(functions, samples, strict=True):
            started = time.perf_counter()
            function()
            if turn >= warm_up:
                taken.append(time.perf_counter() - started)
    return samples


def _figure(samples, unit):
    scale = 1000 if unit == "ms" else 1
    middle = statistics.median(samples) * scale
    digits = 0 if middle >= 100 else 1 if middle >= 1 else 2
    if len(samples) < 3:
        return f"{middle:,.{digits}f} {unit}"
    low, _, high = (value * scale for value in statistics.quantiles(samples, method="inclusive"))
    return f"{middle:,.{digits}f} {unit} [{low:,.{digits}f}-{high:,.{digits}f}]"


def _verdict(value, at_most, at_least, suffix):
    if at_most is not None:
        return f"; target at most {at_most:g}{suffix}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        return f"; target at least {at_least:g}{suffix}: {'met' if value >= at_least else 'MISSED'}"
    return ""


def report(work, samples, *, unit="ms", at_most=None, at_least=None):
    """A figure by itself. With the unit ms, the samples are seconds and the target is in ms."""
    value = statistics.median(samples) * (1000 if unit == "ms" else 1)
    print(f"- {work}: {_figure(samples, unit)}{_verdict(value, at_most, at_least, f' {unit}')}", flush=True)


def compare(work, ours, yardstick, theirs, *, unit="ms", at_most=None, at_least=None):
    """Ours over theirs."""
    ratio = statistics.median(ours) / statistics.median(theirs)
    figures = f"{_figure(ours, unit)} against {_figure(theirs, unit)} for {yardstick}"
    print(f"- {work}: {figures}: {ratio:.2f}x{_verdict(ratio, at_most, at_least, 'x')}", flush=True)


def race(work, ours, peer, theirs, *, at_least=None):
    """How many times faster than a peer, from times in seconds."""
    ratio = statistics.median(theirs) / statistics.median(ours)
    figures = f"{_figure(ours, 'ms')} against {_figure(theirs, 'ms')} for {peer}"
    print(f"- {work}: {figures}: {ratio:.1f}x faster{_verdict(ratio, None, at_least, 'x')}", flush=True)


def memory_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def fill_repository(host, files):
    """A committed repository with this many small source files."""
    project = host.repo()
    for number in range(files):
        path = project / f"src/part{number // 100}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"def function_{number}(value):\n    return value + {number}\n" * 8)
    git(project, "add", "-A")
    git(project, "-c", "gc.auto=0", "commit", "-q", "-m", "Add sources")
    return project
