"""Each event of a wave in one line."""

from collections.abc import Callable, Mapping
from typing import Any

from goald.text import count, one_line
from goald.units import format_duration

Event = Mapping[str, Any]
_STEPS = {
    "first": "first run of the checks",
    "live": "checking the implementers' merged work",
    "full": "checking the final merged tree",
    "audit": "looking at the deliverables and proof bundles again",
}


def _who(event: Event) -> str:
    return str(event["agent"] or "the reviewer")


def _then(text: object) -> str:
    return f": {text}" if text else ""


def _started(event: Event) -> str:
    executor = one_line(event["executor"].get("command") or event["executor"]["name"], 40)
    return f"{_who(event)} starts ({event['stage']}, round {event['round']}): {executor}"


def _ended(event: Event) -> str:
    text = f"{_who(event)} {event['ending']} after {format_duration(event.get('seconds', 0))}"
    failure = event.get("failure")
    return f"{text}; not charged ({failure['kind']}): {failure['message']}" if failure else text


def _inspected(event: Event) -> str:
    work = event.get("work", {})
    return f"{event['agent']} changed {', '.join([*work.get('changed', ()), *work.get('carried', ())]) or 'nothing'}"


def _judged(event: Event) -> str:
    faults = "; ".join(fault["text"] for fault in event.get("faults", ()))
    return f"{event['agent']} is {'refused' if faults else 'accepted'}{_then(faults)}"


def _merged(event: Event) -> str:
    conflicts = ", ".join(event.get("conflicts", ()))
    return f"{event['agent']} conflicts in {conflicts}" if conflicts else f"{event['agent']} is merged"


def _posted(event: Event) -> str:
    to = event.get("assignee") or ", ".join(event.get("targets", ()))
    return f"r{event['seq']} {event['kind']} from {event['author']}{f' to {to}' if to else ''}: {event['summary']}"


def _audited(event: Event) -> str:
    wrong = [*event.get("missing", ()), *(path for paths in event.get("altered", {}).values() for path in paths)]
    return f"missing or changed: {', '.join(wrong)}" if wrong else "the deliverables and proof bundles hold"


def _ticket(event: Event) -> str:
    ticket = event["ticket"]
    return f"the ticket {ticket['id']} is {ticket.get('status', 'open')}: {ticket['summary']}"


WAVE_DESCRIBERS: dict[str, Callable[[Event], str]] = {
    "wave.created": lambda e: f"locked as {e['lock'][:12]}: {e['plan']['title']}",
    "wave.admitted": lambda e: f"it starts from {e['base'][:10]}",
    "wave.resumed": lambda e: "resumed",
    "wave.terms": lambda e: "its budget or its options were changed",
    "wave.attempt-started": _started,
    "wave.attempt-stop-requested": lambda e: f"attempt {e['number']} is to stop ({e['why']})",
    "wave.attempt-ended": _ended,
    "wave.claimed": lambda e: f"{e['agent']} hands in its work",
    "wave.woken": lambda e: f"{e['agent']} is woken",
    "wave.inspected": _inspected,
    "wave.judged": _judged,
    "wave.reopened": lambda e: f"{e['agent']} runs again: {e['why']}",
    "wave.step": lambda e: _STEPS.get(e["kind"]) or f"merging {e['agent']}",
    "wave.merged": _merged,
    "wave.audited": _audited,
    "wave.host-failed": lambda e: f"goald could not go on: {e['detail']}",
    "wave.proof-registered": lambda e: f"p{e['seq']} for {e['agent']}, with {count(len(e['artifacts']), 'file')}",
    "wave.proof-revoked": lambda e: f"{e['bundle']} is revoked",
    "wave.rerun-requested": lambda e: (
        f"rerun of {', '.join(e.get('agents', ())) or e['stage']}{_then(e.get('reason'))}"
    ),
    "wave.rerun-ended": lambda e: f"{e['rerun']} is {'applied' if e['applied'] else 'cleared'}",
    "wave.published": lambda e: "branches: " + (", ".join(b for b, _ in e.get("branches", {}).values()) or "none"),
    "wave.tidied": lambda e: "its workspaces were removed",
    "wave.posted": _posted,
    "wave.task": lambda e: f"{e['task']} is {e['status']}, says {e['author']}{_then(e.get('text'))}",
    "wave.task-routed": lambda e: f"{e['task']} goes to {e['assignee']}{_then(e.get('why'))}",
    "wave.task-escalated": lambda e: f"{e['task']} goes to the owner: {e['why']}",
    "wave.ticket": _ticket,
    "tickets.opened": lambda e: "the project's first dependency ticket",
    "tickets.changed": _ticket,
}
