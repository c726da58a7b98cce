"""Large output, in files that events name by hash."""

import hashlib
from pathlib import Path

from goald.files import replace_file


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def put(self, content: bytes, *, durable: bool = False) -> str:
        """`durable` is for content that a later verdict depends on; output that is only shown can do without."""
        name = hashlib.sha256(content).hexdigest()
        path = self._folder / name
        if durable or not path.exists():
            replace_file(path, content, durable=durable)
        return name

    def get(self, name: str) -> bytes:
        return (self._folder / name).read_bytes()
