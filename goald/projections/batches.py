"""A batch's status."""

from goald.domain.base import World
from goald.domain.batches import rules
from goald.domain.batches.state import Batch
from goald.projections.status import goal_summary, iso
from goald.projections.views import BatchView, MemberView, SummaryView


def batch_summary(batch: Batch, world: World) -> SummaryView:
    goals = rules.goals_of(batch, world)
    usage = rules.total_usage(goals.values())
    report = f"goalctl report {batch.id}"
    commands = {"running": [f"goalctl wait {batch.id}"], "paused": [f"goalctl resume {batch.id}"]}
    commands["needs-decision"] = [report, "goalctl decide"]
    return SummaryView(
        kind="batch",
        id=batch.id,
        stream=batch.stream,
        title=f"{len(goals)} goals, {batch.concurrency} at a time",
        project=batch.project,
        status=batch.status,
        reason=batch.reason,
        detail=batch.detail,
        at_rest=batch.at_rest,
        exit=rules.exit_status(batch, goals),
        progress=f"{sum(goal.status == 'done' for goal in goals.values())}/{len(goals)} goals",
        rounds=sum(goal.rounds for goal in goals.values()),
        tokens=usage.tokens,
        cost_usd=usage.cost_usd,
        wall_s=round(batch.wall_s, 3),
        working_since=iso(batch.working_since),
        created_at=batch.created_at.isoformat(),
        next=commands.get(batch.status, [report]),
    )


def batch_view(batch: Batch, world: World) -> BatchView:
    goals = rules.goals_of(batch, world)
    members = []
    for member in batch.members:
        goal = goals[member.stream]
        depends_on = [goals[stream].id for stream in member.depends_on]
        branch, notices = (goal.published.branch, list(goal.published.notices)) if goal.published else (None, [])
        members.append(MemberView(**goal_summary(goal), depends_on=depends_on, branch=branch, notices=notices))
    return BatchView(
        **batch_summary(batch, world),
        goals=members,
        concurrency=batch.concurrency,
        budget={name: getattr(batch.budget, name) for name in ("rounds", "tokens", "cost_usd")},
        stop_at=iso(batch.stop_at),
    )
