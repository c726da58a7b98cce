"""The daemon's side of an agent CLI's hooks. Each answers with what to tell the agent and the person."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

import msgspec
from msgspec import Meta

from goald.daemon.commits import Transaction
from goald.daemon.host import Activity
from goald.daemon.methods.queries import current_tree
from goald.daemon.methods.registry import Call, Params, method
from goald.daemon.sessions.drafts import own_reviewer
from goald.domain.base import OWNER, Event
from goald.domain.goals import decisions, events, session
from goald.domain.goals.state import Goal
from goald.errors import GoaldError, Refused
from goald.projections import session_text
from goald.projections.briefing import checkpoint
from goald.repos import find_repository
from goald.sessions.processes import GONE, Launch, running
from goald.sessions.registrations import holder_of

POLL_S = 1.0  # The longest that a hook goes without an answer, so that it can tell slow checks from a hung daemon.


class HookParams(Params, kw_only=True):
    harness: Annotated[str, Meta(max_length=40)]
    session: str


class StartParams(HookParams, kw_only=True):
    source: str = "startup"


class PromptParams(HookParams, kw_only=True):
    reply: tuple[events.Choice, str] | None = None  # The whole message, if it has the form of one.
    always_brief: bool = False


class ToolParams(HookParams, kw_only=True):
    paths: list[str] = []
    replies: list[str] = []  # The decisions to which the tool's input holds a reply.


class WaitParams(HookParams, kw_only=True):
    patience_s: float = 0  # For how much longer the hook can wait.


class Answer(msgspec.Struct, omit_defaults=True):
    refusal: str = ""  # Blocks the stop or the tool, and tells the agent why.
    context: str = ""  # For the agent.
    notice: str = ""  # For the person.
    again: str = ""  # There is no answer yet: call this method.


def _goals(call: Call, params: HookParams) -> list[Goal]:
    """goald's own rounds are counted elsewhere, and one session's agent does not speak for another's."""
    cli = call.caller.cli
    if call.caller.stream or (cli and cli.sessions and params.session not in cli.sessions):
        return []
    project = call.project
    return sorted(
        call.host.sessions.goals_of(params.session), key=lambda g: (not session.is_gated(g), g.project != project)
    )


def _launch_by_cli(call: Call) -> Launch | None:
    """None unless the registered CLI itself started this hook, in the way that it starts its hooks."""
    with contextlib.suppress(*GONE):
        launch = Launch(call.caller.pid)
        return launch if call.caller.cli and call.caller.cli.launched(launch) else None
    return None


async def _hear(call: Call, params: HookParams, goal: Goal) -> Goal:
    host, cli = call.host, call.caller.cli
    if session.hear(goal, params.harness, cli.key if cli else None, None):
        is_open = cli and goal.options.reviewer_is_open and host.layout.has_env(goal.stream)
        reviewer = own_reviewer(params.harness, host.layout.env(goal.stream)) if is_open else None
        if not session.is_being_checked(goal):
            host.show(goal.stream, None)
        await _record(call, goal, lambda goal: session.hear(goal, params.harness, cli.key if cli else None, reviewer))
    return host.goal(goal.stream)


def _record(call: Call, goal: Goal, command: Callable[[Goal], Sequence[Event]]) -> Awaitable[object]:
    """Without the call's key, since one hook may commit several times. Each command is safe to repeat."""
    return call.host.commits.commit(lambda t: t.record(goal.stream, command(t.world.get(goal.stream, Goal))))


async def _take_messages(call: Call, goal: Goal, chars_max: int) -> list[str]:
    texts: list[str] = []

    def deliver(goal: Goal) -> list[Event]:
        texts[:], delivered = session.deliver_messages(goal, chars_max)
        return delivered

    if goal.messages:
        await _record(call, goal, deliver)
    return texts


