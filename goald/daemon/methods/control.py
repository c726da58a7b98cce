"""The owner's controls over work that has begun."""

import asyncio
from datetime import datetime
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from goald.daemon.effects.surroundings import checkout_of, store_of
from goald.daemon.methods.queries import current_tree, shown
from goald.daemon.methods.registry import Call, Target, method
from goald.daemon.new_goals import require_known_cost
from goald.daemon.waves.gitwork import git_dir_of_project
from goald.domain import model
from goald.domain.base import Event, Subject
from goald.domain.batches.state import Batch
from goald.domain.contract import Budget
from goald.domain.goals import owner
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import FINAL, GIVEN_UP
from goald.domain.waves import coordination
from goald.domain.waves.state import Wave
from goald.errors import Invalid, Refused
from goald.execution.redirection import redirected_env
from goald.projections.status import goal_view
from goald.proof.store import Store

DIFF_BYTES_MAX = 64 << 20
SETTLE_S = 60


class Limits(Target, kw_only=True):
    rounds: Annotated[int, Meta(gt=0, le=10**9)] | None = None
    wall_s: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    tokens: Annotated[int, Meta(gt=0, le=10**15)] | None = None
    cost_usd: Annotated[float, Meta(gt=0, le=10**9)] | None = None

    @property
    def budget(self) -> Budget:
        return Budget(self.rounds, self.wall_s, self.tokens, self.cost_usd)


class ResumeParams(Limits, kw_only=True):
    env: dict[str, str] | None = None  # Used if the stored one is gone, or with `replace_env`.
    replace_env: bool = False


class VerifyParams(Target, kw_only=True):
    env: dict[str, str] | None = None


class SteerParams(Target, kw_only=True):
    text: str


class DiffParams(Target, kw_only=True):
    best: bool = False


def take_env(call: Call, subject: Subject, env: dict[str, str] | None, replace: bool = False) -> None:
    layout = call.host.layout
    for part in (call.host.world[stream] for stream in subject.streams):
        if env is None or part.finished or isinstance(part, Batch) or (layout.has_env(part.stream) and not replace):
            continue
        if isinstance(part, Goal) and part.options.isolated:
            checkout = checkout_of(part.project, part.options)
            layout.save_env(part.stream, redirected_env(env, checkout, Path(part.workspace)))
        else:
            layout.save_env(part.stream, env)


async def _once_still(call: Call, stream: str) -> object:
    """The answer waits until the processes have gone, so that nothing edits the tree after it."""
    await call.host.until(stream, lambda: call.host.world[stream].at_rest, SETTLE_S)
    return shown(call.host, call.host.world[stream])


@method("pause")
async def pause(call: Call, params: Target) -> object:
    subject = call.find(params.goal)
    await call.decide(subject, lambda subject, now: model.pause(subject, call.host.world))
    return await _once_still(call, subject.stream)


@method("cancel")
async def cancel(call: Call, params: Target) -> object:
    subject = call.find(params.goal)
    await call.decide(subject, lambda subject, now: model.cancel(subject, call.host.world))
    return await _once_still(call, subject.stream)


@method("resume")
async def resume(call: Call, params: ResumeParams) -> object:
    subject = call.find(params.goal)
    for goal in (call.host.world[stream] for stream in subject.streams) if params.cost_usd else ():
        if isinstance(goal, Goal):
            require_known_cost(goal.options.agent.name if goal.options.agent else "command")

    def command(subject: Subject, now: datetime) -> list[Event]:
        resumed = model.resume(subject, params.budget, call.host.world, now)
        take_env(call, subject, params.env, params.replace_env)
        return resumed

    await call.decide(subject, command)
    return shown(call.host, call.host.world[subject.stream])


@method("steer")
async def steer(call: Call, params: SteerParams) -> object:
    if isinstance(wave := call.find(params.goal), Wave):
        await call.decide(wave, lambda wave, _: coordination.steer(wave, params.text))
        return shown(call.host, call.host.world[wave.stream])
    goal = call.find_goal(params.goal)
    await call.decide(goal, lambda goal, now: owner.steer(goal, params.text, call.host.world, now))
    return shown(call.host, call.host.goal(goal.stream))


@method("verify", "anyone")
async def verify(call: Call, params: VerifyParams) -> object:
    """Anyone may ask for the checks to run, except the attempt or check that they would wait for."""
    host, goal = call.host, call.find_goal(params.goal, for_a_wave="status")
    if call.caller.stream:
        raise Refused(
            "round-running", "The checks run when your round ends.", "Run them yourself to see how you stand."
        )
    if goal.status in FINAL:
        return await _verify_ended(call, goal)
    if call.caller.kind == "owner":
        take_env(call, goal, params.env)
    await call.decide(goal, lambda goal, _: owner.request_verification(goal, host.world))
    stream = goal.stream
    await host.until(stream, lambda: not (host.goal(stream).verify_requested or host.goal(stream).unpublished))
    goal = host.goal(stream)
    view = goal_view(goal)
    if goal.status not in FINAL and (goal.judged is None or goal.judged.outcome != "owner"):
        view["exit"] = 20 if goal.reason == "provider" else 10
    return view


async def _verify_ended(call: Call, goal: Goal) -> object:
    """A proof is about one tree. It says nothing of what the work tree has become since."""
    if goal.status in GIVEN_UP or goal.options.isolated or goal.tree is None:
        return goal_view(goal)
    view = goal_view(goal, tree_now := await current_tree(call.host, goal))
    if tree_now != goal.tree:
        view["exit"] = 10
        view["detail"] = "It was proved, but the work tree has changed since. Start a new goal for this tree."
    return view


@method("diff", "anyone")
async def diff(call: Call, params: DiffParams) -> object:
    if isinstance(wave := call.find(params.goal), Wave):
        return await _diff_of_wave(wave, params)
    host, goal = call.host, call.find_goal(params.goal)
    if goal.first is None:
        raise Refused("not-started", f"{goal.id} has no start snapshot yet.", f"See goalctl status {goal.id}")
    start = goal.first.tree
    if params.best:
        tree = goal.best_tree or start
    elif goal.status in FINAL:
        tree = (goal.published.tree if goal.published else None) or goal.tree or start
    else:
        tree = await current_tree(host, goal)
    return await _patch(goal.id, store_of(host.layout, goal.project), start, tree)


async def _diff_of_wave(wave: Wave, params: DiffParams) -> object:
    """The work that has been accepted and merged, which is in the owner's repository."""
    if params.best:
        raise Invalid("not-a-goal", f"{wave.id} is a wave, which has one merged tree.", "Leave out --best.")
    if wave.base is None or wave.head is None:
        raise Refused("not-started", f"{wave.id} is waiting for its turn in its lane.", f"See goalctl status {wave.id}")
    return await _patch(wave.id, Store(git_dir_of_project(Path(wave.project))), wave.base, wave.head)


async def _patch(name: str, store: Store, start: str, tree: str) -> object:
    patch = await asyncio.to_thread(lambda: store.diff(start, tree, bytes_max=DIFF_BYTES_MAX + 1))
    if len(patch) > DIFF_BYTES_MAX:
        message = f"The diff is larger than {DIFF_BYTES_MAX >> 20} MiB."
        raise Refused("diff-too-large", message, f"Use git --git-dir {store.git_dir} diff {start} {tree}")
    return {"goal": name, "start_tree": start, "tree": tree, "patch_base64": patch}
