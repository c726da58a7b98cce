"""A wave's status, for every surface that shows one."""

from itertools import islice

from msgspec.structs import asdict

from goald.domain.contract import Criterion
from goald.domain.lifecycle import ACTIVE, FINAL
from goald.domain.signals import WHOLE
from goald.domain.waves import markers
from goald.domain.waves.closure import NINE, Obstacle, obstacles
from goald.domain.waves.judge import CONDITION_OF_STAGE
from goald.domain.waves.limits import spent_limit
from goald.domain.waves.plan import Stage, WaveAgent
from goald.domain.waves.queue import CHOICES
from goald.domain.waves.state import Part, Run, Wave
from goald.projections.status import describe_tests, iso, summary
from goald.projections.views import DecisionView, FindingView, SummaryView
from goald.projections.waves import views
from goald.projections.waves.board import open_tasks
from goald.text import count

OBSTACLES_MAX = 100
GAPS_MAX = 20  # For each agent. Its envelope has them all.


_ROLES: dict[Stage, str] = {
    "cont-eval": "cont-EVAL",
    "integration": "integration",
    "documentation": "documentation",
    "cont-qa": "cont-QA",
}


def wave_summary(wave: Wave) -> SummaryView:
    accepted = sum(wave.present_part(agent).state == "accepted" for agent in wave.seats)
    return summary(wave, wave.plan.title, f"{accepted}/{len(wave.seats)} agents", _next_commands(wave))


def _next_commands(wave: Wave) -> list[str]:
    if wave.status in ACTIVE:
        return [f"goalctl wait {wave.id}"]
    if wave.status in FINAL:
        return [f"git merge {branch}"] if wave.status == "done" and (branch := branch_of(wave, WHOLE)) else []
    if wave.reason == "budget" and (spent := spent_limit(wave, wave.status_since)):
        return [f"goalctl resume {wave.id} --{spent.flag} AMOUNT"]
    if wave.status == "paused" or wave.reason == "provider":
        return [f"goalctl resume {wave.id}"]
    commands = (obstacle.command for obstacle in obstacles(wave) if not obstacle.pending)
    return list(dict.fromkeys((*islice(commands, 3), "goalctl decide")))


def branch_of(wave: Wave, agent: str) -> str | None:
    return wave.published.branches[agent][0] if wave.published and agent in wave.published.branches else None


def wave_view(wave: Wave) -> views.WaveView:
    found, verdict, stage = list(obstacles(wave)), wave.proof, wave.stage
    findings = [finding for evidence in (verdict, wave.review) if evidence for finding in evidence.findings]
    checked, not_checked = _what_was_checked(wave)
    return views.WaveView(
        **wave_summary(wave),
        lane=wave.plan.lane,
        wave=wave.plan.number,
        source=wave.source,
        lock=wave.lock,
        until=iso(wave.until),
        stage=stage,
        stages=[_stage_view(wave, each, stage) for each in wave.parts],
        agents=[agent_view(wave, agent) for agent in wave.seats],
        conditions=[_condition_view(wave, number, name, found) for number, name in enumerate(NINE, 1)],
        obstacles=list(map(_obstacle_view, found[:OBSTACLES_MAX])),
        tasks=open_tasks(wave),
        open_tasks=len(wave.tasks),
        records=wave.records,
        criteria=[_check_view(wave, criterion) for criterion in wave.contract.criteria],
        findings=[FindingView(kind=f.kind, effect=f.effect, message=f.message, paths=list(f.paths)) for f in findings],
        checked=checked,
        not_checked=not_checked,
        decisions=decision_views(wave),
        budget=asdict(wave.budget),
        sandbox=wave.terms.options.sandbox,
        base=wave.base,
        commit=wave.head,
        branch=branch_of(wave, WHOLE),
        kept=wave.published.kept if wave.published else None,
        notices=list(wave.published.notices) if wave.published else [],
    )


def _obstacle_view(obstacle: Obstacle) -> views.ObstacleView:
    condition, text, who, command, pending = obstacle
    return views.ObstacleView(condition=condition, text=text, who=who, command=command, pending=pending)


def _what_was_checked(wave: Wave) -> tuple[list[str], list[str]]:
    verdict = wave.proof
    checked, not_checked = (list(verdict.checked), list(verdict.not_checked)) if verdict else ([], [])
    if wave.review:
        checked.append("A fresh read-only agent reviewed the diff, and its quotes were looked up in the files.")
    if not wave.contract.criteria:
        not_checked.append("The wave has no checks.")
    checked += [
        f"The owner signed off {kind} on this tree." for kind, at in wave.approvals.items() if at == wave.revision
    ]
    not_checked.append("Markers are the agents' claims: goald compares them with the plan, and proves none of them.")
    return checked, not_checked


