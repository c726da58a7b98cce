"""Who gets a task, and what happens to one that its agent leaves undone."""

from collections.abc import Collection
from datetime import datetime

from goald.domain.base import Event
from goald.domain.waves.events import Reopened
from goald.domain.waves.plan import STAGES, WHOLE_REPOSITORY, WaveAgent
from goald.domain.waves.records import FOR_THE_OWNER, Posted, TaskEscalated, TaskRouted
from goald.domain.waves.state import Task, Wave

CAPABILITY = "capability:"


def route(wave: Wave, record: Posted, tried: Collection[str] = ()) -> str | None:
    """Its targets in their order; without any, whoever owns what it is about. None leaves it to the owner."""
    if record.kind in FOR_THE_OWNER:
        return None
    for target in record.targets:
        if not target.startswith(CAPABILITY):
            if target not in tried:
                return target
        elif chosen := _least_busy(wave, with_capability(wave, target), (*tried, record.author)):
            return chosen
    if record.targets or record.kind in ("blocker", "contradiction"):
        return None
    words = f"{record.summary} {record.detail}".split()
    about = {*record.artifacts, *(word.strip("`'\"()[],.:;?!") for word in words)}
    paths = [word for word in about if word in record.artifacts or "/" in word or "." in word]
    agents = [agent for agent in wave.plan.agents if WHOLE_REPOSITORY not in agent.ownership]
    knowing = [agent for agent in agents if any(map(agent.owns, paths)) or not about.isdisjoint(agent.components)]
    return _least_busy(wave, knowing, (*tried, record.author))


def with_capability(wave: Wave, target: str) -> list[WaveAgent]:
    return [agent for agent in wave.plan.agents if target.removeprefix(CAPABILITY) in agent.capabilities]


def _least_busy(wave: Wave, agents: list[WaveAgent], barred: Collection[str]) -> str | None:
    def rank(agent: WaveAgent) -> tuple[int, int]:
        return STAGES.index(agent.stages[0]), len(wave.seats[agent.id].tasks)

    chosen = min((agent for agent in agents if agent.id not in barred), key=rank, default=None)
    return chosen.id if chosen else None


def chase_tasks(wave: Wave, now: datetime) -> list[Event]:
    """A task starts an agent that has exited, once. After that, or when it is overdue, it goes to someone else."""
    for task in wave.tasks.values():
        if task.due_at:
            if task.due_at <= now:
                late = "acknowledge" if task.status == "open" else "resolve"
                return [_pass_on(wave, task, f"{task.assignee} did not {late} it in time.")]
        elif task.assignee and wave.seats[task.assignee].attempt is None:
            if wave.present_part(task.assignee).state != "accepted":
                continue
            if not task.served:
                stage = wave.agent(task.assignee).stage_to_mend
                return [Reopened(task.assignee, stage, f"You have a new task, {task.id}.")]
            if task.blocking and not task.escalated:
                return [_pass_on(wave, task, f"{task.assignee} ended without resolving it.")]
    return []


def _pass_on(wave: Wave, task: Task, why: str) -> Event:
    other = route(wave, task.record, (*task.tried, task.assignee or ""))
    return TaskRouted(task.id, other, why) if other else TaskEscalated(task.id, why)
