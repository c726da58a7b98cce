"""How each coordination event changes a wave. Only open tasks and the latest records are kept; the log has the rest."""

from datetime import datetime, timedelta

from goald.domain.base import HOST, OWNER, Event, folds
from goald.domain.goals.state import Cue
from goald.domain.waves import records
from goald.domain.waves.records import OPEN, QUESTIONS, TASK_KINDS, Posted
from goald.domain.waves.state import Seat, Task, Wave
from goald.text import one_line

RECENT_MAX = 50
STANDING_MAX = 20
INBOX_MAX = 20
ENDED_TASKS_MAX = 200
ACK_TIMEOUTS_TO_RESOLVE = 6


def touch(wave: Wave, agent: str, event: Event) -> Seat:
    seat = wave.seats[agent]
    seat.touched_at = event.at
    return seat


def grants_of(wave: Wave, seat: Seat) -> list[str]:
    return [path for name in seat.tasks for path in wave.tasks[name].record.grants]


def deliver_tasks(wave: Wave, seat: Seat, now: datetime) -> None:
    for name in seat.tasks:
        wave.tasks[name].served = True
        _set_deadline(wave, wave.tasks[name], now)


def _set_deadline(wave: Wave, task: Task, now: datetime) -> None:
    """Time runs only against an agent that is there to answer. One that will exit is held to its task then."""
    task.due_at = None
    if task.assignee and wave.seats[task.assignee].attempt and task.blocking and not task.escalated:
        timeout = timedelta(seconds=wave.terms.ack_timeout_s)
        if task.status == "open":
            task.due_at = now + timeout
        elif wave.is_resident(task.assignee):
            task.due_at = now + timeout * ACK_TIMEOUTS_TO_RESOLVE


def _keep(kept: list[Posted], record: Posted, count_max: int) -> None:
    kept.append(record)
    del kept[:-count_max]


@folds(Posted)
def _posted(wave: Wave, event: Posted) -> None:
    wave.records += 1
    _keep(wave.recent, event, RECENT_MAX)
    readers = event.targets
    if event.kind == "orchestrator-guidance" and not readers:
        _keep(wave.guidance, event, STANDING_MAX)
        readers = tuple(attempt.agent for attempt in wave.attempts.values())  # The others get it in their prompts.
    elif event.kind == "decision" and not readers:
        _keep(wave.agreed, event, STANDING_MAX)
    elif event.kind == "fact" and event.topic:
        wave.facts.setdefault(event.topic, {})[event.author] = event.summary
    for agent in readers:
        if agent in wave.seats and agent != event.assignee and event.author != HOST:
            seat = touch(wave, agent, event)
            _keep(seat.inbox, event, INBOX_MAX)
            if event.kind != "ack":
                seat.cue = Cue("coordination-action", f"{event.author}: {one_line(event.summary)}", event.seq)
    if event.kind in TASK_KINDS and event.status in OPEN:
        task = wave.tasks[records.record_id(event)] = Task(event, None, event.blocking, event.at)
        _assign(wave, task, event.assignee, event)
        if event.author in wave.seats:
            touch(wave, event.author, event).asked.append(task.id)


def _assign(wave: Wave, task: Task, assignee: str | None, event: Event) -> None:
    if task.assignee:
        touch(wave, task.assignee, event).tasks.remove(task.id)
    task.assignee = assignee
    if assignee:
        seat = touch(wave, assignee, event)
        seat.tasks.append(task.id)
        seat.grants += task.record.grants
        if (mailbox := wave.mailboxes.get(assignee)) and not mailbox.should_wake:
            seat.cue = None  # It has seen that, and would be woken for it again once this task is done.
    _set_deadline(wave, task, event.at)


@folds(records.TaskRouted)
def _routed(wave: Wave, event: records.TaskRouted) -> None:
    task = wave.tasks[event.task]
    task.tried += [task.assignee] if task.assignee and task.assignee not in task.tried else []
    task.status, task.served, task.escalated, task.updated_at = "open", False, "", event.at
    _assign(wave, task, event.assignee, event)


@folds(records.TaskEscalated)
def _escalated(wave: Wave, event: records.TaskEscalated) -> None:
    task = wave.tasks[event.task]
    task.escalated, task.due_at, task.updated_at = event.why, None, event.at


@folds(records.TaskChanged)
def _task_changed(wave: Wave, event: records.TaskChanged) -> None:
    task = wave.tasks[event.task]
    task.status, task.blocking, task.answer, task.updated_at = event.status, event.blocking, event.text, event.at
    if task.assignee:
        touch(wave, task.assignee, event)
    if event.status in OPEN:
        task.escalated = ""
        _set_deadline(wave, task, event.at)
        return
    assignee, record = task.assignee, task.record
    _assign(wave, task, None, event)
    task.assignee = assignee
    wave.ended_tasks[task.id] = wave.tasks.pop(task.id)
    if len(wave.ended_tasks) > ENDED_TASKS_MAX:
        del wave.ended_tasks[next(iter(wave.ended_tasks))]
    if record.author in wave.seats:
        _tell_author(wave, task, event)
    elif record.kind == "contradiction" and event.author == OWNER:
        for agent in filter(wave.seats.__contains__, record.targets):
            touch(wave, agent, event)
            for part in wave.parts_of(agent):
                if part.state == "refused":
                    part.state, part.rejudged, part.excused = "unjudged", True, True


def _tell_author(wave: Wave, task: Task, event: records.TaskChanged) -> None:
    record = task.record
    seat = touch(wave, record.author, event)
    seat.asked.remove(task.id)
    if event.author == record.author:
        return
    is_answer = record.kind in QUESTIONS
    reason = f"{task.id} is {event.status}. {one_line(event.text, 300)}".strip()
    seat.cue = Cue("feedback-answered" if is_answer else "coordination-action", reason, event.seq)
    seat.answered = [*seat.answered[1 - INBOX_MAX :], task.id]
    part = wave.present_part(record.author)
    if is_answer and event.text and part.state == "accepted" and seat.attempt is None:
        part.state, part.why = "due", f"Your question {task.id} has been answered."


@folds(records.TicketNoted)
def _ticket_noted(wave: Wave, event: records.TicketNoted) -> None:
    wave.tickets[event.ticket.id] = event.ticket
