"""How each event changes a goal."""

import re

from goald.domain.attempts import Handoff, retry_at
from goald.domain.base import folds, opens
from goald.domain.contract import fingerprint
from goald.domain.evidence import OUTCOME, Verdict
from goald.domain.goals import events
from goald.domain.goals.state import Counters, Cue, Goal, decision_id, note_id
from goald.domain.lifecycle import FINAL, STOPPED, WORKING

NOTES_PER_TYPE_MAX = 12
_NO_BLOCKER = frozenset({"", "none", "no", "n a", "na", "null", "nothing", "no blocker", "no blockers"})


@opens(events.GoalCreated)
def _created(event: events.GoalCreated) -> Goal:
    return Goal(
        stream=event.stream,
        id=event.id,
        project=event.project,
        created_at=event.at,
        first_seq=event.seq,
        parent=event.batch,
        workspace=event.workspace,
        source=event.source,
        locked=event.locked,
        options=event.options,
        additions=event.additions,
        budget=event.budget,
        status="draft" if event.draft else "queued",
    )


@folds(events.GoalAdmitted)
def _admitted(goal: Goal, event: events.GoalAdmitted) -> None:
    goal.bases, goal.has_turn = event.bases, True


@folds(events.CutOff)
def _cut_off(goal: Goal, event: events.CutOff) -> None:
    goal.cut_off = event.why


@folds(events.StatusChanged)
def _status_changed(goal: Goal, event: events.StatusChanged) -> None:
    goal.wall_s = goal.wall_s_at(event.at)
    goal.working_since = event.at if event.status in WORKING else None
    goal.status_since = event.at
    goal.status, goal.reason, goal.detail, goal.until = event.status, event.reason, event.detail, event.until
    if goal.parent and event.status not in ("queued", "running", "verifying"):
        goal.has_turn = False
    if event.status in STOPPED or event.status in FINAL:
        _abandon_verification(goal)
        goal.verify_requested = goal.released = False
        goal.unpublished = event.seq
    if event.status in FINAL:
        goal.decisions.clear()
        goal.trees_seen.clear()


def _abandon_verification(goal: Goal) -> None:
    if goal.verification:
        goal.unchecked, goal.verification = goal.verification.scope, None


def _want_all_checks(goal: Goal) -> None:
    goal.unchecked = "full" if goal.first else "first"
    goal.unjudged = False


@folds(events.GoalResumed)
def _resumed(goal: Goal, event: events.GoalResumed) -> None:
    goal.counters = Counters()
    goal.limited_until.clear()
    goal.cut_off, goal.released = "", True
    goal.wait = None
    goal.cue = Cue("resume-ready", "The owner resumed the goal.", event.seq)
    _start_over(goal)


def _start_over(goal: Goal) -> None:
    """Anything may have changed. An agent that goald does not start has its work checked when it next hands it in."""
    _abandon_verification(goal)
    goal.unjudged = False
    if goal.unchecked or not goal.between_turns:
        _want_all_checks(goal)


@folds(events.OptionsChanged)
def _options_changed(goal: Goal, event: events.OptionsChanged) -> None:
    if event.options.agent and goal.options.agent is None:
        goal.session = None
        _want_all_checks(goal)
    goal.options = event.options


@folds(events.BudgetChanged)
def _budget_changed(goal: Goal, event: events.BudgetChanged) -> None:
    goal.budget, goal.budget_warned = event.budget, False


@folds(events.BudgetWarned)
def _budget_warned(goal: Goal, event: events.BudgetWarned) -> None:
    goal.budget_warned = True


@folds(events.AttemptStarted)
def _attempt_started(goal: Goal, event: events.AttemptStarted) -> None:
    goal.attempts_started = event.number
    if event.role == "worker" and goal.options.resident:
        goal.resident = event
    else:
        goal.attempt = event
    if event.role == "worker":
        goal.wait = goal.reported = None
        goal.unjudged = False


@folds(events.AttemptStopRequested)
def _attempt_stop_requested(goal: Goal, event: events.AttemptStopRequested) -> None:
    goal.stop_requests[event.number] = event.why


