"""`status` and a post against Wave's, each as a whole process, and the daemon's idle cost with resident agents."""

import time
from pathlib import Path

from ops.benchmarks.harness import command, interleave, race, report
from ops.benchmarks.peers import Wave
from tests.support.host import wait_for
from tests.waves.support import RESIDENT, WAVE, Crew, agent, wave_text

TARGETS = {100: (3, 3), 100_000: (80, 50)}  # By records: how many times faster, for a status and for a post.
RESIDENTS = 200
IDLE_S = 20


def run(bench):
    host, peer = bench.host(), Wave(bench.scratch / "wave")
    _start_residents(host, 1)
    status = command(host, "goalctl", "status", WAVE)
    post = command(host, "goalctl", "wave", "post", "--wave", "1", "--kind", "evidence", "--summary", "x")
    for records, (status_target, post_target) in TARGETS.items():
        peer.fill(records)
        with host.client() as client:
            for _ in range(records - client.call("wave.board", goal=WAVE)["total"]):
                client.call("wave.post", goal=WAVE, kind="evidence", summary="x")
        timed = interleave(status, peer.status, post, peer.post, times=15 if records < 1000 else 3, warm_up=1)
        race(f"goalctl status, {records:,} records", timed[0], "Wave", timed[1], at_least=status_target)
        race(f"goalctl wave post, {records:,} records", timed[2], "Wave", timed[3], at_least=post_target)

    idle = bench.host()
    _start_residents(idle, RESIDENTS)
    time.sleep(1)
    pid = idle.daemon_pid()
    before = _cpu_s(pid)
    time.sleep(IDLE_S)
    share = (_cpu_s(pid) - before) / IDLE_S * 100
    report(f"the daemon's idle CPU with {RESIDENTS} resident agents", [share], unit="% of a core", at_most=0.25)
    idle.ctl("cancel", WAVE)


def _start_residents(host, count):
    agents = (agent(f"R{number}", f"R{number}.txt", **RESIDENT) for number in range(count))
    crew = Crew(host, wave_text(*agents, checks=["test -s R0.txt"]), others="exec sleep 3600")
    crew.run("--detach")
    wait_for(lambda: len(crew.runs()) == count, deadline_s=600)


def _cpu_s(pid):
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9
