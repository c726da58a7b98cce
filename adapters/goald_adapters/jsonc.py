"""Reads JSON that may have comments, and edits it in place, so that the rest of a person's file stays as it is."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

_BLANK = r"(?:[\s\ufeff]|//[^\n]*|/\*.*?\*/)*+"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(_BLANK + "(" + _STRING + r"|[{}\[\]:,]|[\w.+-]+|\Z)", re.DOTALL)
_CLOSERS = {"{": "}", "[": "]"}


@dataclass
class Node:
    start: int  # Of its key, for a member.
    end: int
    value: Any
    key: str | None = None
    comma: int | None = None  # Where the comma after it is.
    children: list[Node] = field(default_factory=list)

    def member(self, key: str) -> Node | None:
        return next((child for child in reversed(self.children) if child.key == key), None)


def parse(text: str) -> Node:
    """Raises ValueError, with the line."""
    root = _value(text, 0)
    if (rest := _token(text, root.end))[1]:
        raise json.JSONDecodeError("Extra data", text, rest.start(1))
    return root


def _token(text: str, position: int, expected: str = "") -> re.Match[str]:
    token = _TOKEN.match(text, position)
    if token is None or expected not in ("", token[1]):
        raise json.JSONDecodeError(f"Expecting '{expected}'" if expected else "Unexpected text", text, position)
    return token


def _value(text: str, position: int) -> Node:
    opening = _token(text, position)
    if opening[1] not in _CLOSERS:
        return Node(opening.start(1), opening.end(), json.JSONDecoder().raw_decode(text, opening.start(1))[0])
    children: list[Node] = []
    position = opening.end()
    while (token := _token(text, position))[1] != _CLOSERS[opening[1]]:
        if children and children[-1].comma is None:
            children[-1].comma, position = token.start(1), _token(text, position, ",").end()
            continue
        child = _value(text, position)
        if opening[1] == "{":
            name, child = child, _value(text, _token(text, child.end, ":").end())
            if not isinstance(name.value, str):
                raise json.JSONDecodeError("Expecting a key in double quotes", text, name.start)
            child.key, child.start = name.value, name.start
        children.append(child)
        position = child.end
    value = {child.key: child.value for child in children} if opening[1] == "{" else [c.value for c in children]
    return Node(opening.start(1), token.end(), value, children=children)


def with_child(text: str, parent: Node, key: str | None, value: object) -> str:
    """Adds a last member or item, laid out like its neighbours."""
    last = parent.children[-1] if parent.children else None
    step = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    newline = "\r\n" if "\r\n" in text else "\n"
    margin = _margin(text, last.start) if last else _margin(text, parent.start) + step
    label = "" if key is None else f"{json.dumps(key)}: "
    added = f"\n{label}{json.dumps(value, indent=step)}".replace("\n", newline + margin)
    end = len(text[: parent.end - 1].rstrip())  # After any comment, which stays with what it is about.
    if last is None:
        closing = text[end : parent.end - 1] or newline + _margin(text, parent.start)
        return text[:end] + added + closing + text[parent.end - 1 :]
    if last.comma is not None:
        return text[:end] + added + "," + text[end:]
    return text[: last.end] + "," + text[last.end : end] + added + text[end:]


def without_child(text: str, parent: Node, child: Node) -> str:
    """The reverse of `with_child`."""
    before, after = text[: child.start].rstrip(), text[child.end if child.comma is None else child.comma + 1 :]
    follows_comment = "//" in re.sub(_STRING, "", before.rpartition("\n")[2])
    if follows_comment and not after.lstrip(" \t").startswith(("\n", "\r")):
        before = text[: child.start]  # Or a comment could swallow what follows.
    if len(parent.children) == 1 and before.endswith(("{", "[")) and not follows_comment:
        after = after.lstrip()
    elif child.comma is None and len(parent.children) > 1 and (comma := parent.children[-2].comma):
        before = before[:comma] + before[comma + 1 :]
    return before + after


def _margin(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]
