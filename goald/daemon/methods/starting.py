"""`run` and `start`: locks a new goal, or goes on with one that is already there."""

import asyncio
import itertools
import os
import re
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from goald.daemon import new_goals
from goald.daemon.commits import Transaction
from goald.daemon.contract_files import lock_loaded, lock_words
from goald.daemon.methods.control import Limits, take_env
from goald.daemon.methods.queries import shown
from goald.daemon.methods.registry import Call, method
from goald.daemon.run_options import Wishes, settle_options, wishes_on_top_of
from goald.daemon.sessions.drafts import binding_for, with_default_reviewer
from goald.domain.base import Event
from goald.domain.goals import events, owner
from goald.domain.goals.advance import move
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import Additions, Locked, RunOptions
from goald.domain.lifecycle import FINAL, STOPPED
from goald.errors import Invalid, Refused
from goald.execution import clones
from goald.files import remove_folder
from goald.projections.session_text import how_to_accept, launch_question
from goald.repos import Repository
from goald.sessions.registrations import remember_owner
from goald.text import clip
lazy from goald.contracts.load import find_contract, load


class StartParams(Limits, kw_only=True):
    goal: str  # A contract's path or id, or words.
    env: dict[str, str]
    drive: bool = True  # False: the owner drives an agent of their own.
    session: str | None = None
    additions: Additions = Additions()
    wishes: Wishes = Wishes()


@method("start", "anyone")
async def start(call: Call, params: StartParams) -> object:
    host = call.host
    if call.caller.stream:
        raise Refused("owner-only", "Only the owner starts new work.", "Ask with goalctl agent ask.")
    if applied := call.already_applied():
        return {"status": shown(host, host.world[applied.stream]), "notices": [], "cursor": 0}
    repository = new_goals.require_repository(params.cwd, host.layout)
    cursor, cwd = host.journal.log.end, Path(params.cwd or "")
    earlier = _unfinished(call, repository, params.goal) if params.additions == Additions() else None
    if earlier and _can_go_on(call, earlier, params, repository):
        locked, source, notices = earlier.locked, None, list[str]()
    else:
        locked, source, notices = await asyncio.to_thread(_lock, call, params, repository, earlier)
        earlier = _same_goal(call, repository, locked, any_id=source is None and params.additions.id is None)
        earlier = earlier if earlier and _can_go_on(call, earlier, params, repository) else None
    work_tree = new_goals.work_tree_for(locked.contract, repository)
    wishes = wishes_on_top_of(earlier.options, params.wishes) if earlier else params.wishes
    options, about_options = await asyncio.to_thread(
        settle_options, wishes, params.env, cwd, work_tree, drive=params.drive
    )
    binding = None if params.drive and not call.caller.cli else binding_for(host.layout, call.caller, params.session)
    options = with_default_reviewer(options, params.wishes, binding, params.env)
    if not params.drive and call.caller.kind == "owner":
        remember_owner(str(host.layout.home), call.caller.pid)
    if options.agent and options.agent.command and (params.tokens or locked.contract.budget.tokens):
        notices.append("A command of your own reports no tokens, so only the other limits can stop it.")
    if earlier:
        stream = await _go_on(call, params, earlier, options)
        notices.append(f"Going on with {earlier.id}, after {earlier.rounds} rounds.")
    else:
        if source is None and params.additions.id is None:
            locked = lock_words(params.goal, replace(params.additions, id=_free_id(call, repository, locked)))
        stream = await _create(call, params, repository, locked, source, options, binding)
        if host.goal(stream).options.isolated:
            notices += await asyncio.to_thread(new_goals.left_behind, work_tree, params.env)
        if host.goal(stream).status == "draft":
            notices.append(f"Only the user can accept this draft. Tell them: {how_to_accept(host.goal(stream))}")
    return {"status": shown(host, host.world[stream]), "notices": notices + about_options, "cursor": cursor}


def _unfinished(call: Call, repository: Repository, goal_id: str) -> Goal | None:
    goals = (goal for goal in call.host.world.unfinished(Goal) if goal.status not in FINAL)
    return next((goal for goal in goals if (goal.project, goal.id) == (repository.project, goal_id)), None)


def _same_goal(call: Call, repository: Repository, locked: Locked, *, any_id: bool) -> Goal | None:
    """An unfinished goal with this contract. One that was given in words may have had a number added to its id."""
    for goal in call.host.world.unfinished(Goal):
        wanted = replace(locked.contract, id=goal.id) if any_id else locked.contract
        is_same = goal.contract == wanted and (any_id or goal.locked.lock == locked.lock)
        if is_same and goal.project == repository.project and goal.status not in FINAL:
            return goal
    return None


