"""The decision queue, and changes to a locked contract."""

import asyncio
import contextlib
import hashlib
import stat
from pathlib import Path

from goald.daemon.contract_files import lock_amendment
from goald.daemon.methods.agent_verbs import speak
from goald.daemon.methods.queries import current_tree, shown
from goald.daemon.methods.registry import Call, Params, Target, method
from goald.domain.goals import amendments, decisions, owner
from goald.domain.goals.events import Choice
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import Locked
from goald.domain.waves import queue as wave_queue
from goald.domain.waves.state import Wave
from goald.errors import Invalid, Refused
from goald.files import replace_file
from goald.projections.status import decision_view
from goald.projections.waves.status import decision_views
from goald.text import clip

ATTACHMENT_CHARS_MAX = 20_000


class ListParams(Params, kw_only=True):
    all: bool = False


class DecideParams(Params, kw_only=True):
    decision: str  # Its id, or the id of a goal that has only one.
    choice: Choice
    text: str = ""


class AmendParams(Target, kw_only=True):
    why: str
    file: str | None = None
    text: str | None = None  # The new contract itself, in place of a file.
    expected_lock: str | None = None


@method("decisions")
async def list_decisions(call: Call, params: ListParams) -> object:
    project = None if params.all else call.project
    found = []
    for subject in (each for each in _deciding(call) if project in (None, each.project)):
        if isinstance(subject, Wave):
            views = decision_views(subject)
        else:
            views = [decision_view(subject, decision) for decision in subject.decisions.values()]
        found += [{**view, "diff": _attachment(call, subject.decisions[view["id"]].attachment)} for view in views]
    return sorted(found, key=lambda view: int(str(view["id"])[1:]))


def _deciding(call: Call) -> list[Goal | Wave]:
    return [*call.host.world.unfinished(Goal), *call.host.world.unfinished(Wave)]


def _attachment(call: Call, blob: str | None) -> str | None:
    with contextlib.suppress(FileNotFoundError):
        if blob:
            return clip(call.host.blobs.get(blob).decode(errors="replace"), ATTACHMENT_CHARS_MAX)
    return None


def _find_decision(call: Call, name: str) -> tuple[Goal | Wave, str]:
    for goal in _deciding(call):
        if name in goal.decisions:
            return goal, name
    if name[:1] == "d" and name[1:].isdigit():
        was_used = len(name) < 20 and int(name[1:]) <= call.host.journal.seq
        raise (Refused if was_used else Invalid)(
            "decision-closed", f"No decision {name} is open.", "See goalctl decide"
        )
    goal = found if isinstance(found := call.find(name), Wave) else call.find_goal(name)
    if len(goal.decisions) != 1:
        message = f"{goal.id} has {len(goal.decisions) or 'no'} open decisions."
        raise Refused("which-decision", message, "goalctl decide lists them with their ids.")
    return goal, next(iter(goal.decisions))


@method("decide")
async def decide(call: Call, params: DecideParams) -> object:
    host = call.host
    if applied := call.already_applied():
        return shown(host, host.world[applied.stream])
    goal, name = _find_decision(call, params.decision)
    if isinstance(goal, Wave):
        await call.decide(goal, lambda wave, now: wave_queue.settle(wave, name, params.choice, params.text, now))
        # A sign-off leaves only the last look at the files, and the answer should say how that went.
        await host.until(goal.stream, lambda: not _is_closing(host.world.get(goal.stream, Wave)), timeout_s=60)
        return shown(host, host.world[goal.stream])
    decision, lock_before = goal.decisions[name], goal.locked.lock
    if decision.tree and params.choice == "accept" and await current_tree(host, goal) != decision.tree:
        await host.commits.commit(
            lambda t: t.record(goal.stream, owner.request_verification(host.goal(goal.stream), t.world))
        )
        message = "The files have changed since this was put to you, so your answer would be about other work."
        raise Refused("tree-changed", message, f"They are being checked again: see goalctl wait {goal.id}")
    if decision.on_disk and params.choice in ("adopt", "restore"):
        _settle_on_disk(call, goal, decision.on_disk, restore=params.choice == "restore")
    await call.decide(goal, lambda goal, _: decisions.settle(goal, name, params.choice, params.text, host.world))
    _update_source(call, goal.stream, lock_before)
    await host.until(goal.stream, lambda: not host.goal(goal.stream).unpublished, timeout_s=60)
    return shown(host, host.goal(goal.stream))


