"""The shape of a goal/v1 file. The published JSON Schema is made from these models."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WrapValidator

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
)
from goald.contracts.goal_v1_checks import AnyCheck, by_kind
from goald.contracts.goal_v1_types import (
    Anything,
    Conditions,
    Globs,
    GuardedSection,
    Path,
    TrueUnlessFalse,
    not_empty,
    numbered,
    shaped,
    without_wildcards,
)
from goald.contracts.names import GIVEN_ID_PATTERN, ID_PATTERN
from goald.contracts.problems import Level
from goald.contracts.yaml_reader import Mapping
from goald.domain.contract import AmendClass, Priority

_TRACKER_LINK = shaped(
    r"[A-Z]{1,4}[0-9]+#(AC[0-9]+|[0-9a-fA-F-]{36})(@[0-9]{14})?", "a tracker link", "Write it as T123#AC2."
)
_ID_AT_LOCK = shaped(
    ID_PATTERN + "@[0-9a-f]{8,64}", "an id, @ and 8 to 64 hex digits of that goal's lock", "Write it as old@1a2b3c4d."
)


class Criterion(GuardedSection):
    id: Annotated[str, numbered("C")]
    statement: Text
    essential: TrueUnlessFalse = Field(True, description="If false, it is reported but never holds up the goal.")
    check: Annotated[AnyCheck, WrapValidator(by_kind)]
    proves: Annotated[tuple[Annotated[str, _TRACKER_LINK], ...], AS_TEXT_LIST] = Field(
        (), description="Links to an outside tracker. Not used by goald."
    )


class Invariant(Criterion):
    id: Annotated[str, numbered("I")]


class Intent(Section):
    verbatim: Text = Field(description="The owner's own words.")


class Scope(GuardedSection):
    in_: ProseList = Field((), alias="in")
    out: ProseList = ()


class Assumption(Section):
    id: Annotated[str, numbered("A")] | None = None
    text: Text
    rationale: Text = ""
    reversible: Boolean = True
    status: Annotated[Literal["assumed", "confirmed", "vetoed"], AS_CHOICE] = "assumed"


class Step(GuardedSection):
    id: Annotated[str, numbered("S")]
    title: Text
    detail: Text = Field("", description="More about the step, for the prompt. A goald extension.")
    proves: WordList = ()
    depends_on: WordList = ()


class Budget(Conditions):
    turns: Annotated[int, Field(gt=0), AS_INTEGER] | None = Field(None, description="Agent rounds.")
    wall: fields.Wall | None = Field(None, description="A duration such as 3h. A bare number is minutes.")
    tokens: fields.Tokens | None = Field(None, description="A count such as 500k or 3M.")
    cost_usd: fields.Dollars | None = None


class Stop(GuardedSection):
    when: ProseList = ()
    escalate_when: ProseList = ()


class Autonomy(GuardedSection):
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


class Verification(GuardedSection):
    mode: Annotated[Literal["host", "host+verifier", "strict"], AS_CHOICE] = "host+verifier"
    max_rejections: Annotated[int, Field(ge=1, le=10), AS_INTEGER] = 3
    read: Annotated[tuple[Annotated[Word, AfterValidator(without_wildcards)], ...], AS_TEXT_LIST] = ()
    model: Word | None = None
    effort: Word | None = Field(None, description="Not used by goald.")


class Execution(GuardedSection):
    agent: Word | None = Field(None, description="Not used by goald.")


class Task(Section):
    id: Annotated[str, shaped("[A-Z]{1,4}[0-9]+", "a task id", "Write it as T123.")]
    acs: Anything = None


def _or_bare(key: str, model: type[Section]) -> Any:
    """Lets text alone stand for the section with only that key."""

    def wrap(value: object, info: ValidationInfo) -> object:
        is_sentence = isinstance(value, Mapping) and len(value) == 1 and " " in next(iter(value))
        return {key: fields.prose(value, info)} if isinstance(value, str) or is_sentence else value

    return BeforeValidator(wrap, json_schema_input_type=model | str)


class Cleo(Section):
    tasks: Annotated[tuple[Annotated[Task, _or_bare("id", Task)], ...], AS_LIST] = ()


class Extensions(GuardedSection):
    """What other formats and goalctl's options can say, and goal/v1 cannot."""

    unknown_key_level: ClassVar[Level] = "error"

    id: Annotated[str, shaped(GIVEN_ID_PATTERN, "a goal's id", "Remove it.")] | None = Field(
        None, description="The goal's real id, where --id gave it one that goal/v1 does not allow."
    )
    step_per_round: Boolean = Field(False, description="Give each round one step of the plan.")
    background: Text = Field("", description="Context and starting points, for the prompt.")
    isolated: Boolean = Field(False, description="Work in a separate workspace.")
    branch: Word | None = Field(None, description="The branch that the work belongs on.")
    unstated: Annotated[tuple[Literal["intent", "non_goals"], ...], AS_LIST] = Field(
        (), description="Required keys for which the source of this file had nothing."
    )


class GoalFile(GuardedSection):
    """A goal contract: what must become true, and how the host proves it."""

    schema_: Annotated[Literal["goal/v1"], AS_CHOICE] = Field(alias="schema")
    id: Annotated[str, shaped(ID_PATTERN, "1 to 64 of a-z, 0-9 and -, with no - first", "Write `id: {slug}`.")]
    title: Text
    intent: Annotated[Intent, _or_bare("verbatim", Intent)] | None = None
    outcome: Text = Field(description="The end state, not an activity.")
    why: Text = ""
    priority: Annotated[Priority, AS_CHOICE] | None = None
    supersedes: Annotated[str, _ID_AT_LOCK] | None = None
    workspace: Annotated[Path, AfterValidator(without_wildcards)] | None = None
    scope: Scope = Field(default_factory=Scope.model_construct)
    non_goals: ProseList = ()
    constraints: ProseList = ()
    criteria: Annotated[tuple[Criterion, ...], AS_LIST, AfterValidator(not_empty)]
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
