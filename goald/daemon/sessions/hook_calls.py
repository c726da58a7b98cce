"""What the daemon's methods for hooks share."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

import msgspec
from msgspec import Meta

from goald.daemon.methods.registry import Call, Params
from goald.daemon.sessions.drafts import own_reviewer
from goald.domain.base import Event
from goald.domain.goals import session
from goald.domain.goals.state import Goal
from goald.sessions.processes import GONE, Launch

POLL_S = 1.0  # The longest that a hook goes without an answer, so that it can tell slow checks from a hung daemon.


class HookParams(Params, kw_only=True):
    harness: Annotated[str, Meta(max_length=40)]
    session: str


class WaitParams(HookParams, kw_only=True):
    patience_s: float = 0  # For how much longer the hook can wait.


class Answer(msgspec.Struct, omit_defaults=True):
    refusal: str = ""  # Blocks the stop or the tool, and tells the agent why.
    context: str = ""  # For the agent.
    notice: str = ""  # For the person.
    again: str = ""  # There is no answer yet: call this method.


def goals_for(call: Call, params: HookParams) -> list[Goal]:
    """goald's own rounds are counted elsewhere, and one session's agent does not speak for another's."""
    cli = call.caller.cli
    if call.caller.stream or (cli and cli.sessions and params.session not in cli.sessions):
        return []
    project = call.project
    return sorted(
        call.host.sessions.goals_of(params.session), key=lambda g: (not session.is_gated(g), g.project != project)
    )


def launch_by_cli(call: Call) -> Launch | None:
    """None unless the registered CLI itself started this hook, in the way that it starts its hooks."""
    with contextlib.suppress(*GONE):
        launch = Launch(call.caller.pid)
        return launch if call.caller.cli and call.caller.cli.launched(launch) else None
    return None


def record(call: Call, goal: Goal, command: Callable[[Goal], Sequence[Event]]) -> Awaitable[object]:
    """Without the call's key, since one hook may commit several times. Each command is safe to repeat."""
    return call.host.commits.commit(lambda t: t.record(goal.stream, command(t.world.get(goal.stream, Goal))))


async def check_in(call: Call, params: HookParams, goal: Goal) -> Goal:
    host, cli = call.host, call.caller.cli
    if session.hear(goal, params.harness, cli.key if cli else None, None):
        is_open = cli and goal.options.reviewer_is_open and host.layout.has_env(goal.stream)
        reviewer = own_reviewer(params.harness, host.layout.env(goal.stream)) if is_open else None
        if not session.is_being_checked(goal):
            host.show(goal.stream, None)
        await record(call, goal, lambda goal: session.hear(goal, params.harness, cli.key if cli else None, reviewer))
    return host.goal(goal.stream)


async def take_messages(call: Call, goal: Goal, chars_max: int) -> list[str]:
    texts: list[str] = []

    def deliver(goal: Goal) -> list[Event]:
        texts[:], delivered = session.deliver_messages(goal, chars_max)
        return delivered

    if goal.messages:
        await record(call, goal, deliver)
    return texts


def settled(call: Call, goal: Goal) -> Awaitable[bool]:
    return call.host.until(goal.stream, lambda: not session.is_being_checked(call.host.goal(goal.stream)), POLL_S)
