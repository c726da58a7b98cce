"""Finds the markers in an agent's final message, and leaves out those that it only repeats or quotes."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from typing import get_args, get_origin

import msgspec

from goald.domain.waves.markers import (
    Component,
    DeployStatus,
    Gap,
    InfraStatus,
    Marker,
    Phase,
    Reading,
    Rejection,
    Verdict,
    fields_of,
    owned_markers,
    template_of,
)
from goald.domain.waves.plan import WaveAgent
from goald.text import clip, encodable, one_line

REJECTED_MAX = 20
DETAIL_CHARS_MAX = 500

_BY_TAG: dict[str, type[Marker]] = {kind.__struct_config__.tag: kind for kind in get_args(Marker)}
_SPELLINGS = {"complete": "met", "rolledover": "rolled-back", "rolled-over": "rolled-back", "rolledback": "rolled-back"}
_SPELLINGS |= {"hold": "blocked", "fail": "blocked"}

_TAG = re.compile(r"\[((?:wave[-_][a-z_-]{1,20})|(?:infra|deploy)[-_]status)\](?!\()|\bverdict\*{0,2} ?:\*{0,2}", re.I)
_LIST_PREFIX = re.compile(r"(?:[-*+\u2022]|\d{1,3}[.)]|#{1,6})\s+")
_KEY = re.compile(r"(?<!\S)([a-z][a-z_-]{0,30}) ?=", re.I | re.A)
_FIRST_WORD = re.compile(r"[\s*`]*([\w-]*)[*`]*(.*)", re.S)
_HEDGE = re.compile(
    r" ?[|/?]|,? (?:or|if|only|unless|when|once|is|was|would|will|cannot|means|requires|(?-i:CONCERNS|BLOCKED|FAIL))\b",
    re.I,
)
_WRAPPED_TAG = re.compile(r"^(`|\*\*)(\[[\w-]+\]:?)\1")
_COLOUR = re.compile(r"\x1b\[[0-9;]*+m")
_PLACEHOLDER = re.compile(r"<[^<>]*>")
_FENCE = re.compile(r"(`{3,}+)[^`]*|(~{3,}+).*")
_OUTPUT_OPENING = re.compile(r"<!--|<(pre|code|blockquote|output|stdout|stderr|(?:tool|function)[\w-]{0,30})[ >]")


class _Rejected(Exception):
    """Holds the reason why a line is no claim."""


def read_markers(message: str, prompt: str, agent: WaveAgent) -> Reading:
    """The claims in an agent's final message. `prompt` is the whole text that this attempt was given."""
    owned = owned_markers(agent, agent.stages)
    lines = _lines(message)
    echoed = _echoed([text for text in lines if text], [text for text in _lines(prompt) if text])
    markers: dict[object, Marker] = {}
    rejected: deque[Rejection] = deque(maxlen=REJECTED_MAX)
    for (number, text, enclosure), echo in zip(_enclosed(lines), echoed, strict=True):
        if not _TAG.search(text):
            continue
        try:
            if echo or enclosure:
                raise _Rejected("it repeats the prompt" if echo else f"it is inside {enclosure}")
            marker, form = _parse(text, owned)
        except _Rejected as rejection:
            rejected.append(Rejection(number, one_line(text), str(rejection)))
        else:
            subject = (form, _subject(marker))
            markers.pop(subject, None)
            markers[subject] = marker
    return Reading(tuple(markers.values()), tuple(rejected))


def _lines(text: str) -> list[str]:
    plain = _COLOUR.sub("", encodable(text)).lstrip("\ufeff")
    # Not splitlines(): a separator inside a JSON string of tool output must not start a line.
    return [" ".join(line.split()) for line in plain.split("\n")]


def _echoed(lines: list[str], prompt: list[str]) -> list[bool]:
    """Which lines stand in a passage copied from the prompt.

    A marker that the prompt spells out is still a claim when the agent says it without the words around it.
    """
    if lines == prompt:
        return [True] * len(lines)
    neighbours = set(pairwise(prompt))
    echoed = [False] * len(lines)
    copied = [(index, index + 1) for index, pair in enumerate(pairwise(lines)) if pair in neighbours]
    for source, target in (*copied, *((second, first) for first, second in reversed(copied))):
        echoed[target] |= echoed[source] or not _TAG.match(_bare(lines[source]))
    return echoed


