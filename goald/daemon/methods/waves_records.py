"""A wave's coordination: posts and tasks, and the status, the board, the summary, the ledger and the inboxes."""

from itertools import islice
from typing import Annotated

from msgspec import Meta

from goald.daemon.methods.queries import shown
from goald.daemon.methods.registry import Call, method
from goald.daemon.waves import verbs
from goald.daemon.waves.speakers import WaveTarget, find_wave, speak, speaker_in
from goald.domain.base import OWNER
from goald.domain.waves import coordination
from goald.domain.waves.owner import require_agent
from goald.domain.waves.records import Posted, Priority, RecordKind, TaskStatus, record_id
from goald.domain.waves.state import Wave
from goald.errors import Invalid, Refused
from goald.projections.waves import board

TASKS_LISTED_MAX = 500
Name = Annotated[str, Meta(max_length=500)]
Names = Annotated[tuple[Name, ...], Meta(max_length=50)]


class AgentParams(WaveTarget, kw_only=True):
    agent: str | None = None


class PostParams(AgentParams, kw_only=True):
    kind: RecordKind
    summary: str
    detail: str = ""
    targets: Annotated[tuple[Name, ...], Meta(max_length=500)] = ()
    priority: Priority = "normal"
    status: TaskStatus = "open"
    blocking: bool = True
    artifacts: Names = ()
    depends_on: Names = ()
    topic: Name = ""


class TasksParams(AgentParams, kw_only=True):
    id: str | None = None
    all: bool = False  # Also the latest of those that have ended.


class ActParams(WaveTarget, kw_only=True):
    id: str
    action: coordination.Action
    text: str = ""
    to: str = ""


@method("wave.post", "anyone")
async def post(call: Call, params: PostParams) -> object:
    wave = find_wave(call, params)
    speaker = speaker_in(call, wave)
    if speaker != OWNER and (params.agent or speaker).lower() != speaker.lower():
        raise Refused("not-yours", f"You are {speaker}, and cannot post as anyone else.", "Leave out --agent.")
    fields = ("detail", "targets", "priority", "status", "blocking", "artifacts", "depends_on", "topic")
    record = Posted(params.kind, speaker, params.summary, **{name: getattr(params, name) for name in fields})
    record = await verbs.post(call, wave, record)
    wave = call.host.world.get(wave.stream, Wave)
    task = wave.tasks.get(record_id(record)) or wave.ended_tasks.get(record_id(record))
    return {"wave": wave.id, **(board.task_view(task) if task else board.record_view(record))}


@method("wave.tasks", "anyone")
async def tasks(call: Call, params: TasksParams) -> object:
    wave = find_wave(call, params)
    if params.id:
        return board.task_view(coordination.find_task(wave, params.id))
    agent = params.agent and require_agent(wave, params.agent)
    every = (*wave.tasks.values(), *(wave.ended_tasks.values() if params.all else ()))
    listed = (task for task in every if not agent or agent in (task.assignee, task.record.author))
    return list(map(board.task_view, islice(listed, TASKS_LISTED_MAX)))


@method("wave.act", "anyone")
async def act(call: Call, params: ActParams) -> object:
    wave = find_wave(call, params)
    await speak(call, wave, lambda w, who: coordination.act(w, who, params.id, params.action, params.text, params.to))
    return board.task_view(coordination.find_task(call.host.world.get(wave.stream, Wave), params.id))


@method("wave.status", "anyone")
async def status(call: Call, params: WaveTarget) -> object:
    return shown(call.host, find_wave(call, params))


@method("wave.board", "anyone")
async def show_board(call: Call, params: WaveTarget) -> object:
    return board.board_view(find_wave(call, params))


@method("wave.summary", "anyone")
async def summary(call: Call, params: WaveTarget) -> object:
    wave = find_wave(call, params)
    return {"wave": wave.id, "text": board.summary_text(wave)}


@method("wave.ledger", "anyone")
async def ledger(call: Call, params: WaveTarget) -> object:
    wave = find_wave(call, params)
    return {"wave": wave.id, "text": board.ledger_text(wave)}


@method("wave.inbox", "anyone")
async def inbox(call: Call, params: AgentParams) -> object:
    wave = find_wave(call, params)
    if params.agent is None and call.caller.kind != "attempt":
        raise Invalid("which-agent", "Name the agent.", "For your own queue, see goalctl decide")
    agent = require_agent(wave, params.agent or speaker_in(call, wave))
    seat = wave.seats[agent]
    return {
        "wave": wave.id,
        "agent": agent,
        "tasks": [board.task_view(wave.tasks[name]) for name in seat.tasks[-board.TASKS_SHOWN_MAX :]],
        "records": list(map(board.record_view, seat.inbox)),
        "text": board.inbox_text(wave, agent),
    }
