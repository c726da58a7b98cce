"""The report as data. It is what `report --json` prints, and every other form is rendered from it alone.

A goal's report is its status with more keys. That of a batch or a project holds those of its goals.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from goald.domain.attempts import Usage
from goald.domain.contract import Criterion, fingerprint
from goald.domain.goals.state import Goal
from goald.projections.report.grading import Doubt, describe_check, is_flaky, overall_result, result_of, tier_of
from goald.projections.report.history import History, Run, Span
from goald.projections.status import describe_tests, findings_of, goal_view
from goald.projections.views import CriterionView

Report = dict[str, Any]
NO_CHANGES: Report = {"files": [], "patch": None, "patch_is_cut": False}
_OPEN_NOTES = ("risk", "failure", "next_action")


def goal_report(goal: Goal, history: History, now: datetime, tree_now: str | None = None) -> Report:
    view = goal_view(goal, tree_now)
    runs: dict[str, list[Run]] = {}
    for run in history.runs:
        runs.setdefault(run.criterion, []).append(run)
    pairs = zip(goal.contract.criteria, view["criteria"], strict=True)
    criteria = [_evidence(goal, criterion, shown, runs.get(criterion.id, [])) for criterion, shown in pairs]
    gained = any(each["verified"] and each["first"] != "pass" and not each["invariant"] for each in criteria)
    all_hold = all(each["status"] == "pass" for each in criteria)
    standing = {(finding["kind"], finding["message"]) for finding in view["findings"]}
    notes = (note for kind in _OPEN_NOTES for note in goal.notes.get(kind, ()) if note.status not in ("done", "closed"))
    return {
        **view,
        **NO_CHANGES,
        "result": result_of(goal.status, goal.reason, all_hold=all_hold, gained=gained),
        "wall_s": round(goal.wall_s_at(now), 3),
        "working_since": None,
        "criteria": criteria,
        "history": history.rounds,
        "timeline": list(history.spans.values()),
        "earlier_findings": [noticed for key, noticed in history.noticed.items() if key not in standing],
        "amendments": [each for each in history.interventions if each.kind == "amendment"],
        "interventions": [each for each in history.interventions if each.kind != "amendment"],
        "assumptions": [each.text for each in goal.contract.assumptions if each.status == "assumed"],
        "open_notes": [{"type": note.note_type, "text": note.text} for note in notes],
    }


def _evidence(goal: Goal, criterion: Criterion, view: CriterionView, runs: list[Run]) -> Report:
    first, opinion = goal.first_results.get(fingerprint(criterion.check)), goal.opinions.get(criterion.id)
    doubt = _doubt(goal, view)
    verified = view["status"] == "pass" and doubt is None
    return {
        **view,
        "check": describe_check(criterion.check),
        "verified": verified,
        "tier": tier_of(criterion.check, bool(view["tests"])) if verified else None,
        "not_run": doubt.label if doubt else None,
        "why_not": doubt.why if doubt else "",
        "detail": _relative(goal, view["detail"]),
        "first_detail": _relative(goal, first.detail if first else ""),
        "first_tests": describe_tests(first.tests if first else None),
        "quotes": opinion.quotes if opinion else (),
        "runs": runs,
        "flaky": is_flaky(runs),
    }


def _relative(goal: Goal, output: str) -> str:
    """A report is passed around, and the workspace's place means nothing to its readers."""
    return output.replace(f"{goal.workspace}/", "")


def _doubt(goal: Goal, view: CriterionView) -> Doubt | None:
    if view["status"] == "unknown":
        whose = {"human": "You have not signed it off.", "verifier": "No reviewer has judged it."}
        return Doubt("no_fetch", whose.get(view["kind"], "Its check has not run."))
    if view["status"] == "stale":
        return Doubt("irrelevant_fetch", "The files have changed since it was last checked.")
    if view["status"] == "fail" or view["by"] == "owner":
        return None
    findings, reviewed = findings_of(goal), goal.review.findings if goal.review else ()
    for finding in findings:
        if finding.effect == "refuse" and (finding.kind in ("protected", "holdout") or finding in reviewed):
            return Doubt("checker_overfit", f"It passes, but on work that was refused ({finding.kind}).")
    asked_about = any(f.effect == "ask" and f.message.startswith(f"{view['id']}: ") for f in findings)
    if asked_about and not goal.is_approved("test-edits"):
        return Doubt("checker_overfit", "It passes only with edits to its tests or their set-up.")
    cannot_fail = goal.verdict is not None and goal.verdict.scope != "live" and not goal.verdict.able_to_fail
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
