"""Whose turn it is in a batch, when the batch stops, and what the owner's commands do to its goals."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from goald.domain.attempts import Usage
from goald.domain.base import Event, World
from goald.domain.batches.state import Batch, BatchLimitsChanged, BatchStatusChanged
from goald.domain.contract import Budget
from goald.domain.goals import owner
from goald.domain.goals.advance import move
from goald.domain.goals.events import CutOff, GoalAdmitted
from goald.domain.goals.limits import Spent, spending, topped_up
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import ACTIVE, FINAL, GIVEN_UP, STOPPED, Status
from goald.errors import Refused


def goals_of(batch: Batch, world: World) -> dict[str, Goal]:
    return {member.stream: world.get(member.stream, Goal) for member in batch.members}


def total_usage(goals: Iterable[Goal]) -> Usage:
    return sum((goal.usage for goal in goals), Usage())


def _for(goal: Goal, events: list[Event]) -> list[Event]:
    for event in events:
        event.stream = goal.stream
    return events


def advance(batch: Batch, world: World, now: datetime) -> list[Event]:
    if batch.finished:
        return []
    goals = goals_of(batch, world)
    if batch.stop_at and now >= batch.stop_at:
        return [BatchLimitsChanged(batch.budget), *_cut_off(goals, f"The stop time of {batch.id} has come.", True)]
    return cut_off_if_spent(batch, goals) or _give_up(batch, goals) or _admit(batch, goals) or _sum_up(batch, goals)


def _spent(batch: Batch, budget: Budget, goals: dict[str, Goal], running: Usage | None = None) -> Spent | None:
    if budget == Budget():
        return None
    rounds = sum(goal.rounds + _is_in_a_round(goal) for goal in goals.values())
    parts = spending(budget, rounds, batch.wall_s, total_usage(goals.values()) + (running or Usage()))
    spent = [part for part in parts if part.used >= part.limit]
    return spent[-1] if spent else None


def _is_in_a_round(goal: Goal) -> bool:
    return goal.attempt is not None and goal.attempt.role == "worker"


def cut_off_if_spent(batch: Batch, goals: dict[str, Goal], running: Usage | None = None) -> list[Event]:
    """`running` is what the attempts that have not yet ended have used. A round that has been granted may finish."""
    spent = _spent(batch, batch.budget, goals, running)
    return (
        _cut_off(goals, f"The total budget of {batch.id} is spent: {spent}.", spent.flag != "rounds") if spent else []
    )


def _cut_off(goals: dict[str, Goal], why: str, at_once: bool) -> list[Event]:
    working = [goal for goal in goals.values() if goal.status in ACTIVE and not goal.cut_off]
    return [CutOff(why, stream=goal.stream) for goal in working if at_once or not _is_in_a_round(goal)]


def _result_of(goal: Goal) -> str | None:
    return goal.published.commit if goal.status == "done" and goal.finished and goal.published else None


def _give_up(batch: Batch, goals: dict[str, Goal]) -> list[Event]:
    for member in batch.members:
        for dependency in (goals[stream] for stream in member.depends_on):
            if dependency.finished and not _result_of(dependency) and goals[member.stream].status not in FINAL:
                detail = f"It depends on {dependency.id}, which left no proved result."
                return _for(goals[member.stream], move(goals[member.stream], "failed", "dependency", detail))
    return []


def _admit(batch: Batch, goals: dict[str, Goal]) -> list[Event]:
    """A goal that waits or has stopped holds no place once its agent has gone, so it holds up no other."""
    if sum(goal.has_turn or goal.attempt is not None for goal in goals.values()) >= batch.concurrency:
        return []
    for member in batch.members:
        goal, results = goals[member.stream], [_result_of(goals[stream]) for stream in member.depends_on]
        if goal.status == "queued" and not goal.has_turn and not goal.cut_off and all(results):
            return [GoalAdmitted(tuple(filter(None, results)) or (batch.base,), stream=goal.stream)]
    return []


def _sum_up(batch: Batch, goals: dict[str, Goal]) -> list[Event]:
    statuses = Counter(goal.status for goal in goals.values())
    behind_another = {member.stream for member in batch.members if member.depends_on}
    idle = [goal.at_rest or (goal.stream in behind_another and goal.bases is None) for goal in goals.values()]
    status: Status
    if not all(idle) or not any(goal.at_rest for goal in goals.values()):
        status = "running"
    elif all(goal.status in FINAL for goal in goals.values()):
        status = "done" if set(statuses) == {"done"} else "cancelled" if _was_cancelled(statuses) else "failed"
    elif not any(goal.status in STOPPED for goal in goals.values()):
        status = "running"
    else:
        status = "needs-decision" if statuses["needs-decision"] else "paused"
    reasons = {goal.reason for goal in goals.values() if goal.status == "needs-decision"}
    reason = None if status != "needs-decision" else reasons.pop() if len(reasons) == 1 else "several"
    detail = "" if status == "running" else ", ".join(f"{number} {name}" for name, number in statuses.most_common())
    unchanged = (batch.status, batch.reason, batch.detail) == (status, reason, detail)
    return [] if unchanged else [BatchStatusChanged(status, reason, detail)]


def _was_cancelled(statuses: Counter[Status]) -> bool:
    return set(statuses) <= {"done", "cancelled"}


def exit_status(batch: Batch, goals: dict[str, Goal]) -> int:
    if not batch.at_rest:
        return 10
    if any(goal.status in GIVEN_UP for goal in goals.values()):
        return 40
    return 0 if batch.status == "done" else 20


def _unfinished(batch: Batch, world: World) -> list[Goal]:
    if batch.finished:
        raise Refused("finished", f"{batch.id} has ended: it is {batch.status}.", f"See goalctl report {batch.id}")
    return [goal for goal in goals_of(batch, world).values() if goal.status not in FINAL]


def pause(batch: Batch, world: World) -> list[Event]:
    working = [goal for goal in _unfinished(batch, world) if goal.status in ACTIVE or goal.verify_requested]
    return [event for goal in working for event in _for(goal, owner.pause(goal))]


def cancel(batch: Batch, world: World) -> list[Event]:
    goals = [] if batch.status == "cancelled" else _unfinished(batch, world)
    return [event for goal in goals for event in _for(goal, owner.cancel(goal))]


def require_budget_left(batch: Batch, budget: Budget, world: World) -> None:
    if spent := _spent(batch, budget, goals_of(batch, world)):
        message = f"The total budget of {batch.id} is spent: {spent}."
        raise Refused("budget-spent", message, f"Add to it: goalctl resume {batch.id} --{spent.flag} AMOUNT")


def resume(batch: Batch, extra: Budget, world: World, now: datetime) -> list[Event]:
    """Resumes the goals that were paused or ran out of budget. Any other stop has a question of its own.

    A limit in `extra` goes to the total if the batch has one of that kind, and else to each goal that it resumes.
    """
    stopped = [goal for goal in _unfinished(batch, world) if goal.status == "paused" or goal.reason == "budget"]
    goals, fields = goals_of(batch, world), Budget.__struct_fields__
    for_total = Budget(**{name: getattr(extra, name) for name in fields if getattr(batch.budget, name)})
    for_each = Budget(**{name: getattr(extra, name) for name in fields if not getattr(batch.budget, name)})
    rounds = sum(goal.rounds for goal in goals.values())
    budget = topped_up(batch.budget, for_total, rounds, batch.wall_s, total_usage(goals.values()))
    require_budget_left(batch, budget, world)
    events: list[Event] = [] if budget == batch.budget else [BatchLimitsChanged(budget, batch.stop_at)]
    refusals = []
    for goal in stopped:
        try:
            events += _for(goal, owner.resume(goal, for_each, world, now))
        except Refused as refusal:
            refusals.append(refusal)
    if not events and batch.at_rest:
        message = f"Each unfinished goal of {batch.id} waits for a decision of its own."
        raise refusals[0] if refusals else Refused("decision-open", message, "See goalctl decide")
    return events
