"""An event in one line that a person can read."""

from collections.abc import Callable, Mapping
from typing import Any

from goald.cli.wave_events import WAVE_DESCRIBERS
from goald.text import count, one_line, tone_of
from goald.units import format_duration, format_spend, local_time

Event = Mapping[str, Any]
_TROUBLE = ("signal.ack-rejected", "signal.ack-overdue", "log.lost")
_ENVELOPE = frozenset({"type", "seq", "at", "actor", "stream", "key", "more", "v", "crc"})


def describe(event: Event) -> str:
    return one_line(DESCRIBERS.get(event["type"], _fields)(event), 400)


def subject_of(event: Event) -> str:
    """The id of the goal, batch or wave that it happened to."""
    return str(event["stream"].partition(".")[0])


def tone_of_event(event: Event) -> str:
    kind = event["type"]
    if kind.endswith(".status"):
        return tone_of(event["status"])
    if event.get("outcome") == "refused" or event.get("failure") or event.get("problem") or kind in _TROUBLE:
        return "bad"
    return "warn" if kind in ("decision.opened", "wave.decision-opened", "budget.warned", "budget.cut-off") else ""


def _if(before: str, value: object) -> str:
    return f"{before}{value}" if value else ""


def _limits(event: Event) -> str:
    budget = event.get("budget", {})
    parts = [count(budget["rounds"], "round")] if budget.get("rounds") else []
    parts += format_spend(budget.get("wall_s"), budget.get("tokens"), budget.get("cost_usd"))
    parts += [f"stop at {local_time(event['stop_at'])}"] if event.get("stop_at") else []
    return ", ".join(parts) or "none"


def _options(event: Event) -> str:
    chosen = ((role, event["options"].get(role)) for role in ("agent", "reviewer", "fallback"))
    agents = [f"{role} {one_line(who.get('command') or who['name'], 60)}" for role, who in chosen if who]
    return f"now run with {', '.join(agents) or 'an agent of your own'}"


def _judged(event: Event) -> str:
    said = {"refused": "refused: not proved", "owner": "goes to the owner", "under-way": "work remains"}
    return said[event["outcome"]] + _if(": ", ", ".join(event.get("criteria", ())))


def _reported(event: Event) -> str:
    handoff = event["handoff"]
    return f"the agent says {handoff['status']}{_if(': ', handoff.get('blocker') or handoff.get('summary'))}"


def _fields(event: Event) -> str:
    return " ".join([event["type"], *(f"{name}={value}" for name, value in event.items() if name not in _ENVELOPE)])


def _attempt_started(event: Event) -> str:
    who = event["agent"].get("command") or event["agent"]["name"]
    what = "review" if event["role"] == "reviewer" else f"round {event['round']}"
    return f"{what}{', step ' + event['step'] if event.get('step') else ''}: {one_line(who, 60)}"


def _attempt_ended(event: Event) -> str:
    usage, handoff, failure = event.get("usage", {}), event.get("handoff"), event.get("failure")
    tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
    parts = [f"{event['ending']} after {format_duration(event.get('seconds', 0))}"]
    parts += format_spend(None, tokens, usage.get("cost_usd"))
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
    return f"checked: {', '.join(results + refusals) or 'no check was due'} (tree {verdict['tree'][:10]})"


def _status(event: Event) -> str:
    reason = f" ({event['reason']})" if event.get("reason") else ""
    return f"{event['status']}{reason}" + (f": {event['detail']}" if event.get("detail") else "")


def _published(event: Event) -> str:
    places = [event[key] for key in ("branch", "pull_request") if event.get(key)]
    where = ", ".join(places) or (f"tree {event['tree'][:10]}" if event.get("tree") else "")
    return " ".join([f"the work is kept: {where}" if where else "there is no work to keep", *event.get("notices", ())])


DESCRIBERS: dict[str, Callable[[Event], str]] = {
    "goal.created": lambda e: f"locked as {e['locked']['lock'][:12]}: {e['locked']['contract']['title']}",
    "goal.admitted": lambda e: "its turn came" + _if(", from ", " + ".join(base[:10] for base in e.get("bases", ()))),
    "goal.status": _status,
    "goal.resumed": lambda e: "resumed",
    "goal.options": _options,
    "goal.published": _published,
    "budget.changed": lambda e: f"new limits: {_limits(e)}",
    "budget.warned": lambda e: f"{e['detail']} spent",
    "budget.cut-off": lambda e: e["why"],
    "attempt.started": _attempt_started,
    "attempt.stop-requested": lambda e: f"attempt {e['number']} is to stop ({e['why']})",
    "attempt.ended": _attempt_ended,
    "session.attached": lambda e: f"bound to the session {e['session']}{_if(' of ', e.get('harness'))}",
    "session.heard": lambda e: f"the hooks of {e['harness']} are firing",
    "session.silent": lambda e: f"unattended: {e['why']}",
    "session.told": lambda e: f"the agent has the owner's messages, up to event {e['last']}",
    "session.turn-answered": lambda e: "the agent is sent back to work" if e["blocked"] else "the agent may stop",
    "session.turn-ended": lambda e: f"the agent ended its turn{_if(': ', e.get('message'))}",
    "verification.requested": lambda e: "all checks were asked for",
    "verification.started": lambda e: f"{e['scope']} run of the checks",
    "verification.finished": _verified,
    "verification.judged": _judged,
    "decision.opened": lambda e: f"needs you, d{e['seq']} {e['kind']}: {e['text']}",
    "decision.closed": lambda e: f"{e['decision']} {e['choice']}{_if(': ', e.get('text'))}",
    "contract.amended": lambda e: f"amended: {e['why']} [{'; '.join(e.get('changes', ()))}]",
    "owner.steered": lambda e: f"for the agent: {e['text']}",
    "agent.reported": _reported,
    "agent.waits": lambda e: f"the agent waits until {local_time(e['until'])}{_if(': ', e.get('reason'))}",
    "plan.step": lambda e: f"step {e['step']} is {'done' if e['done'] else 'open again'}",
    "note.added": lambda e: f"n{e['seq']} {e['note_type']}: {e['text']}",
    "batch.created": lambda e: f"queued {count(len(e['members']), 'goal')}, {e['concurrency']} at a time",
    "batch.status": _status,
    "batch.limits": lambda e: f"new total limits: {_limits(e)}",
    "schedule.created": lambda e: f"scheduled for {e.get('cron') or local_time(e['once_at'], '%a %d %b %H:%M')}",
    "schedule.fired": lambda e: f"could not start: {e['problem']}" if e.get("problem") else f"began {e.get('batch')}",
    "schedule.removed": lambda e: "the schedule was removed",
    "signal.published": lambda e: (
        f"{e['agent']} v{e['version']} {e['state']['signal']}{_if(': ', e['state'].get('reason'))}"
    ),
    "signal.acked": lambda e: f"{e['agent']} has seen v{e['version']}",
    "signal.ack-rejected": lambda e: f"the ack of {e['agent']} was ignored: {e['why']}",
    "signal.ack-overdue": lambda e: f"{e['agent']} has not confirmed v{e['version']} in time",
    "log.lost": lambda e: "an event was damaged, and a repair put this in its place",
    "wave.status": _status,
    "wave.verified": _verified,
    **WAVE_DESCRIBERS,
}
DESCRIBERS |= {f"wave.decision-{change}": DESCRIBERS[f"decision.{change}"] for change in ("opened", "closed")}
