"""The short replies with which the owner settles a draft from inside an agent's session."""

import re

_REPLY = r"(accept|reject) goal (d[0-9]{1,18})"


def reply_for(choice: str, decision: str) -> str:
    return f"{choice} goal {decision}"


def as_reply(message: str) -> tuple[str, str] | None:
    """The choice and the decision, if the message is a reply and nothing else."""
    found = re.fullmatch(_REPLY, message.strip())
    return (found[1], found[2]) if found else None


def decisions_replied_to(payload: bytes) -> list[str]:
    if b" goal d" not in payload:  # Many times quicker than the pattern, and it may be a whole file.
        return []
    return list({found[2].decode() for found in re.finditer(_REPLY.encode(), payload)})[:100]
