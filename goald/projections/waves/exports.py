"""A wave's events as the lines of Wave's coordination log and of its control-plane log."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from goald.domain.base import HOST, OWNER, Event
from goald.domain.lifecycle import FINAL
from goald.domain.signals import WHOLE, SignalPublished
from goald.domain.waves import events, records
from goald.domain.waves.records import OPEN, TASK_KINDS, Posted, record_id
from goald.domain.waves.routing import CAPABILITY
from goald.projections.signals import timestamp

Line = dict[str, Any]
_Entity = tuple[str, str, str, Line]  # Its type, its id, the action and the data.
_SOURCES = {OWNER: "operator", HOST: "launcher"}
_NEAREST_KINDS = {"fact": "evidence", "contradiction": "blocker"}  # Wave refuses a log with a kind that it lacks.


def coordination_lines(history: Iterable[Event], lane: str, number: int) -> Iterator[Line]:
    """As in Wave, a change to a task is the whole record again, under the same id."""
    open_tasks: dict[str, Line] = {}
    for event in history:
        if isinstance(event, Posted):
            line = {"recordVersion": 1, "lane": lane, "wave": number, **_record(event)}
            if event.kind in TASK_KINDS:
                open_tasks[line["id"]] = line
            yield line
        elif isinstance(event, records.TaskChanged | records.TaskRouted):
            line = open_tasks[event.task] = open_tasks[event.task] | {"updatedAt": timestamp(event.at)}
            if isinstance(event, records.TaskRouted):
                line |= {"status": "open", "targets": [f"agent:{event.assignee}"]}
            else:
                line |= {"status": event.status, "blocking": event.blocking, "detail": event.text or line["detail"]}
            yield line if line["status"] in OPEN else open_tasks.pop(event.task)


def _record(record: Posted) -> Line:
    targets = dict.fromkeys(filter(None, (record.assignee, *record.targets)))
    return {
        "id": record_id(record),
        "kind": _NEAREST_KINDS.get(record.kind, record.kind),
        "agentId": record.author,
        "targets": [name if name.startswith(CAPABILITY) else f"agent:{name}" for name in targets],
        "status": "resolved" if record.kind == "resolved-by-policy" else record.status,
        "priority": record.priority,
        "blocking": record.blocking and record.kind in TASK_KINDS,
        "artifactRefs": list(record.artifacts),
        "dependsOn": list(record.depends_on),
        "closureCondition": f"clarification:{record.follows_up}" if record.follows_up else "",
        "summary": record.summary,
        "detail": record.detail,
        "createdAt": timestamp(record.at),
        "updatedAt": timestamp(record.at),
        "attempt": record.attempt or None,
        "source": _SOURCES.get(record.author, "agent"),
    }


def control_plane_lines(history: Iterable[Event], lane: str, number: int) -> Iterator[Line]:
    held: dict[str, str] = {}  # The type of entity of each open task that is one.
    for event in history:
        for position, (kind, name, action, data) in enumerate((*_of_work(event), *_of_records(event, held))):
            yield {
                "recordVersion": 1,
                "id": f"ctrl-{event.seq:012}-{position}",
                "lane": lane,
                "wave": number,
                "runKind": "roadmap",
                "runId": None,
                "entityType": kind,
                "entityId": name,
                "action": action,
                "source": "goald",
                "actor": event.actor,
                "recordedAt": timestamp(event.at),
                "attempt": None,
                "data": msgspec.to_builtins(data),
            }


def _of_work(event: Event) -> Iterator[_Entity]:
    match event:
        case events.WaveCreated():
            yield "wave_run", event.id, "started", {"agentIds": [agent.id for agent in event.plan.agents]}
        case events.StatusChanged() if event.status in FINAL:
            yield "wave_run", event.stream.rpartition(".")[0], "completed" if event.status == "done" else "failed", {}
        case events.AttemptStarted():
            data = {"attemptNumber": event.number, "state": "running", "selectedAgentIds": [event.agent]}
            yield "attempt", f"attempt-{event.number}", "running", data | {"createdAt": timestamp(event.at)}
        case events.AttemptEnded():
            failed = event.failure or event.exit_code
            state = "cancelled" if event.ending == "stopped" else "failed" if failed else "completed"
            yield "attempt", f"attempt-{event.number}", state, {"state": state, "updatedAt": timestamp(event.at)}
        case events.Judged():
            yield "gate", f"{event.stage}-{event.agent}", "evaluated", {"ok": not event.faults, "faults": event.faults}
        case events.BundleRegistered():
            name = f"p{event.seq}"
            if event.supersedes:
                yield "proof_bundle", event.supersedes, "superseded", {"state": "superseded", "supersededBy": name}
            data = {"proofBundleId": name, "agentId": event.agent, "state": "active", "authoritative": True}
            yield "proof_bundle", name, "registered", data | {"artifacts": event.artifacts, "detail": event.detail}
        case events.BundleRevoked():
            yield "proof_bundle", event.bundle, "revoked", {"state": "revoked"}
        case events.RerunRequested():
            data = {"state": "active", "selectedAgentIds": event.agents, "resumeCursor": event.stage}
            yield "rerun_request", f"rerun-{event.seq}", "requested", data | {"reason": event.reason}
        case events.RerunEnded():
            yield "rerun_request", event.rerun, "cleared", {"state": "applied" if event.applied else "cleared"}
        case SignalPublished():
            kind = "wave_signal" if event.agent == WHOLE else "agent_signal"
            yield kind, event.agent, "updated", {"signal": event.state.signal, "version": event.version}


def _of_records(event: Event, held: dict[str, str]) -> Iterator[_Entity]:
    kinds = {"human-feedback": "human_input", "contradiction": "contradiction", "fact": "fact"}
    if isinstance(event, Posted) and (kind := kinds.get(event.kind)):
        if kind != "fact":
            held[record_id(event)] = kind
        data = {"state": "open", "agentId": event.author, "summary": event.summary}
        yield kind, record_id(event), "requested" if kind == "human_input" else "recorded", data
    elif isinstance(event, records.TaskChanged) and event.status not in OPEN and (kind := held.pop(event.task, None)):
        state = "answered" if kind == "human_input" else event.status
        yield kind, event.task, state, {"state": state, "operator": event.author, "response": event.text}
