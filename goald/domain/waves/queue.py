"""A wave's part of the decision queue: what it should hold, and what follows from the owner's choice."""

from datetime import datetime
from typing import cast

from goald.domain.base import HOST, OWNER, Event
from goald.domain.contract import Budget
from goald.domain.goals.events import Choice
from goald.domain.goals.owner import MESSAGE_CHARS_MAX, require_text
from goald.domain.lifecycle import FINAL
from goald.domain.waves import coordination, events, owner
from goald.domain.waves.events import DecisionKind, DecisionOpened
from goald.domain.waves.records import TaskChanged
from goald.domain.waves.state import Task, Wave
from goald.domain.waves.stops import move
from goald.errors import Invalid, Refused

_SIGN: dict[Choice, str] = {"accept": "sign it off, for this exact tree", "reject": "send it back with your comment"}
_GO_ON: dict[Choice, str] = {
    "accept": "go on",
    "answer": "go on, with your message",
    "reject": "end the wave as failed",
}
CHOICES: dict[DecisionKind, dict[Choice, str]] = {
    "question": {"answer": "send your answer", "accept": "answer yes", "reject": "answer no"},
    "escalation": {"accept": "it is resolved", "answer": "resolve it, with your message", "reject": "dismiss it"},
    "contradiction": {"accept": "it is settled", "answer": "settle it, with your message"},
    "overdue": {"accept": "end the agent; it starts again when it has work", "reject": "leave it running"},
    "unproven": _SIGN,
    "test-edits": {**_SIGN, "accept": "allow these edits, for this exact tree"},
    "conflict": {**_GO_ON, "accept": "have the agent redo its work on top of the merged tree"},
    "rejections": _GO_ON,
    "blocked": _GO_ON,
    "provider": _GO_ON,
    "budget": {"reject": "end the wave as failed"},
}


def update_queue(wave: Wave) -> list[Event]:
    if wave.status in FINAL:
        return []
    wanted = _wanted(wave)
    held = {(decision.kind, decision.about): name for name, decision in wave.decisions.items()}
    outdated = [name for key, name in held.items() if key not in wanted]
    outdated += [name for key, name in held.items() if key in wanted and not key[1] and _has_moved_on(wave, name)]
    if outdated:
        return [events.DecisionClosed(name, "withdrawn") for name in outdated]
    return [_opened(wave, *key) for key in wanted if key not in held]


def _has_moved_on(wave: Wave, name: str) -> bool:
    return wave.decisions[name].text != wave.detail


def _wanted(wave: Wave) -> dict[tuple[DecisionKind, str], None]:
    stopped = wave.status == "needs-decision"
    wanted: dict[tuple[DecisionKind, str], None] = {}
    for name, task in wave.tasks.items():
        # A contradiction that goald found waits until the agent has had its tries.
        is_owners = task.assignee is None and (task.blocking or task.record.kind == "human-feedback")
        if task.escalated or (is_owners and (stopped or task.record.author != HOST)):
            wanted[_kind_of(task), name] = None
    if stopped and not (wanted and wave.reason in ("blocked", "question")):
        wanted[cast(DecisionKind, wave.reason), ""] = None
    for agent, mailbox in wave.mailboxes.items():
        if mailbox.overdue and wave.overdue_seen.get(agent) != mailbox.unacked_since:
            wanted["overdue", agent] = None
    return wanted


def _kind_of(task: Task) -> DecisionKind:
    if task.record.kind in ("human-feedback", "clarification-request"):
        return "question"
    return "contradiction" if task.record.kind == "contradiction" else "escalation"


def _opened(wave: Wave, kind: DecisionKind, about: str) -> DecisionOpened:
    if kind == "overdue":
        return DecisionOpened(kind, f"{about} has not acknowledged its signal in time.", about)
    if about:
        task, record = wave.tasks[about], wave.tasks[about].record
        lines = (f"{record.kind} {about} from {record.author}: {record.summary}", record.detail, task.escalated)
        return DecisionOpened(kind, "\n".join(filter(None, lines)), about)
    asks = [finding for finding in wave.proof.findings if finding.effect == "ask"] if wave.proof else []
    return DecisionOpened(kind, wave.detail, about, asks[0].private if asks and kind == "test-edits" else None)


def settle(wave: Wave, name: str, choice: Choice, text: str, now: datetime) -> list[Event]:
    decision = wave.decisions.get(name)
    if decision is None:
        raise Refused("decision-closed", f"The decision {name} is no longer open.", "See goalctl decide")
    if decision.kind == "budget" and choice != "reject":
        raise Refused("budget-spent", decision.text, f"Add to it, for example: goalctl resume {wave.id} --rounds 5")
    if choice not in CHOICES[decision.kind]:
        message = f"A decision of the kind {decision.kind} cannot be settled with {choice}."
        raise Invalid("wrong-choice", message, f"Choose {' or '.join(CHOICES[decision.kind])}.")
    if text or choice == "answer":
        require_text(text, "answer", MESSAGE_CHARS_MAX)
    return [events.DecisionClosed(name, choice, text), *_consequences(wave, decision, choice, text, now)]


def _consequences(wave: Wave, decision: DecisionOpened, choice: Choice, text: str, now: datetime) -> list[Event]:
    if decision.kind == "overdue":
        attempt = wave.seats[decision.about].attempt if decision.about in wave.seats else None
        return [events.AttemptStopRequested(attempt.number, "owner")] if attempt and choice == "accept" else []
    if decision.kind == "question":
        answer = {"accept": "Yes. ", "reject": "No. "}.get(choice, "") + text
        return [TaskChanged(decision.about, OWNER, "resolved", answer.strip())]
    if decision.about:
        return [TaskChanged(decision.about, OWNER, "cancelled" if choice == "reject" else "resolved", text)]
    if decision.kind in ("unproven", "test-edits"):
        reason = f"The owner rejected the work ({decision.kind}): {text or decision.text[:2000]}"
        stage = "implementation" if "implementation" in wave.parts else next(iter(wave.parts))
        return [] if choice == "accept" else [events.RerunRequested(stage=stage, reason=reason)]
    if choice == "reject":
        return move(wave, "failed", decision.kind, text or decision.text)
    guidance = coordination.steer(wave, text) if text else []
    return [*guidance, *owner.resume(wave, Budget(), now)]
