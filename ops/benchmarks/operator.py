"""`top` with 1,000 goals and 500 events a second, and `report` on a goal with 100,000 notes."""

import contextlib
import itertools
import os
import re
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from goald.domain.goals.events import GoalCreated, NoteAdded
from goald.journal.journal import Journal
from ops.benchmarks.harness import command, compare, interleave, report
from ops.benchmarks.interfaces import open_top

GOALS, EVENTS_PER_S, NOTES = 1000, 500, 100_000
WRITERS, TURNS, TURN_S, KEYS_S = 4, 20, 1, 14
_SELECTED = re.compile(rb"[\[;]7(?:;\d+)*m(goal-\d+)")  # In reverse video.


def run(bench):
    _top(bench.host())
    _report(bench.host())


@contextlib.contextmanager
def _journal_with_one_goal(host):
    host.repo()
    host.ctl("start", "a goal", "--id", "short", "--until", "false")
    host.ctl("daemon", "stop")
    journal = Journal(host.home)
    yield journal
    journal.flush()
    journal.close()
    host.ctl("daemon", "start")


def _copy_goal(journal, name):
    """Another unfinished goal, with the events of the real one."""
    [template] = journal.latest("short")
    stream = f"{name}.00000000"
    for event in list(journal.history(template.stream)):
        copy = replace(event, stream="", key="", more=False)
        if isinstance(copy, GoalCreated):
            copy.id = name
        journal.stage(stream, [copy], event.actor, event.at)
    journal.end_command()
    return stream


def _write(host, seconds, per_s=None):
    """How long each write took. They go round the goals, and one in five is news that `top` has to show."""
    numbers, started = itertools.count(), time.perf_counter()

    def write(_):
        taken = []
        with host.client() as client:
            while time.perf_counter() < started + seconds:
                number = next(numbers)
                if per_s:
                    time.sleep(max(started + number / per_s - time.perf_counter(), 0))
                began = time.perf_counter()
                method, params = ("note", {"type": "edit"}) if number % 5 else ("agent.progress", {})
                client.call(method, goal=f"goal-{number * 7 % GOALS}.00000000", text=f"step {number}", **params)
                taken.append(time.perf_counter() - began)
        return taken

    with ThreadPoolExecutor(WRITERS) as pool:
        return list(itertools.chain(*pool.map(write, range(WRITERS))))


def _key_times(terminal, drawn, presses=100):
    """From each key to the frame that shows the next row selected."""
    taken = []
    for press in range(1, presses + 1):
        pressed = time.perf_counter()
        os.write(terminal, b"j")
        while (seen := drawn.get(timeout=10))[0] != f"goal-{GOALS - 1 - press}":
            pass
        taken.append(seen[1] - pressed)
        time.sleep(0.03 + press % 7 * 0.02)  # Out of step with the frames.
    return taken


def _cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _in_turns(top, measure):
    """With top running, and stopped. It has to catch up on each stop, so this overstates what it costs."""
    samples = {signal.SIGSTOP: [], signal.SIGCONT: []}
    for number in [*samples] * TURNS:
        top.send_signal(number)
        samples[number].append(measure())
    return samples[signal.SIGCONT], samples[signal.SIGSTOP]


def _top(host):
    with _journal_with_one_goal(host) as journal:
        for number in range(GOALS):
            _copy_goal(journal, f"goal-{number}")
    with open_top(host, _SELECTED) as (top, terminal, drawn), ThreadPoolExecutor() as pool:
        writer = pool.submit(_write, host, KEYS_S, EVENTS_PER_S)
        keys = _key_times(terminal, drawn)
        report("events a second while keys were pressed", [len(writer.result()) / KEYS_S], unit="events/s")
        before = _cpu_s(top.pid)
        _write(host, 5, EVENTS_PER_S)
        report("top's share of one core, with no key pressed", [100 * (_cpu_s(top.pid) - before) / 5], unit="%")
        paced = _in_turns(top, lambda: statistics.mean(_write(host, TURN_S, EVENTS_PER_S)))
        flat_out = _in_turns(top, lambda: len(_write(host, TURN_S)) / TURN_S)
    work = f"a durable write at {EVENTS_PER_S} a second, mean, with top open on {GOALS:,} goals"
    compare(work, paced[0], "top stopped", paced[1], at_most=1.1)
    compare(f"{WRITERS} writers that never pause", flat_out[0], "top stopped", flat_out[1], unit="events/s")
    report("a key, until its frame", keys, at_most=100)
    report(f"the slowest of {len(keys)} keys", [max(keys)], at_most=100)


def _report(host):
    with _journal_with_one_goal(host) as journal:
        stream = _copy_goal(journal, "long")
        for number in range(NOTES):
            journal.stage(stream, [NoteAdded("edit", f"note {number}")], "owner", journal.world[stream].updated_at)
            journal.end_command()
    calls = [("status", "short"), ("report", "short"), ("report", "short", "--html", "-"), ("report", "long")]
    calls.append(("status", "long", "--at", "now"))
    status, *timed = interleave(*(command(host, "goalctl", *call) for call in calls), times=9)
    for call, samples in zip(calls[1:], timed, strict=True):
        notes = f", {NOTES:,} notes" if "long" in call else ""
        compare(f"goalctl {' '.join(call)}{notes}", samples, "goalctl status", status)
    with host.client() as client, ThreadPoolExecutor() as pool:
        reports, waits = pool.submit(interleave, command(host, "goalctl", "report", "long"), times=3), []
        while not reports.done():
            waits += interleave(lambda: client.note("short", "edit", "x"), times=1, warm_up=0)[0]
        reports.result()
    report("another goal's note, while that report is made", waits)
    report("the slowest of those notes", [max(waits)])
