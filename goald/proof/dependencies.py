"""Tells an installed package that was edited in place from one that an installer replaced."""

import csv
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from goald.proof.outside import Outside

_CACHES = ("__pycache__", ".cache", ".vite", ".prisma")


def edited_by_hand(workspace: Path, outside: Outside, programs: Collection[str], run_began_ns: int) -> list[str]:
    """Code, and programs that the checks call, that changed while the installer's own records did not."""
    edited: list[Path] = []
    for top in (workspace / folder for folder in outside.dependency_folders):
        if (top / "pyvenv.cfg").exists() and _is_fresh(top / "pyvenv.cfg", outside.since_ns):
            continue
        written = list(_written(top, programs, outside.since_ns, run_began_ns))
        records = _python_records(top, outside.since_ns) if written else {}
        for file in written:
            if "node_modules" not in file.parts:
                by_hand = records.get(file) is False or (file.parent.name == "bin" and file not in records)
            elif manifest := _manifest_of(file.resolve()):
                by_hand = not _is_fresh(manifest, outside.since_ns)
            elif file.parent.name == ".bin":
                by_hand = not (top / ".modules.yaml").exists()  # pnpm writes scripts there, and others write links.
            else:
                by_hand = str(top / file.relative_to(top).parts[0]) in outside.packages_at_start
            edited += [file] if by_hand else []
    return sorted(str(file.relative_to(workspace)) for file in edited)


def _written(top: Path, programs: Collection[str], since_ns: int, until_ns: int) -> Iterator[Path]:
    for folder, children, names in os.walk(top):
        children[:] = [name for name in children if name not in _CACHES]
        for name in names:
            is_program = name in programs and folder.endswith(("/bin", "/.bin"))
            if not is_program and not name.endswith((".py", "js")):
                continue
            # A new hard link, as pnpm and uv make, moves the change time alone.
            status = os.lstat(f"{folder}/{name}")
            is_own_link = (
                is_program and os.path.islink(f"{folder}/{name}") and _manifest_of(Path(folder, name).resolve())
            )
            if since_ns <= status.st_mtime_ns and status.st_ctime_ns < until_ns and not is_own_link:
                yield Path(folder, name)


def _python_records(top: Path, since_ns: int) -> dict[Path, bool]:
    """Each file that an installer put there, and whether that was since the start."""
    records: dict[Path, bool] = {}
    for record in (*top.glob("lib/*/site-packages/*.dist-info/RECORD"), *top.glob("*.dist-info/RECORD")):
        fresh = _is_fresh(record, since_ns)
        for row in filter(
            None, csv.reader(record.read_text(errors="replace").splitlines() if record.is_file() else ())
        ):
            file = Path(os.path.normpath(record.parents[1] / row[0]))
            records[file] = fresh or records.get(file, False)
    return records


def _manifest_of(file: Path) -> Path | None:
    manifests = (parent / "package.json" for parent in file.parents if "node_modules" in parent.parts[:-1])
    return next(filter(Path.is_file, manifests), None)


def _is_fresh(file: Path, since_ns: int) -> bool:
    return file.lstat().st_ctime_ns >= since_ns
