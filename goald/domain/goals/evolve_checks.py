"""How verifications and their judgement change a goal."""

from goald.domain.base import folds
from goald.domain.evidence import Verdict
from goald.domain.goals import events
from goald.domain.goals.state import Cue, Goal


def abandon_verification(goal: Goal) -> None:
    if goal.verification:
        goal.unchecked, goal.verification = goal.verification.scope, None


def want_all_checks(goal: Goal) -> None:
    goal.unchecked = "full" if goal.first else "first"
    goal.unjudged = False


@folds(events.VerifyRequested)
def _verify_requested(goal: Goal, event: events.VerifyRequested) -> None:
    goal.verify_requested = True
    goal.counters.voids = goal.counters.failures = 0
    if goal.verification is None or goal.verification.scope != "first":
        want_all_checks(goal)


@folds(events.VerificationStarted)
def _verification_started(goal: Goal, event: events.VerificationStarted) -> None:
    goal.verifications_started, goal.verification = event.number, event
    goal.unchecked, goal.unjudged = None, False


@folds(events.Verified)
def _verified(goal: Goal, event: events.Verified) -> None:
    if goal.verification is None or goal.verification.number != event.number:
        return
    verdict, goal.verification = event.verdict, None
    goal.first_results |= {result.check: result for result in verdict.first_results}
    goal.counters.voids = goal.counters.voids + 1 if verdict.void else 0
    if verdict.scope == "first":
        goal.first = verdict
        goal.first_results |= {result.check: result for result in verdict.results}
        goal.unchecked = "full" if goal.verify_requested else None
    goal.verdict = verdict
    goal.unjudged = verdict.scope == "full"
    if verdict.tree != goal.tree or verdict.void:
        goal.review, goal.opinions = None, {}
    goal.tree = verdict.tree
    if verdict.tree not in goal.trees_seen:
        goal.trees_seen.add(verdict.tree)
        goal.counters.rounds_without_progress = 0
    if verdict.void:
        goal.results.clear()
    else:
        _take_results(goal, verdict)


def _take_results(goal: Goal, verdict: Verdict) -> None:
    for result in verdict.results:
        goal.results[result.criterion] = result
        tests_passed = result.tests.passed if result.tests else 0
        if tests_passed > goal.tests_passed_max.get(result.criterion, 0):
            goal.tests_passed_max[result.criterion] = tests_passed
            _count_green(goal)
        if result.passed:
            goal.counters.rejections.pop(result.criterion, None)
            count_first_green(goal, result.criterion)
    green = sum(result.passed for result in verdict.results)
    untainted = all(finding.effect == "note" for finding in verdict.findings)
    if verdict.scope != "live" and untainted and green >= goal.best_green:
        goal.best_tree, goal.best_green = verdict.tree, green


def count_first_green(goal: Goal, name: str) -> None:
    """Only the first time counts, or a criterion that flaps would keep a dead loop alive."""
    if name not in goal.ever_green:
        goal.ever_green.add(name)
        _count_green(goal)


def _count_green(goal: Goal) -> None:
    goal.counters.rounds_without_progress = goal.counters.rounds_without_green = 0


@folds(events.Judged)
def _judged(goal: Goal, event: events.Judged) -> None:
    counters = goal.counters
    for opinion in goal.opinions.values():
        if opinion.verdict == "proven" and opinion.subject not in event.criteria:
            counters.rejections.pop(opinion.subject, None)
            count_first_green(goal, opinion.subject)
    if event.outcome == "refused":
        goal.cue = Cue("coordination-action", f"Not proved: {', '.join(event.criteria)}.", event.seq)
        counters.warned_of_test_edits = "test-edits" in event.criteria
        for name in event.criteria if goal.claimed else ():
            counters.rejections[name] = counters.rejections.get(name, 0) + 1
    goal.judged = event
    goal.unjudged = goal.claimed = goal.verify_requested = False
    goal.step_handed_in = None
