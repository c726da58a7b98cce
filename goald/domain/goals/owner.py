"""The owner's commands. Each returns the events to record, or refuses."""

from datetime import datetime

from goald.domain.base import Event, World
from goald.domain.contract import Budget
from goald.domain.goals import events
from goald.domain.goals.advance import move, other_goal_in, withdraw
from goald.domain.goals.limits import ROUNDS_BACKSTOP, most_spent, spending, topped_up
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import ACTIVE, FINAL, STOPPED
from goald.errors import Invalid, Refused

MESSAGE_CHARS_MAX = 4000
MESSAGES_PENDING_MAX = 64
# A resume is the answer to these. The others need a choice.
RESUMABLE: tuple[events.DecisionKind, ...] = (
    *("budget", "stalled", "blocked", "rejections", "provider", "impossible", "baseline", "question"),
    *("sign-off", "test-edits", "unproven"),
)


def require_unfinished(goal: Goal) -> None:
    if goal.status in FINAL:
        raise Refused("finished", f"{goal.id} has ended: it is {goal.status}.", f"See goalctl report {goal.id}")


def require_started(goal: Goal) -> None:
    require_unfinished(goal)
    if goal.status == "draft":
        raise Refused("draft", f"{goal.id} is a draft that awaits the owner's approval.", "See goalctl decide")


def require_text(text: str, what: str, chars_max: int) -> str:
    if not text.strip():
        raise Invalid("empty-text", f"The {what} is empty.", "Give some text.")
    if len(text) > chars_max:
        message = f"The {what} has {len(text):,} characters; the limit is {chars_max:,}."
        raise Invalid("text-too-long", message, "Shorten it, or put the rest in a file and name that.")
    return text


def require_free_tree(world: World, workspace: str, stream: str = "") -> None:
    if other := other_goal_in(world, workspace, stream):
        hint = f"Wait for it, stop it with goalctl pause {other.id}, or give this goal its own tree with --worktree."
        raise Refused("tree-busy", f"The goal {other.id} is already at work in {workspace}.", hint)


def id_in_use(goal: Goal) -> Refused:
    onward = "wait" if goal.status in ACTIVE else "decide" if goal.status == "draft" else "resume"
    hint = f"Go on with goalctl {onward} {goal.id}, end it with goalctl cancel {goal.id}, or pass another --id."
    return Refused("id-in-use", f"A goal {goal.id} is already {goal.status} in this project.", hint)


def create(
    world: World, created: events.GoalCreated, bases: tuple[str, ...] | None, superseded: str | None = None
) -> list[Event]:
    """`bases` is None for a goal that its batch will admit."""
    if not created.draft:
        require_free_tree(world, created.workspace, superseded or "")
    for other in world.unfinished(Goal):
        same_id = (other.project, other.id) == (created.project, created.id)
        if same_id and other.status not in FINAL and other.stream != superseded:
            raise id_in_use(other)
    return [created] if bases is None else [created, events.GoalAdmitted(bases)]


def supersede(older: Goal, lock_prefix: str, newer_id: str) -> list[Event]:
    if not older.locked.lock.startswith(lock_prefix):
        message = f"supersedes names the lock {lock_prefix}, but {older.id} is locked as {older.locked.lock[:12]}."
        raise Invalid("wrong-lock", message, f"Write supersedes: {older.id}@{older.locked.lock[:12]}")
    if older.status in FINAL:
        return []
    if older.attempt or older.verification:
        message = f"{older.id}, which this goal supersedes, is still at work."
        raise Refused("still-active", message, f"Stop it first: goalctl pause {older.id}")
    return move(older, "superseded", detail=f"Superseded by {newer_id}.")


def pause(goal: Goal) -> list[Event]:
    require_started(goal)
    if goal.status == "paused" and goal.verify_requested:
        return [events.StatusChanged("paused")]  # Again, which ends the verification that was asked for meanwhile.
    return move(goal, "paused")


def cancel(goal: Goal) -> list[Event]:
    if goal.status == "cancelled":
        return []
    require_unfinished(goal)
    return move(goal, "cancelled")


def resume(goal: Goal, extra: Budget, world: World, now: datetime) -> list[Event]:
    require_started(goal)
    top_up = _top_up(goal, extra, now)
    if goal.status not in STOPPED:
        return [*top_up, *([events.GoalResumed()] if goal.status == "waiting" and not top_up else [])]
    for name, decision in goal.decisions.items():
        if decision.blocking and decision.kind not in RESUMABLE:
            message = f"{goal.id} waits for your decision on its {decision.kind}."
            raise Refused("decision-open", message, f"See goalctl decide {name}")
    require_free_tree(world, goal.workspace, goal.stream)
    return [*top_up, *withdraw(goal, RESUMABLE, "Resumed."), events.GoalResumed(), *move(goal, "queued")]


def _top_up(goal: Goal, extra: Budget, now: datetime) -> list[Event]:
    used = (goal.rounds, goal.wall_s_at(now), goal.usage)
    budget = topped_up(goal.budget, extra, *used)
    still_spent = [part for part in spending(budget, *used) if part.used >= part.limit]
    if budget.rounds is None and goal.rounds >= ROUNDS_BACKSTOP:
        still_spent.append(most_spent(goal, now))
    if still_spent and goal.status in STOPPED:
        message = f"The budget of {goal.id} is spent: {still_spent[0]}."
        raise Refused("budget-spent", message, f"Add to it: goalctl resume {goal.id} --{still_spent[0].flag} AMOUNT")
    return [] if budget == goal.budget else [events.BudgetChanged(budget)]


def steer(goal: Goal, text: str, world: World, now: datetime) -> list[Event]:
    require_unfinished(goal)
    if len(goal.messages) >= MESSAGES_PENDING_MAX:
        message = f"{MESSAGES_PENDING_MAX} messages are already waiting for the agent."
        raise Refused("too-many-messages", message, "For a lasting rule, use goalctl note --type user_constraint.")
    steered = events.OwnerSteered(require_text(text, "message", MESSAGE_CHARS_MAX))
    autonomy = goal.contract.autonomy
    if goal.status == "paused" and autonomy.on_interrupt == "resume-on-message":
        return [steered, *resume(goal, Budget(), world, now)]
    if goal.status in ACTIVE and autonomy.on_user_message == "pause":
        return [steered, *pause(goal)]
    return [steered]


def request_verification(goal: Goal, world: World) -> list[Event]:
    require_started(goal)
    if goal.attempt and goal.attempt.role == "worker" and not goal.stopping:
        message = f"An agent is editing the tree of {goal.id}; all checks run when its round ends."
        raise Refused("round-running", message, f"Follow it with goalctl wait {goal.id}, or goalctl pause {goal.id}")
    if goal.first is None and not goal.has_turn:
        raise Refused("not-started", f"{goal.id} is still waiting for its turn.", f"See goalctl status {goal.id}")
    require_free_tree(world, goal.workspace, goal.stream)
    return [events.VerifyRequested()]
