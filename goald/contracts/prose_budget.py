"""Reads limits from words such as `2 hours, 500k tokens, $5`."""

import re
from collections.abc import Callable

from goald import units
from goald.contracts.imported import Importer
from goald.contracts.markdown import Item
from goald.contracts.problems import quoted
from goald.domain.contract import Budget

_AMOUNT = r"\d(?:[\d.,_]| (?=\d{3}\b)){0,24}"
_LIMITS: dict[str, tuple[str, Callable[[str], float]]] = {
    "tokens": (rf"({_AMOUNT} ?[kmb]?) ?tokens?\b|tokens?\b\D{{0,20}}({_AMOUNT} ?[kmb]?)\b", units.parse_tokens),
    "cost_usd": (
        rf"\$ ?({_AMOUNT})|({_AMOUNT}) ?(?:\$|usd\b|dollars?\b)|(?:cost|usd)[ :=]*({_AMOUNT})$",
        units.parse_cost,
    ),
    "rounds": (
        rf"({_AMOUNT}) ?(?:turn|round|iteration)s?\b|(?:turn|round|iteration)s?\b\D{{0,20}}({_AMOUNT})$",
        units.parse_tokens,
    ),
    "wall_s": (
        rf"((?:{_AMOUNT} ?(?:d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)(?![a-z]) ?)+)",
        units.parse_duration,
    ),
}


def read_budget(items: list[Item], importer: Importer) -> tuple[Budget, list[str]]:
    """The limits that goald counts, and as constraints those that it cannot."""
    limits: dict[str, float] = {}
    others = []
    for item in items:
        for part in re.split(r"[;·/|]|,(?!\d)| and | or ", item.text.replace("*", "").replace("`", "")):
            rest = _take_limits(part.strip().lower().rstrip(".")[:200], item.line, limits, importer)
            if re.fullmatch(r"[\d.,]+ ?[kmb]?", rest):
                fix = "Write it as 2h, 500k tokens, $5 or 10 rounds."
                importer.report.error(item.line, f"the limit {quoted(rest)} has no unit", fix)
            elif re.search(r"\d|\b(hour|minute|day|token|dollar)", rest) and not re.match(r"no(ne)?\b", rest):
                others.append(f"Budget: {part.strip()}")
                message = f"goald cannot count the limit {quoted(part)}; the agent is only told of it"
                importer.report.warning(
                    item.line, message, "goald counts limits such as 2h, 500k tokens, $5, 10 rounds."
                )
                importer.uncheckable.append(f"No check enforces the limit {quoted(part)}")
    rounds, tokens = (int(limits[name]) if name in limits else None for name in ("rounds", "tokens"))
    return Budget(rounds, limits.get("wall_s"), tokens, limits.get("cost_usd")), others


def _take_limits(part: str, line: int, limits: dict[str, float], importer: Importer) -> str:
    """Moves the limits in `part` to `limits`, and returns the rest of it."""
    if re.search(r"\b(per|each)\b", part):
        return part
    for name, (pattern, parse) in _LIMITS.items():
        if not (found := re.search(pattern, part)):
            continue
        typed = re.sub(r"(?<=\d) (?=\d{3}\b)", "", found[found.lastindex or 0]).strip()
        try:
            if re.fullmatch(r"\d+\.\d{3}", typed):
                raise ValueError(f"{typed!r} may or may not mean thousands")
            amount = parse(typed)
        except ValueError as error:
            importer.report.error(line, f"BUDGET: {error}", "Write it as 1.5h, 500k tokens, $7.50 or 10 rounds.")
        else:
            if limits.setdefault(name, amount) != amount:
                importer.report.error(line, f"BUDGET gives the same limit again in {quoted(part)}", "Give each once.")
        part = re.sub(r"\b(tokens?|time)\b", "", part.replace(found[0], " ")).strip()
    return part
