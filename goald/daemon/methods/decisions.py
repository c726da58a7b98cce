"""The queue of decisions that await the owner."""

from goald.daemon.contract_sources import settle_on_disk, update_source
from goald.daemon.methods.queries import current_tree, shown
from goald.daemon.methods.registry import Call, Params, method
from goald.domain.goals import decisions, owner
from goald.domain.goals.events import Choice
from goald.domain.goals.state import Goal
from goald.domain.waves import queue as wave_queue
from goald.domain.waves.state import Wave
from goald.errors import Invalid, Refused
from goald.projections.status import decision_view
from goald.projections.waves.status import decision_views


class ListParams(Params, kw_only=True):
    all: bool = False


class DecideParams(Params, kw_only=True):
    decision: str  # Its id, or the id of a goal that has only one.
    choice: Choice
    text: str = ""


@method("decisions")
async def list_decisions(call: Call, params: ListParams) -> object:
    project = None if params.all else call.project
    found = []
    for subject in (each for each in _deciding(call) if project in (None, each.project)):
        if isinstance(subject, Wave):
            views = decision_views(subject)
        else:
            views = [decision_view(subject, decision) for decision in subject.decisions.values()]
        for view in views:
            found.append({**view, "diff": call.host.attachment(subject, subject.decisions[view["id"]].attachment)})
    return sorted(found, key=lambda view: int(str(view["id"])[1:]))


def _deciding(call: Call) -> list[Goal | Wave]:
    return [*call.host.world.unfinished(Goal), *call.host.world.unfinished(Wave)]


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
        settle_on_disk(host, goal, decision.on_disk, restore=params.choice == "restore")
    await call.decide(goal, lambda goal, _: decisions.settle(goal, name, params.choice, params.text, host.world))
    update_source(host, goal.stream, lock_before)
    await host.until(goal.stream, lambda: not host.goal(goal.stream).unpublished, timeout_s=60)
    return shown(host, host.goal(goal.stream))


def _is_closing(wave: Wave) -> bool:
    return wave.step is not None and wave.step.kind == "audit"
