"""What agents and the owner may post, and do to tasks. The speaker is whoever the daemon found it to be."""

from typing import Literal

from msgspec.structs import replace

from goald.domain.base import HOST, OWNER, Event
from goald.domain.goals.owner import require_text
from goald.domain.waves.events import Account, Claimed
from goald.domain.waves.owner import require_agent, require_open
from goald.domain.waves.plan import WHOLE_REPOSITORY
from goald.domain.waves.records import (
    FOR_THE_OWNER,
    OPEN,
    QUESTIONS,
    TASK_KINDS,
    Posted,
    TaskChanged,
    TaskEscalated,
    TaskRouted,
    TaskStatus,
)
from goald.domain.waves.routing import CAPABILITY, route, with_capability
from goald.domain.waves.state import Task, Wave
from goald.errors import Invalid, Refused
from goald.text import clip, one_line

SUMMARY_CHARS_MAX = 4000
DETAIL_CHARS_MAX = 16_000
TASKS_OPEN_MAX = 2000
FACTS_MAX = 1000

Action = Literal["ack", "start", "resolve", "answer", "dismiss", "reassign", "escalate", "defer"]
_STATUS_AFTER: dict[Action, TaskStatus] = {
    "ack": "acknowledged",
    "start": "in_progress",
    "resolve": "resolved",
    "answer": "resolved",
    "dismiss": "cancelled",
}


def earlier_copy(wave: Wave, record: Posted) -> Task | None:
    """An agent that runs again tends to post again what is still open, and to ask what has been answered."""
    seat = wave.seats.get(record.author)
    if seat is None or record.kind not in TASK_KINDS:
        return None
    targets = _targets(wave, record)
    known = (wave.tasks.get(name) or wave.ended_tasks.get(name) for name in (*seat.asked, *seat.answered))
    for task in filter(None, known):
        same = (task.record.kind, task.record.summary, task.record.targets) == (record.kind, record.summary, targets)
        if same and task.record.attempt != record.attempt and (task.status in OPEN or record.kind in QUESTIONS):
            return task
    return None


def post(wave: Wave, record: Posted) -> list[Event]:
    require_open(wave)
    require_text(record.summary, "summary", SUMMARY_CHARS_MAX)
    if record.detail:
        require_text(record.detail, "detail", DETAIL_CHARS_MAX)
    if record.kind == "orchestrator-guidance" and record.author != OWNER:
        raise Refused("owner-only", "Only the owner gives guidance.", "Post a decision or a request.")
    record = replace(record, targets=_targets(wave, record))
    if record.kind in TASK_KINDS and record.status in OPEN:
        return [_as_task(wave, record)]
    if record.kind == "fact" and record.topic:
        return [record, *_compare_facts(wave, record)]
    named = [name for name in record.depends_on if name in wave.tasks]
    if record.kind == "ack" and not record.depends_on and record.author in wave.seats:
        named = [name for name in wave.seats[record.author].tasks if wave.tasks[name].status == "open"]
    actions: dict[str, Action] = {"ack": "ack", "resolved-by-policy": "resolve"}
    if action := actions.get(record.kind):
        return [record, *(e for name in dict.fromkeys(named) for e in act(wave, record.author, name, action))]
    return [record]


def steer(wave: Wave, text: str) -> list[Event]:
    return post(wave, Posted("orchestrator-guidance", OWNER, require_text(text, "message", SUMMARY_CHARS_MAX)))


def _targets(wave: Wave, record: Posted) -> tuple[str, ...]:
    targets: dict[str, None] = {}
    for target in record.targets:
        if target.lower().startswith(CAPABILITY):
            if not with_capability(wave, target.lower()):
                known = sorted({name for agent in wave.plan.agents for name in agent.capabilities})
                hint = f"The capabilities here: {clip(', '.join(known), 300) or 'none'}"
                raise Invalid("no-such-capability", f"No agent of {wave.id} has the {clip(target, 80)}.", hint)
            targets[target.lower()] = None
        elif target not in (OWNER, "human", "operator") or target in wave.seats:
            targets[require_agent(wave, target.removeprefix("agent:"))] = None
    return tuple(targets)


def _as_task(wave: Wave, record: Posted) -> Posted:
    if len(wave.tasks) >= TASKS_OPEN_MAX:
        message = f"{wave.id} has {TASKS_OPEN_MAX:,} open tasks, which is the limit."
        raise Refused("too-many-tasks", message, "Resolve some: see goalctl wave task list")
    linked = (wave.tasks[name] for name in record.depends_on if name in wave.tasks)
    clarification = next((task.id for task in linked if task.record.kind == "clarification-request"), None)
    paths = [path.removeprefix("./") or WHOLE_REPOSITORY for path in record.artifacts if record.kind == "request"]
    # An agent can lend only what is its own.
    author = wave.agent(record.author) if record.author in wave.seats else None
    grants = tuple(path for path in paths if record.author == OWNER or (author and author.owns(path)))
    return replace(record, assignee=route(wave, record), grants=grants, follows_up=clarification, topic="")


