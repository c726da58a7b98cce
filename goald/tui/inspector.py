"""One goal, batch or wave in depth. Each tab fetches only while it is in view, and again only after a change."""

import asyncio
import time
from collections.abc import Callable, Sequence, Set
from typing import Any, NamedTuple

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.worker import WorkType

from goald.cli.event_text import describe, subject_of, tone_of_event
from goald.cli.status_text import limits_text, spend_text, status_text
from goald.errors import GoaldError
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
from goald.projections.report.lines import lines_of
from goald.tui.board import Board
from goald.tui.connection import Connection
from goald.tui.drawing import subject_line
from goald.tui.widgets import Bar, Pager
from goald.units import local_time

SETTLE_S = 0.04  # A held arrow key passes over rows without fetching each.
LINES_PER_AGENT_MAX = 8  # Where several are at work.
REST_S_MIN = 0.25
REST_PER_S_FETCHED = 15  # However slow a tab is to fetch, it takes a small share of the daemon's time.


def _evidence(report: Data) -> list[Block]:
    rows: list[tuple[str, Line]] = [(report["kind"], report["title"]), ("result", goal_page.standing(report)[:2])]
    rows += [("waiting", report["detail"])] if report["status"] == "waiting" and report["detail"] else []
    limits = [("limits", limits_text(report["budget"]))] if report["kind"] == "goal" else []
    return [
        Fields([*rows, *goal_page.facts(report), *limits]),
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
    head = Fields([("batch", view["title"]), ("proved", view["progress"]), ("spent", spend_text(view))])
    return [head, *section("Goals", table(("goal", "status", "spent", "branch"), rows))]


def _stages(view: Data) -> list[Block]:
    head = Fields([("wave", view["title"]), ("spent", spend_text(view)), ("stages", wave_page.stages(view))])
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
        acked, expected = box["ack"].get("version", 0), box["expects_ack"]
        state = Toned("OVERDUE", "bad") if box["overdue"] else Toned(f"{box['version'] - acked} behind", "warn")
        ack = [toned("current", "pass") if acked == box["version"] else state if expected else dim("none due")]
        why = box["complaint"] or box["state"].get("reason", "")
        rows.append([[strong(agent)], box["state"]["signal"], f"v{box['version']}", f"v{acked}", ack, why])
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


_EVIDENCE = Tab("report", _evidence, params={"holdouts": True})
_EVENTS = Tab("dashboard.events", _events, shows_chatter=True, follows=True)
_COMMON = {
    "output": Tab("dashboard.output", _output, "goald has started no agent for it.", follows=True),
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


class Inspector(Vertical):
    def __init__(self, connection: Connection, board: Board) -> None:
        super().__init__(id="inspector")
        self.stream: str | None = None
        self.tab = ""
        self.pager = Pager("page")
        self._connection, self._board = connection, board
        self._wanted_tab = ""  # Kept while rows without such a tab are passed.
        self._outdated = asyncio.Event()
        self._activity: str | None = None
        self._bars = (Bar(lambda _: subject_line(self._row), "subject"), Bar(self._tab_line, "tabs"))

    def compose(self) -> ComposeResult:
        yield from (*self._bars, self.pager)

    @property
    def _row(self) -> Data | None:
        return self._board.rows.get(self.stream or "")

    @property
    def _tabs(self) -> dict[str, Tab]:
        return TABS[self._row["kind"]] if self._row else {}

    def _tab_line(self, width: int) -> Line:
        numbered = enumerate(self._tabs, 1)
        return [Toned(f" {number} {name} ", "chosen" if name == self.tab else "dim") for number, name in numbered]

    def look_at(self, stream: str | None) -> None:
        if stream != self.stream:
            self.stream = stream
            self._start()

    def choose_tab(self, number: int | None, by: int = 0) -> None:
        names = list(self._tabs)
        if names and (number or 0) <= len(names):
            self._wanted_tab = names[number - 1 if number else (names.index(self.tab) + by) % len(names)]
            self._start()

    def take_news(self, changed: Set[str], moved: Set[str]) -> None:
        tab, activity = self._tabs.get(self.tab), self._board.activity.get(self.stream or "")
        is_editing = self.tab == "diff" and activity != self._activity
        if tab and (is_editing or self.stream in (changed if tab.shows_chatter else moved)):
            self._outdated.set()
        self._activity = activity
        self._bars[0].refresh()

    def _start(self) -> None:
        self.workers.cancel_group(self, "tab")
        self.tab = self._wanted_tab if self._wanted_tab in self._tabs else next(iter(self._tabs), "")
        self._say("Loading..." if self.tab else "", afresh=True)
        for bar in self._bars:
            bar.refresh()
        if self.tab:
            work: WorkType[None] = self._keep_current  # Not yet a coroutine, since it may be cancelled unstarted.
            self.run_worker(work, group="tab")

    def _say(self, text: str, afresh: bool) -> None:
        self.pager.show(lambda width: list(lines_of([Paragraph([dim(text)])], width, indent=1)), afresh=afresh)

    def _show(self, tab: Tab, reply: Any, afresh: bool) -> None:
        blocks = tab.blocks(reply) or [Paragraph([dim(tab.empty)])]
        self.pager.show(
            lambda width: [[" ", *row] for row in lines_of(blocks, width - 1)], afresh=afresh, follows=tab.follows
        )

    async def _keep_current(self) -> None:
        await asyncio.sleep(SETTLE_S)
        tab, afresh, params = self._tabs[self.tab], True, dict(self._tabs[self.tab].params)
        while True:
            self._outdated.clear()
            began, waits_itself = time.monotonic(), False
            try:
                reply = await self._connection.call(tab.method, goal=self.stream, **params)
            except GoaldError as error:
                if afresh:  # Otherwise what is there stays, and the head says that it is stale.
                    self._say(f"{error.message} {error.hint}", afresh)
            else:
                if self._board.frozen and not afresh:
                    await self._outdated.wait()
                    continue
                self._show(tab, reply, afresh)
                afresh = False
                if waits_itself := "seen" in reply and self.tab == "output":
                    params["seen"] = reply["seen"]
            await asyncio.sleep(REST_S_MIN if waits_itself else _rest_s(time.monotonic() - began))
            if not waits_itself:
                await self._outdated.wait()


def _rest_s(fetched_s: float) -> float:
    return min(max(fetched_s * REST_PER_S_FETCHED, REST_S_MIN), 5)
