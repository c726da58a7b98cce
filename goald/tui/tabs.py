"""The inspector's tabs: which method each calls, and how it shows the answer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from goald.cli.event_text import describe, subject_of, tone_of_event
from goald.cli.status_text import limits_text, spend_text, status_text
from goald.domain.mailboxes import IDLE
from goald.domain.signals import WHOLE
from goald.projections.report import goal_page, wave_page
from goald.projections.report.blocks import (
    Block,
    Card,
    Data,
    Fields,
    Line,
    Paragraph,
    Quoted,
    Toned,
    bullets,
    dim,
    section,
    strong,
    table,
    toned,
)
from goald.units import local_time

LINES_PER_AGENT_MAX = 8  # Where several are at work.


def _evidence(report: Data) -> list[Block]:
    rows: list[tuple[str, Line]] = [(report["kind"], report["title"]), ("result", goal_page.standing(report)[:2])]
    rows += [("waiting", report["detail"])] if report["status"] == "waiting" and report["detail"] else []
    limits = [("limits", limits_text(report["budget"]))] if report["kind"] == "goal" else []
    return [
        Fields([*rows, *(row for row in goal_page.facts(report) if row[0] != "spent"), *limits]),
        *section("Needs you", [each for each in map(_without_commands, goal_page.needs_you(report)) if each]),
        *section("Failed or unverified", goal_page.what_failed(report)),
        *section("Proved", goal_page.what_was_proved(report)),
        *section("Findings", goal_page.findings(report)),
        *section("Not checked", bullets(goal_page.not_checked(report))),
    ]


def _without_commands(block: Block) -> Block | None:
    """Here there are keys for them."""
    return block._replace(blocks=block.blocks[:-1]) if isinstance(block, Card) else None


def _rounds(report: Data) -> list[Block]:
    return [
        *goal_page.rounds(report),
        *section("First run and last", goal_page.first_and_last(report)),
        *section("Amendments", goal_page.interventions(report["amendments"])),
        *section("Decisions and messages", goal_page.interventions(report["interventions"])),
    ]


def _members(view: Data) -> list[Block]:
    rows: list[list[Line]] = [
        [[strong(each["id"])], [toned(status_text(each), each["status"])], spend_text(each), each["branch"] or ""]
        for each in view["goals"]
    ]
    head = Fields([("batch", view["title"]), ("proved", view["progress"])])
    return [head, *section("Goals", table(("goal", "status", "spent", "branch"), rows))]


def _stages(view: Data) -> list[Block]:
    head = Fields([("wave", view["title"]), ("stages", wave_page.stages(view))])
    return [head, *section("Agents", wave_page.agents(view)), *section("Closure", wave_page.closure(view))]


def _board(board: Data) -> list[Block]:
    def entry(record: Data, state: str = "") -> Line:
        to = record.get("assignee") or ", ".join(record["targets"])
        who = f" {record['author']}{f' to {to}' if to else ''}: "
        return [dim(f"{record['id']} "), strong(record["kind"]), Toned(state, "warn"), who, record["summary"]]

    latest = f"The latest {len(board['records'])} of {board['total']:,} records"
    return [
        *section("Open tasks", bullets([entry(task, f" {task['status']}") for task in board["tasks"]])),
        *section(latest, bullets([entry(record) for record in reversed(board["records"])])),
    ]


def _output(reply: Data) -> list[Block]:
    blocks: list[Block] = []
    lines_max = LINES_PER_AGENT_MAX if len(reply["attempts"]) > 1 else 0
    for attempt in reply["attempts"]:
        stdout, stderr = (Quoted(attempt[name], lines_max) for name in ("stdout", "stderr"))
        errors: list[Block] = [Card([dim("stderr")], [stderr])] if stderr.text else []
        said = stdout if stdout.text else Paragraph([dim("Nothing on stdout yet.")])
        blocks.append(Card([strong(attempt["title"])], [*errors, said]))
    return blocks


def _signals(mailboxes: Data) -> list[Block]:
    rows: list[list[Line]] = []
    for agent, box in mailboxes.items():
        acked, expected = box["ack"].get("version", 0), box["expects_ack"] and box["state"]["signal"] not in IDLE
        state = Toned("OVERDUE", "bad") if box["overdue"] else Toned(f"{box['version'] - acked} behind", "warn")
        ack = [toned("current", "pass") if acked == box["version"] else state if expected else dim("none due")]
        why = box["complaint"] or box["state"].get("reason", "")
        rows.append(
            [
                [strong("the wave" if agent == WHOLE else agent)],
                box["state"]["signal"],
                f"v{box['version']}",
                f"v{acked}",
                ack,
                why,
            ]
        )
    return table(("agent", "signal", "sent", "acked", "ack", "why"), rows)


def _events(events: Sequence[Data]) -> list[Block]:
    several = len({event["stream"] for event in events}) > 1
    rows: list[list[Line]] = [
        [
            [dim(local_time(event["at"], "%H:%M:%S"))],
            subject_of(event) if several else "",
            event["actor"],
            [Toned(describe(event), tone_of_event(event))],
        ]
        for event in events
    ]
    return table(("time", "of", "by", "what"), rows)


class Tab(NamedTuple):
    method: str
    blocks: Callable[[Any], list[Block]]
    empty: str = "Nothing yet."
    params: Data = {}
    shows_chatter: bool = False
    follows: bool = False
    is_long_poll: bool = False


_EVIDENCE = Tab("report", _evidence, params={"holdouts": True})
_EVENTS = Tab("dashboard.events", _events, shows_chatter=True, follows=True)
_COMMON = {
    "output": Tab("dashboard.output", _output, "goald has started no agent for it.", follows=True, is_long_poll=True),
    "diff": Tab("dashboard.diff", goal_page.diff, "No file has changed."),
    "signals": Tab("dashboard.signals", _signals, "No agent has a signal here.", shows_chatter=True),
    "events": _EVENTS,
}
_BOARD = Tab("wave.board", _board, "Nothing has been posted.")
TABS = {
    "goal": {"evidence": _EVIDENCE, "rounds": Tab("report", _rounds), **_COMMON},
    "wave": {"stages": Tab("status", _stages), "evidence": _EVIDENCE, **_COMMON, "board": _BOARD},
    "batch": {"goals": Tab("status", _members), "events": _EVENTS},
}
