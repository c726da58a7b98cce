"""What a goal's state means for an agent that waits on its signal file."""

from goald.domain.goals.state import Goal
from goald.domain.lifecycle import GIVEN_UP
from goald.domain.mailboxes import SignalState

RESIDENT_AGENT = "agent"


def signal_of(goal: Goal) -> SignalState:
    if goal.status == "done":
        return SignalState("completed", "completed", "completed", "The goal is proved.")
    if goal.status in GIVEN_UP:
        return SignalState("failed", "failed", "failed", f"The goal is {goal.status}.")
    if goal.status in ("needs-decision", "draft"):
        details = {"openFeedbackRequestIds": list(goal.decisions)}
        return SignalState("feedback-requested", "blocked", "blocked", goal.reason or "launch", details=details)
    if goal.status == "paused":
        return SignalState("waiting", "waiting", "blocked", "The owner paused the goal.")
    if goal.cue is None:
        return SignalState("waiting", "running", "running")
    return SignalState(goal.cue.signal, "running", "running", goal.cue.reason, details={"cause": goal.cue.seq})


def signals_of(goal: Goal) -> dict[str, SignalState]:
    agents = [*goal.mailboxes, RESIDENT_AGENT] if goal.options.resident else list(goal.mailboxes)
    return dict.fromkeys(agents, signal_of(goal)) if agents else {}
