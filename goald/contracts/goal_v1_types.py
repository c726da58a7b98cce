"""The value types of goal/v1, and how it treats an unknown key."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WithJsonSchema

from goald.contracts import fields
from goald.contracts.fields import AS_TEXT_LIST, Section, Text, Word, invalid
from goald.contracts.names import slug
from goald.contracts.patterns import glob_fault, pattern_fault
from goald.contracts.problems import Level, letters, nearest, quoted
from goald.contracts.yaml_reader import Scalar
from goald.domain.contract import RUNS_MAX

# A slip in one of these keys, or one of them in the wrong place, would leave the goal with less to prove.
_GUARDS = ("protect", "invariants", "criteria", "holdout", "budget", "check", "expect", "timeout")
_LIMITS = ("turns", "rounds", "wall", "tokens", "cost", "costusd", "runs", "exit", "stdoutcontains", "stdoutregex")
_MEANT = {"maxturns": "turns", "rounds": "turns", "cost": "cost_usd", "time": "wall", "exitcode": "exit"}
_MEANT |= {"command": "run", "cmd": "run", "type": "kind", "question": "ask", "pattern": "regex", "regex": "pattern"}


def shaped(pattern: str, rule: str, fix: str) -> Any:
    def check(value: object) -> str:
        if not re.fullmatch(pattern, typed := fields.word(value), re.ASCII):
            raise invalid(f"must be {rule}, not {quoted(typed)}", fix.format(slug=slug(typed)))
        return typed

    return BeforeValidator(check, json_schema_input_type=Annotated[str, Field(pattern=f"^{pattern}$")])


def numbered(letter: str) -> Any:
    return shaped(letter + "[0-9]+", f"{letter} and a number", f"Number them {letter}1, {letter}2 and so on.")


def _inside(path: str) -> str:
    if path.startswith(("/", "~/")) or ".." in PurePosixPath(path).parts:
        raise invalid(f"must lie inside the project, not at {quoted(path)}", "Give it relative to the project's root.")
    return path


def _glob(glob: str) -> str:
    if glob.startswith("!"):
        raise invalid("starts with `!`, but globs here cannot be negated", "List only the paths that you mean.")
    return searched(glob)


def searched(path: str) -> str:
    if fault := glob_fault(path):
        raise invalid(*fault)
    return _inside(path)


def without_wildcards(path: str) -> str:
    if re.search(r"[*?\[\]{}]", path):
        raise invalid(f"must be a plain path, not the glob {quoted(path)}", "Name the folder itself.")
    return path


def _sound(pattern: str) -> str:
    if fault := pattern_fault(pattern):
        raise invalid(*fault)
    return pattern


def _true_unless_false(value: object) -> bool:
    if fields.choice(value) in ("no", "off"):
        raise invalid(f"is ambiguous: in YAML 1.2 {quoted(value)} is text, so goal/v1 reads true", "Write false.")
    return fields.boolean(value)


def not_empty(items: tuple[object, ...]) -> tuple[object, ...]:
    if not items:
        raise invalid("is empty", "List at least one.")
    return items


def clamped_runs(value: object, info: ValidationInfo) -> int:
    runs = min(max(fields.integer(value), 1), RUNS_MAX)
    if runs != fields.integer(value) and isinstance(value, Scalar):
        message = f"`runs` goes from 1 to {RUNS_MAX}, so {quoted(value)} counts as {runs}"
        fields.report_of(info).warning(value.line, message, f"Write {runs}, or loop inside the command.")
    return runs


Path = Annotated[Word, AfterValidator(_inside)]
Globs = Annotated[tuple[Annotated[Word, AfterValidator(_glob)], ...], AS_TEXT_LIST]
Pattern = Annotated[Text, AfterValidator(_sound)]
TrueUnlessFalse = Annotated[bool, BeforeValidator(_true_unless_false)]
Anything = Annotated[object, WithJsonSchema({})]


class GuardedSection(Section):
    @classmethod
    def judge_unknown(cls, key: str) -> tuple[Level, str]:
        level, fix = super().judge_unknown(key)
        name = letters(key)
        if _MEANT.get(name) in cls.known_keys():
            fix = f"Did you mean `{_MEANT[name]}`?"
        guard = next((guard for guard in _GUARDS if name.startswith(guard)), None) or nearest(key, _GUARDS)
        if guard and name != "project":
            return "error", f"Did you mean `{guard}`?" if guard in cls.known_keys() else _misplaced(guard, level, fix)
        if name.removeprefix("max") in _LIMITS:
            return "error", _misplaced(key, level, fix)
        return level, fix


def _misplaced(key: str, level: Level, fix: str) -> str:
    places = "checks take `timeout`, `runs` and `expect`; the top level takes `protect`, `invariants` and `budget`"
    return fix if level == "error" else f"`{key}` does not belong here: {places}."


class Conditions(GuardedSection):
    unknown_key_level: ClassVar[Level] = "error"
