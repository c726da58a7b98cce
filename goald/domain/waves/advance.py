"""What a wave does next. It is asked after every event and at every wake-up, until it has nothing to add."""

from datetime import datetime

from msgspec.structs import replace

from goald.domain.base import HOST, Event, World
from goald.domain.evidence import Verdict
from goald.domain.goals.state import RESIDENT_GRACE
from goald.domain.lifecycle import FINAL, GIVEN_UP, STOPPED
from goald.domain.signals import refresh
from goald.domain.waves import events, judge
from goald.domain.waves.blame import faults_on_merged_tree
from goald.domain.waves.closure import is_reviewed, obstacles
from goald.domain.waves.evolve_owner import parts_to_rerun
from goald.domain.waves.limits import executor_for, gave_up, overspent, rounds_max
from goald.domain.waves.plan import CLOSURE_STAGES, Stage
from goald.domain.waves.queue import update_queue
from goald.domain.waves.records import Posted, TaskChanged
from goald.domain.waves.routing import chase_tasks
from goald.domain.waves.signalling import changed_signals
from goald.domain.waves.state import IN_HAND, Part, Wave
from goald.domain.waves.stops import move, ready_parts, show_status


def advance(wave: Wave, world: World, now: datetime) -> list[Event]:
    return (
        _stop_attempts(wave, now)
        or _advance_work(wave, world, now)
        or update_queue(wave)
        or refresh(wave, changed_signals(wave, now), now)
        or _call_next_in_lane(wave, world)
    )


def _stop_attempts(wave: Wave, now: datetime) -> list[Event]:
    """A resident agent idles through a wait for the owner, and has a moment to leave on the terminal signal."""
    spent = overspent(wave, now) is not None
    if not spent and wave.status != "paused" and wave.status not in FINAL:
        return []
    lingers = wave.status in FINAL and now < wave.status_since + RESIDENT_GRACE
    return [
        events.AttemptStopRequested(number, "budget" if spent else "owner")
        for number, attempt in wave.attempts.items()
        if number not in wave.stop_requests and not (lingers and wave.is_resident(attempt.agent))
    ]


def _advance_work(wave: Wave, world: World, now: datetime) -> list[Event]:
    if wave.status in FINAL or wave.status == "paused":
        return []
    if wave.head is None:
        return _await_lane(wave, world)
    if due := _apply_rerun(wave) or chase_tasks(wave, now):
        return due
    stage = wave.stage
    if wave.trouble:
        due = []
    elif wave.first is None:
        due = _begin(wave, "first")
    elif stage:
        due = _judge(wave) or _merge(wave) or _run_stage(wave, stage, world, now)
    else:
        due = _finish(wave, world, now)
    return due or show_status(wave, stage, world, now)


def _await_lane(wave: Wave, world: World) -> list[Event]:
    earlier = world.get(wave.after or "", Wave)
    if earlier.status == "done" and earlier.head:
        return [events.WaveAdmitted(earlier.head)]
    if earlier.status in GIVEN_UP:
        return move(wave, "failed", "lane", f"{earlier.id}, which comes before it in its lane, is {earlier.status}.")
    if earlier.status in STOPPED:
        return move(wave, "needs-decision", "blocked", f"It starts when {earlier.id} has closed, which has stopped.")
    return move(wave, "queued") if wave.status != "queued" else []


def _call_next_in_lane(wave: Wave, world: World) -> list[Event]:
    for later in world.unfinished(Wave):
        is_next = later.after == wave.stream and later.head is None and later.status in ("queued", "needs-decision")
        if is_next and (due := _await_lane(later, world)):
            return [replace(event, stream=later.stream) for event in due]
    return []


def _begin(wave: Wave, kind: events.StepKind) -> list[Event]:
    return [] if wave.step else [events.StepStarted(kind)]


def _apply_rerun(wave: Wave) -> list[Event]:
    """It waits until its agents have handed in what they are doing, so that no work is lost."""
    busy = ("working",) if wave.trouble else IN_HAND
    for name, rerun in wave.reruns.items():
        if wave.step is None and all(part.state not in busy for part in parts_to_rerun(wave, rerun)):
            return [events.RerunEnded(name, applied=True)]
    return []


def _judge(wave: Wave) -> list[Event]:
    part = next((part for part in wave.all_parts() if part.state == "unjudged"), None)
    if part is None:
        return []
    faults = judge.faults_of(wave, part)
    found = [f"{part.agent}: {fault.text}" for fault in faults if fault.condition == "contradiction"]
    held = [task for task in wave.tasks.values() if task.record.kind == "contradiction" and not task.record.topic]
    held = [task for task in held if task.record.targets == (part.agent,)]
    # One that someone else has raised takes an attempt that knew of it.
    settled = [task for task in held if task.record.summary not in found and (task.served or not task.assignee)]
    known = {task.record.summary for task in held}
    return [
        events.Judged(part.agent, part.stage, faults),
        *(TaskChanged(task.id, HOST, "resolved", "A later attempt is consistent.") for task in settled),
        *(Posted("contradiction", HOST, text, targets=(part.agent,)) for text in found if text not in known),
    ]


