"""The board, the shared summary, the ledger and the inboxes. Each is bounded, however many records there are."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from goald.domain.base import OWNER
from goald.domain.waves.closure import describe, obstacles
from goald.domain.waves.coordination import DETAIL_CHARS_MAX, SUMMARY_CHARS_MAX
from goald.domain.waves.records import Posted, record_id
from goald.domain.waves.state import Task, Wave
from goald.projections.prompt import bullets, quoted
from goald.projections.status import iso
from goald.projections.waves.views import BoardView, RecordView, TaskView
from goald.text import clip, clip_start, one_line

TASKS_SHOWN_MAX = 50
LINES_MAX = 20
OUTPUT_CHARS_MAX = 6000

_short = lru_cache(maxsize=256)(one_line)  # Each signal shows much the same records again.


def record_view(record: Posted) -> RecordView:
    return RecordView(
        id=record_id(record),
        kind=record.kind,
        author=record.author,
        summary=record.summary,
        detail=record.detail,
        targets=list(record.targets),
        priority=record.priority,
        artifacts=list(record.artifacts),
        depends_on=list(record.depends_on),
        at=record.at.isoformat(),
    )


def task_view(task: Task) -> TaskView:
    return TaskView(
        **record_view(task.record),
        status=task.status,
        assignee=task.assignee,
        blocking=task.blocking,
        grants=list(task.record.grants),
        due_at=iso(task.due_at),
        escalated=task.escalated,
        answer=task.answer,
    )


def open_tasks(wave: Wave) -> list[TaskView]:
    return list(map(task_view, islice(wave.tasks.values(), TASKS_SHOWN_MAX)))


def board_view(wave: Wave) -> BoardView:
    records = list(map(record_view, wave.recent))
    return BoardView(wave=wave.id, total=wave.records, records=records, tasks=open_tasks(wave), text=board_text(wave))


def sections(parts: dict[str, str]) -> str:
    return "\n\n".join(f"## {title}\n{text}" for title, text in parts.items() if text)


def _line(record: Posted, chars_max: int = 200) -> str:
    to = f" to {', '.join(record.targets[:5])}" if record.targets else ""
    urgency = "" if record.priority == "normal" else f" ({record.priority})"
    return f"{record_id(record)} {record.kind}{urgency} from {record.author}{to}: {_short(record.summary, chars_max)}"


def _in_full(record: Posted) -> str:
    """The owner's words are never cut."""
    files = f" Files: {one_line(', '.join(record.artifacts), 400)}" if record.artifacts else ""
    summary_max, detail_max = (SUMMARY_CHARS_MAX, DETAIL_CHARS_MAX) if record.author == OWNER else (1000, 1500)
    return (
        _line(record, summary_max) + files + (f"\n{quoted(clip(record.detail, detail_max))}" if record.detail else "")
    )


def _some(lines: Iterable[str], total: int) -> str:
    more = [f"and {total - LINES_MAX:,} more"] if total > LINES_MAX else []
    return bullets((*islice(lines, LINES_MAX), *more))


def board_text(wave: Wave) -> str:
    tasks = (
        f"{_line(task.record)} [{task.status}, for {task.assignee or 'the owner'}]" for task in wave.tasks.values()
    )
    parts = {
        "Open tasks": _some(tasks, len(wave.tasks)),
        f"The latest {len(wave.recent)} of {wave.records:,} records": bullets(map(_line, wave.recent)),
    }
    return f"# Board of {wave.id}\n\n{sections(parts) or 'Nothing has been posted.'}\n"


def summary_text(wave: Wave) -> str:
    facts = (
        f"{one_line(topic)}: " + "; ".join(f"{one_line(text)} ({author})" for author, text in islice(said.items(), 3))
        for topic, said in reversed(wave.facts.items())
    )
    inbound = (
        t for t in wave.tickets.values() if t.status == "open" and t.is_inbound(wave.plan.lane, wave.plan.number)
    )
    wrong = (describe(obstacle) for obstacle in islice(obstacles(wave), LINES_MAX) if not obstacle.pending)
    parts = {
        "In the way of closure": bullets(one_line(line, 400) for line in wrong),
        "From the owner": bullets(map(_in_full, wave.guidance)),
        "Decisions": bullets(_line(record, 2000) for record in wave.agreed),
        "Facts": _some(facts, len(wave.facts)),
        "What other lanes need": bullets(f"{t.id}: {one_line(t.summary, 400)}" for t in islice(inbound, LINES_MAX)),
    }
    stage = f", at the {stage} stage" if (stage := wave.stage) else ""
    return (
        f"# {wave.id}: {one_line(wave.plan.title)}\n\nIt is {wave.status}{stage}.\n\n{sections(parts)}".strip() + "\n"
    )


def ledger_text(wave: Wave) -> str:
    """Who owes what, and what each has handed in."""
    lines = []
    for part in wave.all_parts():
        agent = wave.agent(part.agent)
        line = f"{agent.id} ({one_line(agent.title, 80)}), {part.stage}: {part.state}"
        line += f". Owns {one_line(', '.join(agent.ownership), 300)}" if agent.ownership else ""
        lines.append(line + (f". Capabilities: {', '.join(agent.capabilities)}" if agent.capabilities else ""))
    return clip(bullets(lines), 4 * OUTPUT_CHARS_MAX) + "\n"


def inbox_text(wave: Wave, agent: str) -> str:
    seat, part = wave.seats[agent], wave.present_part(agent)
    tasks = (wave.tasks[name] for name in reversed(seat.tasks))
    answered = filter(None, map(wave.ended_tasks.get, seat.answered))
    ignored = (*seat.ignored, *filter(wave.agent(agent).owns, wave.carried)) if part.faults else ()
    share = OUTPUT_CHARS_MAX // max(len(part.faults), 1)
    faults = (
        fault.text + (f"\n{quoted(clip_start(fault.detail, max(share, 300)))}" if fault.detail else "")
        for fault in part.faults
    )
    parts = {
        "Why you run again": part.why,
        "Why goald did not accept your work": _some(faults, len(part.faults)),
        "Git ignores these files of yours, so the merged tree lacks them. Move any that it needs": _some(
            map(one_line, ignored), len(ignored)
        ),
        "Your open tasks": _some(map(_task_for_assignee, tasks), len(seat.tasks)),
        "What became of your requests": bullets(
            f"{_line(task.record)} [{task.status}] {one_line(task.answer, 4000)}" for task in answered
        ),
        "Still open, from you": _some((_line(wave.tasks[name].record) for name in seat.asked), len(seat.asked)),
        "Messages": bullets(map(_in_full, seat.inbox)),
    }
    return f"# Inbox of {agent}\n\n{sections(parts) or 'It is empty.'}\n"


def _task_for_assignee(task: Task) -> str:
    grants = f" For this you may change: {one_line(', '.join(task.record.grants), 400)}" if task.record.grants else ""
    return f"[{task.status}] {_in_full(task.record)}{grants}"
