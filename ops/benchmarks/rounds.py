"""Whole rounds, with an instant scripted agent that changes a file and an instant check."""

import itertools
import json
from datetime import datetime

from ops.benchmarks.harness import command, compare, fill_repository, interleave, memory_mb, report
from tests.support.host import wait_for

ROUNDS = 14
LARGE = 50_000


def round_times(host, goal_id, *options):
    """From one round's start to the next, by the log's own times."""
    agent = "echo $GOALD_GOAL $GOALD_ROUND >value.txt"
    status = host.run(agent, "--rounds", ROUNDS, *options, goal_id=goal_id, expect=20, timeout=600)
    assert status["rounds"] == ROUNDS
    starts = [datetime.fromisoformat(event["at"]) for event in host.events(goal_id, "attempt.started")]
    return [(later - earlier).total_seconds() for earlier, later in itertools.pairwise(starts)]


def run(bench):
    small = bench.host()
    fill_repository(small, 50)
    sandboxed = [time for number in range(3) for time in round_times(small, f"goal-{number}")]
    report(f"a round on 50 files (sandbox: {small.status('goal-0')['sandbox']})", sandboxed, at_most=100)
    report("the same with --no-sandbox", round_times(small, "bare", "--no-sandbox"), at_most=100)
    small.run("sleep 600", "--detach", goal_id="idle")
    keeper = wait_for(lambda: [pid for pid in small.keepers() if memory_mb(pid) > 4])[0]
    report("memory of a running attempt's keeper", [memory_mb(keeper)], unit="MB", at_most=12)

    large = bench.host()
    fill_repository(large, LARGE)
    rounds = round_times(large, "large")
    [git_status] = interleave(command(large, "git", "status"), times=9)
    compare(f"a round on {LARGE:,} files", rounds, "git status", git_status, at_most=4)
    _absent(large)


def _absent(host):
    """What an `absent` check adds to a verification, as the difference from one without it."""
    red = {"id": "C1", "statement": "Stays red", "check": {"kind": "file", "path": "missing"}}
    absent = {"id": "C2", "statement": "No old call", "check": {"kind": "absent", "pattern": r"legacy_\w+\("}}
    timings = []
    for name, criteria in (("without", [red]), ("with", [red, absent])):
        contract = {"schema": "goal/v1", "id": name, "title": name, "intent": name, "outcome": name}
        path = host.root / f"{name}.yaml"
        path.write_text(json.dumps(contract | {"non_goals": ["none"], "criteria": criteria}))
        host.ctl("start", path, timeout=600)
        verify = command(host, "goalctl", "verify", name, expect=10)
        timings.append(interleave(verify, command(host, "git", "grep", "-E", r"legacy_\w+\(", expect=1), times=9))
        host.ctl("cancel", name)
    (without, _), (with_it, grep) = timings
    added = [later - earlier for later, earlier in zip(sorted(with_it), sorted(without), strict=True)]
    compare(f"an absent check on {LARGE:,} files", added, "git grep", grep, at_most=2)
    compare("a whole goalctl verify with that check", with_it, "git grep", grep)
