"""How each event changes a wave's work."""

from collections.abc import Iterable

from msgspec.structs import replace

from goald.domain.attempts import retry_at
from goald.domain.base import Event, folds, opens
from goald.domain.goals.state import Cue
from goald.domain.lifecycle import FINAL, STOPPED, WORKING
from goald.domain.signals import WHOLE
from goald.domain.waves import events
from goald.domain.waves.evolve_records import deliver_tasks, grants_of, touch
from goald.domain.waves.plan import CLOSURE_STAGES, STAGES
from goald.domain.waves.state import Part, Run, Seat, Turn, Wave

RUNS_KEPT = 20
_TREE_CHANGED = "An earlier stage has changed the work since you last saw it."


@opens(events.WaveCreated)
def _created(event: events.WaveCreated) -> Wave:
    plan = event.plan
    parts = {stage: {agent.id: Part(agent.id, stage) for agent in plan.agents_in(stage)} for stage in STAGES}
    return Wave(
        stream=event.stream,
        id=event.id,
        project=event.project,
        created_at=event.at,
        first_seq=event.seq,
        source=event.source,
        plan=plan,
        lock=event.lock,
        contract=event.contract,
        terms=event.terms,
        budget=event.budget,
        after=event.after,
        replaces=event.replaces,
        seats={agent.id: Seat(position, event.at) for position, agent in enumerate(plan.agents)},
        parts={stage: agents for stage, agents in parts.items() if agents},
    )


@folds(events.WaveAdmitted)
def _admitted(wave: Wave, event: events.WaveAdmitted) -> None:
    wave.base = wave.head = event.base


@folds(events.StatusChanged)
def _status_changed(wave: Wave, event: events.StatusChanged) -> None:
    if event.status in STOPPED or event.status in FINAL:
        wave.step = None
        branches = wave.published.branches if wave.published else {}
        is_published = event.status == "done" and WHOLE in branches and branches[WHOLE][1] == wave.head
        if event.status != wave.status and not is_published:
            wave.unpublished = event.seq
    if event.status in FINAL:
        wave.decisions.clear()
    wave.wall_s = wave.wall_s_at(event.at)
    wave.working_since = event.at if event.status in WORKING else None
    wave.status_since = event.at
    wave.status, wave.reason, wave.detail, wave.until = event.status, event.reason, event.detail, event.until


def reopen(wave: Wave, part: Part, why: str, event: Event) -> None:
    seat = touch(wave, part.agent, event)
    if part.state == "conflict":
        seat.unmerged = None  # It begins again from the wave's work. Its own commit stays under its ref.
    part.state, part.why = "due", why


def invalidate(wave: Wave, parts: Iterable[Part], why: str, event: Event) -> None:
    for part in parts:
        if part.state in ("working", "inspecting"):
            part.outdated = True
        elif part.state != "due" and part.state != "refused":
            reopen(wave, part, why, event)


@folds(events.Reopened)
def _reopened(wave: Wave, event: events.Reopened) -> None:
    reopen(wave, wave.parts[event.stage][event.agent], event.why, event)


@folds(events.AttemptStarted)
def _attempt_started(wave: Wave, event: events.AttemptStarted) -> None:
    wave.attempts_started = event.number
    wave.attempts[event.number] = event
    if event.agent == events.REVIEWER:
        return
    seat, part = touch(wave, event.agent, event), wave.parts[event.stage][event.agent]
    seat.attempt, seat.cue, seat.grants = event, None, grants_of(wave, seat)
    seat.runs = [*seat.runs[1 - RUNS_KEPT :], Run(event)]
    part.state, part.outdated = "working", False
    deliver_tasks(wave, seat, event.at)


@folds(events.Woken)
def _woken(wave: Wave, event: events.Woken) -> None:
    seat, part = touch(wave, event.agent, event), wave.present_part(event.agent)
    reason = f"Sent back: {part.faults[0].text}" if part.faults else part.why or "You have work again."
    seat.cue = Cue("coordination-action" if part.state == "refused" else "resume-ready", reason, event.seq)
    part.state, part.outdated = "working", False


@folds(events.AttemptStopRequested)
def _attempt_stop_requested(wave: Wave, event: events.AttemptStopRequested) -> None:
    wave.stop_requests[event.number] = event.why


@folds(events.AttemptEnded)
def _attempt_ended(wave: Wave, event: events.AttemptEnded) -> None:
    attempt = wave.attempts.pop(event.number, None)
    if attempt is None:
        return
    stopping = wave.stop_requests.pop(event.number, None)
    is_review = attempt.agent == events.REVIEWER
    spoiled = event.failure is not None or event.ending in ("lost", "stopped") or (is_review and not event.review)
    tries = wave.review_tries if is_review else wave.seats[attempt.agent].tries
    wave.usage += event.usage
    if not spoiled:
        tries.failures = 0
    elif stopping is None:
        tries.failures, tries.last = tries.failures + 1, event
        if event.failure and event.failure.kind in ("usage-limit", "outage"):
            wave.limited_until[attempt.executor.provider] = retry_at(event.failure, tries.failures, event.at)
    if is_review:
        wave.review = event.review if attempt.head == wave.head else None
        return
    seat, part = touch(wave, attempt.agent, event), wave.parts[attempt.stage][attempt.agent]
    seat.attempt, run = None, seat.runs[-1]
    run.ended_at, run.tokens = event.at, event.usage.tokens
    run.outcome = event.failure.kind if event.failure else event.ending
    for name in seat.tasks:
        wave.tasks[name].due_at = None
    if part.state == "working" and wave.status != "done":
        _hand_in(wave, seat, Turn(event.seq, event.at, attempt, event.account, event.exit_code, spoiled), not spoiled)


