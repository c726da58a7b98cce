"""One goal, batch or wave in depth. Each tab fetches only while it is in view, and again only after a change."""

import asyncio
import time
from collections.abc import Set
from typing import Any

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.worker import WorkType

from goald.errors import GoaldError
from goald.projections.report.blocks import Data, Line, Paragraph, Toned, dim
from goald.projections.report.lines import lines_of
from goald.tui.board import Board
from goald.tui.connection import Connection
from goald.tui.drawing import subject_line
from goald.tui.tabs import TABS, Tab
from goald.tui.widgets import Bar, Pager

_LOADING = "Loading..."
SETTLE_S = 0.08  # A held arrow key passes over rows without fetching each.
REST_S_MIN = 0.25
REST_PER_S_FETCHED = 15  # However slow a tab is to fetch, it takes a small share of the daemon's time.


class Inspector(Vertical):
    def __init__(self, connection: Connection, board: Board) -> None:
        super().__init__(id="inspector")
        self.stream: str | None = None
        self.tab = ""
        self.pager = Pager("page")
        self._connection, self._board = connection, board
        self._wanted_tab = ""  # Kept while rows without such a tab are passed.
        self._outdated = asyncio.Event()
        self._has_page = True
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
        pad = " " * (sum(len(name) + 4 for name in self._tabs) <= width)
        numbered = enumerate(self._tabs, 1)
        return [Toned(f" {number} {name}{pad}", "chosen" if name == self.tab else "dim") for number, name in numbered]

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

    def tick(self) -> None:
        if not (self._board.frozen or self._board.staleness):
            self._bars[0].redraw()

    def _start(self) -> None:
        self.workers.cancel_group(self, "tab")
        self.tab = self._wanted_tab if self._wanted_tab in self._tabs else next(iter(self._tabs), "")
        if self._has_page or not self.tab:
            self._say(_LOADING if self.tab else "", afresh=True)
        for bar in self._bars:
            bar.redraw()
        if self.tab:
            work: WorkType[None] = self._keep_current  # Not yet a coroutine, since it may be cancelled unstarted.
            self.run_worker(work, group="tab")

    def _say(self, text: str, afresh: bool) -> None:
        self._has_page = text != _LOADING
        self.pager.show(lambda width: list(lines_of([Paragraph([dim(text)])], width, indent=1)), afresh=afresh)

    def _show(self, tab: Tab, reply: Any, afresh: bool) -> None:
        self._has_page = True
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
                if waits_itself := tab.is_long_poll:
                    params["seen"] = reply["seen"]
            await asyncio.sleep(REST_S_MIN if waits_itself else _rest_s(time.monotonic() - began))
            if not waits_itself:
                await self._outdated.wait()


def _rest_s(fetched_s: float) -> float:
    return min(max(fetched_s * REST_PER_S_FETCHED, REST_S_MIN), 5)
