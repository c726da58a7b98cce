"""Errors that users see: each names its cause, gives the next step and has an exit status."""


class GoaldError(Exception):
    """goald itself failed."""

    exit_status = 1

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint


class Invalid(GoaldError):
    """Bad usage or invalid input."""

    exit_status = 2


class Refused(GoaldError):
    """Not allowed for this caller, or in this state."""

    exit_status = 3
