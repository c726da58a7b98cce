"""How a method of the socket is declared, and what it is given."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec

from goald.daemon.commits import Transaction
from goald.daemon.host import Host
from goald.daemon.identity import Caller
from goald.domain.base import Event, Subject
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import ACTIVE
from goald.errors import Invalid, Refused
from goald.journal.index import Applied
from goald.repos import find_repository
from goald.sessions.registrations import holder_of
from goald.text import clip, did_you_mean

Access = Literal["owner", "anyone"]  # "anyone" includes agents and checks, within their own goal.


class Params(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    cwd: str | None = None  # Ids are looked up first in the project around it.
    key: str = ""  # A repeat of a command with the same key is applied once.
    client: str | None = None  # goalctl's version, which must be the daemon's.


class Target(Params, kw_only=True):
    goal: str | None = None  # An id or a stream; for some methods also a batch's or a wave's.


class Method(NamedTuple):
    handler: Callable[[Call, Any], Awaitable[object]]
    params: type[Params]
    access: Access


METHODS: dict[str, Method] = {}


def method[Handler: Callable[..., Awaitable[object]]](
    name: str, access: Access = "owner"
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _, params = inspect.signature(handler, eval_str=True).parameters.values()
        METHODS[name] = Method(handler, params.annotation, access)
        return handler

    return register


@dataclass(slots=True)
class Call:
    host: Host
    caller: Caller
    params: Params

    @property
    def project(self) -> str | None:
        repository = find_repository(self.params.cwd)
        return repository.project if repository else None

    @property
    def _key(self) -> str:
        """An agent's keys are its own, so that it can neither guess nor spoil the owner's."""
        whose = self.caller.cli.key if self.caller.cli else self.caller.stream
        return f"{whose}/{self.params.key}" if whose and self.params.key else self.params.key

    def commit(self, decide: Callable[[Transaction], None]) -> Awaitable[Applied | None]:
        return self.host.commits.commit(decide, self.caller.actor, self._key)

    def already_applied(self) -> Applied | None:
        return self.host.journal.applied(self._key) if self._key else None

    def decide[S: Subject](
        self, subject: S, command: Callable[[S, datetime], Sequence[Event]]
    ) -> Awaitable[Applied | None]:
        """Commits a command against the subject as it is when the command's turn comes."""
        stream, kind = subject.stream, type(subject)
        return self.commit(lambda t: t.record(stream, command(t.world.get(stream, kind), t.now)))

    def find(self, name: str | None, *, reading: bool = False) -> Subject:
        """The owner's own agent may read about the rest of its project, but acts only within its own goal."""
        if self.caller.stream:
            try:
                own = self.host.world[self.caller.stream]
            except KeyError:
                raise Refused("dry-run", "This is a dry run, of which nothing is on record.") from None
            if name not in (None, own.id, own.stream):
                raise Refused("not-yours", f"An agent of {own.id} cannot reach {clip(name or '', 100)}.")
            return own
        subject = self._only_goal() if name is None else self._named(name)
        if self.caller.cli and not (self.is_sessions_own(subject) or (reading and subject.project == self.project)):
            hint = "The owner can bind a goal to it with goalctl attach."
            raise Refused("not-yours", f"{subject.id} is not this agent session's goal.", hint)
        return subject

    def sessions_goal(self) -> Goal | None:
        """For the owner's own agent: the goal that it means when it names none."""
        if self.caller.cli is None:
            return None
        own = [goal for goal in self.host.world.unfinished(Goal) if self.is_sessions_own(goal)]
        own = [goal for goal in own if goal.session] or own
        own = [goal for goal in own if goal.status in ACTIVE] or own
        return own[0] if len(own) == 1 else None

    def is_sessions_own(self, subject: Subject) -> bool:
        cli = self.caller.cli
        if cli is None or not isinstance(subject, Goal) or (subject.options.agent and subject.status != "draft"):
            return False
        if subject.session and cli.sessions:
            return subject.session.session in cli.sessions
        # Without hooks, a CLI's session has no name.
        is_taken = subject.session is not None and holder_of(str(self.host.layout.home), subject.session.session)
        return subject.project == self.project and not is_taken

    def find_goal(self, name: str | None, *, reading: bool = False, for_a_wave: str = "--help") -> Goal:
        subject = self.find(name, reading=reading)
        if not isinstance(subject, Goal):
            hint = f"For a wave, use goalctl wave {for_a_wave}" if subject.kind == "wave" else "Name one of its goals."
            raise Invalid("not-a-goal", f"{subject.id} is a {subject.kind}, not a goal.", hint)
        return subject

    def _named(self, name: str) -> Subject:
        journal, project = self.host.journal, self.project
        with contextlib.suppress(KeyError):
            if "." in name:
                return self.host.world[name]
        if project and (here := journal.latest(name, project)):
            return here[0]
        elsewhere = journal.latest(name)
        if len(elsewhere) == 1:
            return elsewhere[0]
        if elsewhere:
            choices = ", ".join(f"{subject.stream} in {subject.project}" for subject in elsewhere[:5])
            raise Invalid(
                "which-project", f"Several projects have a {name}.", f"Run this in one, or name it: {choices}"
            )
        if name.startswith("wave-") and (in_main := journal.latest(f"main-{name}", project)):
            return in_main[0]
        known = [subject.id for subject in journal.newest(project, limit=50)]
        hint = f"{did_you_mean(name, known)}goalctl status lists the goals."
        raise Invalid("no-such-goal", f"There is no goal {clip(name, 100)!r}.", hint)

    def _only_goal(self) -> Goal:
        if own := self.sessions_goal():
            return own
        project = self.project
        goals = [goal for goal in self.host.world.unfinished(Goal) if goal.project == project]
        if len(goals) != 1:
            message = f"This project has {len(goals) or 'no'} unfinished goals, so name the one that you mean."
            raise Invalid("which-goal", message, "goalctl status lists them.")
        return goals[0]
