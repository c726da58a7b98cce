"""Which of a wave's agents may go on, and what its status is while none is being started."""

from datetime import datetime
from itertools import islice

from goald.domain.base import Event, World
from goald.domain.lifecycle import STOPPED, WORKING, Status, require_transition
from goald.domain.providers import MET_ELSEWHERE
from goald.domain.waves import events
from goald.domain.waves.closure import describe, is_reviewed, obstacles
from goald.domain.waves.limits import executor_for, gave_up, overspent, spent_limit, tries_of
from goald.domain.waves.plan import STAGES, Stage, reaches
from goald.domain.waves.state import IN_HAND, REFUSALS_MAX, Part, Wave
from goald.text import one_line

OBSTACLES_SHOWN = 6
_REASONS: dict[events.Condition, events.DecisionKind] = {
    "merge": "conflict",
    "unproven": "unproven",
    "test-edits": "test-edits",
    "question": "question",
}


def move(
    wave: Wave, status: Status, reason: str | None = None, detail: str = "", until: datetime | None = None
) -> list[Event]:
    if (wave.status, wave.reason, wave.detail, wave.until) == (status, reason, detail, until):
        return []
    if wave.status in STOPPED and status in WORKING:
        return [events.StatusChanged("queued"), events.StatusChanged(status, reason, detail, until)]
    require_transition(wave.status, status)
    return [events.StatusChanged(status, reason, detail, until)]


def ready_parts(wave: Wave, stage: Stage) -> list[Part]:
    waiting = (part for part in wave.parts[stage].values() if part.state == "due" or part.state == "refused")
    return [part for part in waiting if _is_ready(wave, part)]


def _is_ready(wave: Wave, part: Part) -> bool:
    seat = wave.seats[part.agent]
    needed = (each for agent in wave.agent(part.agent).depends_on for each in wave.parts_of(agent))
    if seat.turn or any(each.state != "accepted" and reaches(STAGES, part.stage, each.stage) for each in needed):
        return False
    if any(each.state in IN_HAND for each in wave.parts_of(part.agent)):
        return False
    if part.state == "due":
        return True
    if seat.refusals >= REFUSALS_MAX:
        return False
    # Another try is futile until what it asked for has come, unless that waits for a later stage or for this agent.
    awaited = (wave.tasks[name] for name in seat.asked if wave.tasks[name].blocking)
    in_reach = (not t.assignee or reaches(STAGES, part.stage, wave.agent(t.assignee).stages[0]) for t in awaited)
    return not any(in_reach) or any(not wave.tasks[name].served for name in seat.tasks)


def show_status(wave: Wave, stage: Stage | None, world: World, now: datetime) -> list[Event]:
    busy = ("working",) if wave.trouble else ("working", "inspecting")
    if (stage and any(part.state in busy for part in wave.all_parts())) or wave.stop_requests:
        return move(wave, "running")
    if wave.step or any(attempt.agent == events.REVIEWER for attempt in wave.attempts.values()):
        return move(wave, "running" if wave.step and wave.step.kind == "merge" else "verifying")
    if wave.trouble:
        return move(wave, "needs-decision", "provider", f"goald could not go on: {wave.trouble}")
    held_up = [part.agent for part in ready_parts(wave, stage)] if stage else []
    if stage is None and not is_reviewed(wave) and (first := next(obstacles(wave), None)) and first.pending:
        held_up.append(events.REVIEWER)
    if held_up and (spent := spent_limit(wave, now) if stage else overspent(wave, now)):
        return move(wave, "needs-decision", "budget", f"The budget is spent: {spent}.")
    if limited := [agent for agent in held_up if not gave_up(wave, agent)]:
        return _wait_for_provider(wave, limited, world, now)
    if held_up:
        return move(wave, "needs-decision", "provider", gave_up(wave, held_up[0]))
    if any(task.due_at for task in wave.tasks.values()):
        return move(wave, "waiting", "coordination", "Resident agents have open tasks.")
    return _stop(wave)


def _wait_for_provider(wave: Wave, agents: list[str], world: World, now: datetime) -> list[Event]:
    until = min(time for agent in agents if isinstance(time := executor_for(wave, agent, world, now), datetime))
    spoiled = (tries.last for agent in agents if (tries := tries_of(wave, agent)).failures)
    failure = next((last.failure for last in spoiled if last and last.failure), None)
    return move(wave, "waiting", "provider", one_line(failure.message, 300) if failure else MET_ELSEWHERE, until)


def _stop(wave: Wave) -> list[Event]:
    found = list(islice((obstacle for obstacle in obstacles(wave) if not obstacle.pending), OBSTACLES_SHOWN))
    if not found:
        raise AssertionError(f"{wave.id} is open, with nothing in its way and nothing to do")
    # A sign-off is asked for only when nothing else stands in the way.
    found = [each for each in found if each.condition not in ("unproven", "test-edits")] or found
    worn_out = any(p.state == "refused" and wave.seats[p.agent].refusals >= REFUSALS_MAX for p in wave.all_parts())
    reason = _REASONS.get(found[0].condition, "rejections" if worn_out else "blocked")
    return move(wave, "needs-decision", reason, "\n".join(map(describe, found)))
