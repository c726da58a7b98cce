"""The prompt hook: the owner's consent to a draft, and news for the agent."""

from goald.daemon.commits import Transaction
from goald.daemon.methods.registry import Call, method
from goald.daemon.sessions.hook_calls import (
    Answer,
    HookParams,
    WaitParams,
    check_in,
    goals_for,
    launch_by_cli,
    settled,
    take_messages,
)
from goald.domain.base import OWNER
from goald.domain.goals import decisions, events, session
from goald.domain.goals.state import Goal
from goald.errors import Refused
from goald.projections import session_text
from goald.projections.briefing import checkpoint


class PromptParams(HookParams, kw_only=True):
    reply: tuple[events.Choice, str] | None = None  # The whole message, if it has the form of one.
    always_brief: bool = False


@method("hook.prompt", "anyone")
async def prompt(call: Call, params: PromptParams) -> Answer:
    if params.reply and not call.caller.stream:
        try:
            return await _consent(call, params, *params.reply)
        except Refused as error:
            told = f"goald did not take this reply: {error.message} {error.hint}".strip()
            return Answer(context=told, notice=told)
    goals = goals_for(call, params)
    if not goals or not session.is_gated(goals[0]):
        return Answer()
    is_due = params.always_brief or not goals[0].attendance.heard
    goal = await check_in(call, params, goals[0])
    briefing = checkpoint(goal).text if is_due else ""
    messages = await take_messages(call, goal, session_text.CONTEXT_CHARS_MAX - len(briefing))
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
        launch, since = launch_by_cli(call), host.sessions.quiet_since.get(goal.stream, goal.created_at.timestamp())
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
        await check_in(call, params, accepted)
        return Answer(again="hook.accepted")
    told = f"goald: {goal.id} is {accepted.status}. " + (
        "goald drives it, so leave its files alone." if choice == "accept" else ""
    )
    return Answer(context=told, notice=told)


@method("hook.accepted", "anyone")
async def await_first_run(call: Call, params: WaitParams) -> Answer:
    """The agent must not edit the tree before its start has been recorded."""
    host, goals = call.host, goals_for(call, params)
    goal = goals[0] if goals else host.sessions.take_ended(params.session)
    if goal is None:
        return Answer()
    if not await settled(call, goal):
        hold = "goald is still running the checks for the first time. Edit nothing yet: end your turn to wait for them."
        return Answer(again="hook.accepted") if params.patience_s > 0 else Answer(context=hold)
    goal = host.goal(goal.stream)
    if not session.is_gated(goal):
        return Answer(context=session_text.standing(goal), notice=session_text.standing(goal))
    notice = f"goald: {goal.id} is accepted. The agent's turn now ends only with proof, or for a decision of yours."
    return Answer(context=f"The user accepted this goal. Begin now.\n\n{checkpoint(goal).text}", notice=notice)
