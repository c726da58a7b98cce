"""File operations that the daemon needs to be atomic, durable or safe from an agent's tricks."""

import os
import shutil
import stat
import tempfile
from pathlib import Path


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: Path, content: bytes, *, durable: bool = False, mode: int = 0o600) -> None:
    """Readers see the old content or the new, never a part."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".new-")
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(content)
            if durable:
                file.flush()
                os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
    if durable:
        sync_folder(path.parent)


def remove_folder(folder: Path) -> None:
    """Also where a tool has left read-only folders inside, as Go does."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


def open_untrusted(path: str, flags: int) -> int:
    """An opener for a path that an agent controls. A link could name a secret, and a pipe would block for ever.

    Given a bare descriptor instead, `open` would leave it open when it refuses a folder.
    """
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def read_untrusted(path: Path, bytes_max: int) -> bytes:
    with open(path, "rb", opener=open_untrusted) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise ValueError("it is not a regular file")
        content = file.read(bytes_max + 1)
    if len(content) > bytes_max:
        raise ValueError(f"it is larger than the limit of {bytes_max:,} bytes")
    return content


def read_tail(path: Path, bytes_max: int) -> str:
    with path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - bytes_max))
        return file.read(bytes_max).decode(errors="replace")
