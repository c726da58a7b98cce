"""The owner's reruns and proof bundles."""

import asyncio
import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from goald.daemon.methods.registry import Call, method
from goald.daemon.waves import gitwork
from goald.daemon.waves.speakers import WaveTarget, find_wave
from goald.daemon.waves.steps import hash_file
from goald.domain.waves import events, owner, plan
from goald.domain.waves.signalling import PHASES
from goald.domain.waves.state import Wave
from goald.errors import Invalid, Refused
from goald.repos import find_repository
from goald.text import clip

Text = Annotated[str, Meta(max_length=4000)]


class RerunParams(WaveTarget, kw_only=True):
    action: Literal["request", "get", "clear"] = "request"
    agents: tuple[str, ...] = ()
    stage: str | None = None
    reason: Text = ""


class ProofParams(WaveTarget, kw_only=True):
    action: Literal["register", "supersede", "revoke", "get"] = "get"
    id: str | None = None
    agent: str | None = None
    artifacts: Annotated[tuple[str, ...], Meta(max_length=200)] = ()
    components: tuple[str, ...] = ()  # Each is an id, or id:level.
    all_components: bool = False
    completion: plan.Completion | None = None
    durability: plan.Durability | None = None
    proof: plan.ProofLevel | None = None
    doc_impact: plan.DocImpact | None = None
    detail: Text = ""


def _require_owner(call: Call, what: str) -> None:
    if call.caller.kind != "owner":
        raise Refused("owner-only", f"Only the owner may {what}.", "Post a request, or use goalctl agent ask.")


@method("wave.rerun", "anyone")
async def rerun(call: Call, params: RerunParams) -> object:
    wave, applied = find_wave(call, params), None
    if params.action != "get":
        _require_owner(call, "have agents run again")
    if params.action == "clear":
        await call.decide(wave, lambda wave, _: owner.clear_reruns(wave))
    elif params.action == "request":
        stage = next((stage for stage, phase in PHASES.items() if params.stage in (stage, phase)), None)
        applied = await call.decide(wave, lambda w, _: owner.request_rerun(w, params.agents, stage, params.reason))
    wave = call.host.world.get(wave.stream, Wave)
    waiting = [
        {"id": name, "agents": r.agents, "stage": r.stage, "reason": r.reason} for name, r in wave.reruns.items()
    ]
    return {"wave": wave.id, "id": applied and f"rerun-{applied.seq}", "reruns": waiting}


@method("wave.proof", "anyone")
async def proof(call: Call, params: ProofParams) -> object:
    wave, name = find_wave(call, params), params.id
    if params.action != "get":
        _require_owner(call, "register or revoke proof")
    if params.action in ("revoke", "supersede") and name is None:
        raise Invalid("which-bundle", "Name the bundle with --id.", "goalctl wave proof get lists them.")
    if params.action == "revoke":
        await call.decide(wave, lambda wave, _: owner.revoke_bundle(wave, params.id or ""))
    elif params.action != "get":
        bundle = await asyncio.to_thread(_bundle, wave.copy(), params)
        applied = await call.decide(wave, lambda wave, _: owner.register_bundle(wave, bundle))
        name = f"p{applied.seq}" if applied else None
    bundles = [
        {"id": key, "state": each.state, "agent": each.registered.agent, "artifacts": each.registered.artifacts}
        for key, each in call.host.world.get(wave.stream, Wave).bundles.items()
        if name in (None, key) and (params.agent or each.registered.agent).lower() == each.registered.agent.lower()
    ]
    return {"wave": wave.id, "id": name, "bundles": bundles}


def _bundle(wave: Wave, params: ProofParams) -> events.BundleRegistered:
    older = owner.require_active_bundle(wave, params.id or "") if params.action == "supersede" else None
    named = params.agent or (older.agent if older else None)
    if named is None or not params.artifacts:
        raise Invalid("no-proof", "A bundle needs an agent and at least one file.", "Give --agent ID --artifact FILE.")
    agent = wave.agent(owner.require_agent(wave, named))
    given = {key: level for key in plan.ExitContract.__struct_fields__ if (level := getattr(params, key))}
    owed = {promotion.component: promotion.level for promotion in wave.plan.promotions_of(agent)}
    parts = (text.lower().partition(":") for text in (*(owed if params.all_components else ()), *params.components))
    levels = [{"component": name, "level": level or owed.get(name, "inventoried")} for name, _, level in parts]
    try:
        components = msgspec.convert(levels, tuple[plan.Promotion, ...])
    except msgspec.ValidationError:
        hint = f"The levels: {', '.join(plan.COMPONENT_LEVELS)}"
        raise Invalid("bad-level", "A component's level is not known.", hint) from None
    return events.BundleRegistered(
        agent.id,
        tuple(_artifact(wave, name, params.cwd or "") for name in dict.fromkeys(params.artifacts)),
        agent.exit_contract and replace(agent.exit_contract, **given),
        components,
        params.detail,
        params.id if older else None,
    )


def _artifact(wave: Wave, name: str, cwd: str) -> events.Artifact:
    """A file of the owner's, or else one in the wave's merged tree."""
    place, repository = os.path.abspath(os.path.join(cwd, name)), find_repository(cwd)
    inside = repository is not None and Path(place).is_relative_to(repository.work_tree)
    path = os.path.relpath(place, repository.work_tree) if repository and inside else place
    if digest := hash_file(place):
        return events.Artifact(path, digest, place)
    if wave.head and (digest := gitwork.find_files(Path(wave.project), wave.head, wave.carried, [path]).get(path)):
        return events.Artifact(path, digest)
    message = f"There is no file {clip(name, 300)}, here or in the merged work of {wave.id}."
    raise Invalid("no-such-file", message, "Give a file that shows the work; goald hashes it again at closure.")
