"""The Stop gate: it holds a turn's end until the checks have spoken."""

import contextlib
import time

from goald.daemon.methods.queries import current_tree
from goald.daemon.methods.registry import Call, method
from goald.daemon.sessions.hook_calls import (
    POLL_S,
    Answer,
    HookParams,
    WaitParams,
    check_in,
    goals_for,
    launch_by_cli,
    record,
    settled,
    take_messages,
)
from goald.domain.goals import session
from goald.domain.goals.state import Goal
from goald.errors import GoaldError
from goald.projections import session_text
from goald.repos import find_repository


@method("hook.stop", "anyone")
async def stop(call: Call, params: WaitParams) -> Answer:
    host, goals = call.host, goals_for(call, params)
    for goal in goals:
        if goal.status == "draft" and launch_by_cli(call):
            host.sessions.quiet_since[goal.stream] = time.time()
    if not goals or not session.is_gated(goal := await check_in(call, params, goals[0])):
        return await _release(call, params)
    if goal.first is None:
        await settled(call, goal)
        return Answer(again="hook.stop") if params.patience_s > 0 else _still_checking(goal)
    await call.commit(lambda t: t.record(goal.stream, session.end_turn(t.world.get(goal.stream, Goal))))
    return await verdict(call, params)


@method("hook.verdict", "anyone")
async def verdict(call: Call, params: WaitParams) -> Answer:
    host, goals = call.host, goals_for(call, params)
    if goals and not await settled(call, goals[0]):
        return Answer(again="hook.verdict") if params.patience_s > 0 else _still_checking(goals[0])
    goals = goals_for(call, params)
    if not goals:
        return await _release(call, params)
    goal = goals[0]
    if goal.reason == "declared" and goal.until and (goal.until - host.now()).total_seconds() < params.patience_s:
        await host.changed([goal.stream], POLL_S)  # Holding the hook is the only way to wake the session afterwards.
        return Answer(again="hook.verdict")
    blocked = session.is_gated(goal) and goal.reason in (None, "unattended")
    await record(call, goal, lambda goal: session.answer_turn(goal, blocked=blocked))
    if not blocked or not session.is_gated(goal := host.goal(goal.stream)):
        return await _release(call, params)
    repository = find_repository(params.cwd)
    messages = await take_messages(call, goal, session_text.MESSAGES_CHARS_MAX)
    return Answer(refusal=session_text.refusal(goal, repository.work_tree if repository else None, messages))


def _still_checking(goal: Goal) -> Answer:
    return Answer(refusal=f"goald is still checking {goal.id}. Change nothing, and end your turn again to wait for it.")


async def _release(call: Call, params: HookParams) -> Answer:
    if call.caller.stream:
        return Answer()
    ended = call.host.sessions.take_ended(params.session)
    notices = [session_text.standing(goal) for goal in filter(None, (ended, *goals_for(call, params)))]
    if ended and ended.status == "done":
        with contextlib.suppress(GoaldError, OSError):
            if await current_tree(call.host, ended) != ended.tree:
                notices[0] = f"goald: {ended.id} was proved, but files have changed since, so that proof is stale."
    return Answer(notice="\n".join(notices))
