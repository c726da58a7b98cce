"""A contract as a readable goal/v1 file that loads back to the same contract.

ruamel.yaml's emitter is not used: it writes bidirectional controls unescaped, and is far slower.
"""

import re
import shlex
from collections.abc import Iterator
from typing import Any

import msgspec

from goald.contracts.names import ID_PATTERN, slug
from goald.domain.contract import Check, CommandCheck, Contract, Criterion

_PLAIN = re.compile(r"[^\W\d_][^:#\u00a0]*(?<!\s)|[\w./][\w./*@+-]*[^\W\d][\w./*@+-]*")
_NOT_TEXT = re.compile(r"(?i)null|true|false|yes|no|on|off|y|n|\.?(inf|nan)|[\d.]+e[-+]?\d+|0[xob]\w+")
_HARMLESS = dict.fromkeys(map(ord, "\u00a0\u200c\u200d\u202f\u3000"))  # Spaces and joiners of ordinary writing.
_ESCAPES = {"\n": "\\n", "\t": "\\t", '"': '\\"', "\\": "\\\\"}


def to_yaml(contract: Contract) -> str:
    unstated = [key for key, value in (("intent", contract.intent), ("non_goals", contract.non_goals)) if not value]
    budget = contract.budget
    plain_id = contract.id if re.fullmatch(ID_PATTERN, contract.id) else slug(contract.id)
    document = {
        "schema": "goal/v1",
        "id": plain_id,
        "title": contract.title,
        "intent": {"verbatim": contract.intent},
        "outcome": contract.outcome,
        "why": contract.why,
        "priority": contract.priority,
        "supersedes": contract.supersedes,
        "workspace": contract.workspace,
        "scope": {"in": contract.scope_in, "out": contract.scope_out},
        "non_goals": contract.non_goals,
        "constraints": contract.constraints,
        "criteria": [_criterion(criterion) for criterion in contract.criteria if not criterion.invariant],
        "invariants": [_criterion(criterion) for criterion in contract.criteria if criterion.invariant],
        "protect": contract.protect,
        "allow_test_edits": contract.allow_test_edits,
        "holdout": [shlex.split(command)[-1] for command in contract.holdouts],  # A file's hold-outs are scripts.
        "assumptions": msgspec.to_builtins(contract.assumptions),
        "plan": msgspec.to_builtins(contract.plan),
        "budget": {
            "turns": budget.rounds,
            "wall": budget.wall_s and _duration(budget.wall_s),
            "tokens": budget.tokens,
            "cost_usd": budget.cost_usd,
        },
        "stop": {"when": contract.stop_when, "escalate_when": contract.escalate_when},
        "autonomy": msgspec.to_builtins(contract.autonomy),
        "verification": msgspec.to_builtins(contract.verification),
        "goald": {
            "id": None if plain_id == contract.id else contract.id,
            "step_per_round": contract.step_per_round or None,
            "isolated": contract.isolated or None,
            "branch": contract.branch,
            "background": contract.background,
            "unstated": unstated,
        },
    }
    return "".join(f"{line}\n" for line in _lines(document))


def _criterion(criterion: Criterion) -> dict[str, Any]:
    essential = None if criterion.essential else False
    return {
        "id": criterion.id,
        "statement": criterion.statement,
        "essential": essential,
        "check": _check(criterion.check),
    }


def _check(check: Check) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(check)
    if isinstance(check, CommandCheck):
        fields["expect"] = {key: fields.pop(key, None) for key in ("exit", "stdout_contains", "stdout_regex")}
        fields.pop("timeout_s", None)
        fields["timeout"] = None if check.timeout_s == CommandCheck("").timeout_s else check.timeout_s
    return fields


def _duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("m", 60)):
        if seconds % size == 0:
            return f"{int(seconds // size)}{unit}"
    return f"{_scalar(seconds)}s"


def _lines(mapping: dict[str, Any]) -> Iterator[str]:
    """Keys with nothing in them are left out."""
    for key, value in mapping.items():
        if isinstance(value, dict):
            nested = list(_lines(value))
        elif key in ("proves", "depends_on", "amend", "unstated") and value:
            yield f"{key}: [{', '.join(value)}]"
            continue
        elif isinstance(value, list | tuple):
            nested = [line for item in value for line in _item(item)]
        else:
            if value not in (None, ""):
                yield from _text_lines(f"{key}: ", value)
            continue
        if nested:
            yield f"{key}:"
            yield from (line and f"  {line}" for line in nested)


def _item(item: Any) -> list[str]:
    if not isinstance(item, dict):
        return _text_lines("- ", item)
    first, *rest = _lines(item)
    return [f"- {first}", *(line and f"  {line}" for line in rest)]


def _text_lines(start: str, value: Any) -> list[str]:
    is_block = isinstance(value, str) and "\n" in value and value == value.strip()
    if is_block and all(line.isprintable() and line == line.rstrip() for line in value.split("\n")):
        return [f"{start}|-", *(line and f"  {line}" for line in value.split("\n"))]
    return [start + _scalar(value)]


def _scalar(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return str(int(value) if value == int(value) else value)
    if not value.translate(_HARMLESS).isprintable():
        escaped = (_ESCAPES.get(c) or (c if c.isprintable() else f"\\U{ord(c):08x}") for c in value)
        return f'"{"".join(escaped)}"'
    if len(value) < 1000 and _PLAIN.fullmatch(value) and not _NOT_TEXT.fullmatch(value):
        return value
    return "'" + value.replace("'", "''") + "'"
