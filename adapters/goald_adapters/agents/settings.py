"""Adds goald's settings for one run to a user's own, for CLIs that take only one set."""

import json
from collections.abc import Mapping

from goald.errors import Refused
from goald_adapters import jsonc


def added_to(theirs: str, ours: Mapping[str, object], *, source: str) -> str:
    """`theirs` is JSON that may have comments, or blank."""
    try:
        parsed = jsonc.parse(theirs.strip() or "{}").value
    except ValueError as error:
        message = f"The agent's settings in {source} are not valid JSON: {error}."
        raise Refused("agent-settings", message, "Correct them and try again.") from error
    return json.dumps(_merged(parsed, ours))


def _merged(theirs: object, ours: object) -> object:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: _merged(theirs.get(key), value) for key, value in ours.items()}
    return theirs + ours if isinstance(theirs, list) and isinstance(ours, list) else ours
