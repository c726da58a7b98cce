"""How rounds and reviews change a goal."""

import re

from goald.domain.attempts import Handoff, retry_at
from goald.domain.base import folds
from goald.domain.goals import events
from goald.domain.goals.evolve_checks import want_all_checks
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import FINAL

_NO_BLOCKER = frozenset({"", "none", "no", "n a", "na", "null", "nothing", "no blocker", "no blockers"})


@folds(events.AttemptStarted)
def _attempt_started(goal: Goal, event: events.AttemptStarted) -> None:
    goal.attempts_started = event.number
    if event.role == "worker" and goal.options.resident:
        goal.resident = event
    else:
        goal.attempt = event
    if event.role == "worker":
        goal.wait = goal.reported = None
        goal.unjudged = False


@folds(events.AttemptStopRequested)
def _attempt_stop_requested(goal: Goal, event: events.AttemptStopRequested) -> None:
    goal.stop_requests[event.number] = event.why


@folds(events.AttemptEnded)
def _attempt_ended(goal: Goal, event: events.AttemptEnded) -> None:
    attempt = goal.running(event.number)
    if attempt is None:
        return
    stopping = goal.stop_requests.pop(event.number, None)
    cut_short = event.ending == "lost" or (event.ending == "stopped" and stopping != "budget")
    spoiled = event.failure is not None or cut_short or (attempt.role == "reviewer" and event.review is None)
    goal.usage += event.usage
    if spoiled and stopping is None:
        goal.counters.failures += 1
        if event.failure and event.failure.kind in ("usage-limit", "outage"):
            goal.limited_until[attempt.agent.provider] = retry_at(event.failure, goal.counters.failures, event.at)
    elif not spoiled:
        goal.counters.failures = 0
    if attempt.role == "reviewer" and event.review and stopping is None:
        goal.review = event.review
        goal.opinions = {opinion.subject: opinion for opinion in event.review.opinions}
    elif event.tree_moved or (attempt.role == "worker" and spoiled):
        want_all_checks(goal)
    elif attempt.role == "worker" and not (attempt is goal.resident and goal.status in FINAL):
        goal.last_round = event
        charge_round(goal, event.handoff or goal.reported, attempt.step)
    goal.last_attempt = event
    if attempt is goal.resident:
        goal.resident = None
    else:
        goal.attempt = None


def charge_round(goal: Goal, handoff: Handoff | None, step: str | None = None) -> None:
    counters = goal.counters
    handed_off = handoff is not goal.reported  # A note on progress does not say that work remains.
    del goal.messages[: len(goal.messages_for_round())]
    goal.rounds += 1
    goal.handoff, goal.reported, goal.rework = handoff, None, False
    goal.claimed = handoff is not None and handoff.status == "complete"
    goal.step_handed_in = step if handoff is None or goal.claimed else None
    if goal.wait is None:
        counters.rounds_without_progress += 1
    counters.rounds_without_green += 1  # A wait counts here, or an agent could wait its whole budget away.
    blocker = _blocker_key(handoff)
    counters.blocker_repeats = counters.blocker_repeats + 1 if blocker == counters.blocker else 1
    counters.blocker = blocker
    want_all_checks(goal)
    if handed_off and handoff and handoff.status == "active" and not goal.between_turns and not goal.verify_requested:
        goal.unchecked = "live"


def _blocker_key(handoff: Handoff | None) -> str:
    if handoff is None or handoff.status == "complete":
        return ""
    key = " ".join(re.findall(r"\w+", (handoff.blocker_key or handoff.blocker).casefold()))
    if key in _NO_BLOCKER:
        return "(not named)" if handoff.status == "blocked" else ""
    return key
