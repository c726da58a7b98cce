"""Field types and the base model for YAML that people write, and pydantic's errors as problems with lines."""

import math
import re
from collections.abc import Callable
from itertools import takewhile
from typing import Annotated, ClassVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from goald import units
from goald.contracts.problems import Level, Report, nearest, quoted
from goald.contracts.yaml_reader import QUOTE_IT, Location, Mapping, Node, Scalar, Sequence, key_path, line_of

_NUMBER = re.compile(r"[-+]?(?:\d{1,15}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def invalid(message: str, fix: str = "") -> PydanticCustomError:
    """What a validator raises. The message follows the key's name."""
    return PydanticCustomError("goald", "{message}", {"message": message, "fix": fix})


def report_of(info: ValidationInfo) -> Report:
    assert isinstance(info.context, Report)
    return info.context


def text(value: object) -> str:
    """Text with plain spaces and none around it, unless quotes show that they are meant as they are."""
    if isinstance(value, Mapping):
        raise invalid("must be text, but YAML reads it as a mapping", QUOTE_IT)
    if isinstance(value, list):
        raise invalid("must be text, but YAML reads it as a list", f"Give one value. If it is one: {QUOTE_IT}")
    if not isinstance(value, str) or not value.strip():
        raise invalid("is empty", "Give it a value.")
    return str(value) if isinstance(value, Scalar) and value.quoted else value.replace("\u00a0", " ").strip()


def word(value: object) -> str:
    return text(value).strip()


def choice(value: object) -> str:
    return word(value).lower()


def prose(value: object, info: ValidationInfo) -> str:
    if isinstance(value, Mapping):
        sentence = " ".join(value.source.split())
        message = f"an unquoted `: ` makes {quoted(sentence)} a mapping; goald reads it as text"
        report_of(info).warning(value.line, message, QUOTE_IT, key_path(value.location))
        return sentence
    return text(value)


def listed(value: object) -> list[object]:
    """One value alone stands for a list of it, and blank items for nothing."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if not is_blank(item)]


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def boolean(value: object) -> bool:
    if choice(value) not in _BOOLEANS:
        raise invalid(f"must be true or false, not {quoted(value)}", "Write true or false.")
    return _BOOLEANS[choice(value)]


def number(value: object) -> float | None:
    return float(word(value)) if _NUMBER.fullmatch(word(value)) else None


def integer(value: object) -> int:
    amount = number(re.sub(r"(?<=\d)[,_](?=\d{3}$)", "", word(value)))
    if amount is None or not amount.is_integer() or abs(amount) > 10**15:
        raise invalid(f"must be a whole number, not {quoted(value)}", "Write it in digits alone.")
    return int(amount)


def _amount(value: object, parse: Callable[[str], float], scale: float = 1) -> float:
    bare = number(value)
    if bare is not None and bare <= 0:
        raise invalid(f"must be above zero, not {quoted(value)}", "Give a larger value, or leave the key out.")
    try:
        amount = parse(word(value)[:100]) if bare is None else bare * scale
    except ValueError as error:
        cause, _, advice = str(error).rpartition("; ")
        raise invalid(f"is wrong: {cause}", f"{advice[:1].upper()}{advice[1:]}.") from None
    if amount > 10**15:
        raise invalid("is over the limit of 10^15", "Give a smaller value, or leave the key out.")
    return amount


def seconds(value: object) -> float:
    """A duration, where a bare number is seconds."""
    return _amount(value, units.parse_duration)


def minutes_or_duration(value: object) -> float:
    """Seconds in a duration, where a bare number is minutes."""
    if isinstance(value, Scalar) and value.quoted and number(value) is not None:
        raise invalid(f"has no unit: {quoted(value)}", f"Add d, h, m or s, as in {value.strip()}m.")
    return _amount(value, units.parse_duration, scale=60)


def tokens(value: object) -> int:
    amount = _amount(value, units.parse_tokens)
    if amount != math.floor(amount) or re.fullmatch(r"\d+\.\d{3}", word(value)):  # 500.000 may mean thousands.
        raise invalid(f"must be a whole number, not {quoted(value)}", "Write it as 500000, 500k or 1.5M.")
    return int(amount)


def dollars(value: object) -> float:
    return _amount(value, units.parse_cost)


def _json(*types: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(types)})


Text = Annotated[str, BeforeValidator(text), _json("string", "number", "boolean")]
Word = Annotated[str, BeforeValidator(word)]
Prose = Annotated[str, BeforeValidator(prose), _json("string", "number")]
Boolean = Annotated[bool, BeforeValidator(boolean)]
Seconds = Annotated[float, BeforeValidator(seconds), _json("number", "string")]
Wall = Annotated[float, BeforeValidator(minutes_or_duration), _json("number", "string")]
Tokens = Annotated[int, BeforeValidator(tokens), _json("number", "string")]
Dollars = Annotated[float, BeforeValidator(dollars), _json("number", "string")]
AS_CHOICE = BeforeValidator(choice)
AS_INTEGER = BeforeValidator(integer)
AS_LIST = BeforeValidator(listed)
AS_TEXT_LIST = BeforeValidator(listed, json_schema_input_type=list[str] | str)
ProseList = Annotated[tuple[Prose, ...], AS_TEXT_LIST]
WordList = Annotated[tuple[Word, ...], AS_TEXT_LIST]


class Section(BaseModel):
    """A mapping in a person's file. A key with no value is as if absent, and an unknown key is reported."""

    model_config = ConfigDict(frozen=True, defer_build=True, json_schema_extra={"additionalProperties": False})
    unknown_key_level: ClassVar[Level] = "warning"

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def judge_unknown(cls, key: str) -> tuple[Level, str]:
        """How bad an unknown key is, and its fix."""
        meant = nearest(key, cls.known_keys())
        fix = f"Did you mean `{meant}`?" if meant else f"Remove it, or use one of: {', '.join(cls.known_keys())}."
        return cls.unknown_key_level, fix

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: object, info: ValidationInfo) -> object:
        if not isinstance(value, Mapping):
            return value
        known = cls.known_keys()
        for key in value:
            if key not in known and not report_of(info).is_full:
                level, fix = cls.judge_unknown(key)
                effect = "would drop a condition or limit" if level == "error" else "is ignored"
                path = key_path((*value.location, key))
                report_of(info).add(level, key.line, f"unknown key {quoted(path)} {effect}", fix, path)
        return {str(key): item for key, item in value.items() if key in known and not is_blank(item)}


