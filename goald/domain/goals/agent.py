"""What an agent may say about its own goal. All of it is recorded, and none of it is proof."""

from datetime import datetime, timedelta
from typing import Literal

from goald.domain.attempts import Handoff
from goald.domain.base import Event
from goald.domain.goals import events
from goald.domain.goals.owner import require_started, require_text
from goald.domain.goals.state import Goal, note_id
from goald.domain.lifecycle import ACTIVE
from goald.errors import Invalid, Refused
from goald.text import clip

TEXT_CHARS_MAX = 4000
NOTE_CHARS_MAX = 16000
WAIT_S_MAX = 6 * 3600
QUESTIONS_OPEN_MAX = 20

FlagKind = Literal["impossible", "contradictory", "unsafe"]


def _require_active(goal: Goal) -> None:
    require_started(goal)
    if goal.status not in ACTIVE:
        raise Refused("stopped", f"{goal.id} is {goal.status}, and waits for its owner.", "Stop working on it.")


def progress(goal: Goal, text: str, next_steps: str, step_done: str | None) -> list[Event]:
    _require_active(goal)
    summary = require_text(text, "note", TEXT_CHARS_MAX)
    reported = events.AgentReported(Handoff("active", summary, next_steps=clip(next_steps, TEXT_CHARS_MAX)))
    if step_done is None or step_done in goal.steps_done:
        return [reported]
    steps = [step.id for step in goal.contract.plan]
    if step_done not in steps:
        raise Invalid("no-such-step", f"The plan has no step {step_done}.", f"Its steps: {', '.join(steps) or 'none'}")
    return [reported, events.StepChanged(step_done, done=True)]


def claim(goal: Goal, summary: str, evidence: str) -> list[Event]:
    _require_active(goal)
    handoff = Handoff("complete", require_text(summary, "summary", TEXT_CHARS_MAX), clip(evidence, TEXT_CHARS_MAX))
    if goal.options.agent is None:
        return [events.AgentReported(handoff), events.VerifyRequested()]
    return [events.AgentReported(handoff), *([events.TurnEnded()] if goal.resident else [])]


def block(goal: Goal, reason: str, key: str) -> list[Event]:
    _require_active(goal)
    blocker = require_text(reason, "reason", TEXT_CHARS_MAX)
    return [events.AgentReported(Handoff("blocked", blocker=blocker, blocker_key=clip(key, 80)))]


def flag(goal: Goal, kind: FlagKind, reason: str, criterion: str | None) -> list[Event]:
    _require_active(goal)
    text = f"The agent says that the goal is {kind}: {require_text(reason, 'reason', TEXT_CHARS_MAX)}"
    if criterion and all(known.id != criterion for known in goal.contract.criteria):
        raise Invalid("no-such-criterion", f"The contract has no criterion {criterion}.", "Name one, or none.")
    if any(decision.kind == "impossible" for decision in goal.decisions.values()):
        return []
    return [events.DecisionOpened("impossible", text, (criterion,) if criterion else ())]


def ask(goal: Goal, question: str) -> list[Event]:
    """Unless the contract allows questions, the owner sees it but the goal does not stop for the answer."""
    _require_active(goal)
    text = require_text(question, "question", TEXT_CHARS_MAX)
    asked = [decision.text for decision in goal.decisions.values() if decision.kind == "question"]
    if len(asked) >= QUESTIONS_OPEN_MAX:
        raise Refused("too-many-questions", f"{len(asked)} questions are already open.", "Go on with an assumption.")
    blocking = goal.contract.autonomy.questions == "allow"
    return [] if text in asked else [events.DecisionOpened("question", text, blocking=blocking)]


def wait(goal: Goal, seconds: float, reason: str, now: datetime) -> list[Event]:
    _require_active(goal)
    if not 0 < seconds <= WAIT_S_MAX:
        raise Invalid("bad-wait", f"A wait is above zero and at most {WAIT_S_MAX:,} seconds.", "Wait in stages.")
    return [events.WaitDeclared(now + timedelta(seconds=seconds), clip(reason, 300))]


def note(goal: Goal, added: events.NoteAdded, by_owner: bool) -> list[Event]:
    require_text(added.text, "note", NOTE_CHARS_MAX)
    if added.retires and not by_owner and added.retires in map(note_id, goal.notes.get("user_constraint", ())):
        raise Refused("owner-only", "Only the owner retires a user's constraint.", "Ask with goalctl agent ask.")
    return [added]
