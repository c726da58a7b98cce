"""The shapes of the seven kinds of check in a goal/v1 file."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from goald.contracts import fields
from goald.contracts.fields import AS_CHOICE, AS_INTEGER, AS_TEXT_LIST, Boolean, Section, Text, Word, invalid
from goald.contracts.goal_v1_types import (
    Conditions,
    Globs,
    Path,
    Pattern,
    TrueUnlessFalse,
    clamped_runs,
    not_empty,
    searched,
)
from goald.contracts.problems import nearest, quoted
from goald.contracts.yaml_reader import Mapping, Scalar


class Expect(Conditions):
    exit: Annotated[int, Field(ge=0, le=255), AS_INTEGER] = Field(0, description="The exit status. Always checked.")
    stdout_contains: Text | None = None
    stdout_regex: Pattern | None = None


class Command(Conditions):
    """Passes when a shell command gives the expected result."""

    kind: Annotated[Literal["command"], AS_CHOICE]
    run: Text
    expect: Expect = Field(default_factory=Expect.model_construct)
    timeout: fields.Seconds = Field(300.0, description="Seconds, or a duration such as 10m.")
    runs: Annotated[int, BeforeValidator(clamped_runs)] = Field(1, description="It must pass this often, 1 to 10.")
    live: Boolean = Field(False, description="Also run it after rounds that claim nothing.")


class File(Conditions):
    """Passes when a path exists, or does not."""

    kind: Annotated[Literal["file"], AS_CHOICE]
    path: Path
    exists: TrueUnlessFalse = True


class Contains(Conditions):
    """Passes when a file has the text, or a match for the regex."""

    kind: Annotated[Literal["contains"], AS_CHOICE]
    path: Path
    text: Text | None = None
    regex: Pattern | None = None


class Absent(Conditions):
    """Passes when no line under the paths matches."""

    kind: Annotated[Literal["absent"], AS_CHOICE]
    pattern: Pattern
    paths: Annotated[tuple[Annotated[Word, AfterValidator(searched)], ...], AS_TEXT_LIST] = ()


class Diff(Conditions):
    """Passes when nothing under the paths has changed since the start."""

    kind: Annotated[Literal["diff"], AS_CHOICE]
    paths: Annotated[Globs, AfterValidator(not_empty)]


class Question(Conditions):
    """Passes when an independent reviewer proves it with quotes (verifier), or the owner signs it off (human)."""

    kind: Annotated[Literal["verifier", "human"], AS_CHOICE]
    ask: Text


_KINDS: dict[str, type[Section]] = {"command": Command, "file": File, "contains": Contains, "absent": Absent}
_KINDS |= {"diff": Diff, "verifier": Question, "human": Question}


def by_kind(value: object, _handler: object, info: ValidationInfo) -> Section:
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
