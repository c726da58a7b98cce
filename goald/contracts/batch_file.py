"""Finds the contracts of a batch: in files, in a folder, or listed in a batch file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

from pydantic import BeforeValidator, Field

from goald.contracts import fields
from goald.contracts.goal_v1_types import shaped
from goald.contracts.load import Loaded, find_contract, is_batch_file, load
from goald.contracts.names import GIVEN_ID_PATTERN
from goald.contracts.plans import find_cycle
from goald.contracts.problems import InvalidFile, Level, Problem, Report, read_text
from goald.contracts.yaml_reader import read_yaml
from goald.domain.contract import Priority
from goald.errors import Invalid
from goald.text import did_you_mean

GOALS_MAX = 500
_RANKS = {"high": 0, "medium": 1, "low": 2, None: 3}
_Count = Annotated[int, fields.AS_INTEGER, Field(gt=0)]


class _Strict(fields.Section):
    unknown_key_level: ClassVar[Level] = "error"


class _Listed(_Strict):
    file: fields.Word
    priority: Annotated[Priority, fields.AS_CHOICE] | None = None
    depends_on: fields.WordList = ()


class _Total(_Strict):
    rounds: _Count | None = None
    tokens: fields.Tokens | None = None
    cost_usd: fields.Dollars | None = None


_FileOrListed = Annotated[_Listed, BeforeValidator(lambda value: {"file": value} if isinstance(value, str) else value)]


class BatchFile(_Strict):
    id: Annotated[str, shaped(GIVEN_ID_PATTERN, "letters, digits, - and _", "Write `id: {slug}`.")] | None = None
    concurrency: _Count | None = None
    setup: fields.Text | None = None
    stop_at: fields.Word | None = None
    budget: _Total = _Total.model_construct()
    goals: Annotated[tuple[_FileOrListed, ...], fields.AS_LIST] = ()


class Entry(NamedTuple):
    source: Path
    loaded: Loaded
    id: str
    priority: Priority | None
    depends_on: tuple[str, ...]


def read_batch(names: Sequence[str], cwd: Path, project: Path) -> tuple[BatchFile, list[Entry]]:
    """The batch's own settings, and its goals in the order of their priority. All problems are raised together."""
    settings = BatchFile.model_construct()
    listed = [_Listed.model_construct(file=name) for name in names]
    if len(names) == 1 and is_batch_file(path := cwd / os.path.expanduser(names[0])):
        settings, cwd = _read_batch_file(path), path.parent
        listed = list(settings.goals)
    sources = [(item, source) for item in listed for source in _sources(item.file, cwd, project)]
    if not 0 < len(sources) <= GOALS_MAX:
        message = f"A batch has 1 to {GOALS_MAX} goals; this one has {len(sources)}."
        raise Invalid("bad-batch", message, "Name contract files, a folder of them, or a batch file with goals.")
    entries: list[Entry] = []
    problems: list[Problem] = []
    for item, source in sources:
        loaded = load(source, project)
        problems += loaded.problems
        if contract := loaded.contract:
            entries.append(Entry(source, loaded, contract.id, item.priority or contract.priority, item.depends_on))
    if len(entries) < len(sources):
        raise InvalidFile("invalid-contract", problems, "No goal was started.")
    _check_dependencies(entries)
    return settings, sorted(entries, key=lambda entry: _RANKS[entry.priority])


def _read_batch_file(path: Path) -> BatchFile:
    report = Report(str(path))
    root = read_yaml(read_text(path), report)
    settings = None if root is None else fields.validated(BatchFile, root, report)
    if settings is None or report.failed:
        raise InvalidFile("bad-batch", report.problems, "No goal was started.")
    return settings


def _sources(name: str, cwd: Path, project: Path) -> list[Path]:
    if source := find_contract(name, cwd, project):
        return [source.resolve()]
    folder = cwd / os.path.expanduser(name)
    if not os.path.isdir(folder):
        raise Invalid("no-contract", f"There is no contract file, folder or id {name!r} in {cwd}.", "Check the path.")
    found: list[Path] = []
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if path.is_dir():
            found += filter(None, [find_contract(path.name, folder, folder)])
        elif _is_contract(path, project):
            found.append(path)
    return [path.resolve() for path in found]


def _is_contract(path: Path, project: Path) -> bool:
    """A YAML file counts even if it is broken, since skipping it would drop a goal. A README or data does not."""
    if path.suffix.lower() in (".yaml", ".yml"):
        return not is_batch_file(path)
    if path.suffix.lower() == ".json":
        return re.search(r'(?i)"(user_?stories|acceptance_?criteria)"\s*:|"goal/v', read_text(path)) is not None
    return path.suffix.lower() == ".md" and load(path, project).format != "goal/v1"


def _check_dependencies(entries: Sequence[Entry]) -> None:
    by_id: dict[str, Entry] = {}
    for entry in entries:
        if by_id.setdefault(entry.id, entry) is not entry:
            message = f"Both {by_id[entry.id].source} and {entry.source} have the id {entry.id}."
            raise Invalid("bad-batch", message, "List each goal once, and give each an id of its own.")
    for entry in entries:
        for name in set(entry.depends_on) - by_id.keys():
            hint = f"{did_you_mean(name, list(by_id))}depends_on takes the ids of goals in the batch."
            raise Invalid("bad-batch", f"{entry.id} depends on {name!r}, which is not in the batch.", hint)
    if cycle := find_cycle({entry.id: list(entry.depends_on) for entry in entries}):
        message = f"These goals depend on each other: {' -> '.join(cycle)}."
        raise Invalid("bad-batch", message, "Remove one of the dependencies.")
