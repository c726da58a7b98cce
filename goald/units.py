"""Durations, token counts and money, as people type and read them. Parsers raise ValueError."""

import re
lazy from datetime import datetime

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"(\d{1,12}(?:\.\d+)?|\.\d+)"
_DURATION_PART = _NUMBER + r"\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)[\s,]*"
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}


def parse_duration(text: str) -> float:
    """Seconds in text such as `90s`, `3 H` or `1h30m`."""
    typed = text.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", typed):
        raise ValueError(f"{text!r} is not a duration; give a number with d, h, m or s, such as 45m or 1h30m")
    return _above_zero(sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_DURATION_PART, typed)), text)


def parse_tokens(text: str) -> int:
    """A count such as `500000`, `500,000`, `500k` or `3M`."""
    match = re.fullmatch(_NUMBER + r"\s*([kmb]?)(?:\s*tokens)?", _without_separators(text))
    if not match:
        raise ValueError(f"{text!r} is not a token count; give a number with an optional k, M or B, such as 3M")
    return int(_above_zero(round(float(match[1]) * _MULTIPLIERS[match[2]]), text))


def parse_cost(text: str) -> float:
    """US dollars such as `20`, `$7.50` or `20 USD`."""
    match = re.fullmatch(r"\$?\s*" + _NUMBER + r"\s*(?:\$|usd)?", _without_separators(text))
    if not match:
        raise ValueError(f"{text!r} is not an amount of US dollars; give a number such as 20 or 7.50")
    return _above_zero(float(match[1]), text)


def _without_separators(text: str) -> str:
    return re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", text.strip().lower())


def _above_zero(value: float, text: str) -> float:
    if value <= 0:
        raise ValueError(f"{text!r} must be above zero; leave the limit out to have none")
    return value


def format_duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(max(seconds, 0), 2 if seconds < 1 else 1):g}s"
    parts: list[str] = []
    rest = round(seconds)
    for unit, size in _SECONDS.items():
        amount, rest = divmod(rest, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2])


def format_tokens(tokens: float) -> str:
    for suffix, size in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if tokens >= size:
            return f"{round(tokens / size, 1):g}{suffix}"
    return f"{tokens:.0f}"


def format_spend(wall_s: float | None, tokens: float | None, cost_usd: float | None) -> list[str]:
    """The amounts that there are."""
    parts = [format_duration(wall_s)] if wall_s is not None else []
    parts += [f"{format_tokens(tokens)} tokens"] if tokens else []
    return [*parts, f"${cost_usd:.2f}"] if cost_usd else parts


def local_time(time: str, pattern: str = "%a %H:%M:%S") -> str:
    return datetime.fromisoformat(time).astimezone().strftime(pattern)
