"""Checkpoints, and the binding of a goal to a session."""

from goald.daemon.methods.queries import shown
from goald.daemon.methods.registry import Call, Params, Target, method
from goald.daemon.sessions.drafts import binding_for
from goald.domain.goals import session
from goald.domain.goals.state import Goal
from goald.errors import Invalid
from goald.projections.briefing import checkpoint, context_pack
from goald.repos import find_repository
from goald.sessions.registrations import remember_owner, running_clis


class CheckpointParams(Target, kw_only=True):
    context: bool = False


class AttachParams(Target, kw_only=True):
    session: str | None = None


@method("checkpoint", "anyone")
async def show_checkpoint(call: Call, params: CheckpointParams) -> object:
    goal = call.find_goal(params.goal, reading=True, for_a_wave="summary")
    folder, (text, left_out) = call.host.sessions.write_checkpoint(goal), checkpoint(goal)
    if params.context:
        text, left_out = context_pack(goal), 0
    path = folder / ("context-pack.md" if params.context else "checkpoint.md")
    return {"goal": goal.id, "text": text, "bytes": len(text.encode()), "left_out": left_out, "path": str(path)}


@method("checkpoint.sizes")
async def sizes(call: Call, params: Params) -> object:
    project = call.project
    goals = [goal for goal in call.host.world.unfinished(Goal) if goal.project == project]
    return [
        {
            "id": goal.id,
            "checkpoint_bytes": len(text.encode()),
            "context_bytes": len(context_pack(goal).encode()),
            "left_out": left_out,
            "unattended": goal.detail if goal.reason == "unattended" else None,
        }
        for goal, (text, left_out) in zip(goals, map(checkpoint, goals), strict=True)
    ]


@method("attach")
async def attach(call: Call, params: AttachParams) -> object:
    host, goal = call.host, call.find_goal(params.goal)
    binding = binding_for(
        host.layout, call.caller, _only_session(call, goal) if params.session is None else params.session
    )
    if binding is None:
        raise AssertionError("a named session always gives a binding")
    remember_owner(str(host.layout.home), call.caller.pid)
    await call.decide(goal, lambda goal, _: session.attach(goal, binding.session, binding.harness))
    host.show(goal.stream, None)
    return shown(host, host.goal(goal.stream))


def _only_session(call: Call, goal: Goal) -> str:
    found = [
        cli.session
        for cli, process in running_clis(str(call.host.layout.home))
        if cli.session and (repository := find_repository(process.link("cwd"))) and repository.project == goal.project
    ]
    if len(found) != 1:
        message = f"goald knows of {len(found) or 'no'} running agent sessions in this project."
        raise Invalid("which-session", message, f"Name one with --session. {', '.join(found)}".strip())
    return found[0]
