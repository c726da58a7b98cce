"""The one function that says whether a wave may close, and if not: why, who must act, and with what command."""

from collections.abc import Iterator
from typing import NamedTuple

from goald.domain.base import HOST, OWNER
from goald.domain.evidence import OUTCOME
from goald.domain.waves.events import Condition
from goald.domain.waves.judge import CONDITION_OF_STAGE, command_of, missing_files, named
from goald.domain.waves.records import FOR_THE_OWNER, QUESTIONS
from goald.domain.waves.state import Part, Task, Wave
from goald.text import one_line

NINE: dict[Condition, str] = {
    "exit-contracts": "Exit contracts pass",
    "deliverables": "Deliverables exist within ownership",
    "components": "Component promotions pass",
    "helper-assignments": "Helper assignments are resolved",
    "dependencies": "Dependency tickets are resolved or deferred",
    "clarifications": "Clarification follow-ups are resolved",
    "cont-eval": "cont-EVAL satisfies its targets",
    "integration": "Integration recommends closure",
    "documentation-and-qa": "Documentation and cont-QA pass",
}
_UNDER_WAY = {
    "due": "has yet to run",
    "working": "is at work",
    "inspecting": "is being checked",
    "unjudged": "is being checked",
    "unmerged": "is being merged",
}


class Obstacle(NamedTuple):
    condition: Condition
    text: str
    who: str  # An agent, the owner, or goald.
    command: str
    pending: bool = False  # Nothing is wrong: its turn has not come, or is not over.


def obstacles(wave: Wave) -> Iterator[Obstacle]:
    """A wave closes when there is none. They come lazily, with what is wrong before what is merely under way."""
    for part in wave.all_parts():
        if part.faults and part.state != "accepted":
            yield from _faults(wave, part)
    yield from (_open_task(wave, task) for task in wave.tasks.values() if task.blocking)
    for ticket in wave.tickets.values():
        if ticket.status == "open" and ticket.required:
            text = f"the ticket {ticket.id}, from lane {ticket.requester_lane} to {ticket.owner_lane}, is open: "
            command = f"goalctl wave dep resolve --id {ticket.id}"
            yield Obstacle("dependencies", text + one_line(ticket.summary), OWNER, command)
    for name in wave.reruns:
        yield Obstacle("rerun", f"the rerun request {name} has not been applied", HOST, _command(wave, "rerun clear"))
    yield from _audit(wave)
    yield from _stages(wave)
    yield from _proof(wave)


def _command(wave: Wave, words: str) -> str:
    lane = "" if wave.plan.lane == "main" else f" --lane {wave.plan.lane}"
    return f"goalctl wave {words} --wave {wave.plan.number}{lane}"


def _faults(wave: Wave, part: Part) -> Iterator[Obstacle]:
    stopped = wave.status in ("needs-decision", "paused")
    command = _command(wave, f"rerun --agent {part.agent}") if stopped else f"goalctl wait {wave.id}"
    for fault in part.faults:
        # A contradiction is listed as the task that it has opened, and keeps the role's own condition unmet.
        condition = CONDITION_OF_STAGE[part.stage] if fault.condition == "contradiction" else fault.condition
        yield Obstacle(condition, f"{part.agent}: {fault.text}", part.agent, command)


def condition_of(task: Task) -> Condition:
    kind = task.record.kind
    if kind == "clarification-request" or task.record.follows_up:
        return "clarifications"
    if kind in FOR_THE_OWNER:
        return "question"
    return "helper-assignments" if kind == "request" else "blocker" if kind == "blocker" else "contradiction"


def _open_task(wave: Wave, task: Task) -> Obstacle:
    record = task.record
    to = f" to {task.assignee}" if task.assignee else ""
    text = f"the {record.kind} {task.id}, from {record.author}{to}, is open: {one_line(record.summary, 300)}"
    who = task.assignee if task.assignee and not task.escalated else OWNER
    action = f'task answer {task.id} --response "TEXT"' if record.kind in QUESTIONS else f"task resolve {task.id}"
    return Obstacle(condition_of(task), text, who, _command(wave, action))


