"""Widgets that draw only the lines in view, straight from text and tones. No markup is ever parsed.

Their keys have priority, which makes Textual handle each before it reads the next. Otherwise a quick `j` and `p` could
pause the row that the selection is just leaving.
"""

from collections.abc import Callable, Sequence

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.message import Message
from textual.reactive import reactive
from textual.scroll_view import ScrollView
from textual.scrollbar import ScrollBar, ScrollBarRender
from textual.strip import Strip
from textual.widget import Widget

from goald.projections.report.blocks import Line, pieces
from goald.text import encodable, inert

_STYLES = {
    "good": Style(color="green"),
    "bad": Style(color="red", bold=True),
    "warn": Style(color="yellow", bold=True),
    "live": Style(color="cyan"),
    "code": Style(color="cyan"),
    "dim": Style(dim=True),
    "strong": Style(bold=True),
    "chosen": Style(reverse=True, bold=True),
    "alarm": Style(color="red", reverse=True, bold=True),
}
_PLAIN = Style()


class _WholeCells(ScrollBarRender):
    """A part of a cell cannot be drawn on the terminal's own background."""

    VERTICAL_BARS = [" "]


ScrollBar.renderer = _WholeCells


def strip_of(line: Line, width: int, tone: str = "", start: int = 0) -> Strip:
    """`tone` overrides the line's own."""
    segments = [
        Segment(encodable(inert(text)).replace("\n", " ").replace("\t", " "), _STYLES.get(tone or own, _PLAIN))
        for text, own in pieces(line)
        if text
    ]
    return Strip(segments).crop_extend(start, start + width, _STYLES.get(tone, _PLAIN))


class Bar(Widget):
    """One line, drawn anew for each width."""

    def __init__(self, draw: Callable[[int], Line], id: str) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._drawn: Line = ""

    def redraw(self) -> None:
        if self._draw(self.size.width) != self._drawn:
            self.refresh()

    def render_line(self, y: int) -> Strip:
        self._drawn = self._draw(self.size.width)
        return strip_of(self._drawn, self.size.width)


class Rows(ScrollView, can_focus=True):
    """A list whose selection is a key, so that no update can move it to another row."""

    BINDINGS = [
        Binding("down,j", "move(1)", priority=True),
        Binding("up,k", "move(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("home,g", "move(-1000000)", priority=True),
        Binding("end,G", "move(1000000)", priority=True),
    ]

    is_marked = reactive(False)  # Its selection is the one that keys act on, wherever the focus is.

    class Moved(Message):
        pass

    def __init__(self, draw: Callable[[str, int], Line], empty: Callable[[], str], id: str) -> None:
        super().__init__(id=id)
        self.keys: Sequence[str] = ()
        self.selected: str | None = None
        self._draw, self._empty = draw, empty
        self._position = 0
        self._drawn: dict[int, tuple[Line, str]] = {}  # By line of the screen, with its tone.

    def show(self, keys: Sequence[str], *, from_the_top: bool = False) -> None:
        """The selected row also keeps its place on the screen, as far as the list allows."""
        before, selected = self._position, self.selected
        self.keys = keys
        if from_the_top:
            self._position = 0
        else:
            self._position = keys.index(selected) if selected in keys else max(min(before, len(keys) - 1), 0)
        self.selected = keys[self._position] if keys else None
        if self.virtual_size.height != len(keys):
            self.virtual_size = Size(0, len(keys))
        if self._position != before:
            top = self.scroll_offset.y
            self._reveal(top + self._position - before if top else 0)
        if self.selected != selected:
            self.post_message(self.Moved())
        self.redraw()

    def redraw(self) -> None:
        """Painting a line costs far more than working out whether it has changed."""
        width = self.scrollable_content_region.width
        for y in range(self.size.height):
            if self._line(y, width) != self._drawn.get(y):
                self.refresh_line(self.scroll_offset.y + y)

    def select(self, key: str) -> None:
        if key in self.keys:
            self.action_move(self.keys.index(key) - self._position)

    def _reveal(self, top: int) -> None:
        top = min(max(top, self._position - max(self.size.height, 1) + 1), self._position)
        if top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, force=True, immediate=True)

    def action_move(self, by: int) -> None:
        if self.keys:
            before, self._position = self._position, max(min(self._position + by, len(self.keys) - 1), 0)
            self.selected = self.keys[self._position]
            self.refresh_line(before)
            self.refresh_line(self._position)
            self._reveal(self.scroll_offset.y)
            self.post_message(self.Moved())

    def action_page(self, by: int) -> None:
        self.action_move(by * self.size.height)

    def on_resize(self) -> None:
        self._reveal(self.scroll_offset.y)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is not None:
            self.action_move(self.scroll_offset.y + offset.y - self._position)

    def _line(self, y: int, width: int) -> tuple[Line, str]:
        position = self.scroll_offset.y + y
        if position >= len(self.keys):
            return "" if position else f" {self._empty()}", "dim"
        chosen = self.is_marked and position == self._position
        line: Line = [">" if chosen else " ", *pieces(self._draw(self.keys[position], width - 1))]
        return line, "chosen" if chosen and self.has_focus else ""

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        line, tone = self._drawn[y] = self._line(y, width)
        return strip_of(line, width, tone)


class Pager(ScrollView, can_focus=True):
    """Text that is laid out anew for each width."""

    BINDINGS = [
        Binding("down,j", "by(1)", priority=True),
        Binding("up,k", "by(-1)", priority=True),
        Binding("pagedown,space", "page(1)", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("home,g", "by(-1000000)", priority=True),
        Binding("end,G", "by(1000000)", priority=True),
        Binding("right,l", "sideways(20)", priority=True),
        Binding("left,h", "sideways(-20)", priority=True),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.lines: Sequence[Line] = ()
        self._lay_out: Callable[[int], Sequence[Line]] = lambda width: ()
        self._follows = False
        self._left = self._width = 0

    def show(self, lay_out: Callable[[int], Sequence[Line]], *, afresh: bool = False, follows: bool = False) -> None:
        """With `follows`, the view stays at the end unless the reader has scrolled away from it."""
        at_the_end = afresh or self.scroll_offset.y >= self.max_scroll_y
        self._lay_out, self._follows, self._width = lay_out, follows, self.size.width
        self.lines = lay_out(self._width - 1) if self._width else ()
        self.virtual_size = Size(0, len(self.lines))
        if afresh:
            self._left = 0
        if afresh or (follows and at_the_end):
            self.scroll_to(y=len(self.lines) if follows else 0, animate=False, force=True, immediate=True)
        self.refresh()

    def on_resize(self) -> None:
        if self.size.width != self._width:
            self.show(self._lay_out, follows=self._follows)

    def action_by(self, lines: int) -> None:
        self.scroll_to(y=self.scroll_offset.y + lines, animate=False, immediate=True)

    def action_page(self, by: int) -> None:
        self.action_by(by * (self.size.height - 1))

    def action_sideways(self, columns: int) -> None:
        self._left = max(self._left + columns, 0)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        position = self.scroll_offset.y + y
        line = self.lines[position] if position < len(self.lines) else ""
        return strip_of(line, self.scrollable_content_region.width, start=self._left)