def _is_closing(wave: Wave) -> bool:
    return wave.step is not None and wave.step.kind == "audit"


def _settle_on_disk(call: Call, goal: Goal, expected: str, *, restore: bool) -> None:
    source = Path(goal.source or "")
    content = source.read_bytes() if source.is_file() else None
    if content is not None and hashlib.sha256(content).hexdigest() not in (expected, goal.locked.lock):
        message = f"{source} has changed again since this was put to you."
        raise Refused("file-changed", message, f"Run goalctl verify {goal.id} to see the new difference.")
    if restore:
        call.host.blobs.put(content or b"", durable=True)  # Under the hash that the decision's event names.
        _write_source(call, goal)


def _write_source(call: Call, goal: Goal) -> None:
    source = Path(goal.source or "")
    if source.parent.resolve() != source.parent:
        raise Refused("moved-contract", f"{source.parent} has become a link, so goald will not write there.")
    source.parent.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(source.stat().st_mode) if source.is_file() else 0o644
    replace_file(source, call.host.blobs.get(goal.locked.lock), durable=True, mode=mode)


def _update_source(call: Call, stream: str, lock_before: str) -> None:
    """After an amendment the contract's file follows, unless it holds something that goald has not kept."""
    goal = call.host.goal(stream)
    if goal.source is None or goal.locked.lock == lock_before:
        return
    same_format = bool(goal.earlier) and goal.earlier[-1].format == goal.locked.format
    with contextlib.suppress(OSError, Refused):
        untouched = hashlib.sha256(Path(goal.source).read_bytes()).hexdigest() == lock_before
        if untouched and (same_format or not goal.earlier):
            _write_source(call, goal)


async def _lock(call: Call, goal: Goal, params: AmendParams) -> Locked:
    def work() -> Locked:
        from goald.contracts.load import load, load_text

        if params.text is not None:
            loaded = load_text(params.text, Path(goal.source or "goal.yaml"), Path(goal.project))
        elif params.file and call.caller.kind == "owner":
            loaded = load(Path(params.cwd or "", params.file), Path(goal.project))
        else:
            raise Invalid("no-contract", "An amendment needs the whole new contract.", "Send it as text.")
        return lock_amendment(goal, loaded, call.host.blobs)

    return await asyncio.to_thread(work)


def _amended(call: Call, stream: str, before: Locked) -> dict[str, object]:
    _update_source(call, stream, before.lock)
    goal = call.host.goal(stream)
    changes = [change.text for change in amendments.changes_between(before.contract, goal.contract)]
    return {**shown(call.host, goal), "applied": goal.locked != before, "changes": changes}


@method("amend")
async def amend(call: Call, params: AmendParams) -> object:
    goal = call.find_goal(params.goal)
    before, locked = goal.locked, await _lock(call, goal, params)
    await call.decide(goal, lambda goal, _: amendments.amend(goal, locked, params.why, params.expected_lock))
    return _amended(call, goal.stream, before)


@method("revert")
async def revert(call: Call, params: Target) -> object:
    goal = call.find_goal(params.goal)
    before = goal.locked
    await call.decide(goal, lambda goal, _: amendments.revert(goal))
    return _amended(call, goal.stream, before)


@method("agent.propose", "anyone")
async def propose(call: Call, params: AmendParams) -> object:
    goal = call.find_goal(params.goal)
    before, locked = goal.locked, await _lock(call, goal, params)
    recorded = await speak(call, goal, lambda g, _: amendments.propose(g, locked, params.why, params.expected_lock))
    reply = _amended(call, goal.stream, before)
    asked = "The owner will be asked. End your turn." if recorded else "It changes nothing."
    return {**reply, "message": "The contract allows this change, so it is applied." if reply["applied"] else asked}


@method("contract", "anyone")
async def contract(call: Call, params: Target) -> object:
    """The locked text, for an amendment to start from."""
    goal = call.find_goal(params.goal)
    if goal.locked.format != "words":
        text = call.host.blobs.get(goal.locked.lock).decode()
    else:
        from msgspec.structs import replace

        from goald.contracts.render import to_yaml

        text = to_yaml(replace(goal.contract, holdouts=()))
    return {"goal": goal.id, "lock": goal.locked.lock, "generation": goal.generation, "text": text}
