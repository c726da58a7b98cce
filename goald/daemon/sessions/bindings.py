"""Which goals belong to which session, kept where a hook can see it without asking the daemon."""

import asyncio
import contextlib
import os
from pathlib import Path

from goald.daemon.commits import CommitLoop
from goald.daemon.layout import Layout
from goald.daemon.logs import log
from goald.domain.base import Event
from goald.domain.goals import events
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import ACTIVE, FINAL
from goald.files import replace_file
from goald.sessions.traces import binding_path, bindings_folder
lazy from goald.projections.briefing import checkpoint, context_pack

REFRESH_DELAY_S = 0.5  # So that a burst of notes writes a checkpoint's files once.
_REBINDING = (events.SessionAttached, events.StatusChanged, events.OptionsChanged)


class Sessions:
    def __init__(self, layout: Layout, commits: CommitLoop) -> None:
        self._layout, self._journal, self._home = layout, commits.journal, str(layout.home)
        self._bound: dict[str, Goal] = {}  # By session.
        self._ended: dict[str, str] = {}  # By session: the stream of a goal whose end it has not been told.
        self._outdated: set[str] = set()
        # By a draft's stream: since when its agent has had no tool running. Infinite while it may have one.
        self.quiet_since: dict[str, float] = {}
        commits.listeners.append(self._on_events)
        self._rebind()
        kept = {binding_path(self._home, session) for session in self._bound}
        for path in Path(bindings_folder(self._home)).glob("*"):
            if str(path) not in kept:
                path.unlink()

    def goals_of(self, session: str) -> list[Goal]:
        """The one that matters most comes first."""
        goals = [goal for goal in self._journal.world.unfinished(Goal) if _session_of(goal) == session]
        return sorted(goals, key=lambda goal: (goal.status not in ACTIVE, -goal.first_seq))

    def take_ended(self, session: str) -> Goal | None:
        stream = self._ended.pop(session, None)
        if session not in self._bound:
            Path(binding_path(self._home, session)).unlink(missing_ok=True)
        return self._journal.world.get(stream, Goal) if stream else None

    def write_checkpoint(self, goal: Goal) -> Path:
        """Returns the folder, whose files follow the log from then on."""
        folder = self._checkpoint_folder(goal.stream)
        folder.mkdir(parents=True, exist_ok=True)
        replace_file(folder / "checkpoint.md", checkpoint(goal).text.encode())
        replace_file(folder / "context-pack.md", context_pack(goal).encode())
        return folder

    def _checkpoint_folder(self, stream: str) -> Path:
        return self._layout.home / "checkpoints" / stream

    def _on_events(self, recorded: list[Event]) -> None:
        if any(isinstance(event, _REBINDING) for event in recorded):
            self._rebind()
        if not self._outdated:
            asyncio.get_running_loop().call_later(REFRESH_DELAY_S, self._refresh_checkpoints)
        self._outdated.update(event.stream for event in recorded)

    def _refresh_checkpoints(self) -> None:
        streams, self._outdated = self._outdated, set()
        for stream in streams:
            with contextlib.suppress(OSError):  # The next event or request writes them again.
                if self._checkpoint_folder(stream).exists():
                    self.write_checkpoint(self._journal.world.get(stream, Goal))

    def _rebind(self) -> None:
        goals = sorted(self._journal.world.unfinished(Goal), key=lambda goal: goal.first_seq)
        before, self._bound = self._bound, {session: goal for goal in goals if (session := _session_of(goal))}
        drafts = {goal.stream for goal in goals if goal.status == "draft"}
        self.quiet_since = {stream: since for stream, since in self.quiet_since.items() if stream in drafts}
        for session in before.keys() | self._bound.keys():
            was, now = before.get(session), self._bound.get(session)
            try:
                if now and (was is None or was.id != now.id):
                    self._write_binding(session, now.id)
                elif was and now is None and self._journal.world.get(was.stream, Goal).status in FINAL:
                    self._ended[session] = was.stream
                    self._write_binding(session, "")
                elif now is None:
                    self.take_ended(session)
            except OSError as error:
                self._bound.pop(session, None)  # So that the next change tries again.
                log().error("binding_write_failed", cause=str(error))

    def _write_binding(self, session: str, goal_id: str) -> None:
        os.makedirs(bindings_folder(self._home), exist_ok=True)
        replace_file(Path(binding_path(self._home, session)), goal_id.encode())


def _session_of(goal: Goal) -> str | None:
    """A goal that goald is to drive belongs to the session that drafted it only until it is accepted."""
    belongs = goal.status not in FINAL and (goal.options.agent is None or goal.status == "draft")
    return goal.session.session if goal.session and belongs else None
