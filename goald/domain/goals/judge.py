"""The one place that says whether the evidence on a tree amounts to proof."""

from typing import Literal, NamedTuple

from goald.domain.contract import CommandCheck, Criterion, HostCheck, HumanCheck, VerifierCheck
from goald.domain.evidence import OUTCOME, Verdict
from goald.domain.goals.events import DecisionOpened
from goald.domain.goals.state import Goal

CriterionStatus = Literal["pass", "fail", "stale", "unknown"]


class Proved(NamedTuple):
    pass


class SendBack(NamedTuple):
    in_the_way: tuple[str, ...]  # Criteria, and kinds of finding.


class NeedsReview(NamedTuple):
    subjects: tuple[str, ...]


class NeedsOwner(NamedTuple):
    decisions: tuple[DecisionOpened, ...]


def criterion_status(goal: Goal, criterion: Criterion, tree: str | None) -> CriterionStatus:
    """What is known of a criterion on this tree."""
    if criterion.id in goal.approvals:
        return "pass" if goal.approvals[criterion.id] == tree else "stale"
    opinion, result = goal.opinions.get(criterion.id), goal.results.get(criterion.id)
    if result and result.tree != tree:
        return "stale"
    if result and not result.passed:
        return "fail"
    if result and isinstance(criterion.check, CommandCheck) and _rests_on_test_edits(goal):
        return "unknown"
    if opinion and goal.review:
        return "stale" if goal.review.tree != tree else "pass" if opinion.verdict == "proven" else "fail"
    return "pass" if result else "unknown"


def judge(goal: Goal, verdict: Verdict) -> Proved | SendBack | NeedsReview | NeedsOwner:
    """Cheap evidence comes first: no reviewer is paid, and no owner woken, for a tree that a check refuses."""
    if verdict.void:
        return SendBack(("moving-tree",))
    required = [c for c in goal.contract.criteria if c.essential and c.id not in goal.waived]
    passed = {result.criterion for result in verdict.results if result.passed}
    red = [c.id for c in required if isinstance(c.check, HostCheck) and c.id not in passed]
    if in_the_way := red + [finding.kind for finding in verdict.findings if finding.effect == "refuse"]:
        return SendBack(tuple(dict.fromkeys(in_the_way)))
    if (asks := [f for f in verdict.findings if f.effect == "ask"]) and not goal.is_approved("test-edits"):
        text = " ".join(finding.message for finding in asks)
        return NeedsOwner((DecisionOpened("test-edits", text, tree=verdict.tree, attachment=asks[0].private),))
    if goal.options.reviewer and (objection := _review(goal, verdict, required)):
        return objection
    if unsigned := [c for c in required if criterion_status(goal, c, verdict.tree) != "pass"]:
        return NeedsOwner(tuple(_sign_off(criterion, verdict.tree) for criterion in unsigned))
    if _rests_on_nothing(goal, verdict) and not _is_proven(goal, OUTCOME) and not goal.is_approved("unproven"):
        opinion = goal.opinions.get(OUTCOME)
        text = "Every check was green before any work, so their passing proves nothing. Accept only if you have seen "
        text += "that the goal is met." + (f" The reviewer could not prove it: {opinion.reason}" if opinion else "")
        return NeedsOwner((DecisionOpened("unproven", text, tree=verdict.tree),))
    return Proved()


def _review(goal: Goal, verdict: Verdict, required: list[Criterion]) -> SendBack | NeedsReview | None:
    strict = goal.contract.verification.mode == "strict"
    passed = {result.criterion for result in verdict.results if result.passed}
    subjects = [
        criterion.id
        for criterion in goal.contract.criteria
        if isinstance(criterion.check, VerifierCheck) or (strict and criterion.id in passed and not criterion.invariant)
    ]
    if _rests_on_nothing(goal, verdict):
        subjects.append(OUTCOME)
    if goal.review is None or goal.review.tree != verdict.tree or any(name not in goal.opinions for name in subjects):
        return NeedsReview(tuple(subjects))
    in_the_way = [c.id for c in required if c.id in subjects and not _is_proven(goal, c.id)]
    in_the_way += [finding.kind for finding in goal.review.findings if finding.effect == "refuse"]
    if OUTCOME in subjects and goal.opinions[OUTCOME].verdict == "contradicted":
        in_the_way.append(OUTCOME)
    return SendBack(tuple(dict.fromkeys(in_the_way))) if in_the_way else None


def _rests_on_test_edits(goal: Goal) -> bool:
    asks = goal.verdict is not None and any(finding.effect == "ask" for finding in goal.verdict.findings)
    return asks and not goal.is_approved("test-edits")


def _is_proven(goal: Goal, subject: str) -> bool:
    return goal.is_approved(subject) or (subject in goal.opinions and goal.opinions[subject].verdict == "proven")


def _rests_on_nothing(goal: Goal, verdict: Verdict) -> bool:
    judged = any(c.essential and not isinstance(c.check, HostCheck) for c in goal.contract.criteria)
    return not verdict.able_to_fail and not judged


def _sign_off(criterion: Criterion, tree: str) -> DecisionOpened:
    check = criterion.check
    ask = check.ask if isinstance(check, HumanCheck | VerifierCheck) else criterion.statement
    why = "" if isinstance(check, HumanCheck) else " (No reviewer is set for this goal, so it falls to you.)"
    return DecisionOpened("sign-off", f"{criterion.id}: {ask}{why}", (criterion.id,), tree)
