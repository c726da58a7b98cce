"""What a goal does next. It is asked after every event and at every wake-up, until it has nothing to add.

Commands only record facts. Rounds, checks, reviews and stops all follow from state here, so a restart takes the same
path as an undisturbed run.
"""

from collections.abc import Sequence
from datetime import datetime

from goald.domain.base import Event, World
from goald.domain.evidence import Scope, Verdict
from goald.domain.goals import events
from goald.domain.goals.judge import NeedsOwner, NeedsReview, Proved, SendBack, judge
from goald.domain.goals.limits import is_exhausted, limit_stop, most_spent, provider_stop
from goald.domain.goals.signalling import signals_of
from goald.domain.goals.state import BUDGET_WARNING_RATIO, RESIDENT_GRACE, Goal, decision_id
from goald.domain.lifecycle import ACTIVE, FINAL, STOPPED, Status, require_transition
from goald.domain.providers import MET_ELSEWHERE, limited_until
from goald.domain.signals import refresh
from goald.text import one_line

VOIDS_MAX = 3


def move(
    goal: Goal, status: Status, reason: str | None = None, detail: str = "", until: datetime | None = None
) -> list[Event]:
    if (goal.status, goal.reason, goal.detail, goal.until) == (status, reason, detail, until):
        return []
    require_transition(goal.status, status)
    return [events.StatusChanged(status, reason, detail, until)]


def advance(goal: Goal, world: World, now: datetime) -> list[Event]:
    return _dismiss_resident(goal, now) or _advance_work(goal, world, now) or refresh(goal, signals_of(goal), now)


def _dismiss_resident(goal: Goal, now: datetime) -> list[Event]:
    """It idles through a wait for the owner's decision, but a pause or a spent budget must hold."""
    if goal.resident is None or goal.resident.number in goal.stop_requests:
        return []
    overstays = goal.status in FINAL and now >= goal.status_since + RESIDENT_GRACE
    must_go = overstays or goal.status == "paused" or goal.reason == "budget"
    return [events.AttemptStopRequested(goal.resident.number, "owner")] if must_go else []


def _advance_work(goal: Goal, world: World, now: datetime) -> list[Event]:
    if goal.attempt is not None:
        return _supervise(goal, goal.attempt, now)
    if goal.status in FINAL or goal.status == "draft" or goal.verification is not None:
        return []
    if outdated := [name for name, d in goal.decisions.items() if d.tree is not None and d.tree != goal.tree]:
        return [events.DecisionClosed(name, "withdrawn", "The tree has changed.") for name in outdated]
    if goal.unpublished:
        return []
    if not goal.verify_requested:
        if goal.status == "paused":
            return []
        if decision := goal.blocking_decision():
            return move(goal, "needs-decision", decision.kind, decision.text)
        if goal.status == "needs-decision":
            return _leave_the_stop(goal, world)
    if _awaits_its_turn(goal):
        return [stop] if (stop := limit_stop(goal, now)) else []
    if goal.unchecked:
        return _verify(goal, goal.unchecked)
    if goal.unjudged and goal.verdict:
        return _judge(goal, goal.verdict, world, now)
    return _next_round(goal, world, now)


def _awaits_its_turn(goal: Goal) -> bool:
    """Checks take a batch's place as rounds do, or resuming a batch would run those of all its goals at once."""
    is_resumed = goal.status == "queued" and goal.unchecked is not None and not goal.verify_requested
    return goal.bases is None or (not goal.has_turn and (goal.first is None or is_resumed))


def _leave_the_stop(goal: Goal, world: World) -> list[Event]:
    """No question is left. Rounds begin again only if the owner said so, and not beside another goal's."""
    if other := other_goal_in(world, goal.workspace, goal.stream):
        return move(goal, "paused", detail=f"The goal {other.id} is at work in the same tree.")
    if not goal.released and not goal.between_turns:
        return move(goal, "paused", detail="The files have changed, so its question no longer arises.")
    return move(goal, "queued")


def other_goal_in(world: World, workspace: str, stream: str) -> Goal | None:
    """Only one goal at a time may edit a work tree."""
    for other in world.unfinished(Goal):
        lingers = other.attempt or other.verification or (other.resident and other.status not in FINAL)
        if other.workspace == workspace and other.stream != stream and (other.status in ACTIVE or lingers):
            return other
    return None


def _supervise(goal: Goal, attempt: events.AttemptStarted, now: datetime) -> list[Event]:
    if goal.stopping:
        return []
    if goal.status in FINAL or (goal.status in STOPPED and not goal.verify_requested):
        return [events.AttemptStopRequested(attempt.number, "owner")]
    if warning := _budget_warning(goal, now):
        return warning
    if attempt.role == "worker" and is_exhausted(goal, now):
        return [events.AttemptStopRequested(attempt.number, "budget")]
    return []


def _budget_warning(goal: Goal, now: datetime) -> list[Event]:
    spent = most_spent(goal, now)
    due = not goal.budget_warned and spent.used >= spent.limit * BUDGET_WARNING_RATIO
    return [events.BudgetWarned(str(spent))] if due else []


def _show(goal: Goal, status: Status, reason: str | None = None) -> list[Event]:
    """A stopped goal stays stopped while it is verified at the owner's request."""
    return [] if goal.status in STOPPED else move(goal, status, reason)


def _verify(goal: Goal, scope: Scope) -> list[Event]:
    return [events.VerificationStarted(goal.verifications_started + 1, scope), *_show(goal, "verifying")]


