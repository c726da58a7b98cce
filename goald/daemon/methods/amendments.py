"""Changes to a locked contract."""

import asyncio
from pathlib import Path

from msgspec.structs import replace

from goald.daemon.contract_files import lock_amendment
from goald.daemon.contract_sources import update_source
from goald.daemon.methods.agent_verbs import speak
from goald.daemon.methods.queries import shown
from goald.daemon.methods.registry import Call, Target, method
from goald.domain.goals import amendments
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import Locked
from goald.errors import Invalid
lazy from goald.contracts.load import load, load_text
lazy from goald.contracts.render import to_yaml


class AmendParams(Target, kw_only=True):
    why: str
    file: str | None = None
    text: str | None = None  # The new contract itself, in place of a file.
    expected_lock: str | None = None


async def _lock(call: Call, goal: Goal, params: AmendParams) -> Locked:
    def work() -> Locked:
        if params.text is not None:
            loaded = load_text(params.text, Path(goal.source or "goal.yaml"), Path(goal.project))
        elif params.file and call.caller.kind == "owner":
            loaded = load(Path(params.cwd or "", params.file), Path(goal.project))
        else:
            raise Invalid("no-contract", "An amendment needs the whole new contract.", "Send it as text.")
        return lock_amendment(goal, loaded, call.host.blobs)

    return await asyncio.to_thread(work)


def _amended(call: Call, stream: str, before: Locked) -> dict[str, object]:
    update_source(call.host, stream, before.lock)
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
        text = to_yaml(replace(goal.contract, holdouts=()))
    return {"goal": goal.id, "lock": goal.locked.lock, "generation": goal.generation, "text": text}