@method("hook.session-start", "anyone")
async def session_start(call: Call, params: StartParams) -> Answer:
    goals = _goals(call, params)
    if not goals:
        return await _greet_stranger(call, params)
    goal = await _hear(call, params, goals[0])
    if params.source == "compact":
        await _record(call, goal, lambda _: [events.NoteAdded("compact_observed", "The session was compacted.")])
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
            await _record(call, goal, lambda goal: session.fall_silent(goal, "Its session was cleared."))
        elif goal.attendance.process and not running(goal.attendance.process):
            await _record(call, goal, lambda goal: session.fall_silent(goal, "Its agent CLI has exited."))
        if host.goal(goal.stream).attendance.silence:
            notices.append(f"goald: {goal.id} is unattended. To go on with it here, run in another terminal: {attach}")
        elif goal.session and goal.status == "running" and not holder_of(str(host.layout.home), goal.session.session):
            host.show(goal.stream, Activity(f"Perhaps unattended: another session has begun. To move it: {attach}"))
    return Answer(notice="\n".join(notices))


@method("hook.prompt", "anyone")
async def prompt(call: Call, params: PromptParams) -> Answer:
    if params.reply and not call.caller.stream:
        try:
            return await _consent(call, params, *params.reply)
        except Refused as error:
            told = f"goald did not take this reply: {error.message} {error.hint}".strip()
            return Answer(context=told, notice=told)
    goals = _goals(call, params)
    if not goals or not session.is_gated(goals[0]):
        return Answer()
    is_due = params.always_brief or not goals[0].attendance.heard
    goal = await _hear(call, params, goals[0])
    briefing = checkpoint(goal).text if is_due else ""
    messages = await _take_messages(call, goal, session_text.CONTEXT_CHARS_MAX - len(briefing))
    return Answer(context=f"{briefing}\n{session_text.messages_text(messages)}".strip())


async def _consent(call: Call, params: PromptParams, choice: events.Choice, name: str) -> Answer:
    host = call.host
    goal = next((goal for goal in host.world.unfinished(Goal) if name in goal.decisions), None)
    elsewhere = f"Run goalctl decide {name} {choice} in a terminal of your own."
    if goal is None or goal.decisions[name].kind != "launch":
        raise Refused("stale-reply", f"No draft is waiting as {name}.", "goalctl decide lists what is open.")
    if goal.session.session != params.session if goal.session else goal.project != call.project:
        raise Refused("other-session", f"{goal.id} was drafted in another session.", elsewhere)
    if call.caller.kind != "owner":
        # An agent's command can exec a hook and look like one, but it is then as old as that command.
        launch, since = _launch_by_cli(call), host.sessions.quiet_since.get(goal.stream, goal.created_at.timestamp())
        had_hooks = goal.session is not None and goal.session.harness is not None
        if not had_hooks or launch is None or launch.wrapped[-1].started_by < since:
            hint = f"Send it again once the agent has ended its turn. Or: {elsewhere}"
            raise Refused("not-consent", "It may have come from the agent.", hint)

    def settle(transaction: Transaction) -> None:
        draft = transaction.world.get(goal.stream, Goal)
        bound = [] if draft.session else [events.SessionAttached(params.session, params.harness)]
        transaction.record(goal.stream, [*bound, *decisions.settle(draft, name, choice, "", transaction.world)])

    await host.commits.commit(settle, OWNER)
    if session.is_gated(accepted := host.goal(goal.stream)):
        await _hear(call, params, accepted)
        return Answer(again="hook.accepted")
    told = f"goald: {goal.id} is {accepted.status}. " + (
        "goald drives it, so leave its files alone." if choice == "accept" else ""
    )
    return Answer(context=told, notice=told)


@method("hook.accepted", "anyone")
async def await_first_run(call: Call, params: WaitParams) -> Answer:
    """The agent must not edit the tree before its start has been recorded."""
    host, goals = call.host, _goals(call, params)
    goal = goals[0] if goals else host.sessions.take_ended(params.session)
    if goal is None:
        return Answer()
    if not await _settled(call, goal):
        hold = "goald is still running the checks for the first time. Edit nothing yet: end your turn to wait for them."
        return Answer(again="hook.accepted") if params.patience_s > 0 else Answer(context=hold)
    goal = host.goal(goal.stream)
    if not session.is_gated(goal):
        return Answer(context=session_text.standing(goal), notice=session_text.standing(goal))
    notice = f"goald: {goal.id} is accepted. The agent's turn now ends only with proof, or for a decision of yours."
    return Answer(context=f"The user accepted this goal. Begin now.\n\n{checkpoint(goal).text}", notice=notice)


