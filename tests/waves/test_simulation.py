"""The wave's rules alone, under seeded random agents, hosts and owners. No process runs."""

import contextlib
import random
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from goald.domain import model
from goald.domain.attempts import Failure
from goald.domain.base import OWNER, World
from goald.domain.contract import Budget, CommandCheck, Contract, Criterion
from goald.domain.evidence import CheckResult, Finding, Review, Verdict
from goald.domain.goals.terms import AgentChoice, RunOptions
from goald.domain.lifecycle import FINAL
from goald.domain.waves import coordination, events, markers, owner, queue
from goald.domain.waves.closure import obstacles
from goald.domain.waves.plan import STAGES, WaveAgent, WavePlan
from goald.domain.waves.records import Posted
from goald.domain.waves.signalling import signal_of
from goald.domain.waves.state import Wave
from goald.errors import GoaldError
from goald.projections.waves.status import wave_view

CHECK = CommandCheck("make")
CLI = AgentChoice("command", "agent")
GOOD = {
    "design": (markers.Design("ready-for-implementation", 0, 0, 0),),
    "implementation": (),
    "security": (markers.Security("clear", 0, 0),),
    "cont-eval": (markers.Eval("satisfied", 0, 0, 0),),
    "integration": (markers.Integration("ready-for-doc-closure", 0, 0, 0),),
    "documentation": (markers.DocClosure("no-change"),),
    "cont-qa": (markers.Gate(*["pass"] * 5), markers.Verdict("pass")),
}


