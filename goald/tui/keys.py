"""Every key of the dashboard, once: the bindings, the help and the command palette are all made from this."""

from typing import NamedTuple


class Key(NamedTuple):
    keys: str  # As Textual names them.
    shown: str
    action: str
    name: str
    does: str


VERBS = {
    "decide": ("d", "choose among the answers to its open decision"),
    "accept": ("a", "accept its open decision; asks first"),
    "reject": ("x", "reject its open decision; asks first"),
    "pause": ("p", "stop the running round, and start no other"),
    "resume": ("r", "go on; asks for more budget if it is spent"),
    "steer": ("s", "send a message to the next round"),
    "rerun": ("R", "run a goal's checks again, or an agent of a wave"),
    "cancel": ("c", "end it for good; asks first"),
}
KEYS = {
    "Act on the selection": [Key(key, key, f"do('{verb}')", verb, does) for verb, (key, does) in VERBS.items()],
    "Look": [
        Key("enter", "enter", "inspect", "inspect", "open the selection; esc goes back"),
        Key("right_square_bracket", "]", "tab(0, 1)", "next tab", "also the numbers 1 to 7"),
        Key("left_square_bracket", "[", "tab(0, -1)", "previous tab", "also the numbers 1 to 7"),
        Key("slash", "/", "search", "search", "by id, title, status, kind or project; esc clears it"),
        Key("f", "f", "freeze", "freeze", "hold the view still, or let it go on"),
        Key("P", "P", "scope", "scope", "this project alone, or all"),
    ],
    "The dashboard": [
        Key("colon", ":", "command_palette", "commands", "find any of these by name; also ctrl+p"),
        Key("D", "D", "start_daemon", "start the daemon", "if it has stopped"),
        Key("question_mark", "?", "help", "help", "this list"),
        Key("q,ctrl+c", "q", "quit", "quit", "the work goes on"),
    ],
}
MOVES = (
    ("tab", "the next pane; shift+tab the one before"),
    ("j k", "down and up; also the arrows, page up and page down"),
    ("g G", "the top and the end. At the end, output and events follow"),
    ("h l", "sideways, in a diff"),
)
