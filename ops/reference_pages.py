"""The reference pages for commands, settings and events, drawn from the code so that they cannot drift."""

import argparse
import json
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import msgspec

from goald.cli.commands import GROUPS
from goald.cli.parsing import load_command
from goald.domain.base import Event
from goald.domain.lifecycle import TRANSITIONS
from goald.domain.model import EVENT_TYPES
from goald.settings import Duration, Settings

FOLDER = Path(__file__).parents[1] / "docs/reference"
_MADE_BY = "`ops/references` writes this page from the code."
_EXITS = {
    0: "The command worked. For `run`, `verify`, `wait`, `batch run` and `wave run`: proved done.",
    1: "goald itself failed, or `doctor` found a fault",
    2: "Bad usage or invalid input",
    3: "Refused: not allowed for this caller, or in this state. For `daemon status`: not running.",
    10: "Not done yet: a wait timed out, or `verify` found something unproved",
    20: "Stopped for the owner",
    30: "`signal wait`: a new actionable version",
    40: "Failed, cancelled or superseded",
}


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines)


def commands():
    opening = "Every command takes `--json`, and then prints one JSON value on stdout; `log` prints one event a line."
    parts = [
        "# Commands",
        f"{opening}\nProgress goes to stderr. {_MADE_BY}",
        _table(["Exit", "Meaning"], _EXITS.items()),
    ]
    for title, group in GROUPS.items():
        parts.append(f"## {title}")
        for name, (_, summary) in group.items():
            parts += _command(load_command(name)[0], f"goalctl {name}", summary, {})
    return parts


def _command(parser, name, summary, seen):
    """`seen` has the options of its siblings, so that long lists stand once."""
    actions = [a for a in parser._actions if a.help != argparse.SUPPRESS and a.dest not in ("help", "json")]
    nested = next((action for action in actions if action.nargs == argparse.PARSER), None)
    own = [action for action in actions if action is not nested]
    usage = " ".join([name, *(_spelling(action) for action in own if not action.option_strings)])
    parts = [f"### `{usage}`", f"{summary[:1].upper()}{summary[1:]}." if summary else ""]
    rows = [(f"`{_spelling(action)}`", _meaning(action)) for action in own if action.option_strings or _meaning(action)]
    twin = next((other for other, theirs in seen.items() if len(theirs & set(rows)) > 8), None)
    if twin:
        shared, rows = seen[twin] & set(rows), [row for row in rows if row not in seen[twin]]
        missing = ", ".join(sorted(spelling for spelling, _ in seen[twin] - shared))
        parts.append(f"It takes the options of `{twin}`" + (f", except {missing}." if missing else "."))
    else:
        seen[name] = set(rows)
    parts += [_table(["Argument", "Meaning"], rows)] if rows else []
    summaries = {choice.dest: choice.help for choice in nested._choices_actions} if nested else {}
    for child in summaries:
        parts += _command(nested.choices[child], f"{name} {child}", summaries[child], seen)
    return list(filter(None, parts))


def _spelling(action):
    value = action.metavar or action.dest.upper()
    if action.option_strings:
        return ", ".join(action.option_strings) + ("" if action.nargs == 0 else f" {value}")
    return {"?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}.get(action.nargs, value)


def _meaning(action):
    text = (action.help or "").replace("%%", "%")
    choices = ", ".join(map(str, action.choices or ()))
    return text if not choices or choices in text else f"{choices}{'; ' if text else ''}{text}"


def settings():
    opening = "They are in `$XDG_CONFIG_HOME/goald/config.toml` (`~/.config/goald/config.toml`), as the daemon's own"
    opening += f" environment\nhas it. A change needs no restart, and an unknown key is an error. {_MADE_BY}"
    return ["# Settings", opening, _table(["Key", "Default", "Meaning"], _settings(Settings, ""))]


def _settings(section, prefix):
    hints = get_type_hints(section, include_extras=True)
    for field in msgspec.structs.fields(section):
        parts = list(_parts(hints[field.name]))
        inner = next((part for part in parts if isinstance(part, type) and issubclass(part, msgspec.Struct)), None)
        meaning = next((p.description for p in parts if isinstance(p, msgspec.Meta) and p.description), "")
        if inner:
            is_table = any(get_origin(part) is dict for part in parts)
            yield from _settings(inner, f"{prefix}{field.name}.{'NAME.' if is_table else ''}")
            continue
        default = field.default.text if isinstance(field.default, Duration) else field.default
        has_default = default not in (None, (), msgspec.NODEFAULT)
        yield f"`{prefix}{field.name}`", f"`{json.dumps(default)}`" if has_default else "", meaning


def _parts(annotation):
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def events():
    opening = f"Each also has the keys of [the log's format](../architecture.md#the-log). {_MADE_BY}"
    rows = []
    for kind in sorted(EVENT_TYPES, key=lambda kind: kind.__struct_config__.tag):
        fields = ", ".join(f"`{name}`" for name in kind.__struct_fields__ if name not in Event.__struct_fields__)
        rows.append((f"`{kind.__struct_config__.tag}`", kind.__doc__.splitlines()[0], fields))
    moves = [(f"`{before}`", ", ".join(sorted(after - {before}))) for before, after in TRANSITIONS.items() if after]
    table, lifecycle = _table(["Type", "Meaning", "Fields"], rows), _table(["From", "To"], moves)
    return ["# Events", opening, table, "## A goal's lifecycle", lifecycle]


def pages():
    return {FOLDER / f"{page.__name__}.md": "\n\n".join(page()) + "\n" for page in (commands, settings, events)}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text)
