"""Finds new files that take precedence over a module or program which the toolchain already had."""

import os
import posixpath
import re
import shutil
import sys
from pathlib import Path

from goald.proof.site import is_within
from goald.proof.trial import Command, Trial

_RUNNER_MODULES = frozenset({"pytest", "_pytest", "pluggy", "py", "iniconfig", "coverage", "mypy", "ruff", "flake8"})


class Shadows:
    def __init__(self, trial: Trial, command: Command) -> None:
        self._trial = trial
        reach = trial.reach_at_start(command.check)
        self._search_path = command.before.search_path if command.before else []
        roots = {"", "src", *map(posixpath.dirname, reach.judges), *self._search_path}
        self._roots = [root for root in roots if not root.startswith("/")]
        added = (re.sub(r"""["']""", "", value) for value in re.findall(r"\bPATH ?:?= ?(\S+)", reach.text))
        entries = ":".join((*added, trial.site.env.get("PATH", ""))).split(":")
        relative = (re.sub(r"^\$+[({]?\w+[)}]?/", "", entry) for entry in entries)
        self._program_folders = [os.path.realpath(trial.workspace / entry) for entry in relative]

    def __call__(self, path: str) -> bool:
        roots = (root for root in self._roots if not root or is_within(path, [root]))
        return self.hides_program(path) or any(self._hides_module(path, root) for root in roots)

    def hides_program(self, path: str) -> bool:
        file = self._trial.workspace / path
        if str(file.parent) not in self._program_folders or not os.access(file, os.X_OK):
            return False
        others = ":".join(folder for folder in self._program_folders if folder != str(file.parent))
        return shutil.which(file.name, path=others) is not None

    def _hides_module(self, path: str, root: str) -> bool:
        top, _, rest = path.removeprefix(f"{root}/").partition("/")
        if rest:
            is_module = self._trial.is_new(posixpath.join(root, top, "__init__.py"))
        else:
            is_module = top.endswith((".py", ".pyc", ".so")) or (self._trial.workspace / path).is_symlink()
        module = top.partition(".")[0]
        if not is_module or module in ("", "test", "tests"):
            return False
        if module in sys.stdlib_module_names or module in _RUNNER_MODULES:
            return True
        libraries = (e for e in self._search_path if e != root and re.search(r"-packages$|vendor|third|deps$", e))
        places = (Path(self._trial.workspace, library, module) for library in libraries)
        return any(place.is_dir() or place.with_name(f"{module}.py").exists() for place in places)


def stray_node_modules(trial: Trial) -> list[str]:
    """New ones that no manifest asks for, and that lie nearer to the tests than the real one."""
    folders = (trial.workspace / path for path in trial.outside.dependency_folders if path.endswith("/node_modules"))
    return [
        str(folder.relative_to(trial.workspace))
        for folder in folders
        if not folder.with_name("package.json").exists() and folder.lstat().st_ctime_ns >= trial.outside.since_ns
    ]
