"""Finds the adapter for an agent: built in, from a `goald.agents` entry point, or a user's own command."""

import os
import shutil
from collections.abc import Mapping
lazy from difflib import get_close_matches
lazy from importlib.metadata import entry_points

from goald.errors import Invalid
from goald.text import one_line
from goald_adapters.agents.claude import Claude
from goald_adapters.agents.codex import Codex
from goald_adapters.agents.command import Command
from goald_adapters.agents.gemini import Gemini
from goald_adapters.agents.opencode import OpenCode
from goald_adapters.seam import Adapter

_BUILT_IN = {cli.name: cli for cli in (Claude(), Codex(), OpenCode(), Gemini())}


def by_name(name: str) -> Adapter:
    return _BUILT_IN.get(name) or _from_entry_point(name)


def installed(env: Mapping[str, str]) -> list[Adapter]:
    """The built-in agents on this PATH, in order of preference."""
    return [cli for cli in _BUILT_IN.values() if shutil.which(cli.program, path=env.get("PATH", os.defpath))]


def for_command(command: str) -> Adapter:
    return Command(command, _BUILT_IN.values())


def _from_entry_point(name: str) -> Adapter:
    points = entry_points(group="goald.agents")
    if name not in points.names:
        known = [*_BUILT_IN, *sorted(points.names - _BUILT_IN.keys())]
        guess = "".join(f"Did you mean {close}? " for close in get_close_matches(name.lower(), known, n=1))
        hint = f"{guess}The known agents are {', '.join(known)}. For any other program, use --agent-cmd."
        raise Invalid("unknown-agent", f"There is no agent named '{one_line(name)}'.", hint)
    point = points[name]
    try:
        adapter = point.load()()
        if not isinstance(adapter, Adapter):
            raise TypeError("it is not a subclass of goald_adapters.seam.Adapter")
    except Exception as error:  # Another package's code can raise anything.
        message = f"The adapter for {name} ({point.value}) cannot be loaded: {one_line(str(error))}"
        raise Invalid("broken-adapter", message, "Upgrade or reinstall the package that provides it.") from error
    return adapter