@folds(events.AttemptEnded)
def _attempt_ended(goal: Goal, event: events.AttemptEnded) -> None:
    attempt = goal.running(event.number)
    if attempt is None:
        return
    stopping = goal.stop_requests.pop(event.number, None)
    cut_short = event.ending == "lost" or (event.ending == "stopped" and stopping != "budget")
    spoiled = event.failure is not None or cut_short or (attempt.role == "reviewer" and event.review is None)
    goal.usage += event.usage
    if spoiled and stopping is None:
        goal.counters.failures += 1
        if event.failure and event.failure.kind in ("usage-limit", "outage"):
            goal.limited_until[attempt.agent.provider] = retry_at(event.failure, goal.counters.failures, event.at)
    elif not spoiled:
        goal.counters.failures = 0
    if attempt.role == "reviewer" and event.review and stopping is None:
        goal.review = event.review
        goal.opinions = {opinion.subject: opinion for opinion in event.review.opinions}
    elif event.tree_moved or (attempt.role == "worker" and spoiled):
        _want_all_checks(goal)
    elif attempt.role == "worker" and not (attempt is goal.resident and goal.status in FINAL):
        goal.last_round = event
        charge_round(goal, event.handoff or goal.reported, attempt.step)
    goal.last_attempt = event
    if attempt is goal.resident:
        goal.resident = None
    else:
        goal.attempt = None


def charge_round(goal: Goal, handoff: Handoff | None, step: str | None = None) -> None:
    counters = goal.counters
    handed_off = handoff is not goal.reported  # A note on progress does not say that work remains.
    del goal.messages[: len(goal.messages_for_round())]
    goal.rounds += 1
    goal.handoff, goal.reported, goal.rework = handoff, None, False
    goal.claimed = handoff is not None and handoff.status == "complete"
    goal.step_handed_in = step if handoff is None or goal.claimed else None
    if goal.wait is None:
        counters.rounds_without_progress += 1
    counters.rounds_without_green += 1  # A wait counts here, or an agent could wait its whole budget away.
    blocker = _blocker_key(handoff)
    counters.blocker_repeats = counters.blocker_repeats + 1 if blocker == counters.blocker else 1
    counters.blocker = blocker
    _want_all_checks(goal)
    if handed_off and handoff and handoff.status == "active" and not goal.between_turns and not goal.verify_requested:
        goal.unchecked = "live"


def _blocker_key(handoff: Handoff | None) -> str:
    if handoff is None or handoff.status == "complete":
        return ""
    key = " ".join(re.findall(r"\w+", (handoff.blocker_key or handoff.blocker).casefold()))
    if key in _NO_BLOCKER:
        return "(not named)" if handoff.status == "blocked" else ""
    return key


@folds(events.VerifyRequested)
def _verify_requested(goal: Goal, event: events.VerifyRequested) -> None:
    goal.verify_requested = True
    goal.counters.voids = goal.counters.failures = 0
    if goal.verification is None or goal.verification.scope != "first":
        _want_all_checks(goal)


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
            _count_first_green(goal, result.criterion)
    green = sum(result.passed for result in verdict.results)
    untainted = all(finding.effect == "note" for finding in verdict.findings)
    if verdict.scope != "live" and untainted and green >= goal.best_green:
        goal.best_tree, goal.best_green = verdict.tree, green


def _count_first_green(goal: Goal, name: str) -> None:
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
            _count_first_green(goal, opinion.subject)
    if event.outcome == "refused":
        goal.cue = Cue("coordination-action", f"Not proved: {', '.join(event.criteria)}.", event.seq)
        counters.warned_of_test_edits = "test-edits" in event.criteria
        for name in event.criteria if goal.claimed else ():
            counters.rejections[name] = counters.rejections.get(name, 0) + 1
    goal.judged = event
    goal.unjudged = goal.claimed = goal.verify_requested = False
    goal.step_handed_in = None


@folds(events.DecisionOpened)
def _decision_opened(goal: Goal, event: events.DecisionOpened) -> None:
    goal.decisions[decision_id(event)] = event


