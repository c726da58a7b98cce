"""Wave files. The parsers load on first use, so telling a wave file from a goal costs nothing."""

import re
from pathlib import Path

import msgspec

from goald.contracts.problems import Problem
from goald.domain.waves.plan import WavePlan
lazy from goald.contracts.waves.load import load as _load  # Here, `load` names the submodule.

_HEADING = r"^ {0,3}#{1,4}[ \t\u00a0*]*+"
_AGENT_HEADING = re.compile(_HEADING + r"agent[ \t\u00a0]++[a-z_-]*+(\d)?", re.I | re.M)
_PROMPT_HEADING = re.compile(_HEADING + r"prompt\b", re.I | re.M)
_WAVE_OPENING = re.compile(r"[\s\ufeff]*+(?:\+\+\+[ \t\r]*+$|# wave \d)", re.I | re.M)
_WAVE_NAME = re.compile(r"wave-\d+\.md", re.I)


class LoadedWave(msgspec.Struct, frozen=True):
    plan: WavePlan | None  # None if any problem is an error.
    problems: tuple[Problem, ...]


def is_wave_file(path: Path, text: str) -> bool:
    """Whether the file is meant as a wave, valid or not."""
    if path.suffix.lower() in (".yaml", ".yml", ".json", ".jsonl"):
        return False
    id_digits = _AGENT_HEADING.findall(text)  # A heading such as "Agent notes" is common in other files.
    has_agents = any(id_digits) or (id_digits and _PROMPT_HEADING.search(text))
    return bool(has_agents or _WAVE_NAME.fullmatch(path.name) or _WAVE_OPENING.match(text))


def load_wave(path: Path, project: Path | None, lane: str | None = None) -> LoadedWave:
    """Reads the file, and what it names in `project`. Every fault is one of the problems; nothing is raised."""
    return _load(path, project, lane)
