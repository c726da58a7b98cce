"""Where the state folder and its socket are. Every goalctl call loads this, so it imports next to nothing."""

import os

SOCKET_NAME = "goald.sock"
SOCKET_PATH_BYTES_MAX = 107


def xdg_folder(variable: str, default: str) -> str:
    value = os.environ.get(variable, "")
    return value if os.path.isabs(value) else os.path.expanduser(default)


def default_home() -> str:
    return os.path.join(xdg_folder("XDG_STATE_HOME", "~/.local/state"), "goald")


def find_home() -> str:
    return os.path.realpath(os.path.expanduser(os.environ.get("GOALD_HOME") or default_home()))


class SocketAddress:
    """Gives a name for a socket's path that fits the kernel's limit, for as long as the `with` block lasts."""

    def __init__(self, path: str, pid: int | str = "self") -> None:
        self._path, self._pid = path, pid
        self._folder: int | None = None

    def __enter__(self) -> str:
        if len(os.fsencode(self._path)) <= SOCKET_PATH_BYTES_MAX:
            return self._path
        folder, name = os.path.split(self._path)
        self._folder = os.open(folder, os.O_PATH | os.O_DIRECTORY)
        return f"/proc/{self._pid}/fd/{self._folder}/{name}"

    def __exit__(self, *_: object) -> None:
        if self._folder is not None:
            os.close(self._folder)