def _enclosed(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    """Each line that is not blank, with its number and with what encloses it, if anything."""
    fence = closing_tag = ""
    in_transcript = False
    for number, text in enumerate(lines, 1):
        content = _unlisted(text)
        if fence:
            fence = "" if text.startswith(fence) and not text.strip(fence[0]) else fence
        elif not closing_tag and (opening := _FENCE.fullmatch(content)):
            fence, in_transcript = opening[1] or opening[2], False
        else:
            if not closing_tag and (opening := _OUTPUT_OPENING.match(content)):
                closing_tag = f"</{opening[1]}>" if opening[1] else "-->"
            closing_tag = "" if closing_tag in text else closing_tag
            in_transcript = text.startswith("$ ") or (in_transcript and bool(text))
        if text:
            yield number, text, "a code fence" if fence else "tool output" if closing_tag or in_transcript else ""


def _unlisted(text: str) -> str:
    return text[prefix.end() :] if (prefix := _LIST_PREFIX.match(text)) else text


def _bare(text: str) -> str:
    """The line without a list prefix, and without emphasis or backticks around its tag or the whole of it."""
    text = _WRAPPED_TAG.sub(r"\2", _unlisted(text))
    for wrap in ("**", "`"):
        if text.startswith(wrap) and text.removesuffix(".").endswith(wrap) and text.count(wrap) == 2:
            text = text.removesuffix(".")[len(wrap) : -len(wrap)].strip()
    return text.removeprefix("**") if text.lower().startswith("**verdict") else text


def _parse(line: str, owned: tuple[type[Marker], ...]) -> tuple[Marker, str]:
    """The marker, and the form in which it was written."""
    text = _bare(line)
    if not (tag := _TAG.match(text)):
        quotation = text.startswith((">", '"', "'", "\u201c", "\u2018"))
        raise _Rejected(f"it is inside {'a quotation' if quotation else 'a sentence'}, not on a line of its own")
    form = _word(tag[1] or "verdict")
    if not (kind := _BY_TAG.get(form) if tag[1] else Verdict):
        raise _Rejected("there is no such marker")
    if kind not in owned:
        raise _Rejected("it belongs to another role")
    values = _values(kind, text[tag.end() :].removeprefix(":").strip())
    if missing := [field.name for field in fields_of(kind) if field.required and not values.get(field.name)]:
        raise _Rejected(f"it lacks {', '.join(missing)}; write {template_of(kind)}")
    typed = {f.name: _typed(f.name, values[f.name], f.type) for f in fields_of(kind) if f.name in values}
    return msgspec.convert(typed, kind), form


def _values(kind: type[Marker], text: str) -> dict[str, str]:
    if text.startswith("<"):
        raise _Rejected("it is a template; choose one value")
    if kind in (Verdict, Phase) and not _KEY.match(text):
        _, word, rest, _ = _FIRST_WORD.split(text, maxsplit=1)
        if _HEDGE.match(rest):
            raise _Rejected("it gives alternatives or a condition; choose one value")
        return {fields_of(kind)[0].name: word, "detail": rest.lstrip(" -:,.\u2013\u2014").removeprefix("detail=")}
    before, *pairs = _KEY.split(text)
    if before.strip():
        raise _Rejected(f"it is a sentence; write {template_of(kind)}")
    known = {field.name for field in fields_of(kind)}
    values: dict[str, list[str]] = {}
    current = ""
    for written, value in zip(pairs[::2], pairs[1::2], strict=True):
        key = written.lower().replace("-", "_")
        if key in known and key in values and values[key][0].strip() != value.strip():
            raise _Rejected(f"it gives {key} twice, with different values")
        if key not in known and current == "detail":
            values[current].append(f"{written}={value}")
        else:
            current, values[key] = key, [value]
    return {key: "".join(parts).strip() for key, parts in values.items()}


def _typed(key: str, text: str, annotation: object) -> object:
    if _PLACEHOLDER.fullmatch(text) or (key != "detail" and "|" in text):
        raise _Rejected(f"it is a template; give one value for {key}")
    if key == "detail":
        return clip(text.strip('"'), DETAIL_CHARS_MAX)
    value = text.rstrip(",;.").strip("\"'`")
    if annotation is int:
        if not re.fullmatch(r"[0-9]{1,9}", value):
            raise _Rejected(f"{key} must be a whole number")
        return int(value)
    if annotation is str:
        return _word(value) if key in ("state", "kind") else value.lower() if key in ("component", "phase") else value
    if get_origin(annotation) is tuple:
        items = (item.strip(" \"'`") for item in (value if key == "paths" else value.lower()).split(","))
        return () if value.lower() in ("none", "n/a", "-") else tuple(dict.fromkeys(filter(None, items)))
    word = _SPELLINGS.get(_word(value), _word(value))
    if word not in get_args(annotation):
        raise _Rejected(f"{key} must be one of {', '.join(get_args(annotation))}")
    return word


def _word(text: str) -> str:
    return text.lower().replace("_", "-").replace(" ", "-")


def _subject(marker: Marker) -> object:
    """A later marker of one type replaces an earlier one with the same subject."""
    match marker:
        case Gap():
            return marker
        case Component():
            return marker.component
        case DeployStatus():
            return marker.service
        case InfraStatus():
            return marker.kind, marker.target
    return None
