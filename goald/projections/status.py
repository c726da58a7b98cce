"""A goal's status, for every surface that shows one."""

from datetime import datetime

from msgspec.structs import asdict

from goald.domain.contract import Criterion, fingerprint
from goald.domain.evidence import Finding, TestCounts
from goald.domain.goals.decisions import CHOICES
from goald.domain.goals.events import DecisionOpened
from goald.domain.goals.judge import criterion_status
from goald.domain.goals.limits import most_spent
from goald.domain.goals.state import Goal, decision_id
from goald.domain.lifecycle import ACTIVE, exit_status
from goald.domain.waves.state import Wave
from goald.projections.views import CriterionView, DecisionView, FindingView, GoalView, SummaryView

_EXAMPLE_TOP_UPS = {"rounds": "10", "wall": "1h", "tokens": "1M", "cost": "10"}


def iso(time: datetime | None) -> str | None:
    return time.isoformat() if time else None


def summary(subject: Goal | Wave, title: str, progress: str, commands: list[str]) -> SummaryView:
    return SummaryView(
        kind=subject.kind,
        id=subject.id,
        stream=subject.stream,
        title=title,
        project=subject.project,
        status=subject.status,
        reason=subject.reason,
        detail=subject.detail,
        at_rest=subject.at_rest,
        exit=exit_status(subject.status),
        progress=progress,
        rounds=subject.rounds,
        tokens=subject.usage.tokens,
        cost_usd=subject.usage.cost_usd,
        wall_s=round(subject.wall_s, 3),
        working_since=iso(subject.working_since),
        created_at=subject.created_at.isoformat(),
        next=commands,
    )


def goal_summary(goal: Goal, tree_now: str | None = None) -> SummaryView:
    criteria = goal.contract.criteria
    green = sum(criterion_status(goal, criterion, tree_now or goal.tree) == "pass" for criterion in criteria)
    return summary(goal, goal.contract.title, f"{green}/{len(criteria)} criteria", next_commands(goal))


def goal_view(goal: Goal, tree_now: str | None = None) -> GoalView:
    """`tree_now` is the work tree as it has just been seen; evidence for any other tree is stale."""
    published, options = goal.published, goal.options
    checked, not_checked = what_was_checked(goal)
    diffstat = published.diffstat if published else None
    return GoalView(
        **goal_summary(goal, tree_now),
        outcome=goal.contract.outcome,
        workspace=goal.workspace,
        until=iso(goal.until),
        round=goal.attempt.round if goal.attempt and goal.attempt.role == "worker" else None,
        criteria=[criterion_view(goal, criterion, tree_now or goal.tree) for criterion in goal.contract.criteria],
        plan=[{"id": step.id, "title": step.title, "done": step.id in goal.steps_done} for step in goal.contract.plan],
        findings=[
            FindingView(kind=finding.kind, effect=finding.effect, message=finding.message, paths=list(finding.paths))
            for finding in findings_of(goal)
        ],
        checked=checked,
        not_checked=not_checked,
        notices=_notices(goal),
        decisions=[decision_view(goal, decision) for decision in goal.decisions.values()],
        budget=asdict(goal.budget),
        usage=asdict(goal.usage),
        lock=goal.locked.lock,
        generation=goal.generation,
        tree=goal.tree,
        start_tree=goal.first.tree if goal.first else None,
        best_tree=goal.best_tree,
        agent=options.agent.provider if options.agent else None,
        reviewer=options.reviewer.provider if options.reviewer else None,
        session=goal.session.session if goal.session else None,
        sandbox=options.sandbox,
        branch=published.branch if published else None,
        pull_request=published.pull_request if published else None,
        diffstat=dict(zip(("files", "added", "removed"), diffstat, strict=True)) if diffstat else None,
    )


def _notices(goal: Goal) -> list[str]:
    notices = [notice for event in (goal.last_attempt, goal.published) if event for notice in event.notices]
    unread = goal.messages if goal.status == "done" and goal.options.agent and not goal.options.resident else ()
    return notices + [f"It was proved before any round got your message: {message.text}" for message in unread]


