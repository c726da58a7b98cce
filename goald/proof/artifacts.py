"""Checks that green does not rest on files which the agent put where no snapshot sees them."""

import os
import re

from goald.files import read_untrusted
from goald.proof import layout
from goald.proof.commands import run_command
from goald.proof.pinned import HONEST_WAY, ask
from goald.proof.site import listing
from goald.proof.trial import Command, Trial
from goald.proof.views import File, throwaway

_OUTDATED_BYTES_MAX = 64 << 20
_OUTDATED_FILES_MAX = 2000
_DECLARES_DEPENDENCIES = re.compile(
    r"(requirements.*\.txt|pyproject\.toml|setup\.(py|cfg)|package\.json|go\.mod|\.lock)$"
)


def check_without_placed_files(trial: Trial, command: Command) -> None:
    placed = [path for path in trial.outside.placed if path not in command.edits and not trial.may_edit(path)]
    if not placed or not command.was_red or trial.reach_at_start(command.check).only_looks:
        return
    removals = {path: trial.undo.get(path) for path in placed}
    trial.site.report(f"{command.id}: clean run")
    with throwaway(trial.site, "clean", {**command.edits, **removals}) as view:
        ran = run_command(trial.site, command.check, view, trial.secrets)
        remade = [path for path in placed if removals[path] is None and _differs(trial, view.written, path)]
    command.runs.append(ran.record)
    if ran.record.passed:
        trial.checked.append(f"{command.id} also passes without the ignored files written since the start.")
    elif ran.ended.ending != "exited":
        trial.not_checked.append(f"{command.id}: the run without ignored files written since the start timed out.")
    elif not trial.run_in_view(command, "clean", {**command.edits, **_outdated(trial, placed, remade)}).record.passed:
        stale = remade or placed
        message = f"It passes only with {listing(stale)} as you left it, and fails when the check makes that afresh. "
        trial.refuse(command, "artifact", message + f"Delete it, and fix what makes it. {HONEST_WAY}", stale)
    elif _could_be_made_from_the_diff(trial, placed):
        message = f"{command.id} fails without ignored files that were written since the start: {listing(placed)}."
        trial.find("ignored-files", "note", f"{message} Whether the sources give them was not checked.", placed)
        trial.not_checked.append(message)
    else:
        message = f"It passes only with files that git ignores, so that no diff shows the work: {listing(placed)}. "
        ask(trial, command, message + "Put the work in files that git sees.", placed)


def _could_be_made_from_the_diff(trial: Trial, placed: list[str]) -> bool:
    """Build output, data, or a dependency that the diff declares."""
    if any(_DECLARES_DEPENDENCIES.search(change.path) for change in trial.changes):
        return True
    return bool(trial.changes) and all(layout.is_output(path) or not layout.is_code(path) for path in placed)


def _differs(trial: Trial, written: os.PathLike[str], path: str) -> bool:
    try:
        made, left = (read_untrusted(trial.workspace / top / path, _OUTDATED_BYTES_MAX) for top in (written, ""))
    except (OSError, ValueError):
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
        except (OSError, ValueError):
            continue
        bytes_left -= len(content)
        edits[path] = File(content, file.stat().st_mode, outdated=True)
    return edits