def _audit(wave: Wave) -> Iterator[Obstacle]:
    if wave.audit is None:
        return
    for part in wave.all_parts() if wave.audit.missing else ():
        for fault in missing_files(wave, part, set(wave.audit.missing)):
            command = _command(wave, f"rerun --agent {part.agent}")
            yield Obstacle(fault.condition, f"{part.agent}: on the merged tree, {fault.text}", part.agent, command)
    for bundle, paths in wave.audit.altered.items():
        text = f"the proof bundle {bundle} no longer holds: {named(paths)} has changed or gone"
        yield Obstacle("exit-contracts", text, OWNER, _command(wave, f"proof supersede --id {bundle} --artifact FILE"))


def _stages(wave: Wave) -> Iterator[Obstacle]:
    present, wait = wave.stage, f"goalctl wait {wave.id}"
    for part in wave.all_parts() if present else ():
        if part.state == "accepted":
            continue
        doing = _UNDER_WAY.get(part.state, "is not accepted")
        if part.state == "due" and part.stage != present:
            doing = f"waits for the {present} stage"
        elif part.state == "working" and wave.is_resident(part.agent):
            doing = "is resident, and the wave waits for its claim"
        conditions = [CONDITION_OF_STAGE[part.stage]]
        if part.stage == "implementation":
            conditions += ["deliverables", "components"] if wave.agent(part.agent).components else ["deliverables"]
        for condition in conditions:
            yield Obstacle(condition, f"{part.agent} ({part.stage}) {doing}", part.agent, wait, pending=True)


def is_reviewed(wave: Wave) -> bool:
    return wave.terms.options.reviewer is None or not wave.contract.criteria or wave.review is not None


def _proof(wave: Wave) -> Iterator[Obstacle]:
    verdict, decide = wave.proof, f"goalctl decide {wave.id} accept"
    if wave.stage or (wave.contract.criteria and verdict is None):
        if wave.contract.criteria:
            text = "the checks have yet to pass on the final merged tree"
            yield Obstacle("checks", text, HOST, f"goalctl wait {wave.id}", pending=True)
        return
    findings = (*verdict.findings, *(wave.review.findings if wave.review else ())) if verdict else ()
    refusals = [f"{command_of(wave, r.criterion)} fails" for r in (verdict.results if verdict else ()) if not r.passed]
    refusals += [finding.message for finding in findings if finding.effect == "refuse"]
    for text in refusals:
        yield Obstacle("checks", one_line(text, 600), OWNER, _command(wave, "rerun --agent AGENT"))
    asks = [finding.message for finding in findings if finding.effect == "ask"]
    if refusals:
        return
    if asks and wave.approvals.get("test-edits") != wave.revision:
        yield Obstacle("test-edits", " ".join(asks), OWNER, decide)
    elif not is_reviewed(wave):
        yield Obstacle("checks", "the reviewer has yet to read the diff", HOST, f"goalctl wait {wave.id}", pending=True)
    elif not _rests_on_evidence(wave) and wave.approvals.get("unproven") != wave.revision:
        why = "every check was green before any work" if verdict else "the wave has no checks"
        text = f"{why}, so only the agents' word says that it is done. Accept only if you have seen {wave.branch}"
        yield Obstacle("unproven", text, OWNER, decide)


def _rests_on_evidence(wave: Wave) -> bool:
    opinions = wave.review.opinions if wave.review else ()
    proven = any(opinion.subject == OUTCOME and opinion.verdict == "proven" for opinion in opinions)
    return wave.proof is not None and (wave.proof.able_to_fail or proven)


def describe(obstacle: Obstacle) -> str:
    if obstacle.condition in NINE:
        number = list(NINE).index(obstacle.condition) + 1
        return f"Condition {number} ({obstacle.condition}): {obstacle.text}"
    return f"{obstacle.condition.capitalize()}: {obstacle.text}"
