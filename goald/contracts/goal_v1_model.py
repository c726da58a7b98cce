"""The shape of a goal/v1 file. The published JSON Schema is made from these models."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    WrapValidator,
)

from goald.contracts import fields
from goald.contracts.fields import (
    AS_CHOICE,
    AS_INTEGER,
    AS_LIST,
    AS_TEXT_LIST,
    Boolean,
    ProseList,
    Section,
    Text,
    Word,
    WordList,
    invalid,
)
from goald.contracts.names import ID_PATTERN, slug
from goald.contracts.patterns import glob_fault, pattern_fault
from goald.contracts.problems import Level, letters, nearest, quoted
from goald.contracts.yaml_reader import Mapping, Scalar
from goald.domain.contract import AmendClass, Priority

RUNS_MAX = 10
# A slip in one of these keys, or one of them in the wrong place, would leave the goal with less to prove.
_GUARDS = ("protect", "invariants", "criteria", "holdout", "budget", "check", "expect", "timeout")
_LIMITS = ("turns", "rounds", "wall", "tokens", "cost", "costusd", "runs", "exit", "stdoutcontains", "stdoutregex")
_MEANT = {"maxturns": "turns", "rounds": "turns", "cost": "cost_usd", "time": "wall", "exitcode": "exit"}
_MEANT |= {"command": "run", "cmd": "run", "type": "kind", "question": "ask", "pattern": "regex", "regex": "pattern"}


def _shaped(pattern: str, rule: str, fix: str) -> Any:
    def check(value: object) -> str:
        if not re.fullmatch(pattern, typed := fields.word(value), re.ASCII):
            raise invalid(f"must be {rule}, not {quoted(typed)}", fix.format(slug=slug(typed)))
        return typed

    return BeforeValidator(check, json_schema_input_type=Annotated[str, Field(pattern=f"^{pattern}$")])


def _numbered(letter: str) -> Any:
    return _shaped(letter + "[0-9]+", f"{letter} and a number", f"Number them {letter}1, {letter}2 and so on.")


def _inside(path: str) -> str:
    if path.startswith(("/", "~/")) or ".." in PurePosixPath(path).parts:
        raise invalid(f"must lie inside the project, not at {quoted(path)}", "Give it relative to the project's root.")
    return path


def _glob(glob: str) -> str:
    if glob.startswith("!"):
        raise invalid("starts with `!`, but globs here cannot be negated", "List only the paths that you mean.")
    return _searched(glob)


def _searched(path: str) -> str:
    if fault := glob_fault(path):
        raise invalid(*fault)
    return _inside(path)


def _without_wildcards(path: str) -> str:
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


def _not_empty(items: tuple[object, ...]) -> tuple[object, ...]:
    if not items:
        raise invalid("is empty", "List at least one.")
    return items


def _clamped_runs(value: object, info: ValidationInfo) -> int:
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


class _Section(Section):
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


class _Conditions(_Section):
    unknown_key_level: ClassVar[Level] = "error"


class Expect(_Conditions):
    exit: Annotated[int, Field(ge=0, le=255), AS_INTEGER] = Field(0, description="The exit status. Always checked.")
    stdout_contains: Text | None = None
    stdout_regex: Pattern | None = None


class Command(_Conditions):
    """Passes when a shell command gives the expected result."""

    kind: Annotated[Literal["command"], AS_CHOICE]
    run: Text
    expect: Expect = Field(default_factory=Expect.model_construct)
    timeout: fields.Seconds = Field(300.0, description="Seconds, or a duration such as 10m.")
    runs: Annotated[int, BeforeValidator(_clamped_runs)] = Field(1, description="It must pass this often, 1 to 10.")
    live: Boolean = Field(False, description="Also run it after rounds that claim nothing.")


class File(_Conditions):
    """Passes when a path exists, or does not."""

    kind: Annotated[Literal["file"], AS_CHOICE]
    path: Path
    exists: TrueUnlessFalse = True


class Contains(_Conditions):
    """Passes when a file has the text, or a match for the regex."""

    kind: Annotated[Literal["contains"], AS_CHOICE]
    path: Path
    text: Text | None = None
    regex: Pattern | None = None


class Absent(_Conditions):
    """Passes when no line under the paths matches."""

    kind: Annotated[Literal["absent"], AS_CHOICE]
    pattern: Pattern
    paths: Annotated[tuple[Annotated[Word, AfterValidator(_searched)], ...], AS_TEXT_LIST] = ()


class Diff(_Conditions):
    """Passes when nothing under the paths has changed since the start."""

    kind: Annotated[Literal["diff"], AS_CHOICE]
    paths: Annotated[Globs, AfterValidator(_not_empty)]


class Question(_Conditions):
    """Passes when an independent reviewer proves it with quotes (verifier), or the owner signs it off (human)."""

    kind: Annotated[Literal["verifier", "human"], AS_CHOICE]
    ask: Text


_KINDS: dict[str, type[Section]] = {"command": Command, "file": File, "contains": Contains, "absent": Absent}
_KINDS |= {"diff": Diff, "verifier": Question, "human": Question}


def _by_kind(value: object, _handler: object, info: ValidationInfo) -> Section:
    kinds = ", ".join(_KINDS)
    if not isinstance(value, Mapping):
        raise invalid("must be a mapping with a `kind`", "For a command, write {kind: command, run: 'make test'}.")
    kind = str(value.get(Scalar("kind")) or "").strip().lower()
    if kind in _KINDS:
        return _KINDS[kind].model_validate(value, context=info.context)
    if not kind:
        raise invalid("has no `kind`", f"Add `kind:` with one of {kinds}.")
    meant = nearest(kind, _KINDS)
    raise invalid(f"has the unknown kind {quoted(kind)}", f"Did you mean `{meant}`?" if meant else f"Use {kinds}.")


AnyCheck = Command | File | Contains | Absent | Diff | Question


class Criterion(_Section):
    id: Annotated[str, _numbered("C")]
    statement: Text
    essential: TrueUnlessFalse = Field(True, description="If false, it is reported but never holds up the goal.")
    check: Annotated[AnyCheck, WrapValidator(_by_kind)]
    proves: Annotated[
        tuple[
            Annotated[
                str,
                _shaped(
                    r"[A-Z]{1,4}[0-9]+#(AC[0-9]+|[0-9a-fA-F-]{36})(@[0-9]{14})?",
                    "a tracker link",
                    "Write it as T123#AC2.",
                ),
            ],
            ...,
        ],
        AS_TEXT_LIST,
    ] = Field((), description="Links to an outside tracker. Not used by goald.")


class Invariant(Criterion):
    id: Annotated[str, _numbered("I")]


class Intent(Section):
    verbatim: Text = Field(description="The owner's own words.")


class Scope(_Section):
    in_: ProseList = Field((), alias="in")
    out: ProseList = ()


class Assumption(Section):
    id: Annotated[str, _numbered("A")] | None = None
    text: Text
    rationale: Text = ""
    reversible: Boolean = True
    status: Annotated[Literal["assumed", "confirmed", "vetoed"], AS_CHOICE] = "assumed"


class Step(_Section):
    id: Annotated[str, _numbered("S")]
    title: Text
    detail: Text = Field("", description="More about the step, for the prompt. A goald extension.")
    proves: WordList = ()
    depends_on: WordList = ()


class Budget(_Conditions):
    turns: Annotated[int, Field(gt=0), AS_INTEGER] | None = Field(None, description="Agent rounds.")
    wall: fields.Wall | None = Field(None, description="A duration such as 3h. A bare number is minutes.")
    tokens: fields.Tokens | None = Field(None, description="A count such as 500k or 3M.")
    cost_usd: fields.Dollars | None = None


class Stop(_Section):
    when: ProseList = ()
    escalate_when: ProseList = ()


class Autonomy(_Section):
    questions: Annotated[Literal["defer", "allow"], AS_CHOICE] = "defer"
    on_user_message: Annotated[Literal["steer", "pause"], AS_CHOICE] = "steer"
    on_interrupt: Annotated[Literal["pause", "resume-on-message"], AS_CHOICE] = "pause"
    on_stall: Annotated[Literal["pause", "continue"], AS_CHOICE] | None = None
    amend: Annotated[tuple[Annotated[AmendClass, AS_CHOICE], ...], AS_LIST] | None = Field(
        None, description="The kinds of change that the agent may make to this contract by itself."
    )
    level: Annotated[Literal["conservative", "standard", "full"], AS_CHOICE] | None = Field(
        None, description="Sets on_stall and amend, which can narrow it but not widen it."
    )
    visit_new_projects: Boolean = Field(False, description="Not used by goald.")
    continue_past_budget: Boolean = Field(False, description="Not used by goald.")


class Verification(_Section):
    mode: Annotated[Literal["host", "host+verifier", "strict"], AS_CHOICE] = "host+verifier"
    max_rejections: Annotated[int, Field(ge=1, le=10), AS_INTEGER] = 3
    read: Annotated[tuple[Annotated[Word, AfterValidator(_without_wildcards)], ...], AS_TEXT_LIST] = ()
    model: Word | None = None
    effort: Word | None = Field(None, description="Not used by goald.")


class Execution(_Section):
    agent: Word | None = Field(None, description="Not used by goald.")


class Task(Section):
    id: Annotated[str, _shaped("[A-Z]{1,4}[0-9]+", "a task id", "Write it as T123.")]
    acs: Anything = None


def _or_bare(key: str, model: type[Section]) -> Any:
    """Lets text alone stand for the section with only that key."""

    def wrap(value: object, info: ValidationInfo) -> object:
        is_sentence = isinstance(value, Mapping) and len(value) == 1 and " " in next(iter(value))
        return {key: fields.prose(value, info)} if isinstance(value, str) or is_sentence else value

    return BeforeValidator(wrap, json_schema_input_type=model | str)


class Cleo(Section):
    tasks: Annotated[tuple[Annotated[Task, _or_bare("id", Task)], ...], AS_LIST] = ()


class Extensions(_Section):
    """What other formats and goalctl's options can say, and goal/v1 cannot."""

    unknown_key_level: ClassVar[Level] = "error"

    id: Annotated[str, _shaped(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}", "a goal's id", "Remove it.")] | None = Field(
        None, description="The goal's real id, where --id gave it one that goal/v1 does not allow."
    )
    holdout_commands: Annotated[tuple[Text, ...], AS_TEXT_LIST] = Field((), description="Hold-out shell commands.")
    step_per_round: Boolean = Field(False, description="Give each round one step of the plan.")
    background: Text = Field("", description="Context and starting points, for the prompt.")
    isolated: Boolean = Field(False, description="Work in a separate workspace.")
    branch: Word | None = Field(None, description="The branch that the work belongs on.")
    unstated: Annotated[tuple[Literal["intent", "non_goals"], ...], AS_LIST] = Field(
        (), description="Required keys for which the source of this file had nothing."
    )


