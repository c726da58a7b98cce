"""The difference between two trees, bounded."""

from collections.abc import Callable
from typing import TypedDict

from goald.proof.git import split_paths
from goald.proof.store import Store
from goald.text import encodable

FILES_MAX = 300


class FileChange(TypedDict):
    path: str
    added: int | None  # None for a binary file.
    removed: int | None


class Changes(TypedDict):
    diffstat: dict[str, int]
    files: list[FileChange]  # The first FILES_MAX.
    patch: str | None  # None unless it was asked for.
    patch_is_cut: bool


def changes_between(
    store: Store, before: str, after: str, patch_bytes_max: int, redact: Callable[[bytes], bytes]
) -> Changes:
    fields = iter(split_paths(store.git()("diff-tree", "-r", "-M", "-z", "--numstat", before, after)))
    files = []
    for field in fields:
        added, removed, path = field.split("\t", 2)
        path = path or f"{next(fields)} -> {next(fields)}"
        files.append(FileChange(path=encodable(path), added=_lines(added), removed=_lines(removed)))
    patch = store.patch(before, after, bytes_max=patch_bytes_max + 1) if files and patch_bytes_max else b""
    is_cut = len(patch) > patch_bytes_max
    whole_lines = redact(patch.rpartition(b"\n")[0] if is_cut else patch)
    return Changes(
        diffstat={
            "files": len(files),
            "added": sum(file["added"] or 0 for file in files),
            "removed": sum(file["removed"] or 0 for file in files),
        },
        files=files[:FILES_MAX],
        patch=whole_lines.decode(errors="replace") if patch_bytes_max else None,
        patch_is_cut=is_cut,
    )


def _lines(field: str) -> int | None:
    return None if field == "-" else int(field)
