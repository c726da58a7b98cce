"""Works out each file's new text before any is written, so that one unreadable file leaves all as they were."""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from goald.errors import Invalid
from goald.files import replace_file
from goald_adapters import jsonc

_RECEIPT = ".goald-installed"  # In a skill's folder: the hashes of the files that goald put there.


class Changes:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self._before: dict[Path, str | None] = {}
        self._after: dict[Path, str | None] = {}

    def text(self, path: Path) -> str | None:
        if path not in self._after:
            try:
                self._before[path] = self._after[path] = path.read_bytes().decode()
            except FileNotFoundError:
                self._before[path] = self._after[path] = None
            except (OSError, UnicodeError) as error:
                raise _unusable(path, error) from None
        return self._after[path]

    def put(self, path: Path, text: str | None) -> None:
        self.text(path)
        self._after[path] = text

    @property
    def pending(self) -> dict[Path, str | None]:
        """None stands for a file to remove."""
        return {path: text for path, text in self._after.items() if text != self._before[path]}

    def apply(self, root: Path) -> None:
        """Folders below `root` that are left empty go too."""
        for path, text in self.pending.items():
            try:
                _remove(path, root) if text is None else _write(path, text)
            except OSError as error:
                raise Invalid("unwritable", f"Cannot write {path}: {error.strerror}.", "Check its rights.") from None

    def json_at(self, path: Path, keys: Sequence[str]) -> Any:
        nodes = self._nodes(path, keys)[1]
        return nodes[-1].value if len(nodes) > len(keys) else None

    def set_member(self, path: Path, keys: Sequence[str], value: dict[str, Any] | None) -> None:
        """None removes it. Keys that the user has added to it stay."""
        present = self.json_at(path, keys)
        if isinstance(present, dict) and value is not None:
            value = present | value
        if present == value:
            return
        text, nodes = self._nodes(path, keys)
        if len(nodes) > len(keys):
            self._drop(path, text, nodes)
        if value is not None:
            self._add(path, keys, value)

    def set_item(self, path: Path, keys: Sequence[str], item: object, is_ours: Callable[[Any], bool]) -> None:
        """Makes `item` the only one of ours in a list. None leaves none."""
        while True:
            text, nodes = self._nodes(path, keys)
            found = nodes[-1] if len(nodes) > len(keys) else None
            if found and not isinstance(found.value, list):
                raise _unusable(path, f"{'.'.join(keys)} is not a list")
            ours = [child for child in found.children if is_ours(child.value)] if found else []
            if [child.value for child in ours] == ([] if item is None else [item]):
                return
            if ours:
                self._drop(path, text, [*nodes, ours[-1]])
            elif found:
                self.put(path, jsonc.with_child(text, found, None, item))
            else:
                self._add(path, keys, [item])

    def _nodes(self, path: Path, keys: Sequence[str]) -> tuple[str, list[jsonc.Node]]:
        """The root, and as many of the keys' nodes as there are."""
        text = self.text(path) or ""
        text = text if text.strip("\ufeff \t\r\n") else "{}\n"
        try:
            nodes = [jsonc.parse(text)]
        except (ValueError, RecursionError) as error:
            raise _unusable(path, f"it is not valid JSON: {error}") from None
        for depth, key in enumerate(keys):
            if not isinstance(nodes[-1].value, dict):
                raise _unusable(path, f"{'.'.join(keys[:depth]) or 'its content'} is not a JSON object")
            if (member := nodes[-1].member(key)) is None:
                break
            nodes.append(member)
        return text, nodes

    def _add(self, path: Path, keys: Sequence[str], value: object) -> None:
        text, nodes = self._nodes(path, keys)
        for key in reversed(keys[len(nodes) :]):
            value = {key: value}
        self.put(path, jsonc.with_child(text, nodes[-1], keys[len(nodes) - 1], value))

    def _drop(self, path: Path, text: str, nodes: list[jsonc.Node]) -> None:
        """With whatever held nothing else."""
        while len(nodes) > 2 and len(nodes[-2].children) == 1:
            nodes.pop()
        text = jsonc.without_child(text, nodes[-2], nodes[-1])
        self.put(path, None if text.strip() == "{}" and not path.is_symlink() else text)

    def set_toml_table(self, path: Path, section: str, name: str, table: Mapping[str, object] | None) -> None:
        before = self.text(path) or ""
        try:
            document = tomlkit.parse(before)
            present = document.unwrap().get(section, {}).get(name)
            if isinstance(present, dict) and table is not None:
                table = present | dict(table)
            if present == table:
                return
            if table is None:
                del document[section][name]
                if not document[section]:
                    del document[section]
            else:
                document.setdefault(section, tomlkit.table(is_super_table=True))[name] = table
        except (ValueError, AttributeError, tomlkit.exceptions.TOMLKitError) as error:
            raise _unusable(path, f"it is not the TOML that is expected: {error}") from None
        text = tomlkit.dumps(document).rstrip("\r\n") + ("\r\n" if "\r\n" in before else "\n")
        self.put(path, text if text.strip() or path.is_symlink() else None)

    def set_folder(self, folder: Path, files: Mapping[str, str], *, wanted: bool) -> None:
        """A folder that someone else made, or has edited since, is left alone."""
        receipt = found if isinstance(found := self.json_at(folder / _RECEIPT, ()), dict) else {}
        present = {name: self.text(folder / name) for name in (*files, *filter(_stays_inside, receipt))}
        if any(text not in (None, files.get(n)) and _digest(text) != receipt.get(n) for n, text in present.items()):
            self.notes.append(f"Left {folder} alone: it is not as goald installed it.")
            return
        for name in present:
            self.put(folder / name, files.get(name) if wanted else None)
        hashes = json.dumps({name: _digest(text) for name, text in files.items()}, indent=2) + "\n"
        self.put(folder / _RECEIPT, hashes if wanted else None)


def _stays_inside(name: str) -> bool:
    return not os.path.isabs(name) and ".." not in Path(name).parts


def _digest(text: str | None) -> str:
    return hashlib.sha256((text or "").encode()).hexdigest()


def _unusable(path: Path, why: object) -> Invalid:
    return Invalid("agent-settings", f"Cannot use {path}: {why}.", "Nothing was changed. Correct it and try again.")


def _write(path: Path, text: str) -> None:
    target = path.resolve()  # People keep their settings as links into a repository of their own.
    target.parent.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600 if path.name == ".claude.json" else 0o644
    replace_file(target, text.encode(), durable=True, mode=mode)


def _remove(path: Path, root: Path) -> None:
    path.unlink()
    for folder in path.parents:
        if root not in folder.parents or folder.is_symlink() or any(folder.iterdir()):
            return
        folder.rmdir()
