"""Finds, before any check runs, the regular expressions and globs that cannot be compiled or would not finish."""

import re
from dataclasses import dataclass

lazy import bracex
lazy import regex

PATTERN_CHARS_MAX = 4000
REPEATS_MAX = 10_000
_STARS_MAX = 8
_SPELLINGS_MAX = 1000
_PROBE_SECONDS = 0.25  # A sound pattern needs microseconds for a probe.
# Checks reword these before they compile a pattern. Here, any one character can stand in for them.
_JAVASCRIPT_ONLY = re.compile(r"\\k<\w+>|\\u\{[0-9a-fA-F]+\}|\[\^\](?![^\[]*\])|(?P<other>\\.)")
_TOKEN = re.compile(
    r"(?P<open>\((?:\?(?:[:=!>|]|<[=!]|P?<\w+>|[a-zA-Z-]+:))?)|(?P<close>\))"
    r"|(?P<repeat>(?:[*+?]|\{(?P<least>\d*)(?P<open_ended>,(?=\}))?(?:,\d+)?\})(?P<possessive>\+)?\??)"
    r"|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]|\\[pPNu]\{[^}]*\}|\\.|.",
    re.DOTALL,
)


@dataclass
class _Part:
    size: int = 1  # With counted repeats written out, as the compiler does.
    is_group: bool = False
    is_endless: bool = False  # It is nothing but something repeated without a bound.


def pattern_fault(pattern: str) -> tuple[str, str] | None:
    """What is wrong with the pattern and how to fix it, or None."""
    if len(pattern) > PATTERN_CHARS_MAX:
        return f"is longer than the limit of {PATTERN_CHARS_MAX:,} characters", "Split it over several criteria."
    pattern = _JAVASCRIPT_ONLY.sub(lambda found: found[0] if found["other"] else ".", pattern)
    size, nests_repeats, repeats_group = _shape(pattern)
    if size > REPEATS_MAX:
        return f"is a runaway pattern: its counts multiply past the limit of {REPEATS_MAX:,}", "Use smaller counts."
    try:
        compiled = regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError, ValueError, KeyError) as error:
        return f"is not a valid regular expression: {error}", "Put a backslash before ( [ { * + ? to match them."
    fix = "Do not repeat a part that itself repeats: write a+ for (a+)+."
    if nests_repeats:
        return "is a runaway pattern: it nests unbounded repeats, past the limit of one level", fix
    if repeats_group and _runs_away(compiled):
        return f"is a runaway pattern: on one short line it passes the time limit of {_PROBE_SECONDS} s", fix
    return None


def glob_fault(glob: str) -> tuple[str, str] | None:
    """Like `pattern_fault`. A glob becomes a regular expression, once its braces are written out."""
    if len(glob) > PATTERN_CHARS_MAX or len(re.findall(r"\*+", glob)) > _STARS_MAX:
        limits = f"{_STARS_MAX} wildcards or {PATTERN_CHARS_MAX:,} characters"
        return f"is a runaway glob: it passes the limit of {limits}", "List simpler globs."
    if "{" not in glob:
        return None
    try:
        bracex.expand(glob, limit=_SPELLINGS_MAX)
    except bracex.ExpansionLimitException, RecursionError, ValueError, OverflowError:
        return f"is a runaway glob: its braces pass the limit of {_SPELLINGS_MAX:,} names", "Use * in their place."
    return None


def _shape(pattern: str) -> tuple[int, bool, bool]:
    """The pattern's size, whether it has the form (x+)+, and whether it repeats any group."""
    groups: list[tuple[str, list[_Part]]] = [("", [])]
    nests_repeats = repeats_group = False
    for token in _TOKEN.finditer(pattern):
        parts = groups[-1][1]
        if token["open"]:
            groups.append((token["open"], []))
        elif token["close"] and len(groups) > 1:
            is_atomic = groups.pop()[0] == "(?>"
            is_endless = len(parts) == 1 and parts[0].is_endless and not is_atomic
            groups[-1][1].append(_Part(sum(part.size for part in parts) or 1, True, is_endless))
        elif token["repeat"] and parts:
            unbounded = (token[0][0] in "*+" or bool(token["open_ended"])) and not token["possessive"]
            nests_repeats |= unbounded and parts[-1].is_endless
            repeats_group |= parts[-1].is_group
            parts[-1].size *= max(int(token["least"] or 1), 1)
            parts[-1].is_endless = unbounded
        else:
            parts.append(_Part())
    return sum(part.size for _, parts in groups for part in parts), nests_repeats, repeats_group


def _runs_away(compiled: regex.Pattern[str]) -> bool:
    characters = list(dict.fromkeys("a0 " + "".join(filter(str.isalnum, compiled.pattern))))[:40]
    try:
        for character in characters:
            compiled.search(character * 48 + "\0", timeout=_PROBE_SECONDS)
    except TimeoutError, MemoryError:
        return True
    return False
