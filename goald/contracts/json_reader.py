"""Reads JSON into objects that know their lines and answer to any spelling of a key."""

import json
import re
from collections.abc import Iterator

from goald.contracts.problems import Report, letters, quoted
from goald.text import encodable

DEPTH_MAX = 32
_STRUCTURE = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\n{}\[\]]')


class Object(dict[str, object]):
    """Keys are in lower case without punctuation, so `dependsOn` and `depends_on` are one. Numbers stay text."""

    line: int

    def first(self, *keys: str) -> object:
        return next((value for key in keys if (value := self.get(letters(key))) not in (None, "", [], {})), None)


def read_json(text: str, report: Report) -> object:
    """The value, or None with an error in `report`."""

    def build(pairs: list[tuple[str, object]]) -> Object:
        built = Object()
        built.line = next(lines)
        for key, value in pairs:
            if built.setdefault(letters(key), value) != value and letters(key) not in ("passes", "notes", ""):
                report.error(built.line, f"the key {quoted(key)} appears twice in this object", "Merge the two.")
        return built

    try:
        lines = iter(list(_opening_lines(text)))  # It refuses deep nesting before json meets it.
        return json.loads(
            text, object_pairs_hook=build, parse_int=str, parse_float=str, parse_constant=str, strict=False
        )
    except RecursionError:
        report.error(1, f"values nest deeper than the limit of {DEPTH_MAX} levels", "Flatten them.")
    except json.JSONDecodeError as error:
        report.error(error.lineno, f"this is not valid JSON: {error.msg} (column {error.colno})", _fix(error))
    return None


def text_of(value: object) -> str:
    """A string as text that is fit to keep. Any other value gives none."""
    return encodable(value).replace("\0", "").replace("\u00a0", " ").strip() if isinstance(value, str) else ""


def _opening_lines(text: str) -> Iterator[int]:
    """The line on which each object opens, in the order in which they close."""
    line = 1
    opened: list[int] = []
    for token in _STRUCTURE.finditer(text):
        line += token[0].count("\n")
        if token[0] in ("{", "["):
            opened.append(line)
            if len(opened) > DEPTH_MAX:
                raise RecursionError
        elif token[0] == "}" and opened:
            yield opened.pop()
        elif token[0] == "]" and opened:
            opened.pop()


def _fix(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if (before.endswith(",") and after.startswith(("]", "}"))) or "trailing comma" in error.msg:
        return "Remove the comma before the closing bracket."
    if after.startswith(("//", "/*", "#")):
        return "Remove the comment: JSON has none."
    if after.startswith(("'", "“", "”")):
        return 'Use straight double quotes: ".'
    if error.msg == "Extra data":
        return "Remove what follows the closing bracket."
    return "Look for a missing comma, quote or bracket here or on the line above."
