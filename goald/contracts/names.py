"""Goal ids and titles."""

import hashlib
import os
import re
import unicodedata
from pathlib import Path

from goald.text import clip, encodable

ID_PATTERN = "[a-z0-9][a-z0-9-]{0,63}"
GIVEN_ID_PATTERN = "[A-Za-z0-9][A-Za-z0-9_-]{0,99}"  # --id allows more than goal/v1 does.
TITLE_CHARS_MAX = 80
GOAL_FILE = "goal.yaml"
OWN_GOALS_FOLDER = ".goald/goals"
GOALS_FOLDERS = (".opencode/goals", OWN_GOALS_FOLDER)


def slug(words: str, chars_max: int = 48) -> str:
    """An id made from any words. Words with no Latin letters or digits get one made from their hash."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", words[:1000].casefold()) if not unicodedata.combining(c))
    joined = "-".join(re.findall("[a-z0-9]+", plain))
    if len(joined) > chars_max:
        joined = joined[: chars_max + 1].rpartition("-")[0] or joined[:chars_max]
    return joined or "goal-" + hashlib.sha256(encodable(words).encode()).hexdigest()[:8]


def title_from(text: str) -> str:
    return clip(" ".join(text.replace("`", "").split()), TITLE_CHARS_MAX) or "Goal"


def folder_id(path: Path) -> str | None:
    """The id that a file's place gives it: only a goal.yaml in a goals folder has one."""
    folder = Path(os.path.abspath(path)).parent
    return folder.name if path.name == GOAL_FILE and folder.parent.name == "goals" else None
