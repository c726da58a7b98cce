"""Remote workers, with Temporal's development server, the git remote and every worker on this machine."""

import importlib.util
import json
from datetime import datetime

from ops.benchmarks.harness import compare, fill_repository, report
from ops.benchmarks.rounds import round_times
from tests.support.temporal import TEMPORAL, Fleet, dev_server

GOALS = 8
SLEEP_S = 4


def run(bench):
    if importlib.util.find_spec("temporalio") is None or not TEMPORAL.exists():
        print("- skipped: it needs the temporal extra, and ops/install-temporal")
        return
    with dev_server(bench.scratch) as address:
        _added_time(bench, address)
        one, two, four = (_attempts_a_minute(bench, address, workers) for workers in (1, 2, 4))
    work = f"throughput with agents that sleep {SLEEP_S} s"
    compare(f"{work}, 2 workers", [two], "1", [one], unit="attempts/min", at_least=1.7)
    compare(f"{work}, 4 workers", [four], "1", [one], unit="attempts/min", at_least=3.4)


def _times(host, goal_id, event_type):
    return [datetime.fromisoformat(event["at"]).timestamp() for event in host.events(goal_id, event_type)]


def _attempt_times(host, goal_id):
    starts, ends = (_times(host, goal_id, f"attempt.{moment}") for moment in ("started", "ended"))
    return [end - start for start, end in zip(starts, ends, strict=True)]


def _added_time(bench, address):
    host = bench.host()
    with Fleet(host, address) as fleet:
        fill_repository(host, 50)
        fleet.add_origin()
        fleet.start("one")
        rounds = round_times(host, "here"), round_times(host, "there", "--on", fleet.queue)
    attempts = _attempt_times(host, "here"), _attempt_times(host, "there")
    for work, (here, there), target in (("an attempt", attempts, 1000), ("a round with its check", rounds, None)):
        added = [later - earlier for later, earlier in zip(sorted(there), sorted(here), strict=True)]
        report(f"time added to {work}, on 50 files", added, at_most=target)


def _attempts_a_minute(bench, address, workers):
    """From the first attempt's start to the last one's end. Each worker takes one at a time."""
    host, names = bench.host(), [f"goal-{number}" for number in range(GOALS)]
    (goals := host.root / "goals").mkdir()
    for name in names:
        criterion = {"id": "C1", "statement": "It is there", "check": {"kind": "command", "run": "test -s done.txt"}}
        contract = {"schema": "goal/v1", "id": name, "title": name, "intent": name, "outcome": "done.txt exists"}
        (goals / f"{name}.yaml").write_text(json.dumps(contract | {"non_goals": ["none"], "criteria": [criterion]}))
    with Fleet(host, address) as fleet:
        fleet.repo()
        fleet.start(*map(str, range(workers)), flags=("-j", "1"))
        agent = f"sleep {SLEEP_S}; echo done >done.txt"
        host.ctl("batch", "run", goals, "-j", GOALS, "--on", fleet.queue, "--agent-cmd", agent, timeout=600)
    starts, ends = (
        [time for name in names for time in _times(host, name, f"attempt.{m}")] for m in ("started", "ended")
    )
    assert len(ends) == GOALS
    return GOALS * 60 / (max(ends) - min(starts))