class Simulation:
    def __init__(self, seed, agents=(), reviewers=(None, CLI)):
        self.random, self.world, self.history = random.Random(seed), World({}.__getitem__), []
        self.now, self.luck = datetime(2027, 1, 1, tzinfo=UTC), 0.8

        def agent(name, *stages, **more):
            skills = ("signal-hygiene",) if self.random.random() < 0.3 else ()
            return WaveAgent(name, "", "", stages[0], stages, ownership=(name,), skills=skills, **more)

        agents = agents or (
            agent("D1", "design", "implementation"),
            agent("A1", "implementation", checks=self.random.choice([(), (CHECK,)]), capabilities=("sql",)),
            agent("A2", "implementation", depends_on=("A1",), capabilities=("sql",)),
            agent("A8", "integration"),
            agent("A0", "cont-qa"),
        )
        options = RunOptions(CLI, reviewer=self.random.choice(reviewers))
        terms = events.Terms(options, {each.id: (CLI,) for each in agents}, self.random.choice([None, 1]))
        contract = Contract("w", "", "", (Criterion("W1", "", CHECK),))
        created = events.WaveCreated("w", "/p", "/w.md", WavePlan("main", 1, "", agents), "", contract, terms)
        self.commit([created, events.WaveAdmitted("base")])

    @property
    def wave(self):
        return self.world.get("w", Wave)

    def lucky(self):
        return self.random.random() < self.luck

    def commit(self, new):
        self.now += timedelta(milliseconds=1)
        for _ in range(1000):
            for event in new:
                event.seq, event.at, event.stream = len(self.history) + 1, self.now, "w"
                self.history.append(msgspec.json.decode(msgspec.json.encode(event), type=type(event)))
                self.world.evolve(self.history[-1])
                if isinstance(event, events.StatusChanged) and event.status == "done":
                    assert not list(obstacles(self.wave)) and self.wave.proof.results[0].passed
            if not (new := model.advance(self.wave, self.world, self.now)):
                break
        else:
            pytest.fail("it never came to rest")
        wave = self.wave
        assert all(mailbox.state == signal_of(wave, name) for name, mailbox in wave.mailboxes.items())
        assert wave.status != "needs-decision" or wave.decisions

    def account(self, stage):
        torn = (markers.Integration("ready-for-doc-closure", 0, 1, 0),)
        return events.Account(reading=markers.Reading(GOOD[stage] if self.lucky() else torn))

    def end(self, attempt):
        ended = events.AttemptEnded(attempt.number, attempt.agent, "exited", account=self.account(attempt.stage))
        if attempt.number in self.wave.stop_requests:
            ended.ending = "stopped"
        elif not self.lucky():
            ended.failure = Failure(self.random.choice(["outage", "login"]), "")
        elif attempt.agent == events.REVIEWER:
            ended.review = Review("t", findings=() if self.lucky() else (Finding("stub", "refuse", ""),))
        return [ended]

    def inspect(self, name, turn):
        head = turn.attempt.head
        work = events.Work(self.random.choice([head, f"c{turn.seq}"]), head, outside=() if self.lucky() else ("x",))
        return [events.Inspected(name, turn.seq, work)]

    def step(self, step):
        if not self.lucky() and not self.lucky() and step.kind != "first":
            return [events.HostFailed("the disk is full")]
        if step.kind == "merge":
            return [events.Merged(step.agent, f"m{step.seq}", () if self.lucky() else ("x",))]
        if step.kind == "audit":
            return [events.Audited()]
        results = (CheckResult("W1", "", "t", step.kind != "first" and self.lucky()),)
        return [events.Verified(Verdict(step.kind, "t", results, able_to_fail=self.lucky()))]

    def due(self):
        """What the daemon would be doing."""
        wave, moves = self.wave, []
        for attempt in wave.attempts.values():
            stays = wave.is_resident(attempt.agent) and attempt.number not in wave.stop_requests
            if stays and wave.parts[attempt.stage][attempt.agent].state == "working" and wave.status not in FINAL:
                moves.append(lambda a=attempt: coordination.claim(wave, a.agent, self.account(a.stage)))
            elif not stays:
                moves.append(lambda a=attempt: self.end(a))
        moves += [lambda turn=turn: self.inspect(*turn) for turn in wave.turns_to_inspect()]
        return moves + ([lambda: self.step(wave.step)] if wave.step else [])

    def meddle(self):
        wave, pick = self.wave, self.random.choice
        speaker, target = (
            pick([OWNER, *filter(None, (a.agent for a in wave.attempts.values()))]),
            pick(list(wave.seats)),
        )
        kind = pick(["request", "blocker", "clarification-request", "human-feedback", "contradiction", "handoff"])
        record = Posted(kind, speaker, "text", targets=pick([(), (target,), ("capability:sql",)]))
        actions = ["ack", "resolve", "answer", "dismiss", "reassign", "escalate", "defer"]
        moves = [
            lambda: coordination.post(wave, record),
            lambda: coordination.act(wave, speaker, pick([*wave.tasks, "r0"]), pick(actions), "text", target),
            lambda: queue.settle(wave, pick([*wave.decisions, "d0"]), pick(["accept", "answer"]), "text", self.now),
            lambda: owner.request_rerun(wave, pick([(), (target,)]), pick(STAGES), ""),
            lambda: owner.register_bundle(wave, events.BundleRegistered(target, ())),
            lambda: coordination.steer(wave, "text"),
            lambda: owner.pause(wave),
            lambda: owner.resume(wave, Budget(), self.now),
        ]
        if wave.is_resident(speaker):
            attempt = wave.seats[speaker].attempt
            moves += [lambda: coordination.claim(wave, speaker, self.account(attempt.stage)), lambda: self.end(attempt)]
        with contextlib.suppress(GoaldError):
            self.commit(pick(moves)())

    def go_on(self):
        """As a host that does its work, and an owner who clears each stop."""
        wave = self.wave
        if moves := self.due():
            self.commit(self.random.choice(moves)())
        elif wave.status == "waiting":
            self.now = max(self.now, wave.wake_at)
            self.commit([])
        elif wave.tasks:
            self.commit(coordination.act(wave, OWNER, next(iter(wave.tasks)), "dismiss"))
        else:
            assert wave.status in ("paused", "needs-decision"), "it is active, with nothing to do"
            signed = [name for name, decision in wave.decisions.items() if decision.kind == "unproven"]
            settled = queue.settle(wave, signed[0], "accept", "", self.now) if signed else None
            self.commit(settled or owner.resume(wave, Budget(rounds=500), self.now))


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 300), marks=pytest.mark.slow)], ids=str)
def test_a_wave_never_hangs_closes_only_when_clear_and_replays_alike(seeds):
    for seed in seeds:
        simulation = Simulation(seed)
        for turn in range(600):
            if simulation.wave.status == "done":
                break
            simulation.luck = 0.8 if turn < 150 else 1
            simulation.meddle() if turn < 150 and simulation.random.random() < 0.3 else simulation.go_on()
        assert simulation.wave.status == "done", seed
        replayed = World({}.__getitem__)
        for event in simulation.history:
            replayed.evolve(event)
        assert wave_view(replayed["w"]) == wave_view(simulation.wave.copy())
