"""A signal file, in the keys that Wave's agents already read."""

from datetime import datetime
from pathlib import Path
from typing import Any

from goald.domain.base import Subject
from goald.domain.signals import WHOLE

_AGENT_DEFAULTS: dict[str, object] = {
    "logicalState": "working",
    "selectedForRerun": False,
    "selectedForActiveAttempt": False,
    "blocking": None,
    "pendingTaskIds": [],
    "pendingCoordinationAction": None,
    "openFeedbackRequestIds": [],
    "answeredFeedbackRequestIds": [],
}
_WAVE_DEFAULTS: dict[str, object] = {"blocking": None, "selectionSource": "none", "targetAgentIds": []}


def timestamp(at: datetime) -> str:
    """As Wave writes a time."""
    return at.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def signal_document(
    subject: Subject, agent: str, keys: dict[str, object], artifacts: dict[str, Path]
) -> dict[str, Any]:
    mailbox = subject.mailboxes[agent]
    state, ack = mailbox.state, mailbox.ack
    comparable = {
        "status": state.status,
        "phase": state.phase,
        "signal": state.signal,
        "reason": state.reason,
        "attempt": state.attempt,
        **(_WAVE_DEFAULTS if agent == WHOLE else _AGENT_DEFAULTS),
        **state.details,
    }
    document = {
        "kind": "wave-signal" if agent == WHOLE else "agent-signal",
        **keys,
        **comparable,
        "version": mailbox.version,
        "changedAt": timestamp(mailbox.changed_at),
        "artifacts": {key: str(path) for key, path in artifacts.items()},
        "comparable": comparable,
    }
    if agent == WHOLE:
        return document
    acked = {"agentId": agent, "version": ack.version, "signal": ack.signal, "observedAt": ack.observed_at}
    return document | {"agentId": agent, "ack": acked if ack.version else None, "shouldWake": mailbox.should_wake}