def _judge(goal: Goal, verdict: Verdict, world: World, now: datetime) -> list[Event]:
    if verdict.void and goal.counters.voids < VOIDS_MAX:
        return _verify(goal, "full")
    if any(decision.kind == "divergence" for decision in goal.decisions.values()):
        return [events.Judged("owner", ("divergence",))]
    if (step := _finished_step(goal)) and step not in goal.steps_done:
        return [events.StepChanged(step, done=True)]
    outcome = judge(goal, verdict)
    last_word = goal.verify_requested or limit_stop(goal, now) is not None
    untouched = goal.rounds == 0 and goal.first is not None and verdict.tree == goal.first.tree
    step_refused = goal.step_handed_in is not None and step is None
    steps_remain = goal.contract.step_per_round and goal.next_step() is not None and not isinstance(outcome, Proved)
    if not last_word and (goal.rework or untouched or (steps_remain and not step_refused)):
        return [events.Judged("under-way", outcome.in_the_way if isinstance(outcome, SendBack) else ())]
    match outcome:
        case Proved():
            return _show(goal, "verifying") or move(goal, "done")
        case SendBack(in_the_way):
            due = _due_by_now(goal, in_the_way) if steps_remain else in_the_way
            return [events.Judged("refused" if due else "under-way", due), *_reopen_steps(goal, due)]
        case NeedsReview(subjects):
            return _review(goal, subjects, world, now)
        case NeedsOwner(decisions):
            if decisions[0].kind == "test-edits" and not last_word and not goal.counters.warned_of_test_edits:
                return [events.Judged("refused", ("test-edits",))]
            asked = {(decision.kind, decision.about) for decision in goal.decisions.values()}
            names = tuple(name for decision in decisions for name in decision.about or (decision.kind,))
            return [events.Judged("owner", names), *(d for d in decisions if (d.kind, d.about) not in asked)]


def _finished_step(goal: Goal) -> str | None:
    """The step that the last round handed in, unless a check that it is meant to turn green is still red."""
    step = next((step for step in goal.contract.plan if step.id == goal.step_handed_in), None)
    if step is None or any(name in goal.results and not goal.results[name].passed for name in step.proves):
        return None
    return step.id


def _due_by_now(goal: Goal, in_the_way: Sequence[str]) -> tuple[str, ...]:
    """A claim about one step is not refused over what later steps are to prove."""
    later = [step for step in goal.contract.plan if step.id not in (*goal.steps_done, goal.step_handed_in)]
    return tuple(name for name in in_the_way if not any(name in step.proves for step in later))


def _reopen_steps(goal: Goal, in_the_way: Sequence[str]) -> list[Event]:
    steps = [step for step in goal.contract.plan if step.id in goal.steps_done and set(step.proves) & set(in_the_way)]
    return [events.StepChanged(step.id, done=False) for step in steps]


def _review(goal: Goal, subjects: tuple[str, ...], world: World, now: datetime) -> list[Event]:
    reviewer = goal.options.reviewer
    if reviewer is None:
        raise AssertionError("a review is due but the goal has no reviewer")
    if stop := provider_stop(goal):
        return [events.Judged("owner", ("review",)), stop]
    if until := limited_until(world, reviewer, now):
        return [events.Judged("owner", ("review",))] if goal.status in STOPPED else _wait_for_provider(goal, until)
    if not goal.has_turn and goal.status not in STOPPED:
        return move(goal, "queued")
    attempt = events.AttemptStarted(goal.attempts_started + 1, "reviewer", reviewer, goal.rounds, subjects=subjects)
    return [attempt, *_show(goal, "verifying", "review")]


def _next_round(goal: Goal, world: World, now: datetime) -> list[Event]:
    if stop := limit_stop(goal, now):
        # Work finished in the last round counts, so all checks run before the stop.
        seen = goal.verdict is not None and goal.verdict.scope != "live"
        if goal.between_turns and stop.kind == "budget" and goal.status != "verifying":
            seen = False
        return [stop] if seen else _verify(goal, "full")
    if stop := provider_stop(goal):
        return [stop]
    if warning := _budget_warning(goal, now):
        return warning
    if goal.wait and goal.wait.until > now:
        return move(goal, "waiting", "declared", goal.wait.reason, goal.wait.until)
    if goal.session and goal.attendance.silence:
        return move(goal, "waiting", "unattended", goal.attendance.silence)
    if goal.between_turns:
        return move(goal, "running")
    agents = [agent for agent in (goal.options.agent, goal.options.fallback) if agent]
    limits = [limited_until(world, agent, now) for agent in agents]
    if None not in limits:
        return _wait_for_provider(goal, min(filter(None, limits)))
    if not goal.has_turn:
        return move(goal, "queued")
    step = goal.next_step() if goal.contract.step_per_round else None
    agent = agents[limits.index(None)]
    number, step_id = goal.attempts_started + 1, step.id if step else None
    return [events.AttemptStarted(number, "worker", agent, goal.rounds + 1, step_id), *move(goal, "running")]


def _wait_for_provider(goal: Goal, until: datetime) -> list[Event]:
    failure = goal.last_attempt.failure if goal.last_attempt else None
    detail = one_line(failure.message, 300) if failure else MET_ELSEWHERE
    return move(goal, "waiting", "provider", detail, until)


def withdraw(goal: Goal, kinds: Sequence[events.DecisionKind], why: str) -> list[Event]:
    return [events.DecisionClosed(decision_id(d), "withdrawn", why) for d in goal.decisions.values() if d.kind in kinds]
