"""Prometheus metrics, as a text file for node_exporter's textfile collector."""

import asyncio
import contextlib
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import get_args

lazy from prometheus_client import Metric, write_to_textfile
lazy from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from goald.daemon.host import Host
from goald.daemon.service.messages import ATTEMPT_ENDS
from goald.domain.attempts import Ending, Usage
from goald.domain.base import Event, Subject
from goald.domain.goals.events import StatusChanged
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import FINAL, TRANSITIONS
from goald.domain.waves.state import Wave
from goald.projections.subjects import summary_of
from goald.settings import load_settings
from goald.version import __version__

WRITE_GAP_S_MIN, WRITE_GAP_S_MAX = 1.0, 60.0
_COUNTED = frozenset({*ATTEMPT_ENDS, StatusChanged})


class Metrics:
    """Counters count from the daemon's start, as Prometheus expects, so none needs the history."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._changed = asyncio.Event()
        self._goals_ended: Counter[str] = Counter(dict.fromkeys(sorted(FINAL), 0))
        self._attempts: Counter[str] = Counter(dict.fromkeys(get_args(Ending), 0))
        self._usage = Usage()
        host.commits.listeners.append(self._on_events)

    def _on_events(self, events: list[Event]) -> None:
        self._changed.set()
        for event in () if _COUNTED.isdisjoint(map(type, events)) else events:
            if isinstance(event, ATTEMPT_ENDS):
                self._attempts[event.ending] += 1
                self._usage += event.usage
            elif isinstance(event, StatusChanged) and event.status in FINAL:
                self._goals_ended[event.status] += 1

    async def run(self) -> None:
        while True:
            self._changed.clear()
            if path := load_settings().metrics_file:
                await asyncio.to_thread(__import__, "prometheus_client")
                await asyncio.to_thread(_write, os.path.expanduser(path), list(self._families()))
            await asyncio.sleep(WRITE_GAP_S_MIN)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), WRITE_GAP_S_MAX)

    def _families(self) -> Iterator[Metric]:
        host, usage = self._host, self._usage
        goals = list(host.world.unfinished(Goal))
        others = (summary_of(s, host.world) for s in host.world.unfinished(Subject) if not isinstance(s, Goal))
        statuses: dict[str, int] = {
            status: sum(goal.status == status for goal in goals) for status in TRANSITIONS if status not in FINAL
        }
        tokens = {"input": usage.input_tokens, "cached": usage.cached_tokens, "output": usage.output_tokens}
        waves = list(host.world.unfinished(Wave))
        attempts = sum(bool(goal.attempt) + bool(goal.resident) for goal in goals) + sum(len(w.attempts) for w in waves)
        decisions = sum(len(goal.decisions) for goal in goals) + sum(len(wave.decisions) for wave in waves)
        waiting = sum(1 for _ in host.layout.outbox.glob("*/*.json"))
        stopped = sum(summary["status"] == "needs-decision" for summary in others if summary)
        yield _family("build_info", "The daemon's version.", {__version__: 1}, "version")
        yield _family("start_time_seconds", "When the daemon started.", host.started_at.timestamp())
        yield _family("heartbeat_time_seconds", "When this file was written.", host.now().timestamp())
        yield _family("events_total", "Events on record.", host.journal.seq)
        yield _family("log_bytes", "The size of the log.", host.journal.log.end)
        yield _family("free_bytes", "Free space for the state folder.", shutil.disk_usage(host.layout.home).free)
        yield _family("goals", "Goals that have not ended.", statuses, "status")
        yield _family("decisions_open", "Decisions that await the owner.", decisions)
        yield _family("groups_stopped", "Batches and waves that await the owner.", stopped)
        yield _family("attempts_running", "Rounds and reviews under way.", attempts)
        yield _family("notifications_waiting", "Messages that have not arrived yet.", waiting)
        yield _family("goals_ended_total", "Goals that have ended.", self._goals_ended, "status")
        yield _family("attempts_total", "Rounds and reviews that have ended.", self._attempts, "ending")
        yield _family("tokens_total", "Tokens that those used.", tokens, "type")
        yield _family("cost_usd_total", "What those cost, in US dollars.", usage.cost_usd or 0)


def _family(name: str, meaning: str, values: float | Mapping[str, float], label: str = "") -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    if not isinstance(values, Mapping):
        return kind(f"goald_{name}", meaning, value=values)
    family = kind(f"goald_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _write(path: str, families: list[Metric]) -> None:
    class Collected:
        def collect(self) -> list[Metric]:
            return families

    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_to_textfile(path, Collected())
