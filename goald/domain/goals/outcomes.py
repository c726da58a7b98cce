"""What the host records when work that it started has ended."""

from goald.domain.base import Event
from goald.domain.evidence import Verdict
from goald.domain.goals import events
from goald.domain.goals.advance import move
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import FINAL


def is_current(goal: Goal, number: int) -> bool:
    return goal.verification is not None and goal.verification.number == number


def verified(goal: Goal, number: int, lock: str, verdict: Verdict) -> list[Event]:
    """A result that is no longer wanted is recorded too, and changes nothing."""
    recorded: list[Event] = [events.Verified(number, lock, verdict)]
    if verdict.baseline_faults and is_current(goal, number):
        text = f"Already red before any work, and no criterion covers it: {', '.join(verdict.baseline_faults)}."
        recorded.append(events.DecisionOpened("baseline", text, verdict.baseline_faults))
    return recorded


def could_not_verify(goal: Goal, number: int, cause: str) -> list[Event]:
    """Without a first run there is no goal to go on with. Later, the owner can mend the cause and resume."""
    if not is_current(goal, number) or goal.status in FINAL:
        return []
    if goal.first is None:
        return move(goal, "failed", "start", cause)
    text = f"Could not verify: {cause}"
    return [events.DecisionOpened("provider", text), events.StatusChanged("needs-decision", "provider", text)]


def over_budget(goal: Goal, number: int) -> list[Event]:
    running = goal.running(number) is not None and number not in goal.stop_requests
    return [events.AttemptStopRequested(number, "budget")] if running else []
