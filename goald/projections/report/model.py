"""The report as data. It is what `report --json` prints, and every other form is rendered from it alone.

The report of a goal or a wave is its status with more keys. That of a batch or a project holds several of those.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from goald.domain.attempts import Usage
from goald.domain.contract import Criterion, fingerprint
from goald.domain.evidence import CheckResult, Finding, Quote, Review, Verdict
from goald.domain.goals.state import Goal
from goald.domain.waves.state import Wave
from goald.projections.report.grading import Doubt, describe_check, is_flaky, overall_result, result_of, tier_of
from goald.projections.report.history import History, Run, Span
from goald.projections.status import describe_tests, goal_view
from goald.projections.waves.status import wave_view

Report = dict[str, Any]
NO_CHANGES: Report = {"files": [], "patch": None, "patch_is_cut": False}
_OPEN_NOTES = ("risk", "failure", "next_action")


class _Grounds(NamedTuple):
    """What a goal or a wave has, against which each criterion is graded."""

    criteria: Sequence[Criterion]
    first_results: Mapping[str, CheckResult]  # By the check's fingerprint.
    verdict: Verdict | None
    review: Review | None
    edits_allowed: bool
    workspace: str


def goal_report(goal: Goal, history: History, now: datetime, tree_now: str | None = None) -> Report:
    allowed = goal.is_approved("test-edits")
    grounds = _Grounds(goal.contract.criteria, goal.first_results, goal.verdict, goal.review, allowed, goal.workspace)
    notes = (note for kind in _OPEN_NOTES for note in goal.notes.get(kind, ()) if note.status not in ("done", "closed"))
    return _report(goal_view(goal, tree_now), grounds, history, goal.wall_s_at(now)) | {
        "assumptions": [each.text for each in goal.contract.assumptions if each.status == "assumed"],
        "open_notes": [{"type": note.note_type, "text": note.text} for note in notes],
    }


def wave_report(wave: Wave, history: History, now: datetime, workspace: str) -> Report:
    view, first = wave_view(wave), {result.check: result for result in wave.first.results} if wave.first else {}
    allowed = wave.approvals.get("test-edits") == wave.revision
    grounds = _Grounds(wave.contract.criteria, first, wave.proof, wave.review, allowed, workspace)
    as_in_a_goal = {"kind": "command", "essential": True, "invariant": False, "waived": False}
    checks = [
        {**check, **as_in_a_goal, "by": None if check["status"] == "unknown" else "host"} for check in view["criteria"]
    ]
    start = {"start_tree": wave.first.tree if wave.first else None, "diffstat": None}
    report = _report({**view, **start, "criteria": checks}, grounds, history, wave.wall_s_at(now))
    has_work = any(agent["status"] == "accepted" for agent in view["agents"])
    return report | ({"result": "PARTIAL"} if has_work and report["result"] == "BROKEN" else {})


def _report(view: Mapping[str, Any], grounds: _Grounds, history: History, wall_s: float) -> Report:
    runs: dict[str, list[Run]] = {}
    for run in history.runs:
        runs.setdefault(run.criterion, []).append(run)
    pairs = zip(grounds.criteria, view["criteria"], strict=True)
    criteria = [_evidence(grounds, criterion, shown, runs.get(criterion.id, [])) for criterion, shown in pairs]
    gained = any(each["verified"] and each["first"] != "pass" and not each["invariant"] for each in criteria)
    all_hold = all(each["status"] == "pass" for each in criteria)
    standing = {(finding["kind"], finding["message"]) for finding in view["findings"]}
    return {
        **view,
        **NO_CHANGES,
        "result": result_of(view["status"], view["reason"], all_hold=all_hold, gained=gained),
        "wall_s": round(wall_s, 3),
        "working_since": None,
        "criteria": criteria,
        "history": history.rounds,
        "timeline": list(history.spans.values()),
        "earlier_findings": [noticed for key, noticed in history.noticed.items() if key not in standing],
        "amendments": [each for each in history.interventions if each.kind == "amendment"],
        "interventions": [each for each in history.interventions if each.kind != "amendment"],
        "assumptions": [],
        "open_notes": [],
    }


def _evidence(grounds: _Grounds, criterion: Criterion, view: Mapping[str, Any], runs: list[Run]) -> Report:
    first, doubt = grounds.first_results.get(fingerprint(criterion.check)), _doubt(grounds, view)
    verified = view["status"] == "pass" and doubt is None
    opinions = grounds.review.opinions if grounds.review else ()
    quotes: tuple[Quote, ...] = next((each.quotes for each in opinions if each.subject == criterion.id), ())
    return {
        **view,
        "check": describe_check(criterion.check),
        "verified": verified,
        "tier": tier_of(criterion.check, bool(view["tests"])) if verified else None,
        "not_run": doubt.label if doubt else None,
        "why_not": doubt.why if doubt else "",
        "detail": _relative(grounds, view["detail"]),
        "first_detail": _relative(grounds, first.detail if first else ""),
        "first_tests": describe_tests(first.tests if first else None),
        "quotes": quotes,
        "runs": runs,
        "flaky": is_flaky(runs),
    }


def _relative(grounds: _Grounds, output: str) -> str:
    """A report is passed around, and the workspace's place means nothing to its readers."""
    return output.replace(f"{grounds.workspace}/", "")


