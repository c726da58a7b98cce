"""How strong a piece of evidence is, and the one word for how a goal stands. The words are goal-lock's."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from goald.domain.contract import AbsentCheck, Check, CommandCheck, ContainsCheck, DiffCheck, FileCheck
from goald.domain.lifecycle import Status
from goald.projections.report.history import Run

Tier = Literal["executed", "integration-tested", "unit-tested", "typed", "reasoned"]
NotRun = Literal["no_fetch", "irrelevant_fetch", "checker_overfit"]
Result = Literal["WORKING", "PARTIAL", "BROKEN", "BLOCKED"]

_STATIC_TOOL = re.compile(
    r"\b(mypy|pyright|tsc|typecheck|type-check|lint|ruff|flake8|pylint|eslint|clippy|shellcheck|go vet|cargo check)\b"
)
_WIDE_TESTS = re.compile(r"integration|e2e|end.to.end", re.IGNORECASE)
_FAULTS_OF_THE_WORK = ("budget", "stalled", "rejections", "conflict")


class Doubt(NamedTuple):
    """Why a criterion that is not red is not verified either."""

    label: NotRun
    why: str


def tier_of(check: Check, ran_tests: bool) -> Tier:
    if isinstance(check, CommandCheck):
        if ran_tests:
            return "integration-tested" if _WIDE_TESTS.search(check.run) else "unit-tested"
        return "typed" if _STATIC_TOOL.search(check.run) else "executed"
    return "typed" if isinstance(check, FileCheck | ContainsCheck | AbsentCheck | DiffCheck) else "reasoned"


def describe_check(check: Check) -> str:
    match check:
        case CommandCheck():
            return check.run
        case FileCheck():
            return f"{check.path} {'exists' if check.exists else 'does not exist'}"
        case ContainsCheck():
            return f"{check.path} contains {check.text or f'/{check.regex}/'}"
        case AbsentCheck():
            return f"no /{check.pattern}/ in {', '.join(check.paths) or 'any file'}"
        case DiffCheck():
            return f"no change in {', '.join(check.paths)}"
    return check.ask


def is_flaky(runs: Iterable[Run]) -> bool:
    """Whether one check both passed and failed on the same files."""
    seen = {(run.check, run.tree, run.passed) for run in runs if run.view == "workspace" and not run.void}
    return any((check, tree, not passed) in seen for check, tree, passed in seen)


def result_of(status: Status, reason: str | None, *, all_hold: bool, gained: bool) -> Result:
    """`gained`: something that the work was to make true has been verified."""
    if status == "done":
        return "WORKING" if all_hold else "PARTIAL"
    waits_for_owner = status == "needs-decision" and reason not in _FAULTS_OF_THE_WORK
    if waits_for_owner or status in ("draft", "queued", "paused", "waiting") or reason in ("dependency", "provider"):
        return "BLOCKED"
    return "PARTIAL" if gained else "BROKEN"


def overall_result(results: Sequence[Result]) -> Result | None:
    kinds = set(results)
    if len(kinds) < 2:
        return next(iter(kinds), None)
    return "PARTIAL" if kinds & {"WORKING", "PARTIAL"} else "BROKEN"
