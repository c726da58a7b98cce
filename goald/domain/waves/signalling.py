"""What a wave's state means for those who wait on its signal files."""

from datetime import datetime

from goald.domain.lifecycle import FINAL, GIVEN_UP
from goald.domain.mailboxes import SignalKind, SignalState
from goald.domain.signals import WHOLE
from goald.domain.waves.plan import Stage
from goald.domain.waves.records import FOR_THE_OWNER
from goald.domain.waves.state import PartState, Seat, Task, Wave
from goald.text import one_line

IDS_SHOWN_MAX = 50
PHASES: dict[Stage, str] = {
    "design": "design",
    "implementation": "running",
    "security": "security-review",
    "cont-eval": "cont-eval",
    "integration": "integrating",
    "documentation": "docs-closure",
    "cont-qa": "cont-qa-closure",
}
_LOGICAL_STATES: dict[PartState, str] = {
    "due": "planned",
    "refused": "needs-rerun",
    "conflict": "blocked",
    "accepted": "satisfied",
}
_TASK_TYPES = {"clarification-request": "clarification", "human-feedback": "human-input"}


def changed_signals(wave: Wave, now: datetime) -> dict[str, SignalState]:
    """Whatever follows from a command commits with it, so only the agents that this command touched can differ."""
    everyone = wave.status_since == now
    agents = [name for name, seat in wave.seats.items() if everyone or seat.touched_at == now]
    if everyone:
        agents += [name for name in wave.mailboxes if name not in wave.seats]
    return {agent: signal_of(wave, agent) for agent in (*agents, WHOLE)}


def signal_of(wave: Wave, agent: str) -> SignalState:
    seat, timeout_s = wave.seats.get(agent), wave.terms.ack_timeout_s
    if wave.status in FINAL:
        kind: SignalKind = "failed" if wave.status in GIVEN_UP else "completed"
        reason = f"The wave is {wave.status if kind == 'failed' else 'closed'}."
        return SignalState(kind, kind, kind, reason, details={} if agent == WHOLE else {"logicalState": "closed"})
    if agent == WHOLE:
        return _of_wave(wave)
    if seat is None:
        return SignalState("waiting", "running", "running", ack_timeout_s=timeout_s)
    part = wave.present_part(agent)
    tasks = [wave.tasks[name] for name in seat.tasks]
    fresh = next((task for task in reversed(tasks) if task.status == "open"), None)
    questions = [name for name in seat.asked if wave.tasks[name].record.kind in FOR_THE_OWNER]
    kind, reason = _news(wave, seat, fresh, questions) or ("stable" if part.state == "accepted" else "waiting", "")
    details = {
        "logicalState": _LOGICAL_STATES.get(part.state, "working"),
        "selectedForRerun": part.state == "due" and seat.rounds > 0,
        "selectedForActiveAttempt": seat.attempt is not None,
        "blocking": next((_blocking(task) for task in tasks if task.blocking), None),
        "pendingTaskIds": seat.tasks[-IDS_SHOWN_MAX:],
        "pendingCoordinationAction": fresh and _action(fresh),
        "openFeedbackRequestIds": questions[-IDS_SHOWN_MAX:],
        "answeredFeedbackRequestIds": list(seat.answered),
        "cause": seat.cue and seat.cue.seq,
    }
    status = "running" if seat.attempt else "waiting"
    listens = seat.attempt is not None and wave.is_resident(agent)
    number = seat.attempt.round if seat.attempt else 0
    return SignalState(kind, status, PHASES[part.stage], reason, number, details, listens, timeout_s)


def _news(wave: Wave, seat: Seat, fresh: Task | None, questions: list[str]) -> tuple[SignalKind, str] | None:
    """The latest wins, so that an old answer never hides a new request."""
    if wave.status == "paused":
        return "waiting", "The owner paused the wave."
    question = wave.tasks[questions[-1]].record if questions else None
    if seat.cue and seat.cue.seq > max(question.seq if question else 0, fresh.record.seq if fresh else 0):
        return seat.cue.signal, seat.cue.reason
    if fresh:
        return "coordination-action", f"{fresh.record.author}: {one_line(fresh.record.summary)}"
    return ("feedback-requested", one_line(question.summary)) if question else None


def _task_type(task: Task) -> str:
    return _TASK_TYPES.get(task.record.kind, task.record.kind.removeprefix("human-"))


def _action(task: Task) -> dict[str, object]:
    return {"taskId": task.id, "taskType": _task_type(task), "state": "open", "title": one_line(task.record.summary)}


def _blocking(task: Task) -> dict[str, object]:
    return {"kind": _task_type(task), "id": task.id, "agentId": task.assignee, "detail": one_line(task.record.summary)}


def _of_wave(wave: Wave) -> SignalState:
    stage = wave.stage
    blocker = next((task for task in wave.tasks.values() if task.blocking), None)
    stopped = wave.status in ("needs-decision", "paused")
    kind: SignalKind = "coordination-action" if blocker else "waiting"
    if wave.status == "needs-decision" or any(decision.kind == "question" for decision in wave.decisions.values()):
        kind = "feedback-requested"
    elif wave.reruns and not blocker:
        kind = "resume-ready"
    details = {
        "blocking": blocker and _blocking(blocker),
        "selectionSource": "rerun-request" if wave.reruns else "active-attempt" if wave.attempts else "none",
        "targetAgentIds": [blocker.assignee] if blocker and blocker.assignee else [],
    }
    phase = "blocked" if stopped else "planned" if wave.first is None else PHASES[stage or "cont-qa"]
    return SignalState(kind, "blocked" if stopped else "running", phase, wave.reason or "", details=details)
