"""The host checks that run nothing of the project's: file, contains, absent and diff."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

lazy import bracex

from goald.domain.contract import AbsentCheck, Check, ContainsCheck, DiffCheck, FileCheck
from goald.proof.git import Git, split_paths
from goald.proof.layout import is_code
from goald.proof.patterns import MATCH_TIMEOUT_S, file_has, matcher, normal, portable
from goald.proof.site import listing
from goald.proof.store import Change
from goald.text import encodable, one_line

Answer = tuple[bool, str]

_SEARCH_TIMEOUT_S = 120
_MATCHES_SHOWN = 5
_PATHS_PER_SEARCH = 1000


def answer(check: Check, git: Git, root: Path, changes: Sequence[Change], own: Sequence[str]) -> Answer:
    """`git` has an index that lists the tree's files, tracked by the user or not. `own` is left out."""
    match check:
        case FileCheck():
            passed, detail = _check_file(check, root)
        case ContainsCheck():
            passed, detail = _check_contains(check, root)
        case AbsentCheck():
            passed, detail = _check_absent(check, git, root, changes, own)
        case DiffCheck():
            passed, detail = _check_diff(check, changes)
        case _:
            raise TypeError(f"{check} does not look at files")
    return passed, encodable(detail)


def _check_file(check: FileCheck, root: Path) -> Answer:
    if not _inside(root, check.path):
        return False, f"{check.path} leads outside the project."
    present = os.path.exists(root / check.path) if check.exists else os.path.lexists(root / check.path)
    return present == check.exists, f"{check.path} {'exists' if present else 'does not exist'}."


def _check_contains(check: ContainsCheck, root: Path) -> Answer:
    file = root / check.path
    if not _inside(root, check.path):
        return False, f"{check.path} leads outside the project."
    if not os.path.isfile(file):
        return False, f"{check.path} {'is not a file' if os.path.exists(file) else 'does not exist'}."
    wanted = f"the text {check.text!r}" if check.text is not None else f"a match for /{check.regex}/"
    try:
        found = file_has(file, text=check.text, pattern=check.regex if check.text is None else None)
    except TimeoutError:
        return False, f"The search for {wanted} passed the limit of {MATCH_TIMEOUT_S:g}s. Simplify the pattern."
    except OSError as error:
        return False, f"{check.path} cannot be read: {error.strerror}."
    return found, f"{check.path} {'has' if found else 'lacks'} {one_line(wanted, 300)}."


def _check_diff(check: DiffCheck, changes: Sequence[Change]) -> Answer:
    matches = matcher(check.paths)
    touched = [f"{change.path} ({change.verb})" for change in changes if matches(change.path)]
    if touched:
        return False, f"These must be as they were at the start: {listing(touched)}."
    return True, f"Nothing changed in {listing(check.paths)}."


def _check_absent(check: AbsentCheck, git: Git, root: Path, changes: Sequence[Change], own: Sequence[str]) -> Answer:
    paths = [path if path.startswith(":") else normal(path) for path in check.paths]
    excluded = [path for path in paths if re.match(r":[!^]|:\([^)]*exclude", path)]
    excluded += [f":(exclude,literal){path}" for path in own]
    wanted = [path for path in paths if path not in excluded]
    # To git, `src/**/*.py` would leave out `src/a.py`, and braces would be plain text.
    spelt = {path: _spellings(path) for path in wanted}
    ignored = []
    for path, spellings in spelt.items():
        if not path.startswith(":") and not _inside(root, path):
            return False, f"{path} leads outside the project."
        if git("ls-files", "-z", "--", *spellings, check=False):
            continue
        if os.path.exists(root / path):
            ignored.append(path)
        elif not any(map(matcher((path,)), (change.path for change in changes))):
            return False, f"{path} matches no file, so there is nothing to search."
    specs = [*(spelling for spellings in spelt.values() for spelling in spellings), *excluded]
    searches = [("-I", "--", *specs)]
    if ignored:
        searches.append(("-I", "--no-index", "--", *ignored, *excluded))
    # One NUL in a comment makes git take a source file for binary.
    if disguised := [change.path for change in changes if change.after and _is_code_with_nul(root, change.path)]:
        covered = set(split_paths(git("ls-files", "-z", "--", *specs))).intersection(disguised)
        searches += [("-a", "--", f":(literal){path}") for path in sorted(covered)[:_PATHS_PER_SEARCH]]
    for search in searches:
        if problem := _grep(git, check.pattern, search):
            return False, problem
    return True, f"No line matches /{one_line(check.pattern)}/."


def _spellings(path: str) -> list[str]:
    if path.startswith(":"):
        return [path]
    expanded = [path]
    if "{" in path:
        expanded += bracex.expand(path, limit=0)
    return [*expanded, *(f":(glob){name}" for name in expanded if "**" in name)]


def _is_code_with_nul(root: Path, path: str) -> bool:
    if not is_code(path) or path.endswith((".pyc", ".so", ".node")) or not os.path.isfile(root / path):
        return False
    with (root / path).open("rb") as file:
        return b"\0" in file.read(8000)


def _grep(git: Git, pattern: str, search: Sequence[str]) -> str | None:
    plain = not re.search(r"[\\^$.|?*+()\[\]{}]", pattern)
    expression = ("-F", "-e", pattern) if plain else ("-P", "-e", "(*ANYCRLF)" + portable(pattern))
    with git.start("grep", "-l", "-z", *expression, *search) as process:
        try:
            output, errors = process.communicate(timeout=_SEARCH_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            process.kill()
            return f"The search passed the limit of {_SEARCH_TIMEOUT_S}s. Simplify the pattern."
    if process.returncode > 1 or process.returncode < 0:
        return f"The search failed: {one_line(errors.decode(errors='replace'))}"
    if not (files := split_paths(output)):
        return None
    first = [f":(literal){file}" for file in files[:_MATCHES_SHOWN]]
    with git.start("grep", "-n", "-a", *search[1 : search.index("--")], *expression, "--", *first) as process:
        lines = process.stdout.read(1 << 20).splitlines() if process.stdout else []
        process.kill()
    shown = "\n".join(one_line(line.decode(errors="replace")) for line in lines[:_MATCHES_SHOWN])
    return f"/{one_line(pattern)}/ still matches in {listing(files, _MATCHES_SHOWN)}:\n{shown}"


def _inside(root: Path, path: str) -> bool:
    return Path(os.path.realpath(root / path)).is_relative_to(root)