@folds(events.DecisionClosed)
def _decision_closed(goal: Goal, event: events.DecisionClosed) -> None:
    decision = goal.decisions.pop(event.decision)
    if event.choice != "withdrawn":
        goal.released |= decision.blocking
        goal.cue = Cue("feedback-answered", f"The owner chose {event.choice} for {event.decision}.", event.seq)
    if decision.tree and event.choice == "accept":
        goal.approvals |= dict.fromkeys(decision.about or (decision.kind,), decision.tree)
        goal.unjudged = True
    elif decision.tree and event.choice == "reject":
        goal.rework = True
    elif decision.kind == "baseline" and event.choice == "accept":
        goal.waived += decision.about
    elif decision.on_disk and event.choice == "leave":
        goal.tolerated_on_disk.append(decision.on_disk)


@folds(events.ContractAmended)
def _amended(goal: Goal, event: events.ContractAmended) -> None:
    before, after = goal.contract, event.locked.contract
    kept = {criterion.id for criterion in set(before.criteria) & set(after.criteria)}
    if before.outcome == after.outcome:
        kept.add(OUTCOME)
    goal.results = {name: result for name, result in goal.results.items() if name in kept}
    goal.opinions = {name: opinion for name, opinion in goal.opinions.items() if name in kept}
    goal.approvals = {name: tree for name, tree in goal.approvals.items() if name in kept}
    goal.counters.rejections = {name: count for name, count in goal.counters.rejections.items() if name in kept}
    goal.waived = [name for name in goal.waived if name in kept]
    checks = {fingerprint(criterion.check) for criterion in after.criteria}
    goal.first_results = {check: result for check, result in goal.first_results.items() if check in checks}
    steps_kept = {step.id for step in set(before.plan) & set(after.plan)}
    goal.steps_done = [step for step in goal.steps_done if step in steps_kept]
    goal.tolerated_on_disk.append(goal.locked.lock)
    goal.earlier = goal.earlier[:-1] if event.reverts else [*goal.earlier, goal.locked]
    goal.locked = event.locked
    goal.generation += 1
    goal.cue = Cue("coordination-action", "The contract was amended.", event.seq)
    _start_over(goal)
    if goal.verify_requested:
        _want_all_checks(goal)


@folds(events.OwnerSteered)
def _steered(goal: Goal, event: events.OwnerSteered) -> None:
    goal.messages.append(event)
    is_an_answer = goal.cue is not None and goal.cue.signal == "feedback-answered" and goal.cue.seq == event.seq - 1
    goal.cue = Cue(
        "feedback-answered" if is_an_answer else "coordination-action", "The owner has a message.", event.seq
    )
    goal.wait = None


@folds(events.AgentReported)
def _reported(goal: Goal, event: events.AgentReported) -> None:
    goal.reported = event.handoff
    if goal.options.agent is None and event.handoff.status == "complete":
        goal.handoff, goal.reported, goal.claimed, goal.rework = event.handoff, None, True, False


@folds(events.StepChanged)
def _step_changed(goal: Goal, event: events.StepChanged) -> None:
    goal.steps_done = [step for step in goal.steps_done if step != event.step]
    if event.done:
        goal.steps_done.append(event.step)
        _count_first_green(goal, f"step {event.step}")


@folds(events.WaitDeclared)
def _wait_declared(goal: Goal, event: events.WaitDeclared) -> None:
    goal.wait = event


@folds(events.NoteAdded)
def _note_added(goal: Goal, event: events.NoteAdded) -> None:
    if event.retires:
        for kept in goal.notes.values():
            kept[:] = [note for note in kept if note_id(note) != event.retires]
    if event.status == "superseded" or (event.retires and event.status in ("done", "closed")):
        return
    notes = goal.notes.get(event.note_type) or goal.notes.setdefault(event.note_type, [])
    notes.append(event)
    if len(notes) > NOTES_PER_TYPE_MAX and event.note_type != "user_constraint":
        del notes[0]


@folds(events.WorkPublished)
def _published(goal: Goal, event: events.WorkPublished) -> None:
    goal.published = event
    if goal.unpublished == event.stop:
        goal.unpublished = 0
