"""What a session adds to the start of a goal: its binding, its reviewer, and for an agent's goal the question."""

import contextlib
from collections.abc import Mapping

from msgspec.structs import replace

from goald.daemon.identity import Caller
from goald.daemon.layout import Layout
from goald.daemon.run_options import Wishes, installed_agent
from goald.domain.goals.events import SessionAttached
from goald.domain.goals.terms import AgentChoice, RunOptions
from goald.errors import Invalid
from goald.sessions.registrations import holder_of
from goald.sessions.traces import SESSION_BYTES_MAX, is_session_id
from goald.settings import load_settings


def binding_for(layout: Layout, caller: Caller, named: str | None) -> SessionAttached | None:
    """An agent's goal is bound to the agent's own session, whichever it names."""
    if caller.cli and caller.cli.session:
        return SessionAttached(
            named if named and named in caller.cli.sessions else caller.cli.session, caller.cli.harness
        )
    if named is None:
        return None
    if not is_session_id(named):
        message = f"A session's id has 1 to {SESSION_BYTES_MAX} bytes of printable text."
        raise Invalid("bad-session", message, "Give the id that the agent CLI shows for its session.")
    holder = holder_of(str(layout.home), named)
    return SessionAttached(named, holder.harness if holder else None)


def own_reviewer(harness: str | None, env: Mapping[str, str]) -> AgentChoice | None:
    with contextlib.suppress(Invalid):  # An editor's extension need not put its CLI on the PATH.
        return installed_agent(harness, load_settings(), env) if harness else None
    return None


def with_default_reviewer(
    options: RunOptions, wishes: Wishes, binding: SessionAttached | None, env: Mapping[str, str]
) -> RunOptions:
    """The session's own CLI reviews. If it is not yet known, the choice is left open until a hook fires."""
    if options.agent or options.reviewer or wishes.no_review:
        return options
    reviewer = own_reviewer(binding.harness if binding else None, env)
    return replace(options, reviewer=reviewer, reviewer_is_open=reviewer is None)