def _stage_view(wave: Wave, stage: Stage, present: Stage | None) -> views.StageView:
    parts = wave.parts[stage]
    view = views.StageView(id=stage, status="pending", agents=list(parts))
    if all(part.state == "accepted" for part in parts.values()):
        view["status"] = "passed"
    elif stage == present and wave.first:
        view["status"] = "running" if wave.status in ACTIVE else "blocked"
    return view


def agent_view(wave: Wave, name: str) -> views.AgentView:
    agent, seat, part, mailbox = wave.agent(name), wave.seats[name], wave.present_part(name), wave.mailboxes.get(name)
    signal = None
    if mailbox:
        signal = views.SignalView(
            kind=mailbox.state.signal,
            version=mailbox.version,
            ack_version=mailbox.ack.version,
            overdue=mailbox.overdue,
            complaint=mailbox.complaint,
        )
    gaps = part.account.reading.every(markers.Gap)[-GAPS_MAX:] if part.account else ()
    return views.AgentView(
        id=name,
        title=agent.title,
        role=agent.role,
        stage=part.stage,
        status=part.state,
        resident=agent.resident,
        ownership=list(agent.ownership),
        rounds=seat.rounds,
        send_backs=seat.refusals,
        faults=[fault.text for fault in part.faults],
        gaps=[f"{gap.kind}: {gap.detail}" for gap in gaps],
        concerns=_concerns(agent, part),
        attempts=list(map(_attempt_view, seat.runs)),
        signal=signal,
        branch=branch_of(wave, name),
    )


def _concerns(agent: WaveAgent, part: Part) -> str | None:
    """They let the wave close, so the owner must hear of them."""
    review = part.account.reading.last(markers.Security) if part.account else None
    if review is None or review.state != "concerns":
        return None
    where = f", in {agent.report}" if agent.report else ""
    return f"security concerns, {count(review.findings, 'finding')}{where}" + (review.detail and f": {review.detail}")


def _attempt_view(run: Run) -> views.AttemptView:
    return views.AttemptView(
        number=run.started.number,
        stage=run.started.stage,
        executor=run.started.executor.name,
        started_at=run.started.at.isoformat(),
        ended_at=iso(run.ended_at),
        outcome=run.outcome,
        tokens=run.tokens,
        envelope=run.envelope or None,
    )


def _condition_view(wave: Wave, number: int, name: str, found: list[Obstacle]) -> views.ConditionView:
    title = list(NINE.values())[number - 1]
    staffed = {part.stage for part in wave.all_parts()}
    absent = [role for stage, role in _ROLES.items() if CONDITION_OF_STAGE[stage] == name and stage not in staffed]
    title += f" (the wave has no {' or '.join(absent)} role)" if absent else ""
    view = views.ConditionView(number=number, id=name, title=title, status="met", detail="")
    if first := next((obstacle for obstacle in found if obstacle.condition == name), None):
        view["status"], view["detail"] = "pending" if first.pending else "unmet", first.text
    return view


def _check_view(wave: Wave, criterion: Criterion) -> views.CheckView:
    first, last = (
        next((result for result in verdict.results if result.criterion == criterion.id), None) if verdict else None
        for verdict in (wave.first, wave.verdict)
    )
    view = views.CheckView(
        id=criterion.id,
        status="unknown",
        first="unknown" if first is None else "pass" if first.passed else "fail",
        statement=criterion.statement,
        detail=last.detail if last else "",
        tests=describe_tests(last.tests if last else None),
    )
    if last:
        is_stale = wave.verified != wave.revision and (last.passed or wave.verified is not None)
        view["status"] = "stale" if is_stale else "pass" if last.passed else "fail"
    return view


def decision_views(wave: Wave) -> list[DecisionView]:
    return [
        DecisionView(
            id=name,
            goal=wave.id,
            project=wave.project,
            kind=decision.kind,
            text=decision.text,
            choices={str(choice): meaning for choice, meaning in CHOICES[decision.kind].items()},
            blocking=decision.kind != "overdue",
            lock=wave.lock,
            tree=None if decision.about else wave.head,
            opened_at=decision.at.isoformat(),
        )
        for name, decision in wave.decisions.items()
    ]
