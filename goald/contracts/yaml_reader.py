"""Reads YAML 1.2 into text, lists and mappings that know their lines.

No scalar is typed here: `1.10`, `010`, `no` and `true` stay as written, and the field that takes one decides.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from goald.contracts.problems import FILE_BYTES_MAX, Level, Report, quoted, unfenced

DEPTH_MAX = 32
VALUES_MAX = 50_000
QUOTE_IT = "Put the whole value in single quotes."
_SOUGHT = ("text", "regex", "pattern", "stdout_contains", "stdout_regex")  # Cut short, they match the wrong text.
_NULLS = ("", "~", "null", "Null", "NULL")
# Text copied from a web page has no-break spaces, which YAML would take for part of a key.
_NO_BREAK_LAYOUT = re.compile(r"^[ \u00a0]*+(?:-[ \u00a0]++)?(?:\w++:[ \u00a0]++)?", re.MULTILINE)

Location = tuple[str | int, ...]


class Scalar(str):
    line: int
    quoted: bool


class Sequence(list["Node"]):
    line: int


class Mapping(dict[Scalar, "Node"]):
    line: int
    location: Location
    source: str  # As typed, since an unquoted `: ` turns a sentence into a mapping.


Node = Scalar | Sequence | Mapping | None


class _Refusal(Exception):
    def __init__(self, line: int, message: str, fix: str) -> None:
        self.details = (line, message, fix)


def read_yaml(text: str, report: Report, is_prose: Callable[[Location], bool] = lambda _: False) -> Mapping | None:
    """The document's top mapping, or None with an error in `report`.

    In `{...}`, a value that an unquoted comma cut short is made whole where `is_prose`, and is an error elsewhere.
    """
    text = _NO_BREAK_LAYOUT.sub(lambda layout: layout[0].replace("\u00a0", " "), unfenced(text))
    text = re.sub(r"(?m)^%YAML\b.*", "", text)  # It could bring back the syntax of 1.1.
    try:
        return _Builder(text, report, is_prose).document()
    except _Refusal as refusal:
        report.error(*refusal.details)
    except MarkedYAMLError as error:
        report.error(*_explain(error, text))
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        report.error(line, f"YAML does not allow the character U+{error.character:04X}", "Remove it.")
    except (YAMLError, ValueError, OverflowError) as error:  # An escape such as \UFFFFFFFF.
        report.error(None, f"this is not valid YAML: {quoted(error)}", "Check its backslashes.")
    return None


def key_path(location: Location) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).removeprefix(".")


def line_of(root: Mapping, location: Location) -> int:
    """The line of the key or item at `location`, or of the nearest one above it that exists."""
    line: int = root.line
    node: Node = root
    for part in location:
        if isinstance(node, Mapping) and (key := next((key for key in node if key == part), None)) is not None:
            line, node = key.line, node[key]
        elif isinstance(node, Sequence) and isinstance(part, int) and part < len(node):
            node = node[part]
            line = line if node is None else node.line
        else:
            break
    return line


def _explain(error: MarkedYAMLError, text: str) -> tuple[int, str, str]:
    problem, context = str(error.problem), str(error.context)
    starts_earlier = any(cause in context for cause in ("quoted scalar", "simple key", "flow"))
    mark = error.context_mark if starts_earlier and "escape" not in problem else error.problem_mark
    lines = text.split("\n")
    index = min(mark.line if mark else 0, len(lines) - 1)
    if re.match(r" *\t", lines[index]) or "'\\t'" in problem:
        fix = "Use spaces, not tabs."
    elif "\u00a0" in lines[index]:
        fix = "The line has a no-break space (U+00A0); use plain spaces."
    elif "escape" in problem:
        fix = "A backslash is special inside double quotes; use single quotes."
    elif "quoted scalar" in context:
        fix = "Close the quote. Inside single quotes, write ' twice."
    elif "mapping values" in problem and lines[index].count(": ") > 1:
        fix = f"The value has a colon and a space. {QUOTE_IT}"
    elif "flow" in context:
        fix = "Close each { and [, and put single quotes around values that have any of , : [ ] { }"
    else:
        fix = "Check the indentation, and put single quotes around a value that has `: ` or starts with punctuation."
    return index + 1, f"this is not valid YAML: {problem}", fix


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(self, text: str, report: Report, is_prose: Callable[[Location], bool]) -> None:
        self._text = text
        self._report = report
        self._is_prose = is_prose
        self._events: Iterator[Any] = YAML(typ="safe", pure=True).parse(text)
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._values = 0
        self._chars = 0
        self._end = 0  # Where the last value ended.

    def document(self) -> Mapping:
        roots = []
        for event in self._events:
            if isinstance(event, events.NodeEvent) and (root := self._node(event, ())) is not None:
                roots.append(root)
        if not roots:
            raise _Refusal(1, "the file is empty", "Write its keys and values.")
        if len(roots) > 1:
            raise _Refusal(roots[1].line, "a second YAML document starts here", "Keep one in each file.")
        if not isinstance(roots[0], Mapping):
            raise _Refusal(roots[0].line, "the file is not a YAML mapping", "Write it as lines of `key: value`.")
        return roots[0]

    def _node(self, event: Any, location: Location) -> Node:
        if len(location) > DEPTH_MAX:
            raise _Refusal(_line(event), f"values nest deeper than the limit of {DEPTH_MAX} levels", "Flatten them.")
        if isinstance(event, events.AliasEvent):
            return self._alias(event)
        values, chars = self._values, self._chars
        self._spend(event, 1, len(getattr(event, "value", "")))
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            message = f"YAML takes the leading {quoted(event.tag)} for a tag and would drop it"
            self._report.error(_line(event), message, QUOTE_IT, key_path(location))
        node: Node
        if isinstance(event, events.ScalarEvent):
            node = self._scalar(event, location)
        elif isinstance(event, events.SequenceStartEvent):
            node = self._sequence(event, location)
        else:
            node = self._mapping(event, location)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._values - values, self._chars - chars)
        return node

    def _alias(self, event: Any) -> Node:
        if event.anchor not in self._anchors:
            message = f"YAML takes {quoted('*' + event.anchor)} for an alias, and no finished anchor has that name"
            raise _Refusal(_line(event), message, QUOTE_IT)
        node, values, chars = self._anchors[event.anchor]
        self._spend(event, values, chars)
        self._end = event.end_mark.index
        return node

    def _spend(self, event: Any, values: int, chars: int) -> None:
        self._values += values
        self._chars += chars
        if self._values > VALUES_MAX or self._chars > FILE_BYTES_MAX:
            limit = f"{VALUES_MAX:,} values" if self._values > VALUES_MAX else "1 MiB of text"
            message = f"the file, with any aliases expanded, is over the limit of {limit}"
            raise _Refusal(_line(event), message, "Shorten it, and use fewer aliases.")

    def _scalar(self, event: Any, location: Location) -> Scalar | None:
        self._end = event.end_mark.index
        if not event.style and re.match(r" #\S", self._text[self._end : self._end + 3]):
            message = f"` #` starts a comment, so the value ends at {quoted(event.value[-40:])}"
            level: Level = "error" if location and location[-1] in _SOUGHT and "check" in location else "warning"
            fix = f"If it is no comment: {QUOTE_IT} If it is one, put a space after the #."
            self._report.add(level, _line(event), message, fix, key_path(location))
        if not event.style and event.value in _NULLS:
            return None
        return self._text_at(event, event.value)

    def _text_at(self, event: Any, value: str) -> Scalar:
        if "\0" in value:
            raise _Refusal(_line(event), "the value has a zero character", "Use single quotes, or remove the \\0.")
        # JSON writers escape a character beyond U+FFFF as two halves.
        scalar = Scalar(value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
        scalar.line = _line(event)
        scalar.quoted = event.style in ("'", '"')
        return scalar

    def _sequence(self, start: Any, location: Location) -> Sequence:
        items = Sequence()
        items.line = _line(start)
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            items.append(self._node(event, (*location, len(items))))
        if start.flow_style:
            self._end = event.end_mark.index
        return items

    def _mapping(self, start: Any, location: Location) -> Mapping:
        mapping = Mapping()
        mapping.line, mapping.location = _line(start), location
        unquoted: tuple[Scalar, Any] | None = None  # The last key, and the event of its value, if that had no quotes.
        strays_end = 0
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                raise _Refusal(_line(event), "a key must be plain text", QUOTE_IT)
            self._spend(event, 1, len(event.value))
            key, value_event = self._text_at(event, event.value), next(self._events)
            is_plain = isinstance(value_event, events.ScalarEvent) and not value_event.style
            has_colon = ":" in self._text[event.end_mark.index : value_event.start_mark.index + 1]
            if start.flow_style and unquoted and is_plain and not value_event.value and not has_colon:
                strays_end = event.end_mark.index
                continue
            if unquoted and strays_end:
                self._rejoin(mapping, *unquoted, strays_end)
            if key in mapping:
                message = f"the key {quoted(key)} appears twice"
                self._report.error(key.line, message, "Merge the two, or remove one.", key_path((*location, key)))
            mapping[key] = self._node(value_event, (*location, key))
            unquoted, strays_end = (key, value_event) if is_plain else None, 0
        if unquoted and strays_end:
            self._rejoin(mapping, *unquoted, strays_end)
        if start.flow_style:
            self._end = max(self._end, event.end_mark.index)
        mapping.source = self._text[start.start_mark.index : self._end]
        return self._merged(mapping)

    def _rejoin(self, mapping: Mapping, key: Scalar, value_event: Any, end: int) -> None:
        location = (*mapping.location, key)
        whole = " ".join(self._text[value_event.start_mark.index : end].split())
        message = f"an unquoted comma cuts {quoted(key)} short at {quoted(value_event.value)}"
        if self._is_prose(location):
            mapping[key] = self._text_at(value_event, whole)
            self._report.warning(key.line, f"{message}; goald reads the whole text", QUOTE_IT, key_path(location))
        else:
            fix = f"If {quoted(whole)} is one value, put it in single quotes. A key needs a colon and a space after it."
            self._report.error(key.line, message, fix, key_path(location))

    def _merged(self, mapping: Mapping) -> Mapping:
        key = next((key for key in mapping if key == "<<" and not key.quoted), None)
        if key is None:
            return mapping
        value = mapping.pop(key)
        for source in value if isinstance(value, Sequence) else [value]:
            if not isinstance(source, Mapping):
                raise _Refusal(key.line, "`<<` can merge only mappings", "Give it the alias of a mapping.")
            for name, inherited in source.items():
                mapping.setdefault(name, inherited)
        return mapping