def _doubt(grounds: _Grounds, view: Mapping[str, Any]) -> Doubt | None:
    if view["status"] == "unknown" and view["by"]:
        return Doubt("checker_overfit", "It passed, but on a tree with edits to tests that you have not allowed.")
    if view["status"] == "unknown":
        whose = {"human": "You have not signed it off.", "verifier": "No reviewer has judged it."}
        return Doubt("no_fetch", whose.get(view["kind"], "Its check has not run."))
    if view["status"] == "stale":
        return Doubt("irrelevant_fetch", "The files have changed since it was last checked.")
    if view["status"] == "fail" or view["by"] == "owner":
        return None
    verdict = grounds.verdict
    findings: tuple[Finding, ...] = verdict.findings if verdict else ()
    of_the_whole_tree = [finding for finding in findings if finding.kind in ("protected", "holdout")]
    for finding in (*of_the_whole_tree, *(grounds.review.findings if grounds.review else ())):
        if finding.effect == "refuse":
            return Doubt("checker_overfit", f"It passes, but on work that was refused ({finding.kind}).")
    asked_about = any(f.effect == "ask" and f.message.startswith(f"{view['id']}: ") for f in findings)
    if asked_about and not grounds.edits_allowed:
        return Doubt("checker_overfit", "It passes only with edits to its tests or their set-up.")
    cannot_fail = verdict is not None and verdict.scope != "live" and not verdict.able_to_fail
    if cannot_fail and view["first"] == "pass" and view["by"] == "host" and not view["invariant"]:
        return Doubt("checker_overfit", "It passed before any work too.")
    return None


def group_report(head: Mapping[str, Any], parts: Sequence[Report]) -> Report:
    """For a batch or a project. `parts` are the reports of its goals and waves."""
    usage = sum((Usage(cost_usd=part["cost_usd"]) for part in parts), Usage())
    spans = ((part["id"], span) for part in parts for span in part["timeline"])
    return {
        "wall_s": round(sum(part["wall_s"] for part in parts), 3),
        **head,
        "result": overall_result([part["result"] for part in parts]),
        "results": Counter(part["result"] for part in parts),
        **{amount: sum(part[amount] for part in parts) for amount in ("rounds", "tokens")},
        "cost_usd": usage.cost_usd,
        "goals": parts,
        "timeline": [_in_lane(span, name) for name, span in spans],
    }


def _in_lane(span: Span, lane: str) -> Span:
    label = f"{span.lane}: {span.label}"
    return Span(lane=lane, label=label, kind=span.kind, start=span.start, end=span.end, failed=span.failed)