@folds(events.Claimed)
def _claimed(wave: Wave, event: events.Claimed) -> None:
    seat = touch(wave, event.agent, event)
    if attempt := seat.attempt:
        earlier = seat.turn.account if seat.turn else wave.parts[attempt.stage][event.agent].account
        turn = Turn(event.seq, event.at, attempt, event.account or earlier or events.Account())
        seat.cue = None
        _hand_in(wave, seat, turn, event.account is not None)


def _hand_in(wave: Wave, seat: Seat, turn: Turn, charged: bool) -> None:
    part = wave.parts[turn.attempt.stage][turn.attempt.agent]
    part.outdated |= part.state == "due"  # A resident agent cannot claim its way past a rerun.
    seat.turn, part.state = turn, "inspecting"
    seat.rounds += charged
    wave.rounds += charged
    if wave.step and wave.step.agent == turn.attempt.agent:
        wave.step = None  # What was being merged is no longer its latest work.


@folds(events.Inspected)
def _inspected(wave: Wave, event: events.Inspected) -> None:
    seat = touch(wave, event.agent, event)
    turn = seat.turn
    if turn is None or turn.seq != event.turn:
        return
    part, work = wave.parts[turn.attempt.stage][event.agent], event.work
    seat.turn, seat.grants = None, grants_of(wave, seat)
    if work:
        seat.unmerged = replace(work, carried=(seat.unmerged.carried if seat.unmerged else {}) | work.carried)
        seat.inspected = turn.attempt.number, work
        seat.commit = work.commit if work.changed else seat.commit
        seat.runs[-1].envelope = work.envelope
    if wave.status in FINAL:
        wave.unpublished = event.seq
    if turn.spoiled or work is None:
        part.state = "due"
    elif part.outdated:
        part.state, part.why, part.faults = "due", part.why or _TREE_CHANGED, ()
    else:
        part.state, part.account, part.work, part.why = "unjudged", turn.account, work, ""
        part.rejudged = part.excused = False


@folds(events.Judged)
def _judged(wave: Wave, event: events.Judged) -> None:
    seat, part = touch(wave, event.agent, event), wave.parts[event.stage][event.agent]
    part.faults = event.faults
    part.state = "refused" if event.faults else "unmerged" if seat.unmerged else "accepted"
    seat.refusals += bool(event.faults) and (event.merged or not part.rejudged)
    if event.merged:
        wave.verified = wave.review = wave.audit = None
        if event.stage not in CLOSURE_STAGES:
            wave.interim, wave.left_unmended = None, True


@folds(events.StepStarted)
def _step_started(wave: Wave, event: events.StepStarted) -> None:
    wave.step = event


@folds(events.Merged)
def _merged(wave: Wave, event: events.Merged) -> None:
    seat = touch(wave, event.agent, event)
    wave.step = None
    part = next((part for part in wave.parts_of(event.agent) if part.state == "unmerged"), None)
    if part is None or seat.unmerged is None:
        return
    if event.conflicts:
        text = f"its commit {seat.unmerged.commit[:12]} conflicts with the merged work in {', '.join(event.conflicts)}"
        part.state, part.faults = "conflict", (events.Fault("merge", text),)
        return
    carried = {path: blob for path, blob in (wave.carried | seat.unmerged.carried).items() if blob}
    part.state, seat.unmerged = "accepted", None
    if (event.commit, carried) != (wave.head, wave.carried):
        if part.stage not in CLOSURE_STAGES and event.commit != wave.head:
            wave.interim, wave.left_unmended = None, False
        wave.head, wave.carried, wave.revision = event.commit, carried, wave.revision + 1
        wave.review = wave.audit = None
        # The implementers' work follows from the design, and is not made void by an addition to it.
        judges = wave.parts_after("implementation" if part.stage == "design" else part.stage)
        invalidate(wave, judges, _TREE_CHANGED, event)


@folds(events.Verified)
def _verified(wave: Wave, event: events.Verified) -> None:
    wave.step, wave.verdict, wave.verified = None, event.verdict, wave.revision
    if event.verdict.scope == "first":
        wave.first = event.verdict
    elif event.verdict.scope == "live":
        wave.interim = event.verdict


@folds(events.Audited)
def _audited(wave: Wave, event: events.Audited) -> None:
    wave.step, wave.audit = None, event


@folds(events.HostFailed)
def _host_failed(wave: Wave, event: events.HostFailed) -> None:
    wave.step, wave.trouble = None, event.detail


@folds(events.WorkPublished)
def _published(wave: Wave, event: events.WorkPublished) -> None:
    wave.published = event
    if wave.unpublished <= event.upto:
        wave.unpublished = 0


@folds(events.Tidied)
def _tidied(wave: Wave, event: events.Tidied) -> None:
    wave.tidied = True