def _merge(wave: Wave) -> list[Event]:
    part = None if wave.step else next((part for part in wave.all_parts() if part.state == "unmerged"), None)
    work = wave.seats[part.agent].unmerged if part else None
    if part is None or work is None or wave.head is None:
        return []
    if work.onto == wave.head:
        return [events.Merged(part.agent, work.commit)]
    if work.onto == work.commit:
        return [events.Merged(part.agent, wave.head)]
    return [events.StepStarted("merge", part.agent)]


def _run_stage(wave: Wave, stage: Stage, world: World, now: datetime) -> list[Event]:
    if stage in CLOSURE_STAGES and "implementation" in wave.parts and wave.contract.criteria:
        if wave.interim is None:
            return _begin(wave, "live")
        if sent_back := _send_back(wave, wave.interim):
            return sent_back
    ready = ready_parts(wave, stage)
    if not ready or overspent(wave, now):
        return []
    at_work = sum(part.state == "working" for part in wave.all_parts())
    room = min(rounds_max(wave) - wave.rounds, wave.terms.parallel or len(wave.seats)) - at_work
    started: list[Event] = []
    for part in ready:
        if len(started) < room:
            number = wave.attempts_started + 1 + sum(isinstance(event, events.AttemptStarted) for event in started)
            started += _set_to_work(wave, part, number, world, now)
    return started


def _set_to_work(wave: Wave, part: Part, number: int, world: World, now: datetime) -> list[Event]:
    attempt = wave.seats[part.agent].attempt
    if attempt is None:
        return _start(wave, part.agent, part.stage, number, world, now)
    if attempt.number in wave.stop_requests:
        return []
    # A resident agent's workspace stays as it is, so one that needs the others' newer work must start afresh.
    needs_head = part.stage != "implementation" or any(fault.condition in ("merge", "checks") for fault in part.faults)
    if attempt.stage != part.stage or (needs_head and attempt.head != wave.head):
        return [events.AttemptStopRequested(attempt.number, "owner")]
    return [events.Woken(part.agent)]


def _start(wave: Wave, agent: str, stage: Stage, number: int, world: World, now: datetime) -> list[Event]:
    executor = executor_for(wave, agent, world, now)
    if isinstance(executor, datetime) or gave_up(wave, agent) or wave.head is None:
        return []
    rounds = wave.seats[agent].rounds if agent in wave.seats else 0
    return [events.AttemptStarted(number, agent, stage, executor, rounds + 1, wave.head)]


def _send_back(wave: Wave, verdict: Verdict) -> list[Event]:
    return [
        events.Judged(agent, wave.agent(agent).stage_to_mend, tuple(faults), merged=True)
        for agent, faults in faults_on_merged_tree(wave, verdict).items()
    ]


def _finish(wave: Wave, world: World, now: datetime) -> list[Event]:
    """Every stage has passed. The wave closes only in the very commit that records a look at its files."""
    if wave.step or any(attempt.agent == events.REVIEWER for attempt in wave.attempts.values()):
        return []
    if wave.contract.criteria:
        if wave.proof is None:
            return _begin(wave, "full")
        if due := _hold_verdicts_against_checks(wave) or _send_back(wave, wave.proof):
            return due
    first = next(obstacles(wave), None)
    if first and first.pending and not is_reviewed(wave):
        number = wave.attempts_started + 1
        return [] if overspent(wave, now) else _start(wave, events.REVIEWER, "cont-qa", number, world, now)
    if wave.audit is None or (first is None and wave.audit.at != now):
        return _begin(wave, "audit")
    return [] if first else move(wave, "verifying") or move(wave, "done")


def _hold_verdicts_against_checks(wave: Wave) -> list[Event]:
    red = next((result for result in wave.proof.results if not result.passed), None) if wave.proof else None
    held = [task for task in wave.tasks.values() if task.record.author == HOST and task.record.topic == "checks"]
    if red is None:
        return [TaskChanged(task.id, HOST, "resolved", "The checks now pass.") for task in held]
    claims: dict[Stage, str] = {"integration": "it recommends closure", "cont-qa": "its verdict is PASS"}
    failure = f"{judge.command_of(wave, red.criterion)} fails on the merged tree"
    return [
        Posted("contradiction", HOST, f"{agent}: {claim}, but {failure}", targets=(agent,), topic="checks")
        for stage, claim in claims.items()
        for agent in wave.parts.get(stage, ())
        if not held
    ]
