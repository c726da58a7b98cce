"""A goal inside a session of the owner's own agent: its events, and what its hooks may record."""

from msgspec.structs import replace

from goald.domain.base import Event, folds
from goald.domain.goals import events
from goald.domain.goals.evolve_attempts import charge_round
from goald.domain.goals.owner import require_unfinished
from goald.domain.goals.session_state import Attendance
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import AgentChoice
from goald.domain.lifecycle import ACTIVE, STOPPED
from goald.errors import Refused


class SessionHeard(Event, tag="session.heard"):
    """The session's hooks fired for the first time, from a new process, or after a silence."""

    harness: str
    process: str | None = None


class SessionSilent(Event, tag="session.silent"):
    """The session has ended or its hooks have gone silent, so the goal is unattended."""

    why: str


class TurnAnswered(Event, tag="session.turn-answered"):
    """The Stop gate sent the agent back to work, or let it stop."""

    blocked: bool


class MessagesDelivered(Event, tag="session.told"):
    """The owner's messages, up to this one, went to the session's agent."""

    last: int


@folds(events.SessionAttached)
def _attached(goal: Goal, event: events.SessionAttached) -> None:
    goal.session, goal.attendance = event, Attendance(trees_seen=max(len(goal.trees_seen), 1))


@folds(SessionHeard)
def _heard(goal: Goal, event: SessionHeard) -> None:
    goal.attendance.heard, goal.attendance.process, goal.attendance.silence = True, event.process, ""


@folds(SessionSilent)
def _silent(goal: Goal, event: SessionSilent) -> None:
    goal.attendance.silence = event.why


@folds(events.TurnEnded)
def _turn_ended(goal: Goal, event: events.TurnEnded) -> None:
    step = goal.next_step() if goal.contract.step_per_round else None
    if goal.options.agent:
        charge_round(goal, goal.reported, step.id if step else None)
        return
    if goal.wait and goal.wait.until <= event.at:
        goal.wait = None
    unread, checking = list(goal.messages), (goal.unchecked, goal.unjudged)
    charge_round(goal, goal.reported or (goal.handoff if goal.claimed else None), step.id if step else None)
    goal.messages, goal.attendance.owes_answer = unread, True
    if goal.verification or goal.attempt:
        goal.unchecked, goal.unjudged = checking  # A claim's checks are under way, and they notice any later edit.
    if len(goal.trees_seen) > goal.attendance.trees_seen:
        goal.counters.rounds_without_progress = 0  # A claim in this turn has already shown its progress.


@folds(TurnAnswered)
def _turn_answered(goal: Goal, event: TurnAnswered) -> None:
    goal.attendance.owes_answer, goal.attendance.trees_seen = False, len(goal.trees_seen)


@folds(MessagesDelivered)
def _delivered(goal: Goal, event: MessagesDelivered) -> None:
    goal.messages = [message for message in goal.messages if message.seq > event.last]


def is_gated(goal: Goal) -> bool:
    return goal.session is not None and goal.options.agent is None and goal.status in ACTIVE


def is_being_checked(goal: Goal) -> bool:
    return goal.status in ("queued", "verifying")


def attach(goal: Goal, session: str, harness: str | None) -> list[Event]:
    require_unfinished(goal)
    if goal.options.isolated:
        message = f"{goal.id} has a workspace of its own, where only goald's rounds work."
        raise Refused("isolated", message, f"Go on with goalctl resume {goal.id}")
    if goal.options.agent and (goal.status not in STOPPED or goal.attempt or goal.resident):
        raise Refused("driven", f"goald drives {goal.id} itself.", f"First stop its rounds: goalctl pause {goal.id}")
    by_hand = replace(goal.options, agent=None, fallback=None, resident=False)
    handed_over: list[Event] = [events.OptionsChanged(by_hand)] if goal.options.agent else []
    return [*handed_over, events.SessionAttached(session, harness)]


def hear(goal: Goal, harness: str, process: str | None, reviewer: AgentChoice | None) -> list[Event]:
    """`reviewer` is the session's own CLI, for a goal whose reviewer was left open."""
    attendance = goal.attendance
    if not is_gated(goal) or (attendance.heard and attendance.process == process and not attendance.silence):
        return []
    heard: list[Event] = [SessionHeard(harness, process)]
    if reviewer and goal.options.reviewer_is_open:
        heard.append(events.OptionsChanged(replace(goal.options, reviewer=reviewer, reviewer_is_open=False)))
    return heard


def fall_silent(goal: Goal, why: str) -> list[Event]:
    if not is_gated(goal) or goal.attendance.silence:
        return []
    return [SessionSilent(f"{why} The goal is unattended, and work since its last check is unverified.")]


def end_turn(goal: Goal) -> list[Event]:
    """A stop that comes while the last one is still being checked is the same turn, delivered again."""
    is_repeat = goal.attendance.owes_answer and is_being_checked(goal)
    return [events.TurnEnded()] if is_gated(goal) and not is_repeat else []


def answer_turn(goal: Goal, *, blocked: bool) -> list[Event]:
    return [TurnAnswered(blocked)] if goal.attendance.owes_answer and goal.status in ACTIVE | STOPPED else []


def deliver_messages(goal: Goal, chars_max: int) -> tuple[list[str], list[Event]]:
    """The oldest that fit. The rest wait for the next hook."""
    fitting = []
    for message in goal.messages if is_gated(goal) else ():
        if (chars_max := chars_max - len(message.text) - 20) < 0:
            break
        fitting.append(message)
    return [message.text for message in fitting], [MessagesDelivered(fitting[-1].seq)] if fitting else []
