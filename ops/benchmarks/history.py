"""Appends, replay, and costs at 1,000,000 events against an almost empty log."""

import json
import selectors
import socket
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from goald.domain.goals.events import GoalCreated, NoteAdded
from goald.journal.index import Index
from goald.journal.journal import Journal
from ops.benchmarks.harness import command, compare, interleave, memory_mb, report
from ops.benchmarks.peers import eventsourcing_rates

GOALS, EVENTS_PER_GOAL = 10_000, 100
CLIENTS = 64


def run(bench):
    small, large = hosts = bench.host(), bench.host()
    for host in hosts:
        host.repo()
        host.run("[ $GOALD_ROUND = 3 ] && echo fixed >value.txt || echo $GOALD_ROUND >value.txt", goal_id="proved")
        host.ctl("start", "a goal", "--id", "open", "--until", "false")
        host.ctl("daemon", "stop")
    events = fill(large.home)
    turns = [(events / _full_replay_s(large.home), _peer(bench)[1]) for _ in range(3)]
    replays, peer_replays = zip(*turns, strict=True)
    compare("full replay", replays, "eventsourcing", peer_replays, unit="events/s", at_least=10)

    starts = _restarts(large), _restarts(small)
    compare(f"restart to first answer, {events:,} events", starts[0], "an empty log", starts[1], at_most=2)
    calls = {("status",): 1.2, ("status", "proved"): 1.2, ("note", "open", "--type", "edit", "x"): 1.2}
    calls |= {("log", "proved"): 2, ("checkpoint", "open"): 2, ("report", "proved"): 2}
    for call, target in calls.items():
        ours, empty = interleave(command(large, "goalctl", *call), command(small, "goalctl", *call))
        compare(f"goalctl {' '.join(call)}", ours, "an empty log", empty, at_most=target)
    report("memory after those calls", [memory_mb(large.daemon_pid())], unit="MB", at_most=150)
    large.kill_daemon()
    Index.delete(large.home / "index.sqlite")
    large.ctl("status")
    report("memory after a full replay", [memory_mb(large.daemon_pid())], unit="MB", at_most=150)

    # In turns, since the time of an fsync drifts from minute to minute.
    appends, peer_appends = zip(*((_appends_per_s(large), _peer(bench)[0]) for _ in range(7)), strict=True)
    work = f"durable appends over the socket, {CLIENTS} clients"
    compare(work, appends, "eventsourcing in process", peer_appends, unit="events/s", at_least=5)


def _peer(bench):
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        return eventsourcing_rates(Path(folder, "peer"))


def fill(home):
    """Adds finished goals: each has the events of the real one in this log, and notes to make up the number."""
    journal = Journal(home)
    [proved] = journal.latest("proved")
    template = list(journal.history(proved.stream))
    for number in range(GOALS):
        stream, first_seq = f"goal-{number}.{number:08x}", journal.seq + 1
        for event in template:
            copy = replace(event, stream="", key="", more=False)
            if isinstance(copy, GoalCreated):
                copy.id = f"goal-{number}"
            if hasattr(copy, "stop"):
                copy.stop = journal.world[stream].unpublished
            journal.stage(stream, [copy], event.actor, event.at)
            if not event.more:
                journal.end_command()
        while journal.seq - first_seq + 1 < EVENTS_PER_GOAL:
            note = NoteAdded("decision", f"note number {journal.seq}")
            journal.stage(stream, [note], "owner", proved.updated_at, key=f"{journal.seq:024x}")
            journal.end_command()
        if number % 100 == 99:
            journal.flush()
            journal.snapshot()
    journal.close()
    return journal.seq


def _full_replay_s(home):
    Index.delete(home / "index.sqlite")
    started = time.perf_counter()
    Journal(home).close()
    return time.perf_counter() - started


def _restarts(host):
    samples = []
    for _ in range(7):
        host.kill_daemon()
        samples += interleave(command(host, "goalctl", "status"), times=1, warm_up=0)[0]
    return samples


def _appends_per_s(host, appends=20_000):
    """Each client sends its next note only when the last one is acknowledged."""
    params = {"goal": "open", "type": "decision", "text": "a note of the usual length, or so"}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "note", "params": params}).encode() + b"\n"
    with selectors.DefaultSelector() as selector:
        clients = [socket.socket(socket.AF_UNIX) for _ in range(CLIENTS)]
        for client in clients:
            client.connect(str(host.home / "goald.sock"))
            selector.register(client, selectors.EVENT_READ)
        started, answered = time.perf_counter(), 0
        for client in clients:
            client.sendall(request)
        while answered < appends:
            for key, _ in selector.select():
                assert b'"result"' in key.fileobj.recv(4096)
                answered += 1
                key.fileobj.sendall(request)
        seconds = time.perf_counter() - started
    for client in clients:
        client.close()
    return answered / seconds