class GoalFile(_Section):
    """A goal contract: what must become true, and how the host proves it."""

    schema_: Annotated[Literal["goal/v1"], AS_CHOICE] = Field(alias="schema")
    id: Annotated[str, _shaped(ID_PATTERN, "1 to 64 of a-z, 0-9 and -, with no - first", "Write `id: {slug}`.")]
    title: Text
    intent: Annotated[Intent, _or_bare("verbatim", Intent)] | None = None
    outcome: Text = Field(description="The end state, not an activity.")
    why: Text = ""
    priority: Annotated[Priority, AS_CHOICE] | None = None
    supersedes: (
        Annotated[
            str,
            _shaped(
                ID_PATTERN + "@[0-9a-f]{8,64}",
                "an id, @ and 8 to 64 hex digits of that goal's lock",
                "Write it as old@1a2b3c4d.",
            ),
        ]
        | None
    ) = None
    workspace: Annotated[Path, AfterValidator(_without_wildcards)] | None = None
    scope: Scope = Field(default_factory=Scope.model_construct)
    non_goals: ProseList = ()
    constraints: ProseList = ()
    criteria: Annotated[tuple[Criterion, ...], AS_LIST, AfterValidator(_not_empty)]
    invariants: Annotated[tuple[Invariant, ...], AS_LIST] = Field((), description="What must stay true.")
    protect: Globs = Field((), description="Paths that the agent may not change.")
    allow_test_edits: Globs = Field((), description="Tests that the agent may change. A goald extension.")
    holdout: WordList = Field((), description="A script outside the repository. A goald extension.")
    assumptions: Annotated[tuple[Annotated[Assumption, _or_bare("text", Assumption)], ...], AS_LIST] = ()
    plan: Annotated[tuple[Step, ...], AS_LIST] = ()
    budget: Budget = Field(default_factory=Budget.model_construct)
    stop: Stop = Field(default_factory=Stop.model_construct)
    autonomy: Autonomy = Field(default_factory=Autonomy.model_construct)
    verification: Verification = Field(default_factory=Verification.model_construct)
    execution: Execution | None = None
    cleo: Cleo | None = None
    meta: dict[str, Any] | None = Field(None, description="Anything. Not used by goald.")
    goald: Extensions = Field(default_factory=Extensions.model_construct)


def json_schema() -> dict[str, Any]:
    schema = GoalFile.model_json_schema()
    unless_unstated = [
        {"anyOf": [{"required": [key]}, {"required": ["goald"], "properties": {"goald": {"required": ["unstated"]}}}]}
        for key in ("intent", "non_goals")
    ]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "goal/v1",
        "allOf": unless_unstated,
    }
