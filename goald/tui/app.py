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
from textual.screen import Screen
from textual.widget import Widget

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

SIDE_BY_SIDE_WIDTH = 140
SEARCH_CHARS_MAX = 60


class Dashboard(App[None]):
    CSS_PATH = "top.tcss"
    TITLE = "goalctl top"
    ALLOW_SELECT = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (SIDE_BY_SIDE_WIDTH, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]
    BINDINGS = [
        *(Binding(key.keys, key.action, priority=True) for keys in KEYS.values() for key in keys),
        *(Binding(str(number), f"tab({number}, 0)", priority=True) for number in range(1, 8)),
        Binding("escape", "leave", priority=True),
        Binding("tab", "pane(1)", priority=True),
        Binding("shift+tab", "pane(-1)", priority=True),
    ]

    def __init__(self, home: str, folder: str, *, only_here: bool = False, first: str | None = None) -> None:
        """`first` is the stream to begin with."""
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"  # The terminal's own colours, so that it suits a light one too.
        self.board = board = Board()
        board.only_here = only_here
        self._first = first
        self._connection = Connection(home, folder)
        self._feed = Feed(self._connection, board, self._take_news, also=first)
        self._actions = Actions(self._connection, board, self.push_screen_wait, self._tell)
        self._decisions: dict[str, tuple[Data, Data]] = {}
        self._news: dict[str, Data] = {}
        self._tally = [0] * len(GROUPS)
        self.queue = Rows(self._draw_decision, lambda: "Nothing needs you.", "queue")
        self.work = Rows(self._draw_work, self._why_no_work, "work")
        self.changes = Rows(self._draw_change, lambda: "Nothing lately.", "changes")
        self.inspector = Inspector(self._connection, board)
        self._list = self.work  # The one that had the focus last. Actions and the inspector follow its selection.
        self._is_asking = False  # An action has begun, and has not yet got all its answers.
        self._typed_ahead: list[events.Key] = []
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
        yield from (self._notice, self._hints)

    def on_mount(self) -> None:
        self.queue.border_title, self.changes.border_title = "Needs you", "What changed"
        self.work.focus()
        self.run_worker(self._feed.run(), group="feed")
        self.set_interval(1, self._redraw)
        self.screen_change_signal.subscribe(self, lambda _: self._hints.redraw())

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
        if len(self.screen_stack) > 1:
            return ""
        if self.board.is_searching:
            return drawing.key_hints([("enter", "keep the search"), ("esc", "clear it")], width, always="")
        first = ("esc", "back") if self.focused is self.inspector.pager else ("enter", "inspect")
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
        if self.board.is_disordered:
            self._arrange()
        elif moved:
            self._list_news()
        self.inspector.take_news(changed, moved)
        self._redraw()

    def _list_news(self, *, afresh: bool = False) -> None:
        self._news = self.board.news()
        self.changes.show(list(self._news), from_the_top=afresh or self._list is not self.changes)

    def _arrange(self, *, afresh: bool = False) -> None:
        board, tally = self.board, self.board.tally()
        board.is_disordered, self._decisions = False, board.decisions()
        self._tally = [tally[group] for group in GROUPS]
        self.work.show(board.work(None if afresh else self.work.selected), from_the_top=afresh)
        self.queue.show(list(self._decisions), from_the_top=afresh)
        self.queue.border_title = f"Needs you ({len(self._decisions):,})" if self._decisions else "Needs you"
        self._list_news(afresh=afresh)
        if self._first in board.rows:
            self.work.select(self._first)
            self._first = None
            self.action_inspect()

    def _redraw(self) -> None:
        self._body.set_class(bool(self.board.staleness), "-stale")
        self.inspector.tick()
        for part in (self._head, self._columns, self.work, self.queue, self._notice, self._hints):
            part.redraw()

    def _tell(self, receipt: Receipt) -> None:
        if receipt.state in ("refused", "unconfirmed"):
            title = f"{receipt.verb}: {receipt.state}"
            self.notify(one_line(receipt.text, 600), title=title, severity="error", timeout=8, markup=False)
        self._redraw()

    def on_rows_moved(self) -> None:
        self.inspector.look_at(self.target["stream"] if self.target else None)
        self._hints.redraw()

    def on_descendant_focus(self) -> None:
        if isinstance(focused := self.focused, Rows) and focused is not self._list:
            self._list.is_marked, self._list = False, focused
        self._list.is_marked = True
        self.on_rows_moved()

    async def on_event(self, event: events.Event) -> None:
        """Text that is typed or pasted faster than a search or a dialog opens must never be taken for commands."""
        if isinstance(event, events.Key) and not event.is_forwarded:
            if self._is_asking and not (isinstance(self.screen, Dialog) and self.screen.is_ready):
                self._typed_ahead.append(event)
                return
            if self.board.is_searching:
                self._edit_search(event)
                return
        elif isinstance(event, events.Paste) and self.board.is_searching:
            self._search_for(self.board.search + one_line(event.text, SEARCH_CHARS_MAX))
            return
        await super().on_event(event)

    async def on_dialog_ready(self) -> None:
        if isinstance(self.screen, Dialog):
            self.screen.is_ready = True
            if not self.screen.takes_text:
                self._typed_ahead.clear()  # A question is answered only once it can be seen.
        await self._take_typed_ahead()

    async def _take_typed_ahead(self) -> None:
        keys, self._typed_ahead = self._typed_ahead, []
        for key in keys:
            await self.on_event(key)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Behind a dialog, no key acts on the dashboard."""
        return len(self.screen_stack) == 1

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for key in (key for keys in KEYS.values() for key in keys if key.action != "command_palette"):
            yield SystemCommand(key.name, key.does, partial(self.call_later, self.run_action, key.action))

    def action_do(self, verb: str) -> None:
        if row := self.target:
            chosen = self._decisions[self.queue.selected or ""][0] if self._list is self.queue else None
            self._is_asking = True
            self.run_worker(self._do(verb, row, chosen or next(iter(row["decisions"]), None)), group="actions")

    async def _do(self, verb: str, row: Data, decision: Data | None) -> None:
        request = await self._actions.prepare(verb, row, decision)
        self._is_asking = False
        self._hints.redraw()
        self.call_next(self._take_typed_ahead)
        if request:
            await self._actions.send(row, request)

    def _focus(self, pane: Widget) -> None:
        self._body.set_class(pane is self.inspector.pager, "-inspecting")
        self.screen.set_focus(pane)
        self.on_descendant_focus()

    def action_pane(self, by: int) -> None:
        panes: list[Widget] = [self.queue, self.work, self.changes, self.inspector.pager]
        self._focus(panes[(panes.index(self.focused if self.focused in panes else self.work) + by) % len(panes)])

    def action_inspect(self) -> None:
        if self.target:
            self._focus(self.inspector.pager)

    def action_tab(self, number: int, by: int) -> None:
        self.on_rows_moved()
        self.inspector.choose_tab(number or None, by)
        if self.size.width < SIDE_BY_SIDE_WIDTH:
            self.action_inspect()

    def action_leave(self) -> None:
        if self.focused is self.inspector.pager:
            self._focus(self._list)
        else:
            self._search_for("")

    def action_search(self) -> None:
        self.board.is_searching = True
        self._focus(self._list)
        self._redraw()

    def _edit_search(self, key: events.Key) -> None:
        text = self.board.search
        self.board.is_searching = key.key not in ("enter", "escape", "ctrl+c", "tab", "down", "up")
        edits = {"escape": "", "ctrl+c": "", "ctrl+u": "", "backspace": text[:-1]}
        self._search_for(edits.get(key.key, text + (key.character or "") * key.is_printable))

    def _search_for(self, text: str) -> None:
        self.board.search = text.lstrip()[:SEARCH_CHARS_MAX]
        self._rearrange()

    def _rearrange(self) -> None:
        selected = self.work.selected
        self._arrange(afresh=True)
        self.work.select(selected or "")
        self._redraw()

    def action_scope(self) -> None:
        self.board.only_here = not self.board.only_here and self.board.here is not None
        self._rearrange()

    def action_freeze(self) -> None:
        self.board.frozen = not self.board.frozen
        self._redraw()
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
        self.push_screen(Dialog("Keys", body, {"j k": "scroll"}))
