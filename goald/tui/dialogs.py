"""Questions and help, over the dashboard. Escape always leaves without doing anything."""

from collections.abc import Mapping, Sequence

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Input

from goald.projections.report.blocks import Block, Line
from goald.projections.report.lines import lines_of
from goald.text import one_line
from goald.tui.drawing import key_hints
from goald.tui.widgets import Bar, Pager


class Dialog(ModalScreen[str | None]):
    """Ends with what was typed, if `typed` is given; else with the key of an answer."""

    BINDINGS = [Binding("escape,ctrl+c", "leave", priority=True)]

    class Ready(Message):
        pass

    is_ready = False  # For keys.

    def __init__(
        self, title: str, body: Sequence[Block], answers: Mapping[str, str], *, typed: str | None = None
    ) -> None:
        super().__init__()
        self._title, self._body, self._answers, self._typed = title, body, answers, typed

    @property
    def takes_text(self) -> bool:
        return self._typed is not None

    def compose(self) -> ComposeResult:
        hints = [*self._answers.items(), ("esc", "back")]
        with Vertical(id="dialog") as box:
            box.border_title = Content(one_line(self._title, 70))
            yield Pager("question")
            if self._typed is not None:
                yield Input(self._typed, compact=True, select_on_focus=False)
            yield Bar(lambda width: key_hints(hints, width, always=""), "answers")

    def on_mount(self) -> None:
        pager = self.query_one(Pager)

        def lay_out(width: int) -> Sequence[Line]:
            lines = list(lines_of(self._body, width))
            pager.styles.height = max(min(len(lines), self.app.size.height - 7), 1)
            return lines

        pager.show(lay_out)
        self.set_focus(self.query_one(Input if self.takes_text else Pager))
        self.app.post_message(self.Ready())

    def _end(self, answer: str | None) -> None:
        if self.is_active:
            self.is_ready = False
            self.dismiss(answer)

    def action_leave(self) -> None:
        self._end(None)

    def on_key(self, event: events.Key) -> None:
        if not self.takes_text and event.character in (*self._answers, "n", "q", "?"):
            event.stop()
            self._end(event.character if event.character in self._answers else None)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._end(event.value)
