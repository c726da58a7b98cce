"""The settings that goald acts on, from wave.config.json and from a wave file's front matter."""

from typing import Annotated, Any

from msgspec import Meta, Struct

_Positive = Annotated[float, Meta(gt=0, le=10**9)]
_Command = Annotated[str, Meta(min_length=1)]
_WaveNumber = Annotated[int, Meta(ge=0, lt=10**9)]


class _Json(Struct, frozen=True, rename="camel"):
    pass


class Budget(_Json, frozen=True):
    minutes: _Positive | None = None


class Profile(_Json, frozen=True):
    id: str | None = None
    model: str | None = None
    fallbacks: tuple[str, ...] = ()
    retry_policy: str | None = None
    allow_fallback_on_retry: bool | None = None
    budget: Budget = Budget()


class Vendor(_Json, frozen=True):
    model: str | None = None


class Executors(_Json, frozen=True):
    default: str | None = None
    profiles: dict[str, Profile] = {}
    claude: Vendor = Vendor()
    opencode: Vendor = Vendor()


class Roles(_Json, frozen=True):
    cont_qa_agent_id: str = "A0"
    cont_eval_agent_id: str = "E0"
    integration_agent_id: str = "A8"
    documentation_agent_id: str = "A9"
    cont_qa_role_prompt_path: str = ""
    cont_eval_role_prompt_path: str = ""
    integration_role_prompt_path: str = ""
    documentation_role_prompt_path: str = ""
    security_role_prompt_path: str = ""
    design_role_prompt_path: str = ""


class Validation(_Json, frozen=True):
    test_command: str | None = None
    test_command_timeout: _Positive | None = None


class Skills(_Json, frozen=True):
    dir: str = "skills"
    base: tuple[str, ...] = ()
    by_role: dict[str, tuple[str, ...]] = {}


class RuntimePolicy(_Json, frozen=True):
    default_executor_by_role: dict[str, str] = {}
    fallback_executor_order: tuple[str, ...] = ()


class Config(_Json, frozen=True):
    """The settings of one lane."""

    roles: Roles = Roles()
    executors: Executors = Executors()
    validation: Validation = Validation()
    skills: Skills = Skills()
    shared_plan_docs: tuple[str, ...] | None = None
    runtime_policy: RuntimePolicy = RuntimePolicy()


class Lanes(_Json, frozen=True):
    default_lane: str = "main"
    lanes: dict[str, dict[str, Any]] = {}


class FrontMatter(Struct, frozen=True):
    id: _WaveNumber | None = None
    title: str = ""
    depends_on: tuple[_WaveNumber, ...] = ()
    validation: tuple[_Command, ...] = ()
