"""Reads the two structured sources of a wave's settings: wave.config.json and the file's own TOML front matter."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from goald.contracts.problems import Report, nearest, quoted, read_text, unfenced
from goald.contracts.waves.outline import UnusedSettings
from goald.contracts.waves.settings import Config, FrontMatter, Lanes
from goald.errors import Invalid
from goald.text import encodable

CONFIG_NAME = "wave.config.json"
FRONT_MATTER_CHARS_MAX = 16_000  # tomllib takes quadratic time and memory over a key with many dots.
_FRONT_MATTER = re.compile(r"\s*+\+\+\+[ \t]*\n")
_FRONT_MATTER_END = re.compile(r"^[ \t]*\+\+\+[ \t]*$", re.M)
_KEY = re.compile(r"""^[ \t\[]*+["']?([\w-]++)["']?[ \t]*+[=\]]|"([\w-]++)"\s*+:""", re.M)
_DESCRIPTIVE = ("version", "projectName", "$schema", "slug")


def read_config(project: Path | None, folder: str, lane: str | None, report: Report) -> tuple[Config, str]:
    """The settings and the name of the lane of a wave file in `folder`, which is relative to the project."""
    text, data = _read_json(project / CONFIG_NAME, report) if project else ("", {})
    lines = _key_lines(text)
    known = _validated(Lanes, data, lines, report)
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
    data: dict[str, Any] = {}
    try:
        data = _tidied(tomllib.loads(toml))
    except Invalid as error:
        report.error(first_line, error.message, error.hint)
    except (ValueError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        fix = 'Write each setting as in `validation = ["make test"]`, with straight quotes.'
        report.error(int(line[1]) if line else first_line, f"the front matter is not TOML: {error}", fix)
    data = {key.lower().replace("-", "_"): value for key, value in data.items()}
    data |= {key: [data[key]] for key in ("depends_on", "validation") if not isinstance(data.get(key, []), list)}
    return _settings(FrontMatter, data, _key_lines(toml), report), body


def _read_json(path: Path, report: Report) -> tuple[str, dict[str, Any]]:
    if not path.exists():
        return "", {}
    try:
        text = unfenced(read_text(path))
        data = _tidied(json.loads(text, object_pairs_hook=_without_repeats))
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
        if key in found and found[key] != value:
            raise Invalid(
                "repeated-key", f"the key {quoted(encodable(key))} appears twice in one object", "Merge the two."
            )
        found[key] = value
    return found


def _lane_of(folder: str, known: Lanes) -> str:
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


def _tidied(value: Any) -> Any:
    """Text as it was meant: a no-break space is pasted for a plain one, as in the Markdown."""
    if isinstance(value, dict):
        return {encodable(key): _tidied(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_tidied(each) for each in value]
    if isinstance(value, str) and ("\0" in value or value != encodable(value)):
        raise Invalid(
            "bad-escape", f"{quoted(encodable(value))} holds an escape for no printable character", "Remove it."
        )
    return value.replace("\u00a0", " ").strip() if isinstance(value, str) else value


def _validated[Model: (Config, Lanes, FrontMatter)](
    model: type[Model], data: dict[str, Any], lines: dict[str, int], report: Report
) -> Model:
    try:
        return msgspec.convert(data, model, strict=False)
    except msgspec.ValidationError as error:
        expected, _, place = str(error).partition(" - at `$.")
        keys = re.findall(r"[A-Za-z_]+", place)
        line = max((lines[key] for key in keys if key in lines), default=None)
        report.error(line, f"{quoted('.'.join(keys))} has a value that it cannot take", f"{expected}.", ".".join(keys))
        return model()


def _settings[Model: (Config, Lanes, FrontMatter)](
    model: type[Model], data: dict[str, Any], lines: dict[str, int], report: Report
) -> Model:
    validated, unused = _validated(model, data, lines, report), UnusedSettings(report)
    for prefix, key, meant in () if report.failed else _unused(validated, data, ""):
        fix = f"Did you mean `{meant}`?" if meant else ""
        if meant in ("validation", "testCommand"):  # A warning would let the wave close without that check.
            report.error(lines.get(key), f"there is no setting {quoted(prefix + key)}", fix)
        else:
            unused.warn(lines.get(key), prefix + key, fix)
    return validated


def _unused(known: msgspec.Struct, given: dict[str, Any], prefix: str) -> Iterator[tuple[str, str, str | None]]:
    """Each key that no field takes, after the keys that it is under, and with the one that it may be a slip for."""
    values = dict(zip(known.__struct_encode_fields__, msgspec.structs.astuple(known), strict=True))
    for key, written in given.items():
        if key not in values:
            yield from () if key in _DESCRIPTIVE else [(prefix, key, nearest(key, values.keys() - given.keys()))]
        elif isinstance(value := values[key], msgspec.Struct):
            yield from _unused(value, written, f"{prefix}{key}.")
        elif key == "profiles":
            for name, profile in value.items():
                yield from _unused(profile, written[name], f"{prefix}{key}.*.")
