"""`goalctl top`: the panes, and what the keys do."""

import asyncio
import contextlib
from collections.abc import Iterable, Set
from functools import partial
from typing import Any

from textual import events
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Input

from goald.client import Client
from goald.errors import GoaldError
from goald.projections.report.blocks import Block, Data, Fields, Line, pieces, section
from goald.text import one_line
from goald.tui import drawing
from goald.tui.actions import Actions, possible
from goald.tui.board import GROUPS, Board, Receipt
from goald.tui.connection import Connection
from goald.tui.dialogs import Dialog
from goald.tui.feed import Feed
from goald.tui.inspector import Inspector
from goald.tui.keys import KEYS, MOVES, VERBS
from goald.tui.widgets import Bar, Rows

SIDE_BY_SIDE_WIDTH = 130


class Dashboard(App[None]):
    CSS_PATH = "top.tcss"
    TITLE = "goalctl top"
    ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (SIDE_BY_SIDE_WIDTH, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]
    BINDINGS = [
        *(Binding(key.keys, key.action) for keys in KEYS.values() for key in keys),
        *(Binding(str(number), f"tab({number}, 0)") for number in range(1, 8)),
        Binding("escape", "leave"),
    ]

    def __init__(self, home: str, folder: str, *, only_here: bool = False, first: str | None = None) -> None:
        """`first` is the stream to begin with."""
        super().__init__()
        self.theme = "ansi-dark"  # The terminal's own colours, so that it suits a light one too.
        self.board = board = Board()
        board.only_here = only_here
        self._first = first
        self._connection = Connection(home, folder)
        self._feed = Feed(self._connection, board, self._take_news)
        self._actions = Actions(self._connection, board, self.push_screen_wait, self._tell)
        self._decisions: dict[str, tuple[Data, Data]] = {}
        self._news: dict[str, Data] = {}
        self._tally = [0] * len(GROUPS)
        self.queue = Rows(self._draw_decision, lambda: "Nothing needs you.", "queue")
        self.work = Rows(self._draw_work, self._why_no_work, "work")
        self.changes = Rows(self._draw_change, lambda: "Nothing lately.", "changes")
        self.inspector = Inspector(self._connection, board)
        self._list = self.work  # The one that had the focus last. Actions and the inspector follow its selection.
        self._search = Input(placeholder="search", compact=True, select_on_focus=False, id="search")
        self._head = Bar(lambda width: drawing.head(board, self._tally, width), "head")
        self._columns = Bar(lambda width: [" ", *pieces(drawing.work_row(board, None, width - 2))], "columns")
        self._notice = Bar(lambda _: drawing.notice(board), "notice")
        self._hints = Bar(self._draw_hints, "hints")
        self._body = Horizontal(id="body")

    def compose(self) -> ComposeResult:
        yield self._head
        with self._body:
            with Vertical(id="lists"):
                yield self.queue
                with Vertical(id="work-pane") as pane:
                    pane.border_title = "Work"
                    yield from (self._columns, self.work)
                yield self.changes
            yield self.inspector
        yield from (self._search, self._notice, self._hints)

    def on_mount(self) -> None:
        self.queue.border_title, self.changes.border_title = "Needs you", "What changed"
        self.work.focus()
        self.run_worker(self._feed.run(), group="feed")
        self.set_interval(1, self._redraw_bars)

    def on_unmount(self) -> None:
        self._connection.close()

    def _draw_decision(self, key: str, width: int) -> Line:
        return drawing.decision_row(self.board, *self._decisions[key], width)

    def _draw_work(self, key: str, width: int) -> Line:
        return drawing.work_row(self.board, self.board.rows.get(key), width)

    def _draw_change(self, key: str, width: int) -> Line:
        return drawing.change_row(self._news[key], width)

    def _why_no_work(self) -> str:
        if self.board.search:
            return "The search finds nothing. esc clears it."
        return 'No goals yet. Start one: goalctl run "..." --until CMD' if self.board.heard_at else ""

    def _draw_hints(self, width: int) -> Line:
        if self._search.has_focus:
            return drawing.key_hints([("enter", "keep the search"), ("esc", "clear it")], width, always="")
        first = ("esc", "back") if self.inspector.pager.has_focus else ("enter", "inspect")
        verbs = [(VERBS[verb][0], verb) for verb in possible(self.target)]
        looks = [("/", "search"), ("f", "go on" if self.board.frozen else "freeze"), ("tab", "pane"), (":", "commands")]
        return drawing.key_hints([first, *verbs, *looks], width)

    @property
    def target(self) -> Data | None:
        key = self._list.selected
        if key is not None and self._list is not self.work:
            key = self._decisions[key][1]["stream"] if self._list is self.queue else self._news[key]["stream"]
        return self.board.rows.get(key or "")

    def _take_news(self, changed: Set[str], moved: Set[str]) -> None:
        if changed:
            self._arrange()
        elif not self.board.frozen:
            self.work.refresh()
        self.inspector.take_news(changed, moved)
        self._redraw_bars()

    def _arrange(self, *, afresh: bool = False) -> None:
        board, tally = self.board, self.board.tally()
        decisions, news = board.decisions(), board.news()
        self._tally = [tally[group] for group in GROUPS]
        self._columns.refresh()
        self.work.show(board.work(None if afresh else self.work.selected), from_the_top=afresh)
        if decisions != self._decisions:
            self._decisions = decisions
            self.queue.show(list(decisions), from_the_top=afresh)
            self.queue.border_title = Content(f"Needs you ({len(decisions):,})" if decisions else "Needs you")
        if news.keys() != self._news.keys():
            self._news = news
            self.changes.show(list(news), from_the_top=afresh or self._list is not self.changes)
        if self._first in board.rows:
            self.work.select(self._first)
            self._first = None
            self.action_inspect()

    def _redraw_bars(self) -> None:
        self._body.set_class(bool(self.board.staleness), "-stale")
        for bar in (self._head, self._notice, self._hints):
            bar.refresh()

    def _tell(self, receipt: Receipt) -> None:
        if receipt.state in ("refused", "unconfirmed"):
            title = f"{receipt.verb}: {receipt.state}"
            self.notify(one_line(receipt.text, 600), title=title, severity="error", timeout=8, markup=False)
        for part in (self.work, self.queue, self._notice):
            part.refresh()

    def on_rows_moved(self) -> None:
        self.inspector.look_at(self.target["stream"] if self.target else None)
        self._hints.refresh()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget, Rows):
            self._list.is_marked, self._list = False, event.widget
            self._list.is_marked = True
        self.on_rows_moved()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for key in (key for keys in KEYS.values() for key in keys if key.action != "command_palette"):
            yield SystemCommand(key.name, key.does, partial(self.call_later, self.run_action, key.action))

    def action_do(self, verb: str) -> None:
        if row := self.target:
            chosen = self._decisions[self.queue.selected or ""][0] if self._list is self.queue else None
            self.run_worker(self._actions.do(verb, row, chosen or next(iter(row["decisions"]), None)), group="actions")

    def action_inspect(self) -> None:
        if self.target:
            self._body.add_class("-inspecting")
            self.inspector.pager.focus()

    def action_tab(self, number: int, by: int) -> None:
        self.inspector.choose_tab(number or None, by)
        if self.size.width < SIDE_BY_SIDE_WIDTH:
            self.action_inspect()

    def action_leave(self) -> None:
        if self._search.has_focus or not self.inspector.pager.has_focus:
            self._search.value = ""
        self._return_to_list()

    def _return_to_list(self) -> None:
        self._body.remove_class("-inspecting")
        self._list.focus()
        self.screen.remove_class("-searching")

    def action_search(self) -> None:
        self._body.remove_class("-inspecting")
        self.screen.add_class("-searching")
        self._search.focus()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._search:
            self.board.search = event.value.strip()
            self._rearrange()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self._search:
            self._return_to_list()

    def _rearrange(self) -> None:
        selected = self.work.selected
        self._arrange(afresh=True)
        self.work.select(selected or "")
        self._redraw_bars()

    def action_scope(self) -> None:
        self.board.only_here = not self.board.only_here and self.board.here is not None
        self._rearrange()

    def action_freeze(self) -> None:
        self.board.frozen = not self.board.frozen
        self._redraw_bars()
        if not self.board.frozen:
            self.run_worker(self._thaw(), group="actions")

    async def _thaw(self) -> None:
        with contextlib.suppress(GoaldError):  # The feed finds that out too, and starts over.
            await self._feed.apply()
        self.inspector.take_news(self.board.rows.keys(), self.board.rows.keys())

    def action_start_daemon(self) -> None:
        self.run_worker(self._start_daemon(), group="actions")

    async def _start_daemon(self) -> None:
        try:
            with Client(self._connection.home, timeout_s=10) as client:
                await asyncio.to_thread(client.call, "daemon.status")
        except GoaldError as error:
            self._tell(Receipt("", "", "start the daemon", "refused", f"{error.message} {error.hint}"))

    def action_help(self) -> None:
        body: list[Block] = section("Move", [Fields(MOVES)])
        for title, keys in KEYS.items():
            body += section(title, [Fields([(key.shown, f"{key.name}: {key.does}") for key in keys])])
        self.push_screen(Dialog("Keys", body, {}))
