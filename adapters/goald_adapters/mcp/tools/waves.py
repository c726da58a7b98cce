"""The tools for an agent of a wave, and for a resident agent's signal."""

from typing import Any, get_args

from goald.domain.waves.coordination import Action
from goald.domain.waves.records import Priority, RecordKind
from goald_adapters.mcp.table import GOAL, Tool, ask, number, switch, text, texts

_WAVE = {"goal": text("The wave's id. By default, your own wave.")}
_WAIT_S = 50  # Agent CLIs give up on a tool call after a minute or so.


def _wait(arguments: dict[str, Any]) -> object:
    return ask("signal.wait", **{"timeout_s": _WAIT_S, **arguments})


def _reading(name: str, description: str, shown: str | None = "text", **optional: Any) -> Tool:
    return Tool(f"wave_{name}", description, f"wave.{name}", {}, _WAVE | optional, reads_only=True, shown=shown)


TOOLS = (
    _reading("status", "Why the wave is not closed, and who must act.", None),
    _reading("inbox", "Your tasks, answers and send-backs. Read it before each large step.", agent=text("Another's.")),
    _reading("board", "The wave's open tasks and latest records."),
    _reading("summary", "The decisions, facts and obstacles that every agent of the wave should know."),
    _reading("ledger", "Who owns what in the wave, and how far each agent is."),
    _reading("tasks", "The open tasks, or one by its id.", None, id=text("A task."), all=switch("Ended ones too.")),
    Tool(
        "wave_post",
        "Post a record to your wave. A request, blocker, clarification or question keeps it open until resolved.",
        "wave.post",
        {"kind": text("human-feedback asks the owner.", *get_args(RecordKind)), "summary": text("One line.")},
        {
            **_WAVE,
            "detail": text("What the reader needs in order to act."),
            "targets": texts("Agents' ids, or capability:NAME."),
            "priority": text("By default normal.", *get_args(Priority)),
            "artifacts": texts("Paths. A request lends those that you own to its helper."),
            "depends_on": texts("Records that this one answers or follows up."),
            "topic": text("For a fact: what it is about."),
            "blocking": switch("False for a task that need not hold the wave open."),
        },
    ),
    Tool(
        "wave_task",
        "Acknowledge, resolve or pass on a task that is yours.",
        "wave.act",
        {"id": text("The task."), "action": text("What to do.", *get_args(Action))},
        {**_WAVE, "text": text("Your answer, or what you did."), "to": text("For reassign: who is to take it.")},
    ),
    Tool(
        "wave_dep",
        "Ask another lane for something, resolve what your lane owes, or list the tickets.",
        "wave.dep",
        {"action": text("What to do.", "post", "resolve", "show")},
        {
            "id": text("The ticket."),
            "summary": text("What you need."),
            "detail": text("More about it, or how it was resolved."),
            "owner_lane": text("The lane that is to deliver it."),
            "owner_wave": number("That lane's wave.", "integer"),
        },
    ),
    Tool("signal_show", "Your signal as it is now. This acknowledges nothing.", "signal.show", reads_only=True),
    Tool(
        "signal_wait",
        "Wait for a new signal and acknowledge it. `exit` is 30 to act on it, 10 or 20 to wait again, 0 or 40 to end.",
        _wait,
        optional={**GOAL, "timeout_s": number(f"Seconds to wait; by default {_WAIT_S}.")},
    ),
)
