"""Reads the handoff file that an agent may leave."""

from pathlib import Path
from typing import Any

import msgspec

from goald.domain.attempts import Handoff
from goald.files import read_untrusted
from goald.text import clip

HANDOFF_BYTES_MAX = 64 << 10
FIELD_CHARS_MAX = 2000


def read_handoff(path: Path) -> tuple[Handoff | None, tuple[str, ...]]:
    """The handoff, and what to tell the agent and the owner if it is unreadable. The round counts either way."""
    try:
        fields = msgspec.json.decode(read_untrusted(path, HANDOFF_BYTES_MAX).decode("utf-8-sig"), type=dict[str, Any])
        texts = {name: _as_text(fields.get(name)) for name in ("summary", "evidence", "next_steps", "blocker")}
        return msgspec.convert({"status": _as_text(fields.get("status")).lower(), **texts}, Handoff), ()
    except FileNotFoundError:
        return None, ()
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else clip(str(error), 200)
        advice = 'Write one small JSON object whose "status" is active, blocked or complete.'
        return None, (f"The handoff was ignored: {cause}. {advice}",)


def _as_text(value: object) -> str:
    if isinstance(value, list):
        value = "\n".join(map(_as_text, value[:100]))
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode() if value else ""
    return clip(text.strip(), FIELD_CHARS_MAX)
