"""Keeps text from users and agents inert and bounded."""

lazy import difflib

_BIDI_CONTROLS = (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
_VISIBLE = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\n\t"}
_VISIBLE |= {code: f"\\u{code:04x}" for code in _BIDI_CONTROLS}


def inert(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and obeys none."""
    return text.replace("\r\n", "\n").translate(_VISIBLE)


def encodable(text: str, encoding: str = "utf-8") -> str:
    """Spell out lone surrogates, which undecodable file names and arguments leave behind."""
    return text.encode(encoding, "backslashreplace").decode(encoding)


def clip(text: str, chars_max: int) -> str:
    return text if len(text) <= chars_max else text[: chars_max - 3] + "..."


def clip_start(text: str, chars_max: int) -> str:
    return text if len(text) <= chars_max else "..." + text[3 - chars_max :]


def one_line(text: str, chars_max: int = 200) -> str:
    return clip(inert(" ".join(text.split())), chars_max)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def did_you_mean(typed: str, known: list[str]) -> str:
    """A sentence with a space after it, or nothing."""
    close = difflib.get_close_matches(typed[:200], known, n=1)
    return f"Did you mean {close[0]}? " if close else ""


_TONES = {
    **dict.fromkeys(("pass", "done", "passed", "met", "accepted", "WORKING"), "good"),
    **dict.fromkeys(("fail", "failed", "refused", "unmet", "conflict", "blocked", "BROKEN"), "bad"),
    **dict.fromkeys(("stale", "paused", "needs-decision", "draft", "PARTIAL", "BLOCKED", "FLAKY"), "warn"),
    **dict.fromkeys(("running", "verifying", "waiting", "working"), "live"),
    **dict.fromkeys(("unknown", "queued", "pending", "due", "cancelled", "superseded"), "dim"),
}


def tone_of(status: str) -> str:
    """What a status's colour means, on every surface."""
    return _TONES.get(status, "")


def excerpt(output: str, lines_max: int) -> list[str]:
    """The first line and the last ones that say something. All lines, for a limit of 0."""
    lines = output.replace("\r\n", "\n").strip("\n").split("\n")
    if not lines_max:
        return lines
    lines = [line for line in lines if line.strip() not in ("", "Traceback (most recent call last):")]
    return [lines[0], "...", *lines[1 - lines_max :]] if len(lines) > lines_max else lines
