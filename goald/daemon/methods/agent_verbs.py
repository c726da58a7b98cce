"""An agent's own verbs. The CLI and the MCP server both come through here."""

from collections.abc import Callable, Sequence
from datetime import datetime

from goald.daemon.effects.redaction import Redactor
from goald.daemon.methods.registry import Call, Target, method
from goald.domain.base import Event
from goald.domain.goals import agent
from goald.domain.goals.events import NoteAdded, NoteStatus, NoteType
from goald.domain.goals.outcomes import is_current
from goald.domain.goals.state import Goal
from goald.domain.waves.state import Wave
from goald.errors import Invalid, Refused
from goald.journal.index import Applied
from goald.text import clip
lazy from goald.daemon.waves.verbs import say


class NoteParams(Target, kw_only=True):
    type: NoteType
    text: str
    status: NoteStatus | None = None
    supersedes: str | None = None
    resolves: str | None = None
    files: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    evidence: str = ""


class TextParams(Target, kw_only=True):
    text: str


class ProgressParams(TextParams, kw_only=True):
    next: str = ""
    step_done: str | None = None


class ClaimParams(TextParams, kw_only=True):
    evidence: str = ""


class BlockParams(TextParams, kw_only=True):
    blocker_key: str = ""


class FlagParams(TextParams, kw_only=True):
    kind: agent.FlagKind
    criterion: str | None = None


class WaitParams(Target, kw_only=True):
    seconds: float
    text: str = ""


async def speak(call: Call, goal: Goal, command: Callable[[Goal, datetime], Sequence[Event]]) -> Applied | None:
    """Commits what an agent says, provided that it is the goal's present worker or check."""
    caller, layout = call.caller, call.host.layout
    if caller.kind == "owner":
        return await call.decide(goal, command)
    redactor = Redactor(layout.env_if_kept(goal.stream))

    def checked(goal: Goal, now: datetime) -> list[Event]:
        attempt = goal.running(caller.number) if caller.kind == "attempt" else None
        if caller.stream and not (attempt or (caller.kind == "check" and is_current(goal, caller.number))):
            raise Refused("stale-attempt", "This attempt is over, so nothing that it says counts.")
        if attempt and attempt.role == "reviewer":
            raise Refused("read-only", "A reviewer only reads.", "Give your verdict as your final message.")
        return [redactor.record(event) for event in command(goal, now)]

    return await call.decide(goal, checked)


@method("note", "anyone")
async def note(call: Call, params: NoteParams) -> object:
    goal = call.find_goal(params.goal, for_a_wave="post --kind decision TEXT")
    retires = params.supersedes or params.resolves
    if retires:
        _require_note(call, goal, retires)
    status = params.status or ("done" if params.resolves else None)
    added = NoteAdded(params.type, params.text, status, retires, params.files, params.commands, params.evidence)
    applied = await speak(call, goal, lambda goal, _: agent.note(goal, added, call.caller.kind == "owner"))
    seq = applied.seq if applied else 0
    return {"goal": goal.id, "id": f"n{seq}", "seq": seq}


def _require_note(call: Call, goal: Goal, name: str) -> None:
    number = name.removeprefix("n")
    is_id = name.startswith("n") and number.isascii() and number.isdigit() and len(number) < 20
    if not is_id or not isinstance(call.host.journal.event(goal.stream, int(number)), NoteAdded):
        raise Invalid("no-such-note", f"{goal.id} has no note {clip(name, 40)}.", f"See goalctl log {goal.id}")


async def _say(call: Call, params: Target, command: Callable[[Goal, datetime], Sequence[Event]], reply: str) -> object:
    if isinstance(wave := call.find(params.goal), Wave):
        return await say(call, wave, params)
    goal = call.find_goal(params.goal)
    await speak(call, goal, command)
    return {"goal": goal.id, "message": reply}


@method("agent.progress", "anyone")
async def progress(call: Call, params: ProgressParams) -> object:
    return await _say(
        call, params, lambda g, _: agent.progress(g, params.text, params.next, params.step_done), "Noted."
    )


@method("agent.claim", "anyone")
async def claim(call: Call, params: ClaimParams) -> object:
    reply = "Your claim is recorded; it is not proof. End your turn, and goald will run the checks."
    return await _say(call, params, lambda goal, _: agent.claim(goal, params.text, params.evidence), reply)


@method("agent.block", "anyone")
async def block(call: Call, params: BlockParams) -> object:
    reply = "The blocker is recorded. End your turn; if it comes up again, the owner is asked."
    return await _say(call, params, lambda goal, _: agent.block(goal, params.text, params.blocker_key), reply)


@method("agent.flag", "anyone")
async def flag(call: Call, params: FlagParams) -> object:
    reply = "The owner will be asked. Change nothing more, and end your turn."
    return await _say(call, params, lambda g, _: agent.flag(g, params.kind, params.text, params.criterion), reply)


@method("agent.ask", "anyone")
async def ask(call: Call, params: TextParams) -> object:
    stops = isinstance(goal := call.find(params.goal), Goal) and goal.contract.autonomy.questions == "allow"
    then = "End your turn: the answer comes with the next." if stops else "Go on meanwhile, and note what you assume."
    return await _say(call, params, lambda goal, _: agent.ask(goal, params.text), f"The owner will see it. {then}")


@method("agent.wait", "anyone")
async def wait(call: Call, params: WaitParams) -> object:
    reply = "End your turn. No round starts before then."
    return await _say(call, params, lambda goal, now: agent.wait(goal, params.seconds, params.text, now), reply)