def _can_go_on(call: Call, goal: Goal, params: StartParams, repository: Repository) -> bool:
    """The same goal again: it has stopped, or an agent of the owner's had it and goald is to take over."""
    work_tree = new_goals.work_tree_for(goal.contract, repository)
    same_place = goal.options.isolated or (goal.workspace == str(work_tree) and not params.wishes.worktree)
    taken_over = goal.options.agent is None and goal.status != "draft"
    return call.caller.kind == "owner" and params.drive and same_place and (goal.status in STOPPED or taken_over)


def _lock(
    call: Call, params: StartParams, repository: Repository, named: Goal | None
) -> tuple[Locked, Path | None, list[str]]:
    cwd, name = Path(params.cwd or ""), params.goal
    # A file's name with a slip in it must not pass for words, or its criteria would be dropped.
    is_a_file = re.fullmatch(r"\S+\.(ya?ml|json|md)", name, re.I) or ("." in name and os.path.isfile(cwd / name))
    if params.additions.until and not is_a_file:
        return lock_words(name, params.additions), None, []
    source = find_contract(name, cwd, Path(repository.work_tree))
    if source is None and named:
        raise owner.id_in_use(named)
    if source is None:
        hint = 'For a goal in words, add the check that proves it, such as --until "pytest -q".'
        raise Invalid("no-contract", f"There is no contract file or id {clip(name, 100)!r}.", hint)
    loaded = load(source, Path(repository.work_tree))
    locked = lock_loaded(loaded, params.additions, call.host.blobs)
    notices = [*map(str, loaded.problems), *(f"Not checkable by the host: {text}" for text in loaded.uncheckable[:10])]
    if others := loaded.uncheckable[10:]:
        notices.append(f"Nor are {len(others):,} more; goalctl import FILE -o - lists them.")
    return locked, source.resolve(), notices


def _free_id(call: Call, repository: Repository, locked: Locked) -> str:
    """An id that goald makes up never hides an earlier goal."""
    first = locked.contract.id
    names = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not call.host.journal.latest(name, repository.project))


async def _go_on(call: Call, params: StartParams, goal: Goal, options: RunOptions) -> str:
    kept = goal.options
    options = new_goals.fitted_to(
        goal.contract, options, replace(goal.budget, cost_usd=goal.budget.cost_usd or params.cost_usd)
    )
    options = replace(options, isolated=kept.isolated, checkout=kept.checkout, branch=kept.branch, setup=kept.setup)

    def command(goal: Goal, now: datetime) -> list[Event]:
        resumed = owner.resume(goal, params.budget, call.host.world, now)
        take_env(call, goal, params.env, replace=True)
        return resumed if options == kept else [events.OptionsChanged(options), *resumed]

    await call.decide(goal, command)
    return goal.stream


async def _create(
    call: Call,
    params: StartParams,
    repository: Repository,
    locked: Locked,
    source: Path | None,
    options: RunOptions,
    binding: events.SessionAttached | None,
) -> str:
    layout, env = call.host.layout, params.env

    def prepare() -> tuple[events.GoalCreated, tuple[str, ...]]:
        created = new_goals.draw_up(layout, repository, locked, source, params.additions, options, params.budget, env)
        bases = (clones.require_head(Path(repository.work_tree), env),) if created.options.isolated else ()
        layout.save_env(created.stream, env)
        return replace(created, draft=call.caller.kind != "owner"), bases

    older = _superseded(call, repository, locked)
    if older and call.caller.kind != "owner":
        raise Refused("owner-only", "Only the owner supersedes a goal.", "Propose an amendment instead.")
    created, bases = await asyncio.to_thread(prepare)

    def decide(transaction: Transaction) -> None:
        prefix = (locked.contract.supersedes or "").partition("@")[2]
        ending = owner.supersede(transaction.world.get(older, Goal), prefix, created.id) if older else []
        earlier = _unfinished(call, repository, created.id)
        is_redraft = earlier and earlier.status == "draft" and (not created.draft or call.is_sessions_own(earlier))
        replaced = earlier.stream if earlier and is_redraft and not older else None
        asked = [events.DecisionOpened("launch", launch_question(created))] if created.draft else []
        opening = owner.create(transaction.world, created, bases, older or replaced)
        transaction.record(created.stream, [*opening, *asked, *filter(None, [binding])])
        if replaced:
            transaction.record(replaced, move(transaction.world.get(replaced, Goal), "superseded", detail="Redrafted."))
        if older:
            transaction.record(older, ending)

    try:
        applied = await call.commit(decide)
    except Exception:
        remove_folder(layout.private(created.stream))
        raise
    return applied.stream if applied else created.stream


def _superseded(call: Call, repository: Repository, locked: Locked) -> str | None:
    if locked.contract.supersedes is None:
        return None
    older_id = locked.contract.supersedes.partition("@")[0]
    found = [goal for goal in call.host.journal.latest(older_id, repository.project) if isinstance(goal, Goal)]
    if not found:
        message = f"The contract supersedes {older_id}, but this project has no such goal."
        raise Invalid("no-such-goal", message, "Correct or remove the key supersedes.")
    return found[0].stream