def _compare_facts(wave: Wave, record: Posted) -> list[Event]:
    if record.topic not in wave.facts and len(wave.facts) >= FACTS_MAX:
        raise Refused("too-many-facts", f"{wave.id} has facts on {FACTS_MAX:,} topics.", "Post it without a topic.")
    stated = wave.facts.get(record.topic, {}) | {record.author: record.summary}
    topic = f"fact:{record.topic}"
    held = [task.id for task in wave.tasks.values() if task.record.topic == topic]
    if len({" ".join(text.casefold().split()) for text in stated.values()}) == 1:
        return [TaskChanged(name, HOST, "resolved", "The facts now agree.") for name in held]
    sides = "; ".join(f"{author} says {one_line(text)}" for author, text in stated.items())
    return [] if held else [Posted("contradiction", HOST, clip(f"On {record.topic}, {sides}", 2000), topic=topic)]


def find_task(wave: Wave, name: str) -> Task:
    task = wave.tasks.get(name) or wave.ended_tasks.get(name)
    if task is None:
        raise Invalid("no-such-task", f"{wave.id} has no task {clip(name, 80)!r}.", "See goalctl wave task list")
    return task


def act(wave: Wave, speaker: str, name: str, action: Action, text: str = "", to: str = "") -> list[Event]:
    task = find_task(wave, name)
    require_open(wave)
    if text or action == "answer":
        require_text(text, "response", SUMMARY_CHARS_MAX)
    _require_say(task, speaker, action)
    status = _STATUS_AFTER.get(action, task.status)
    if task.status not in OPEN:
        if status == task.status and action in _STATUS_AFTER:
            return []
        raise Refused("task-ended", f"The task {name} is already {task.status}.", "Post a new record.")
    if action == "escalate":
        return [] if task.escalated else [TaskEscalated(name, text or f"{speaker} escalated it.")]
    if action == "reassign":
        wanted = replace(task.record, targets=(to,), kind="request")
        assignee = route(wave, replace(wanted, targets=_targets(wave, wanted))) if to else None
        if assignee is None:
            raise Invalid("no-assignee", "Name another agent to take it.", "Give --to ID or --to capability:NAME.")
        return [TaskRouted(name, assignee, text)]
    blocking = task.blocking and action != "defer"
    if (status, blocking) == (task.status, task.blocking):
        return []
    changed = TaskChanged(name, speaker, status, text, blocking)
    return [changed] if status in OPEN else [changed, *_after_ending(wave, task, changed)]


def _require_say(task: Task, speaker: str, action: Action) -> None:
    """An agent can take back what it posted, and finish what it was given. All else is the owner's."""
    record = task.record
    allowed: set[Action] = set()
    if speaker == task.assignee:
        allowed |= {"ack", "start", "escalate"}
        allowed |= set() if record.kind == "contradiction" else {"resolve", "answer"}
        allowed |= set() if record.kind == "contradiction" or record.grants else {"reassign"}
    if speaker == record.author:
        allowed |= {"dismiss", "escalate"}
        allowed |= set() if record.kind in FOR_THE_OWNER else {"resolve", "reassign"}
    if speaker != OWNER and action not in allowed:
        message = f"{speaker} may not {action} the {record.kind} {task.id}, which is for {task.assignee or OWNER}."
        raise Refused("not-yours", message, "Post a record that says what you found.")


def _after_ending(wave: Wave, task: Task, changed: TaskChanged) -> list[Event]:
    following: list[Event] = []
    clarification = wave.tasks.get(task.record.follows_up or "")
    if clarification and changed.status == "resolved" and task.record.author in (clarification.assignee, OWNER):
        following.append(TaskChanged(clarification.id, changed.author, "resolved", changed.text))
    # What a resident agent changed for the task is taken in at once, or the wave could close without it.
    if changed.author == task.assignee and wave.is_resident(changed.author):
        attempt = wave.seats[changed.author].attempt
        if attempt and wave.parts[attempt.stage][changed.author].state in ("inspecting", "unmerged", "accepted"):
            following.append(Claimed(changed.author))
    return following


def claim(wave: Wave, agent: str, account: Account) -> list[Event]:
    require_open(wave)
    return [Claimed(agent, account)]
