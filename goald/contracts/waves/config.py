"""The two structured sources of a wave's settings: wave.config.json and the file's own TOML front matter."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError
from pydantic.alias_generators import to_camel

from goald.contracts.problems import Report, nearest, quoted, read_text, unfenced
from goald.contracts.waves.outline import Settings
from goald.errors import Invalid

CONFIG_NAME = "wave.config.json"
FRONT_MATTER_CHARS_MAX = 16_000  # tomllib takes quadratic time and memory over a key with many dots.
_FRONT_MATTER = re.compile(r"\s*+\+\+\+[ \t]*\n")
_FRONT_MATTER_END = re.compile(r"^[ \t]*\+\+\+[ \t]*$", re.M)
_KEY = re.compile(r"""^[ \t\[]*+["']?([\w-]++)["']?[ \t]*+[=\]]|"([\w-]++)"\s*+:""", re.M)
_DESCRIPTIVE = ("version", "projectName", "$schema", "slug")

_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Text = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00]*$")]
_Cli = Annotated[_Text, StringConstraints(to_lower=True)]
_Pasted = Annotated[_Text, AfterValidator(lambda text: text.replace("\u00a0", " "))]  # As in the Markdown.
_Command = Annotated[_Pasted, Field(min_length=1)]
_WaveNumber = Annotated[int, Field(ge=0, lt=10**9)]
_ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class _Json(BaseModel):
    model_config = ConfigDict(extra="allow", alias_generator=to_camel, defer_build=True)


class Budget(_Json):
    minutes: _Positive | None = None


class Profile(_Json):
    id: _Cli | None = None
    model: _Text | None = None
    fallbacks: list[_Cli] = []
    retry_policy: _Text | None = None
    allow_fallback_on_retry: bool | None = None
    budget: Budget = Field(default_factory=Budget)


class Vendor(_Json):
    model: _Text | None = None


class Executors(_Json):
    default: _Cli | None = None
    profiles: dict[str, Profile] = {}
    claude: Vendor = Field(default_factory=Vendor)
    opencode: Vendor = Field(default_factory=Vendor)


class Roles(_Json):
    cont_qa_agent_id: _Text = "A0"
    cont_eval_agent_id: _Text = "E0"
    integration_agent_id: _Text = "A8"
    documentation_agent_id: _Text = "A9"
    cont_qa_role_prompt_path: str = ""
    cont_eval_role_prompt_path: str = ""
    integration_role_prompt_path: str = ""
    documentation_role_prompt_path: str = ""
    security_role_prompt_path: str = ""
    design_role_prompt_path: str = ""


class Validation(_Json):
    test_command: _Pasted | None = None
    test_command_timeout: _Positive | None = None


class Skills(_Json):
    dir: _Text = "skills"
    base: list[_Text] = []
    by_role: dict[str, list[_Text]] = {}


class RuntimePolicy(_Json):
    default_executor_by_role: dict[str, _Cli] = {}
    fallback_executor_order: list[_Cli] = []


class Config(_Json):
    """The settings of one lane."""

    roles: Roles = Field(default_factory=Roles)
    executors: Executors = Field(default_factory=Executors)
    validation: Validation = Field(default_factory=Validation)
    skills: Skills = Field(default_factory=Skills)
    shared_plan_docs: list[_Text] | None = None
    runtime_policy: RuntimePolicy = Field(default_factory=RuntimePolicy)


class _Lanes(BaseModel):
    model_config = ConfigDict(extra="ignore", alias_generator=to_camel, defer_build=True)

    default_lane: _Text = "main"
    lanes: dict[str, dict[str, Any]] = {}


class FrontMatter(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)

    id: _WaveNumber | None = None
    title: _Text = ""
    depends_on: Annotated[list[_WaveNumber], _ONE_OR_MANY] = []
    validation: Annotated[list[_Command], _ONE_OR_MANY] = []


_Model = TypeVar("_Model", bound=BaseModel)


def read_config(project: Path | None, folder: str, lane: str | None, report: Report) -> tuple[Config, str]:
    """The settings and the name of the lane of a wave file in `folder`, which is relative to the project."""
    text, data = _read_json(project / CONFIG_NAME, report) if project else ("", {})
    lines = _key_lines(text)
    known = _validated(_Lanes, data, lines, report)
    lane = lane or _lane_of(folder, known)
    overrides = {key: value for key, value in known.lanes.get(lane, {}).items() if key not in ("wavesDir", "docsDir")}
    shared = {key: value for key, value in data.items() if key not in ("lanes", "defaultLane")}
    return _settings(Config, _merged(shared, overrides), lines, report), lane


def split_front_matter(text: str, report: Report) -> tuple[FrontMatter | None, str]:
    """The front matter, if there is any, and the text with blank lines in its place."""
    if not (start := _FRONT_MATTER.match(text)):
        return None, text
    first_line = text.count("\n", 0, start.end())
    if not (end := _FRONT_MATTER_END.search(text, start.end())):
        report.error(first_line, "the front matter is never closed", "End it with a line of +++.")
        return FrontMatter(), text
    toml = "\n" * first_line + text[start.end() : end.start()]
    body = "\n" * toml.count("\n") + text[end.end() :]
    if end.start() - start.end() > FRONT_MATTER_CHARS_MAX:
        message = f"the front matter is longer than the limit of {FRONT_MATTER_CHARS_MAX:,} characters"
        report.error(first_line, message, "Move long commands into scripts, and prose below it.")
        return FrontMatter(), body
    try:
        data = tomllib.loads(toml)
    except (ValueError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        fix = 'Write each setting as in `validation = ["make test"]`, with straight quotes.'
        report.error(int(line[1]) if line else first_line, f"the front matter is not TOML: {error}", fix)
        data = {}
    data = {key.lower().replace("-", "_"): value for key, value in data.items()}
    return _settings(FrontMatter, data, _key_lines(toml), report), body


def _read_json(path: Path, report: Report) -> tuple[str, dict[str, Any]]:
    if not path.exists():
        return "", {}
    try:
        text = unfenced(read_text(path))
        data = json.loads(text, object_pairs_hook=_without_repeats)
    except Invalid as error:
        report.error(None, error.message, error.hint)
    except (ValueError, RecursionError) as error:
        fix = "JSON takes straight double quotes, no comments and no comma after the last entry."
        report.error(getattr(error, "lineno", None), f"this is not JSON: {error}", fix)
    else:
        if isinstance(data, dict):
            return text, data
        report.error(1, "the configuration is not a JSON object", "Put the settings between { and }.")
    return "", {}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """json would keep the last value silently, and the lost one may be a check."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise Invalid("repeated-key", f"the key {quoted(key)} appears twice in one object", "Merge the two.")
    return found


def _lane_of(folder: str, known: _Lanes) -> str:
    for lane, settings in known.lanes.items():
        if folder in (str(settings.get("wavesDir")).rstrip("/"), f"{settings.get('docsDir')}/plans/waves"):
            return lane
    match = re.fullmatch(r"docs/(?!plans/)([^/]+)/(?:plans/)?waves", folder)
    return match[1] if match else known.default_lane


def _merged(shared: dict[str, Any], overrides: dict[str, Any], depth: int = 4) -> dict[str, Any]:
    merged = shared | overrides
    for key, value in overrides.items():
        if depth and isinstance(value, dict) and isinstance(shared.get(key), dict):
            merged[key] = _merged(shared[key], value, depth - 1)
    return merged


def _key_lines(text: str) -> dict[str, int]:
    """The first line of each key. Neither parser keeps positions."""
    lines: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        for match in _KEY.finditer(line):
            lines.setdefault(match[1] or match[2], number)
    return lines


def _validated(model: type[_Model], data: dict[str, Any], lines: dict[str, int], report: Report) -> _Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        for found in error.errors():
            keys = [key for key in found["loc"] if isinstance(key, str)]
            line = max((lines[key] for key in keys if key in lines), default=None)
            where = ".".join(keys)
            report.error(line, f"{quoted(where)} cannot be {quoted(found['input'])}", f"{found['msg']}.", where)
        return model()


def _settings(model: type[_Model], data: dict[str, Any], lines: dict[str, int], report: Report) -> _Model:
    validated = _validated(model, data, lines, report)
    settings = Settings(report)
    for prefix, key, meant in _unused(validated, ""):
        settings.unused(lines.get(key), prefix + key, f"Did you mean `{meant}`?" if meant else "")
    return validated


def _unused(model: BaseModel, prefix: str) -> Iterator[tuple[str, str, str | None]]:
    keys = {field.alias or name: name for name, field in type(model).model_fields.items()}
    unset = [key for key, name in keys.items() if name not in model.model_fields_set]
    yield from ((prefix, key, nearest(key, unset)) for key in model.model_extra or () if key not in _DESCRIPTIVE)
    for key, name in keys.items():
        value = getattr(model, name)
        for part in value.values() if isinstance(value, dict) else [value]:
            if isinstance(part, BaseModel):
                yield from _unused(part, f"{prefix}{key}." if part is value else f"{prefix}{key}.*.")
