"""The pattern dialects of contracts: globs, and regular expressions in JavaScript's or POSIX's spelling."""

import functools
import posixpath
import re
from collections.abc import Callable
from pathlib import Path

lazy import regex
lazy from wcmatch import glob as wcglob

from goald.proof.layout import folders_above

MATCH_TIMEOUT_S = 10.0
_WINDOW_CHARS = 8 << 20
_OVERLAP_CHARS = 1 << 20
_FOREIGN = re.compile(r"\\k<(\w+)>|\\u\{([0-9a-fA-F]+)\}|\\u([0-9a-fA-F]{4})|\[\^\](?![^\[]*\])|\\.", re.DOTALL)


def normal(path: str) -> str:
    return posixpath.normpath(path.strip())


@functools.lru_cache(maxsize=256)
def matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Matches whole relative paths. A glob that matches a folder covers all that is in it."""
    cleaned = {normal(glob).lstrip("/") for glob in globs}
    literal = cleaned | {glob.removesuffix("/**") for glob in cleaned}  # `app/[id]` may be just a name.
    wild = [glob for glob in cleaned if re.search(r"[*?\[{]", glob.removesuffix("/**")) or glob == "**"]
    expression = None
    if wild:
        # `**.py` and `src/**.py` cross folders in goal/v1.
        wild += [re.sub(r"(^|/)\*\*(?=[^/])", r"\1**/*", glob) for glob in wild]
        flags = wcglob.GLOBSTAR | wcglob.DOTGLOB | wcglob.BRACE | wcglob.FORCEUNIX
        expression = re.compile("|".join(wcglob.translate(wild, flags=flags, limit=0)[0]))

    def matches(path: str) -> bool:
        names = (path, *folders_above(path))
        if "." in literal or not literal.isdisjoint(names):
            return True
        return expression is not None and any(map(expression.match, names))

    return matches if globs else lambda _: False


def portable(pattern: str) -> str:
    """Rewords what only JavaScript or POSIX knows, into what both `regex` and PCRE take."""

    def reword(found: re.Match[str]) -> str:
        if found[1]:
            return f"(?P={found[1]})"
        if (code := found[2] or found[3]) and int(code, 16) <= 0x10FFFF:
            return re.escape(chr(int(code, 16)))
        return r"[\s\S]" if found[0] == "[^]" else found[0]

    # `\<` before a word and `\>` after one are GNU's word edges, and elsewhere often just an escaped bracket.
    pattern = re.sub(r"(?<!\\)\\<(?=[\w(\[])", r"(?:<|\\b)", pattern)
    pattern = re.sub(r"(?<=[\w)\]+*])\\>", r"(?:>|\\b)", pattern)
    return _FOREIGN.sub(reword, pattern)


def file_has(file: Path, *, text: str | None = None, pattern: str | None = None) -> bool:
    """Searches all of a file in bounded memory. Raises TimeoutError for a pattern that runs away."""
    window, start = "", 0
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        while True:
            chunk = stream.read(_WINDOW_CHARS)
            window += chunk
            last = len(chunk) < _WINDOW_CHARS
            if text is not None and text.replace("\r\n", "\n") in window:
                return True
            if pattern is not None and _search(pattern, window, start, last):
                return True
            if last:
                return False
            window, start = window[-_OVERLAP_CHARS:], 1  # The first character is context, so `^` stays right.


def _search(pattern: str, window: str, start: int, last: bool) -> bool:
    found = regex.search(portable(pattern), window, regex.MULTILINE, pos=start, timeout=MATCH_TIMEOUT_S)
    # A match that runs into a window's edge may owe its `$` to the edge. The next window decides, if it can see it.
    return bool(found and (last or found.end() < len(window) or found.start() <= len(window) - _OVERLAP_CHARS))
