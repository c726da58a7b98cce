"""What a goal knows of the session that it is bound to."""

import msgspec


class Attendance(msgspec.Struct):
    """It starts afresh with each session."""

    heard: bool = False  # A hook of the session has fired.
    process: str | None = None  # The agent CLI, where one is registered.
    silence: str = ""  # Why the goal is unattended.
    owes_answer: bool = False  # A turn has ended, and the gate has not yet said how it went.
    trees_seen: int = 1  # When the gate last answered.
