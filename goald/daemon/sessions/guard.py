"""Says which of a tool's edits a goal forbids. It only spares a wasted turn: the proof looks at the files itself."""

import os
from pathlib import Path

from goald.daemon.effects.surroundings import tracker_of
from goald.daemon.layout import Layout
from goald.domain.goals.state import Goal
from goald.proof.guards import is_protected, paths_to_create
from goald.repos import find_repository
from goald.text import one_line


def objection(layout: Layout, goal: Goal, paths: list[str]) -> str:
    """`paths` are absolute. Empty if all of them may be written."""
    for path in paths:
        folder, name = os.path.split(os.path.normpath(path))
        # A link may itself be protected, or may lead to something that is.
        for place in {os.path.realpath(path), os.path.join(os.path.realpath(folder), name)}:
            if why := _objection_to(layout, goal, Path(place)):
                return f"goald refuses this edit: {one_line(path, 300)} {why}"
    return ""


def _objection_to(layout: Layout, goal: Goal, path: Path) -> str:
    if path.is_relative_to(layout.home):
        return "is part of goald's own state."
    relative = _in_workspace(goal, path)
    if goal.source and Path(goal.source) in (path, Path(goal.workspace, relative or "")):
        return f"is the locked contract of the goal {goal.id}. Propose an amendment instead."
    if relative is None or not is_protected(goal.contract, relative) or _is_to_be_put_back(goal, relative):
        return ""
    to_create = paths_to_create(tracker_of(layout, goal), goal.contract, goal.first.tree) if goal.first else ()
    if not is_protected(goal.contract, relative, to_create):
        return ""
    return f"is protected by the goal {goal.id}. Change other files; if the goal needs this one changed, flag it."


def _in_workspace(goal: Goal, path: Path) -> str | None:
    """The path below the goal's work tree, or below another work tree of its project."""
    repository = find_repository(str(path.parent))
    is_sibling = repository is not None and repository.project == goal.project and not goal.contract.workspace
    root = repository.work_tree if repository and is_sibling else goal.workspace
    return str(path.relative_to(root)) if path.is_relative_to(root) else None


def _is_to_be_put_back(goal: Goal, relative: str) -> bool:
    findings = goal.verdict.findings if goal.verdict else ()
    return any(finding.kind == "protected" and relative in finding.paths for finding in findings)