def validated[Model: BaseModel](model: type[Model], root: Mapping, report: Report) -> Model | None:
    """`root` as a `model`, or None with every one of pydantic's errors in `report`."""
    try:
        return model.model_validate(root, context=report)
    except ValidationError as failure:
        for error in takewhile(lambda _: not report.is_full, failure.errors(include_url=False)):
            location = _location(root, error)
            message, fix = _wording(error, location)
            path = key_path(location)
            report.error(line_of(root, location), f"`{path}` {message}", fix, path)
        return None


def _location(root: Mapping, error: ErrorDetails) -> Location:
    """pydantic's `loc` as the file has it: without union tags, and counting the blank items of lists."""
    location: list[str | int] = []
    node: Node = root
    for position, part in enumerate(error["loc"]):
        if isinstance(part, int):
            if isinstance(node, Sequence):
                index = [index for index, item in enumerate(node) if not is_blank(item)][part]
                location.append(index)
                node = node[index]
        elif isinstance(node, Mapping) and part in node:
            location.append(part)
            node = node[Scalar(part)]
        elif error["type"] == "missing" and position == len(error["loc"]) - 1:
            location.append(part)
    return tuple(location)


def _wording(error: ErrorDetails, location: Location) -> tuple[str, str]:
    context = error.get("ctx", {})
    match error["type"]:
        case "goald":
            return context["message"], context["fix"]
        case "missing":
            return "is required, but is missing or empty", f"Add `{location[-1]}:` with a value."
        case "literal_error":
            choices = re.findall(r"'([^']*)'", context["expected"])
            meant = nearest(str(error["input"]), choices)
            fix = f"Did you mean `{meant}`?" if meant else "Use one of those."
            return f"must be {context['expected']}, not {quoted(error['input'])}", fix
        case "model_type" | "dict_type" | "model_attributes_type":
            return "must be a mapping", "Write its keys below it, indented, as `key: value`."
        case _:
            return error["msg"].replace("Input should", "must"), f"Change {quoted(error['input'])}."
