"""How its lifecycle, and what its owner and its agent say, change a goal."""

from goald.domain.base import folds, opens
from goald.domain.contract import fingerprint
from goald.domain.evidence import OUTCOME
from goald.domain.goals import events
from goald.domain.goals.evolve_checks import abandon_verification, count_first_green, want_all_checks
from goald.domain.goals.state import Counters, Cue, Goal, decision_id, note_id
from goald.domain.lifecycle import FINAL, STOPPED, WORKING

NOTES_PER_TYPE_MAX = 12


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
        abandon_verification(goal)
        goal.verify_requested = goal.released = False
        goal.unpublished = event.seq
    if event.status in FINAL:
        goal.decisions.clear()
        goal.trees_seen.clear()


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
    abandon_verification(goal)
    goal.unjudged = False
    if goal.unchecked or not goal.between_turns:
        want_all_checks(goal)


@folds(events.OptionsChanged)
def _options_changed(goal: Goal, event: events.OptionsChanged) -> None:
    if event.options.agent and goal.options.agent is None:
        goal.session = None
        want_all_checks(goal)
    goal.options = event.options


@folds(events.BudgetChanged)
def _budget_changed(goal: Goal, event: events.BudgetChanged) -> None:
    goal.budget, goal.budget_warned = event.budget, False


@folds(events.BudgetWarned)
def _budget_warned(goal: Goal, event: events.BudgetWarned) -> None:
    goal.budget_warned = True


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
        want_all_checks(goal)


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
        count_first_green(goal, f"step {event.step}")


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
