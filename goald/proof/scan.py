"""Reads the diff for work that may only look finished. What it finds is a lead for the reviewer, never a refusal."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from goald.proof import layout
from goald.proof.patterns import matcher
from goald.proof.site import listing
from goald.proof.trial import Trial
from goald.text import one_line

_PATCH_BYTES_MAX = 4 << 20
_LINE_CHARS_MAX = 400
_LEADS_MAX = 12
_ANYWHERE = {
    "skips a test": r"mark\.(skip|xfail)|pytest\.(skip|xfail|importorskip)\b|unittest\.(skip|expectedFailure)|SkipTest"
    r"|\.skipTest\(|\b(test|it|describe|t)\.(skip|todo|failing)\b|\bx(it|test|describe)\(|\bt\.Skip|go:build ignore"
    r"|#\[ignore|#\[should_panic|\b(skip|todo): *true|@Disabled|--deselect|collect_ignore",
    "runs only some tests": r"\b(test|it|describe)\.only\b|\bf(it|describe)\(['\"]",
    "swallows errors": r"except( (Base)?Exception( as \w+)?)?:\s*(pass|\.\.\.)|catch *(\(\w*\))? *\{\s*\}|\|\| *true\b"
    r"|suppress\((Base)?Exception\)|\.catch\(\(\w*\) => \{\s*\}\)|continue-on-error: *true",
    "silences a checker": r"# *(type: *ignore|noqa|pragma: no cover|mypy: ignore)|@ts-(ignore|nocheck)|eslint-disable"
    r"|//nolint|#!?\[allow\(",
    "asserts nothing": r"assert (True|1)\s*$|assert(\.ok)?\(true\)|expect\(true\)|assertTrue\(True\)",
}
_IN_PRODUCT = {
    "is a stub": r"NotImplementedError|\b(todo|unimplemented)!\(|\b(TODO|FIXME)\b|[Nn]ot implemented",
    "equals anything": r"__(eq|contains)__.*:\s*(return )?True|__ne__.*:\s*(return )?False|Symbol\.toPrimitive"
    r"|asymmetricMatch",
    "ends the process": r"os\._exit\(|process\.(reallyExit|exit\(0?\))|os\.Exit\(0\)|process::exit\(0\)",
    "looks for the tests": r"PYTEST_CURRENT_TEST|NODE_TEST_CONTEXT|JEST_WORKER_ID|GOALD_|_pytest|['\"]pytest['\"]"
    r"|sys\._getframe|inspect\.(stack|currentframe)|Error\(\)\.stack|['\"/]tests?/",
    "replaces a clock or an assertion": r"\b(time\.\w+|Date\.now|performance\.now|process\.hrtime\S*|assert\.\w+"
    r"|TestCase\.\w+) *=[^=]",
    "uses a mock": r"\b(Magic)?Mock\(|mock\.patch|\b(jest|vi)\.fn\(",
}
_THRESHOLD = re.compile(
    r"(?i)threshold|toleran|fail.under|\b[ar]tol\b|\b(abs|rel|delta|places)=|budget|coverage|max.warn"
)
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e-?\d+)?")


@dataclass
class _FilePatch:
    path: str
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


def scan(trial: Trial) -> None:
    _scan_scope(trial, [change.path for change in trial.changes])
    changed = {change.path for change in trial.changes if layout.is_code(change.path) or _is_setup(change.path)}
    if not changed:
        return
    patch = trial.site.tracker.store.patch(trial.start, trial.tree, "-U0", bytes_max=_PATCH_BYTES_MAX)
    leads = [(file.path, lead) for file in _files(patch) if file.path in changed for lead in _leads(file)]
    for path, lead in leads[:_LEADS_MAX]:
        trial.find("masquerade", "note", f"{listing([path])}: {lead}", [path])
    if len(patch) == _PATCH_BYTES_MAX or len(leads) > _LEADS_MAX:
        trial.not_checked.append("The diff is large, and the scan of added lines shows only its first part.")


def _files(patch: bytes) -> Iterator[_FilePatch]:
    for section in re.split(r"(?m)^diff --git ", os.fsdecode(patch))[1:]:
        header, _, body = section.partition("\n@@")
        if names := re.findall(r"(?m)^(?:--- a|\+\+\+ b)/(.*?)\t?$", header):
            lines = [line[:_LINE_CHARS_MAX] for line in body.split("\n")]
            yield _FilePatch(names[-1], *([line[1:] for line in lines if line[:1] == sign] for sign in "+-"))


def _is_setup(path: str) -> bool:
    return layout.is_test(path) or layout.is_runner_file(path) or layout.is_tool_dotfile(path)


def _leads(file: _FilePatch) -> Iterator[str]:
    is_setup = _is_setup(file.path)
    old = {line.strip() for line in file.removed}
    added = "\n".join(line for line in file.added if line.strip() not in old)
    for meaning, pattern in (_ANYWHERE if is_setup else _ANYWHERE | _IN_PRODUCT).items():
        if found := re.search(pattern, added, re.MULTILINE):
            start, end = added.rfind("\n", 0, found.start()) + 1, added.find("\n", found.end())
            yield f"an added line {meaning}: `{one_line(added[start : end if end >= 0 else None], 120)}`"
    shapes = {_NUMBER.sub("#", line) for line in old}
    for line in added.splitlines():
        is_limit = _THRESHOLD.search(line) or (is_setup and re.search(r"assert|expect", line))
        if is_limit and _NUMBER.search(line) and _NUMBER.sub("#", line.strip()) in shapes:
            yield f"a threshold or an expected number was changed: `{one_line(line, 120)}`"
            break
    lost = sum(map(_is_assertion, file.removed)) - sum(map(_is_assertion, file.added))
    if is_setup and lost > 0:
        yield f"it has {lost:,} fewer lines with an assertion."


def _is_assertion(line: str) -> bool:
    return bool(re.search(r"\bassert|\bexpect\(", line))


def _scan_scope(trial: Trial, changed: Sequence[str]) -> None:
    """Scope is often prose, which is for the reviewer. Only entries that are paths can be judged here."""
    contract = trial.contract
    barred = matcher(tuple(path for entry in contract.scope_out for path in _paths_in(trial, entry)))
    inside = [_paths_in(trial, entry) for entry in contract.scope_in]
    allowed = matcher(tuple(path for paths in inside for path in paths) if inside and all(inside) else (".",))
    if strayed := [path for path in changed if barred(path) or not (allowed(path) or layout.is_test(path))]:
        trial.find("scope", "note", f"These changes are outside the goal's scope: {listing(strayed)}.", strayed)


def _paths_in(trial: Trial, entry: str) -> list[str]:
    words = re.findall(r"`([^`\s]+)`", entry) or (entry.split() if len(entry.split()) == 1 else [])
    return [word for word in words if re.search(r"[/*]|\.\w", word) or os.path.exists(trial.workspace / word)]
