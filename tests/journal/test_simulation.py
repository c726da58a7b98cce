"""A seeded simulation of the real domain, commit loop and journal, on a fake clock and a disk that fails.

GOALD_SEEDS=10000 runs more seeds. A failure names its seed, which replays it.
"""

import contextlib
import errno
import os
import random
import shutil
from datetime import timedelta

import pytest

from goald.daemon.commits import NotDurable
from goald.domain import signals
from goald.domain.attempts import Failure, Handoff, Usage
from goald.domain.contract import Budget
from goald.domain.goals import agent, decisions, events, outcomes, owner
from goald.domain.goals.signalling import signal_of
from goald.domain.goals.terms import AgentChoice
from goald.domain.lifecycle import ACTIVE, TRANSITIONS
from goald.domain.mailboxes import Ack, SignalState
from goald.errors import GoaldError
from goald.journal import journal as journal_module
from goald.journal.journal import Journal
from goald.journal.log import Log
from tests.support.scenes import Scene, created, verdict_on

STEPS = 120
SEEDS = int(os.environ.get("GOALD_SEEDS", "200"))
SEEDS_PER_TEST = 10


class Crash(SystemExit):
    pass


class Disk:
    """Stands between the log and the kernel. What was not synced may be lost, in whole or in part, at a crash."""

    def __init__(self, dice, monkeypatch):
        self.dice, self.faulty, self._write = dice, False, os.write
        self._unsynced_from = None
        monkeypatch.setattr(os, "write", self.write)
        monkeypatch.setattr(os, "fdatasync", self.sync)
        monkeypatch.setattr(os, "fsync", lambda _: None)

    def _fault(self):
        return self.dice.choices([None, "crash", errno.ENOSPC, errno.EIO], [94, 3, 2, 1])[0] if self.faulty else None

    def write(self, descriptor, data):
        if self._unsynced_from is None:
            self._unsynced_from = os.fstat(descriptor).st_size
        fault, short = self._fault(), self.dice.random() < 0.1
        written = self._write(descriptor, data[: self.dice.randint(1, len(data))] if fault or short else data)
        self._suffer(fault, descriptor)
        return written

    def sync(self, descriptor):
        self._suffer(self._fault(), descriptor)
        self._unsynced_from = None
        self._suffer("crash" if self._fault() == "crash" else None, descriptor)  # Durable, but never acknowledged.

    def _suffer(self, fault, descriptor):
        if fault:
            self.faulty = False
        if fault == "crash":
            size = os.fstat(descriptor).st_size
            os.ftruncate(descriptor, self.dice.randint(min(self._unsynced_from or size, size), size))
            self._unsynced_from = None
            raise Crash
        if fault:
            raise OSError(fault, os.strerror(fault))


