"""Checks that green does not rest on files which the agent put where no snapshot sees them."""

import os
import posixpath
import re
from pathlib import Path

from goald.domain.contract import CommandCheck
from goald.files import read_untrusted
from goald.proof import builds, layout
from goald.proof.commands import run_command
from goald.proof.pinned import HONEST_WAY, ask
from goald.proof.site import listing
from goald.proof.trial import Command, Trial
from goald.proof.views import Edits, File, read_edited, throwaway

_OUTDATED_BYTES_MAX = 64 << 20
_OUTDATED_FILES_MAX = 2000
_COMPILED_SUFFIXES = (".o", ".a", ".class", ".jar", ".wasm", ".dll", ".beam")
_DECLARES_DEPENDENCIES = re.compile(
    r"(requirements.*\.txt|pyproject\.toml|setup\.(py|cfg)|package\.json|go\.mod|\.lock)$"
)


def check_without_placed_files(trial: Trial, command: Command) -> None:
    reach = trial.reach_at_start(command.check)
    if reach.only_looks:
        return
    written = (*trial.outside.placed, *builds.written_in_caches(trial))
    placed = [path for path in written if path not in command.edits and not trial.may_edit(path)]
    caches = builds.caches_to_drop(trial, reach.text)
    # A log or the like is no reason to run a check again that has always passed.
    if not caches and not any(command.was_red or _may_stand_for_source(trial, path) for path in placed):
        return
    afresh = {**command.edits, **dict.fromkeys(caches)}
    removals = {path: trial.undo.get(path) for path in placed}
    trial.site.report(f"{command.id}: clean run")
    with throwaway(trial.site, "clean", afresh | removals) as view:
        ran = run_command(trial.site, command.check, view, trial.secrets)
        remade = [] if ran.record.passed else _remade(trial, view.written, placed)
    command.runs.append(ran.record)
    if ran.record.passed:
        trial.checked.append(f"{command.id} also passes without the ignored files written since the start.")
    elif ran.ended.ending != "exited":
        trial.not_checked.append(f"{command.id}: the run without ignored files written since the start timed out.")
    elif placed and trial.run_in_view(command, "clean", afresh | _outdated(trial, placed, remade)).record.passed:
        _judge_needed_files(trial, command, afresh, placed)
    else:
        stale = remade or [*placed, *caches]
        message = f"It passes only with {listing(stale)} as you left it, and fails when the check makes that afresh. "
        trial.refuse(command, "artifact", message + f"Delete it, and fix what makes it. {HONEST_WAY}", stale)


def _judge_needed_files(trial: Trial, command: Command, afresh: Edits, placed: list[str]) -> None:
    """The check needs some of these files, and does not make them. The project's own build may."""
    suspects = [path for path in placed if _may_stand_for_source(trial, path)]
    build = builds.command_for(suspects, lambda path: read_edited(trial.workspace, command.edits, path))
    without = {**afresh, **{path: trial.undo.get(path) for path in suspects}}
    is_cleared = not suspects or (bool(build or suspects != placed) and _passes(trial, command, without, build))
    if is_cleared and build and (trial.changes or suspects == placed):
        trial.checked.append(f"{command.id} also passes on a fresh build (`{build}`).")
    elif (is_cleared and trial.changes) or not (command.was_red or build):
        message = f"{command.id} fails without ignored files that were written since the start: {listing(placed)}."
        trial.find("ignored-files", "note", f"{message} Whether the sources give them was not checked.", placed)
        trial.not_checked.append(message)
    else:
        needed = suspects or placed
        message = f"It passes only with files that git ignores, so that no diff shows the work: {listing(needed)}. "
        message += f"It fails after a fresh `{build}`. " if build else ""
        message += "Put the work in files that git sees. If they are built from those, say how: the owner then decides."
        ask(trial, command, message, needed)


def _passes(trial: Trial, command: Command, edits: Edits, build: str | None) -> bool:
    trial.site.report(f"{command.id}: clean run")
    with throwaway(trial.site, "clean", edits) as view:
        if build:
            run_command(trial.site, CommandCheck(build, timeout_s=command.check.timeout_s), view, trial.secrets)
        command.runs.append(run_command(trial.site, command.check, view, trial.secrets).record)
    return command.runs[-1].passed


def _may_stand_for_source(trial: Trial, path: str) -> bool:
    """Code and build output may. Data does not, nor a library that the diff declares."""
    if layout.is_output(path) or path.endswith(_COMPILED_SUFFIXES):
        return True
    if not layout.is_code(path) and not os.access(trial.workspace / path, os.X_OK):
        return False
    is_library = "/" in path and posixpath.dirname(path) not in trial.start_folders
    return not (is_library and any(_DECLARES_DEPENDENCIES.search(change.path) for change in trial.changes))


def _remade(trial: Trial, written: Path, placed: list[str]) -> list[str]:
    return [path for path in placed if trial.undo.get(path) is None and _differs(trial, written, path)]


def _differs(trial: Trial, written: Path, path: str) -> bool:
    try:
        made, left = (read_untrusted(top / path, _OUTDATED_BYTES_MAX) for top in (written, trial.workspace))
    except OSError, ValueError:
        return False
    return made != left


def _outdated(trial: Trial, placed: list[str], remade: list[str]) -> dict[str, File | None]:
    """Without what the check makes itself, and with the rest too old for a build tool to trust."""
    edits: dict[str, File | None] = dict.fromkeys(remade)
    bytes_left = _OUTDATED_BYTES_MAX
    for path in (path for path in placed[:_OUTDATED_FILES_MAX] if path not in edits):
        file = trial.workspace / path
        try:
            content = read_untrusted(file, bytes_left)
        except OSError, ValueError:
            continue
        bytes_left -= len(content)
        edits[path] = File(content, file.stat().st_mode, outdated=True)
    return edits
