"""An event in one line that a person can read."""

from collections.abc import Callable, Mapping
from typing import Any

from goald.text import one_line
from goald.units import format_duration, format_tokens

Event = Mapping[str, Any]
_ENVELOPE = frozenset({"type", "seq", "at", "actor", "stream", "key", "more", "v", "crc"})


def describe(event: Event) -> str:
    return one_line(_DESCRIBERS.get(event["type"], _fields)(event), 400)


def _fields(event: Event) -> str:
    return " ".join(f"{name}={value}" for name, value in event.items() if name not in _ENVELOPE)


def _attempt_started(event: Event) -> str:
    who = event["agent"].get("command") or event["agent"]["name"]
    what = "review" if event["role"] == "reviewer" else f"round {event['round']}"
    return f"{what}{', step ' + event['step'] if event.get('step') else ''}: {one_line(who, 60)}"


def _attempt_ended(event: Event) -> str:
    usage, handoff, failure = event.get("usage", {}), event.get("handoff"), event.get("failure")
    parts = [f"{event['ending']} after {format_duration(event.get('seconds', 0))}"]
    if tokens := usage.get("input_tokens", 0) + usage.get("output_tokens", 0):
        parts.append(f"{format_tokens(tokens)} tokens")
    if usage.get("cost_usd"):
        parts.append(f"${usage['cost_usd']:.2f}")
    if failure:
        return f"{', '.join(parts)}; not charged ({failure['kind']}): {failure['message']}"
    if "review" in event:
        opinions = [f"{each['subject']} {each['verdict']}" for each in event["review"].get("opinions", ())]
        findings = [each["message"] for each in event["review"].get("findings", ())]
        return f"{', '.join(parts)}; the reviewer: {'; '.join(opinions + findings) or 'no objection'}"
    said = (
        f"{handoff['status']}: {handoff.get('blocker') or handoff.get('summary', '')}"
        if handoff
        else event.get("message")
    )
    return ", ".join(parts) + (f"; the agent says {one_line(said, 200)}" if said else "")


def _verified(event: Event) -> str:
    verdict = event["verdict"]
    if verdict.get("void"):
        return "void: the files changed while the checks ran"
    results = [f"{each['criterion']} {'pass' if each['passed'] else 'fail'}" for each in verdict.get("results", ())]
    refusals = [each["kind"] for each in verdict.get("findings", ()) if each["effect"] != "note"]
    return f"tree {verdict['tree'][:10]}: {', '.join(results + refusals) or 'no check was due'}"


def _status(event: Event) -> str:
    reason = f" ({event['reason']})" if event.get("reason") else ""
    return f"{event['status']}{reason}" + (f": {event['detail']}" if event.get("detail") else "")


def _published(event: Event) -> str:
    places = [event[key] for key in ("branch", "pull_request") if event.get(key)]
    return " ".join([*places, *event.get("notices", ())]) or f"tree {event.get('tree', 'none')[:10]}"


_DESCRIBERS: dict[str, Callable[[Event], str]] = {
    "goal.created": lambda event: f"{event['locked']['contract']['title']} (lock {event['locked']['lock'][:12]})",
    "goal.status": _status,
    "goal.published": _published,
    "attempt.started": _attempt_started,
    "attempt.ended": _attempt_ended,
    "verification.started": lambda event: f"{event['scope']} run",
    "verification.finished": _verified,
    "verification.judged": lambda event: (
        f"{event['outcome']}: {', '.join(event.get('criteria', ())) or 'work remains'}"
    ),
    "decision.opened": lambda event: f"d{event['seq']} {event['kind']}: {event['text']}",
    "decision.closed": lambda event: f"{event['decision']} {event['choice']} {event.get('text', '')}",
    "contract.amended": lambda event: f"{event['why']} [{'; '.join(event.get('changes', ()))}]",
    "owner.steered": lambda event: event["text"],
    "agent.reported": lambda event: " ".join(event["handoff"].values()),
    "note.added": lambda event: f"n{event['seq']} {event['note_type']}: {event['text']}",
    "budget.warned": lambda event: f"{event['detail']} spent",
}