class Simulation:
    def __init__(self, seed, home, monkeypatch):
        self.dice = random.Random(seed)
        self.disk = Disk(self.dice, monkeypatch)
        monkeypatch.setattr(journal_module, "EVENTS_PER_SNAPSHOT", self.dice.choice([7, 40, 2000]))
        self.scene = Scene(home, segment_bytes_max=self.dice.choice([3000, 1 << 20]))
        self.names, self.retries = [], []
        self.acknowledged = {}  # By key.
        self.launched = set()

    def step(self, number):
        commands = self.retries + [(self.command(), f"{number}.{n}") for n in range(self.dice.randint(1, 3))]
        self.disk.faulty = True
        try:
            results = self.scene.together(*commands)
        except Crash:
            results = [NotDurable(OSError())] * len(commands)
            self.restart()
        self.disk.faulty, self.retries = False, []
        for command, result in zip(commands, results, strict=True):
            if isinstance(result, NotDurable):
                self.retries.append(command)
            elif isinstance(result, Exception) and not isinstance(result, GoaldError):
                raise result
            elif result and not isinstance(result, Exception):
                assert self.acknowledged.setdefault(command[1], result) == result
        if self.dice.random() < 0.03:
            self.restart()
        jump_s = self.dice.choices([1, 60, 4000, -4000], [70, 20, 8, 2])[0]
        self.scene.now += timedelta(seconds=jump_s)

    def restart(self):
        self.scene.journal.abandon()
        for path in self.scene.home.glob("index.*") if self.dice.random() < 0.3 else ():
            path.unlink()
        self.scene.restart()

    def command(self):
        dice, scene = self.dice, self.scene
        live = [name for name in self.names if name in scene.journal.world.subjects]
        if (len(live) < 3 and dice.random() < 0.3) or not live:
            self.names.append(name := f"g{len(self.names)}")
            scene.trees[name] = "start"
            budget = Budget(rounds=dice.choice([None, 2, 6]), wall_s=dice.choice([None, 3000]))
            options = {"agent": dice.choice([AgentChoice("claude"), None]), "resident": dice.random() < 0.2}
            return lambda t: t.record(name, owner.create(t.world, created(name, budget, **options), ()))
        name, act = dice.choice(live), dice.choice([self.finish_work] * 3 + [self.intervene])
        return lambda t: t.record(name, act(t.world[name], t.world, t.now))

    def finish_work(self, goal, world, now):
        dice, trees = self.dice, self.scene.trees
        if goal.verification:
            number = goal.verification.number - (dice.random() < 0.1)  # Sometimes a late result of an earlier one.
            return outcomes.verified(
                goal, number, goal.locked.lock, verdict_on(trees[goal.id], goal.verification.scope)
            )
        if attempt := goal.attempt or goal.resident:
            trees[goal.id] = dice.choices([trees[goal.id], f"red{dice.random()}", "green"], [4, 4, 1])[0]
            failure = dice.choices([None, Failure("outage", "x"), Failure("login", "x")], [16, 3, 1])[0]
            handoff = dice.choice([None, Handoff("active"), Handoff("complete"), Handoff("blocked", blocker="x")])
            ending = "stopped" if attempt.number in goal.stop_requests else dice.choice(["exited"] * 9 + ["lost"])
            return [events.AttemptEnded(attempt.number, ending, 0, 1, Usage(10), failure, handoff)]
        return [events.WorkPublished(goal.unpublished)] if goal.unpublished else []

    def intervene(self, goal, world, now):
        dice, mailbox = self.dice, goal.mailboxes.get("agent")
        if goal.options.agent is None:
            self.scene.trees[goal.id] = dice.choice(["red", "red2", "green"])
        choices = [
            lambda: owner.pause(goal),
            lambda: owner.cancel(goal) if dice.random() < 0.2 else [],
            lambda: owner.resume(goal, Budget(rounds=2, wall_s=dice.choice([None, 9000])), world, now),
            lambda: owner.steer(goal, "hint", world, now),
            lambda: owner.request_verification(goal, world),
            lambda: agent.claim(goal, "done", ""),
            lambda: agent.wait(goal, 90, "", now),
            lambda: agent.flag(goal, "unsafe", "why", None),
            lambda: decisions.settle(
                goal, next(iter(goal.decisions), ""), dice.choice(["accept", "reject"]), "", world
            ),
            lambda: signals.send(goal, "agent", SignalState("resume-ready", "", ""), signal_of(goal)),
            lambda: signals.acknowledge(goal, "agent", "agent", Ack(dice.randint(0, 9))) if mailbox else [],
        ]
        return dice.choice(choices)()

    def check(self):
        journal, home = self.scene.journal, self.scene.home
        history = [event for block in Log(home / "log").blocks() for event in block.events]
        keyed = [(event.key, (event.stream, event.seq)) for event in history if event.key]
        assert len(keyed) == len(dict(keyed)), "a command was applied twice"
        assert self.acknowledged.items() <= dict(keyed).items(), "an acknowledged event was lost"
        shutil.copytree(home / "log", home / "copy/log")
        with contextlib.closing(Journal(home / "copy")) as replayed:
            for stream in {event.stream for event in history}:
                assert replayed.world[stream] == journal.world[stream], "replay differs from the live state"
                check_history(list(journal.history(stream)))
                check_not_stuck(journal.world[stream])


def check_history(history):
    status, running, started, versions, checking, proof = "queued", set(), set(), {}, None, None
    for event in history:
        match event:
            case events.AttemptStarted():
                assert event.number not in started and not running, "an attempt ran twice, or beside another"
                assert status in ACTIVE, "a round began after a stop"
                running.add(event.number), started.add(event.number)
                proof = None
            case events.AttemptEnded():
                running.discard(event.number)
            case events.VerificationStarted():
                checking, proof = event.number, None
            case events.Verified() if event.number == checking:
                proof = event.verdict
            case events.StatusChanged():
                assert event.status in TRANSITIONS[status]
                status = event.status
                assert status != "done" or (proof.scope == "full" and proof.tree == "green"), "done without fresh proof"
            case signals.SignalPublished():
                assert event.version == versions.get(event.agent, 0) + 1, "a version went back or skipped"
                versions[event.agent] = event.version


def check_not_stuck(goal):
    moving = goal.attempt or goal.resident or goal.verification or goal.unpublished or goal.wake_at
    assert goal.at_rest or moving or (goal.options.agent is None and goal.status == "running"), "nothing would move it"


@pytest.mark.parametrize(
    "first_seed",
    [pytest.param(seed, marks=[pytest.mark.slow] if seed else []) for seed in range(0, SEEDS, SEEDS_PER_TEST)],
)
def test_the_invariants_hold_through_any_faults(first_seed, tmp_path):
    for seed in range(first_seed, first_seed + SEEDS_PER_TEST):
        (home := tmp_path / str(seed)).mkdir()
        with pytest.MonkeyPatch.context() as monkeypatch:
            simulation = Simulation(seed, home, monkeypatch)
            try:
                for number in range(STEPS):
                    simulation.step(number)
                simulation.check()
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
            simulation.scene.close()
        shutil.rmtree(home)