def _settled(call: Call, goal: Goal) -> Awaitable[bool]:
    return call.host.until(goal.stream, lambda: not session.is_being_checked(call.host.goal(goal.stream)), POLL_S)


@method("hook.pre-tool", "anyone")
async def pre_tool(call: Call, params: ToolParams) -> Answer:
    host = call.host
    for goal in _goals(call, params):
        if goal.status == "draft":
            host.sessions.quiet_since[goal.stream] = math.inf
            # A scheduled prompt, or one for a subagent, would later reach the prompt hook as if it were typed.
            if not goal.decisions.keys().isdisjoint(params.replies):
                return Answer(refusal="Only the user sends that reply. Quote it in your message, and end your turn.")
            continue
        goal = await _hear(call, params, goal)
        if params.paths and goal.status != "paused":
            from goald.daemon.sessions.guard import objection

            if refusal := await asyncio.to_thread(objection, host.layout, goal, params.paths):
                return Answer(refusal=refusal)
    return Answer()


@method("hook.stop", "anyone")
async def stop(call: Call, params: WaitParams) -> Answer:
    host, goals = call.host, _goals(call, params)
    for goal in goals:
        if goal.status == "draft" and _launch_by_cli(call):
            host.sessions.quiet_since[goal.stream] = time.time()
    if not goals or not session.is_gated(goal := await _hear(call, params, goals[0])):
        return await _release(call, params)
    if goal.first is None:
        await _settled(call, goal)
        return Answer(again="hook.stop") if params.patience_s > 0 else _still_checking(goal)
    await call.commit(lambda t: t.record(goal.stream, session.end_turn(t.world.get(goal.stream, Goal))))
    return await verdict(call, params)


@method("hook.verdict", "anyone")
async def verdict(call: Call, params: WaitParams) -> Answer:
    host, goals = call.host, _goals(call, params)
    if goals and not await _settled(call, goals[0]):
        return Answer(again="hook.verdict") if params.patience_s > 0 else _still_checking(goals[0])
    goals = _goals(call, params)
    if not goals:
        return await _release(call, params)
    goal = goals[0]
    if goal.reason == "declared" and goal.until and (goal.until - host.now()).total_seconds() < params.patience_s:
        await host.changed([goal.stream], POLL_S)  # Holding the hook is the only way to wake the session afterwards.
        return Answer(again="hook.verdict")
    blocked = session.is_gated(goal) and goal.reason in (None, "unattended")
    await _record(call, goal, lambda goal: session.answer_turn(goal, blocked=blocked))
    if not blocked or not session.is_gated(goal := host.goal(goal.stream)):
        return await _release(call, params)
    repository = find_repository(params.cwd)
    messages = await _take_messages(call, goal, session_text.MESSAGES_CHARS_MAX)
    return Answer(refusal=session_text.refusal(goal, repository.work_tree if repository else None, messages))


def _still_checking(goal: Goal) -> Answer:
    return Answer(refusal=f"goald is still checking {goal.id}. Change nothing, and end your turn again to wait for it.")


async def _release(call: Call, params: HookParams) -> Answer:
    if call.caller.stream:
        return Answer()
    ended = call.host.sessions.take_ended(params.session)
    notices = [session_text.standing(goal) for goal in filter(None, (ended, *_goals(call, params)))]
    if ended and ended.status == "done":
        with contextlib.suppress(GoaldError, OSError):
            if await current_tree(call.host, ended) != ended.tree:
                notices[0] = f"goald: {ended.id} was proved, but files have changed since, so that proof is stale."
    return Answer(notice="\n".join(notices))
