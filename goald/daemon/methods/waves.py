"""Starting a wave, or going on with one."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from goald.daemon import new_goals
from goald.daemon.commits import Transaction
from goald.daemon.methods.control import Limits, take_env
from goald.daemon.methods.queries import shown
from goald.daemon.methods.registry import Call, method
from goald.daemon.methods.waves_tickets import book_of
from goald.daemon.run_options import Wishes
from goald.daemon.waves import new_waves
from goald.daemon.waves.speakers import WaveTarget, find_wave, waves_of
from goald.domain.contract import Budget, fingerprint
from goald.domain.goals.terms import Additions
from goald.domain.lifecycle import FINAL, GIVEN_UP, STOPPED
from goald.domain.mailboxes import ACK_TIMEOUT_S
from goald.domain.signals import WHOLE
from goald.domain.waves import events, owner, tickets
from goald.domain.waves.state import Wave
from goald.errors import Invalid, Refused
from goald.files import remove_folder
from goald.repos import Repository


class RunParams(Limits, kw_only=True):
    file: str
    env: dict[str, str]
    lane: str | None = None
    start_from: str | None = None
    again: bool = False  # Although this very wave has closed.
    parallel: Annotated[int, Meta(gt=0, le=10**6)] | None = None
    ack_timeout_s: Annotated[float, Meta(gt=0, le=10**7)] | None = None
    additions: Additions = Additions()
    wishes: Wishes = Wishes()


@method("wave.run")
async def run(call: Call, params: RunParams) -> object:
    host = call.host
    if applied := call.already_applied():
        return {"status": shown(host, host.world[applied.stream]), "notices": [], "cursor": 0}
    repository, cursor = new_goals.require_repository(params.cwd, host.layout), host.journal.log.end
    created, notices = await asyncio.to_thread(_draw_up, params, repository)
    earlier = _latest(call, created, created.plan.number)
    same = earlier is not None and (earlier.lock, earlier.contract) == (created.lock, created.contract)
    if earlier and same and earlier.status not in FINAL:
        stream = await _go_on(call, params, earlier, created.terms)
        notices.append(f"Going on with {earlier.id}.")
    elif earlier and earlier.status == "done" and not params.again:
        if not same:
            message = f"{earlier.id} has closed, with another file or other checks. This run would move its branch."
            hint = "To replace its proved work, pass --again. To keep it, use another wave number or --lane."
            raise Refused("wave-closed", message, hint)
        stream, notices = earlier.stream, [f"{earlier.id} has already closed. To run it afresh, pass --again."]
    else:
        branches = earlier.published.branches if earlier and earlier.published else {}
        created = replace(created, replaces=branches[WHOLE][1] if WHOLE in branches else None)
        if earlier and earlier.status == "done":
            notices.append(f"This run moves the branch of {earlier.id}, which had closed at {earlier.head}.")
        last = _last_closed(call, created) if params.start_from is None else None
        base, about_base = await asyncio.to_thread(
            new_waves.find_base, last, params.start_from, Path(repository.work_tree), params.env
        )
        stream, notices = await _create(call, params, created, base), notices + about_base
    return {"status": shown(host, host.world[stream]), "notices": notices, "cursor": cursor}


def _latest(call: Call, created: events.WaveCreated, number: int) -> Wave | None:
    found = call.host.journal.latest(new_waves.wave_id(created.plan.lane, number), created.project)
    return next((wave for wave in found if isinstance(wave, Wave)), None)


def _last_closed(call: Call, created: events.WaveCreated) -> Wave | None:
    lane, number = created.plan.lane, created.plan.number
    for needed in created.plan.depends_on:
        if (wave := _latest(call, created, needed)) is None or wave.status in GIVEN_UP:
            message = f"Wave {number} depends on wave {needed}, which has not closed in the lane {lane}."
            raise Refused("wave-not-closed", message, "Run that first. If its work is already here, pass --from HEAD.")
    if (before := _latest(call, created, number - 1)) and before.status == "done":
        return before
    earlier = (wave for wave in waves_of(call, created.project) if wave.plan.lane == lane and wave.plan.number < number)
    return next((wave for wave in earlier if wave.status == "done"), None) if number else None


def _draw_up(params: RunParams, repository: Repository) -> tuple[events.WaveCreated, list[str]]:
    cwd, work_tree, env = Path(params.cwd or ""), Path(repository.work_tree), params.env
    plan, notices = new_waves.read_plan(cwd / params.file, work_tree, params.lane, bool(params.additions.until))
    contract = new_waves.contract_for(plan, params.additions)
    if contract.holdouts and not contract.criteria:
        raise Invalid("no-checks", "A hold-out runs after the wave's checks, and it has none.", "Add --until CMD.")
    new_waves.require_fit(plan, contract, work_tree, env)
    options, executors, about_agents = new_waves.choose_agents(plan, params.wishes, env, cwd, work_tree)
    for name in {choice.name for choices in executors.values() for choice in choices} if params.cost_usd else ():
        new_goals.require_known_cost(name)
    created = events.WaveCreated(
        stream=new_goals.new_stream(contract.id),
        id=contract.id,
        project=repository.project,
        source=os.path.realpath(cwd / params.file),
        plan=plan,
        lock=fingerprint(plan),  # So it covers the role prompts, skills and configuration too.
        contract=contract,
        terms=events.Terms(options, executors, params.parallel, params.ack_timeout_s or ACK_TIMEOUT_S),
        budget=params.budget,
    )
    return created, notices + about_agents


async def _go_on(call: Call, params: RunParams, wave: Wave, terms: events.Terms) -> str:
    """One that is at work is only followed."""
    if wave.status in STOPPED:
        take_env(call, wave, params.env, replace=True)
        extra = Budget() if params.budget == wave.budget and wave.reason != "budget" else params.budget
        await call.decide(wave, lambda wave, now: owner.resume(wave, extra, now, terms))
    return wave.stream


async def _create(call: Call, params: RunParams, created: events.WaveCreated, base: str) -> str:
    def decide(transaction: Transaction) -> None:
        open_tickets = tickets.open_for(book_of(call, created.project), created.plan.lane, created.plan.number)
        transaction.record(created.stream, [*owner.create(transaction.world, created, base), *open_tickets])

    await asyncio.to_thread(call.host.layout.save_env, created.stream, params.env)
    try:
        applied = await call.commit(decide)
    except Exception:
        remove_folder(call.host.layout.private(created.stream))
        raise
    return applied.stream if applied else created.stream


@method("wave.begun")
async def begun(call: Call, params: WaveTarget) -> object:
    """Answers once the checks have had their first run, since one that cannot run should be reported at once."""
    host, stream = call.host, find_wave(call, params).stream

    def has_begun() -> bool:
        wave = host.world.get(stream, Wave)
        return wave.first is not None or wave.head is None or wave.at_rest or host.awaits_worker(stream)

    await host.until(stream, has_begun)
    return shown(host, host.world[stream])
