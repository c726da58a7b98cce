"""What hooks and the daemon leave for each other in the state folder. None of it is an authority."""

import os

SESSION_BYTES_MAX = 120  # In hex, it has to fit a file's name.


def bindings_folder(home: str) -> str:
    return f"{home}/sessions/bound"


def binding_path(home: str, session: str) -> str:
    """Holds the id of the session's goal, and is empty once that has ended. Its time is that of the last hook.

    A hook whose session has none asks the daemon nothing.
    """
    return f"{bindings_folder(home)}/{session.encode(errors='backslashreplace').hex()}"


def has_bindings(home: str) -> bool:
    return os.path.isdir(bindings_folder(home)) and bool(os.listdir(bindings_folder(home)))


def is_session_id(value: object) -> bool:
    return isinstance(value, str) and value.isprintable() and 0 < len(value.encode()) <= SESSION_BYTES_MAX


def fired_path(home: str, harness: str, event: str) -> str:
    """Its time is when this hook last fired."""
    return f"{home}/sessions/fired/{harness}.{event}"


def mark_fired(home: str, harness: str, event: str) -> None:
    path = fired_path(home, harness, event)
    try:
        os.utime(path)
    except FileNotFoundError:
        os.makedirs(home, mode=0o700, exist_ok=True)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(path, "ab").close()
