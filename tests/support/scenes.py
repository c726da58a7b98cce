"""The real domain, commit loop and journal on a fake clock. The test plays the agents and the checks."""

import asyncio
from datetime import UTC, datetime, timedelta

from goald.daemon.commits import CommitLoop
from goald.domain.attempts import Handoff
from goald.domain.contract import Budget, CommandCheck, Contract, Criterion, fingerprint
from goald.domain.evidence import CheckResult, Verdict
from goald.domain.goals import events, outcomes, owner
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import AgentChoice, Locked, RunOptions
from goald.journal.journal import Journal

START = datetime(2030, 1, 1, 23, 0, tzinfo=UTC)
CHECK = CommandCheck("make test")
CLAIM = Handoff("complete")


def created(name, budget=None, terms=None, **options):
    contract = Contract(name, name, "It works", (Criterion("C1", "It passes", CHECK),), **(terms or {}))
    locked, options = Locked(contract, fingerprint(contract)), RunOptions(**{"agent": AgentChoice("claude"), **options})
    return events.GoalCreated(name, "/project", f"/work/{name}", locked, options, budget or Budget(), stream=name)


def verdict_on(tree, scope):
    """A tree is green if its name says so."""
    results = () if scope == "live" else (CheckResult("C1", fingerprint(CHECK), tree, tree.startswith("green")),)
    return Verdict(scope, tree, results, able_to_fail=True)


class Scene:
    def __init__(self, home, **journal_options):
        self.home, self.now, self._options = home, START, journal_options
        self.trees = {}
        self._loop = asyncio.new_event_loop()
        self.restart()

    def restart(self):
        """As after a kill: nothing is saved on the way out."""
        if hasattr(self, "journal"):
            self.journal.abandon()
        self.journal = Journal(self.home, **self._options)
        self.commits = CommitLoop(self.journal, lambda: self.now)

    def close(self):
        self.journal.close()
        self._loop.close()

    def together(self, *commands):
        """Commits (decide, key) pairs as one group. Returns each one's result or exception."""

        async def commit():
            pending = [self.commits.commit(decide, key=key) for decide, key in commands]
            return await asyncio.gather(*pending, return_exceptions=True)

        return self._loop.run_until_complete(commit())

    def do(self, stream, command):
        [result] = self.together((lambda t: t.record(stream, command(t.world.subjects.get(stream))), ""))
        if isinstance(result, Exception):
            raise result

    def goal(self, name="g"):
        return self.journal.world.get(name, Goal)

    def start(self, name="g", **options):
        self.trees[name] = "start"
        self.do(name, lambda _: owner.create(self.journal.world, created(name, **options), ()))
        return self.settle(name)

    def settle(self, name="g"):
        """Plays the checks and the publishing that the goal is waiting for."""
        while True:
            goal = self.goal(name)
            if running := goal.verification:
                verdict = verdict_on(self.trees[name], running.scope)
                self.do(name, lambda goal, n=running.number, v=verdict: outcomes.verified(goal, n, goal.locked.lock, v))
            elif goal.unpublished and not goal.attempt:
                self.do(name, lambda goal: [events.WorkPublished(goal.unpublished)])
            else:
                return goal

    def end_round(self, name="g", tree=None, ending="exited", **ended):
        self.trees[name] = tree or self.trees[name]
        self.do(name, lambda goal: [events.AttemptEnded(goal.attempt.number, ending, **ended)])
        return self.settle(name)

    def pass_time(self, **duration):
        self.now += timedelta(**duration)
        for name, subject in list(self.journal.world.subjects.items()):
            if subject.wake_at and subject.wake_at <= self.now:
                self.do(name, lambda _: [])
                self.settle(name)
