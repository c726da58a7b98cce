"""Seeded random owners, agents and checks for the simulation. Each move is a command for the commit loop."""

from datetime import timedelta

from msgspec.structs import replace

from goald.domain import model, signals
from goald.domain.attempts import Failure, Handoff, Usage
from goald.domain.batches.state import Batch, BatchCreated, Member
from goald.domain.contract import Budget
from goald.domain.goals import agent, decisions, events, outcomes, owner
from goald.domain.goals.signalling import signal_of
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import AgentChoice
from goald.domain.mailboxes import SignalState
from tests.support.scenes import created, verdict_on
from tests.waves.test_simulation import Simulation as WaveSimulation


class Goals:
    """Lone goals, and batches of them."""

    def __init__(self, dice):
        self.dice, self.trees = dice, {}

    def move(self, world):
        dice = self.dice
        goals, batches = (sorted(subject.stream for subject in world.unfinished(kind)) for kind in (Goal, Batch))
        if not goals or (len(goals) < 3 and dice.random() < 0.3):
            return self.new_batch() if dice.random() < 0.3 else self.new_goal()
        if batches and dice.random() < 0.1:
            name, act = dice.choice(batches), self.control_batch
        else:
            name, act = dice.choice(goals), dice.choice([self.finish_work] * 3 + [self.intervene])
        return lambda t: t.record(name, act(t.world[name], t.world, t.now))

    def _created(self, **options):
        self.trees[name := f"g{len(self.trees)}"] = "start"
        budget = Budget(rounds=self.dice.choice([None, 2, 6]), wall_s=self.dice.choice([None, 3000]))
        return created(name, budget, **options)

    def new_goal(self):
        goal = self._created(agent=self.dice.choice([AgentChoice("claude"), None]), resident=self.dice.random() < 0.2)
        return lambda t: t.record(goal.id, owner.create(t.world, replace(goal), ()))

    def new_batch(self):
        dice, name = self.dice, f"b{len(self.trees)}"
        goals = [replace(self._created(), batch=name) for _ in range(3)]
        members = [Member(goal.id, (goals[0].id,) if n and dice.random() < 0.5 else ()) for n, goal in enumerate(goals)]
        batch = BatchCreated(name, "/project", "base", tuple(members), dice.randint(1, 2))
        budget, hours = Budget(rounds=dice.choice([None, 5]), tokens=dice.choice([None, 60])), dice.choice([3, 99])

        def create(t):
            limited = replace(batch, budget=budget, stop_at=t.now + timedelta(hours=hours))
            t.record(
                name, [limited, *(event for goal in goals for event in owner.create(t.world, replace(goal), None))]
            )

        return create

    def control_batch(self, batch, world, now):
        choices = [
            lambda: model.pause(batch, world),
            lambda: model.cancel(batch, world) if self.dice.random() < 0.2 else [],
            *[lambda: model.resume(batch, Budget(rounds=4, tokens=50), world, now)] * 3,
        ]
        return self.dice.choice(choices)()

    def finish_work(self, goal, world, now):
        dice, trees = self.dice, self.trees
        if goal.verification:
            number = goal.verification.number - (dice.random() < 0.1)  # Sometimes a late result of an earlier one.
            return outcomes.verified(
                goal, number, goal.locked.lock, verdict_on(trees[goal.id], goal.verification.scope)
            )
        if attempt := goal.attempt or goal.resident:
            trees[goal.id] = dice.choices([trees[goal.id], f"red{dice.random()}", "green"], [4, 4, 2])[0]
            failure = dice.choices([None, Failure("outage", "x"), Failure("login", "x")], [16, 3, 1])[0]
            handoff = dice.choice([None, Handoff("active"), Handoff("complete"), Handoff("blocked", blocker="x")])
            ending = "stopped" if attempt.number in goal.stop_requests else dice.choice(["exited"] * 9 + ["lost"])
            return [events.AttemptEnded(attempt.number, ending, 0, 1, Usage(10), failure, handoff)]
        return [events.WorkPublished(goal.unpublished, commit=goal.id)] if goal.unpublished else []

    def intervene(self, goal, world, now):
        dice = self.dice
        if goal.options.agent is None:
            self.trees[goal.id] = dice.choice(["red", "red2", "green"])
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
        ]
        return dice.choice(choices)()


class Wave(WaveSimulation):
    """The wave of the waves' own simulation, with its moves going through the commit loop."""

    def __init__(self, seed):
        self._transaction = None
        super().__init__(seed)

    def commit(self, new):
        if self._transaction is None:
            self._opening = new
        else:
            self._transaction.record("w", new)

    def move(self, transaction):
        self._transaction, self.world, self.now = transaction, transaction.world, transaction.now
        try:
            is_closed = self.wave.status == "done"
        except KeyError:
            self.commit([replace(event) for event in self._opening])
            return
        if not is_closed:
            self.luck = 0.9
            self.meddle() if self.random.random() < 0.15 else self.go_on()