def criterion_view(goal: Goal, criterion: Criterion, tree: str | None) -> CriterionView:
    result, opinion = goal.results.get(criterion.id), goal.opinions.get(criterion.id)
    first = goal.first_results.get(fingerprint(criterion.check))
    reviewed = opinion is not None and (result is None or result.passed)
    return CriterionView(
        id=criterion.id,
        status=criterion_status(goal, criterion, tree),
        first="unknown" if first is None else "pass" if first.passed else "fail",
        statement=criterion.statement,
        kind=str(criterion.check.__struct_config__.tag),
        essential=criterion.essential,
        invariant=criterion.invariant,
        waived=criterion.id in goal.waived,
        by="owner" if criterion.id in goal.approvals else "reviewer" if reviewed else "host" if result else None,
        detail=opinion.reason if opinion and reviewed else result.detail if result else "",
        tests=describe_tests(result.tests if result else None),
    )


def describe_tests(tests: TestCounts | None) -> str:
    if tests is None:
        return ""
    counts = {"failed": tests.failed, "passed": tests.passed, "skipped": tests.skipped}
    return ", ".join(f"{number} {outcome}" for outcome, number in counts.items() if number) or "no tests ran"


def findings_of(goal: Goal) -> list[Finding]:
    findings = [finding for evidence in (goal.verdict, goal.review) if evidence for finding in evidence.findings]
    return sorted(findings, key=lambda finding: finding.effect == "note")


def what_was_checked(goal: Goal) -> tuple[list[str], list[str]]:
    if goal.verdict is None:
        return [], []
    checked, not_checked = list(goal.verdict.checked), list(goal.verdict.not_checked)
    if goal.review:
        checked.append("A fresh read-only agent reviewed the diff, and its quotes were looked up in the files.")
    elif goal.options.reviewer is None:
        not_checked.append("No reviewer read the diff, so special-casing or stubs could have gone unseen.")
    if not goal.contract.holdouts:
        not_checked.append("There were no hold-out checks.")
    checked += [f"The owner signed off {name} on this tree." for name in goal.approvals if goal.is_approved(name)]
    not_checked += [f"{name} was red from the start, and the owner waived it." for name in goal.waived]
    return checked, not_checked


def decision_view(goal: Goal, decision: DecisionOpened) -> DecisionView:
    view = DecisionView(
        id=decision_id(decision),
        goal=goal.id,
        project=goal.project,
        kind=decision.kind,
        text=decision.text,
        choices={str(choice): meaning for choice, meaning in CHOICES[decision.kind].items()},
        blocking=decision.blocking,
        lock=goal.locked.lock,
        tree=decision.tree,
        opened_at=decision.at.isoformat(),
    )
    if decision.kind == "budget":
        view["top_up"] = _top_up(goal, decision)
    return view


def _top_up(goal: Goal, decision: DecisionOpened) -> str:
    if goal.cut_off and goal.parent:
        return f"goalctl resume {goal.parent.partition('.')[0]}"
    flag = most_spent(goal, decision.at).flag
    return f"goalctl resume {goal.id} --{flag} {_EXAMPLE_TOP_UPS[flag]}"


def next_commands(goal: Goal) -> list[str]:
    name, decision = goal.id, goal.blocking_decision()
    if goal.reason == "unattended":
        return [f"goalctl attach {name} --session SESSION", f"goalctl run {name}", f"goalctl verify {name}"]
    if goal.status in ACTIVE:
        return [f"goalctl wait {name}"] if goal.options.agent else [f"goalctl verify {name}"]
    if goal.status == "paused":
        return [f"goalctl resume {name}"]
    if decision is None:
        return [f"goalctl diff {name}", f"goalctl report {name}"] if goal.first else []
    match decision.kind:
        case "budget":
            return [_top_up(goal, decision)]
        case "provider":
            return [f"goalctl resume {name}", f"goalctl resume {name} --env   (with this shell's keys)"]
        case "stalled" | "blocked" | "rejections":
            return [f'goalctl decide {decision_id(decision)} answer "a hint"', f"goalctl resume {name}"]
    return [f"goalctl decide {decision_id(decision)} {choice}" for choice in CHOICES[decision.kind]]
