"""The hooks for a session's start and for its tool calls."""

import asyncio
import math

from goald.daemon.host import Activity
from goald.daemon.methods.registry import Call, method
from goald.daemon.sessions.hook_calls import (
    Answer,
    HookParams,
    check_in,
    goals_for,
    record,
)
from goald.domain.goals import events, session
from goald.domain.goals.state import Goal
from goald.projections import session_text
from goald.projections.briefing import checkpoint
from goald.sessions.processes import running
from goald.sessions.registrations import holder_of
lazy from goald.daemon.sessions.guard import objection


class StartParams(HookParams, kw_only=True):
    source: str = "startup"


class ToolParams(HookParams, kw_only=True):
    paths: list[str] = []
    replies: list[str] = []  # The decisions to which the tool's input holds a reply.


@method("hook.session-start", "anyone")
async def session_start(call: Call, params: StartParams) -> Answer:
    goals = goals_for(call, params)
    if not goals:
        return await _greet_stranger(call, params)
    goal = await check_in(call, params, goals[0])
    if params.source == "compact":
        await record(call, goal, lambda _: [events.NoteAdded("compact_observed", "The session was compacted.")])
    is_new = params.source not in ("compact", "request") and not session.is_gated(goal)
    return Answer(context=checkpoint(goal).text, notice=session_text.standing(goal) if is_new else "")


async def _greet_stranger(call: Call, params: StartParams) -> Answer:
    """A session with no goal is never held to one, but it may be where the owner wants to go on."""
    if call.caller.stream or params.source in ("compact", "request"):
        return Answer()
    host, cli, project, notices = call.host, call.caller.cli, call.project, []
    for goal in [goal for goal in host.world.unfinished(Goal) if goal.project == project and session.is_gated(goal)]:
        attach = f"goalctl attach {goal.id} --session {params.session}"
        if params.source == "clear" and cli and goal.attendance.process == cli.key:
            await record(call, goal, lambda goal: session.fall_silent(goal, "Its session was cleared."))
        elif goal.attendance.process and not running(goal.attendance.process):
            await record(call, goal, lambda goal: session.fall_silent(goal, "Its agent CLI has exited."))
        if host.goal(goal.stream).attendance.silence:
            notices.append(f"goald: {goal.id} is unattended. To go on with it here, run in another terminal: {attach}")
        elif goal.session and goal.status == "running" and not holder_of(str(host.layout.home), goal.session.session):
            host.show(goal.stream, Activity(f"Perhaps unattended: another session has begun. To move it: {attach}"))
    return Answer(notice="\n".join(notices))


@method("hook.pre-tool", "anyone")
async def pre_tool(call: Call, params: ToolParams) -> Answer:
    host = call.host
    for goal in goals_for(call, params):
        if goal.status == "draft":
            host.sessions.quiet_since[goal.stream] = math.inf
            # A scheduled prompt, or one for a subagent, would later reach the prompt hook as if it were typed.
            if not goal.decisions.keys().isdisjoint(params.replies):
                return Answer(refusal="Only the user sends that reply. Quote it in your message, and end your turn.")
            continue
        goal = await check_in(call, params, goal)
        is_guarded = params.paths and goal.status != "paused"
        if is_guarded and (refusal := await asyncio.to_thread(objection, host.layout, goal, params.paths)):
            return Answer(refusal=refusal)
    return Answer()
