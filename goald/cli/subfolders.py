"""Checks run at the top of the work tree, wherever their command line was typed."""

import os
import re
import shlex

from goald.cli.output import say
from goald.errors import Invalid
from goald.repos import find_repository

_MANIFESTS = ("package.json", "pyproject.toml", "setup.py", "Makefile", "Cargo.toml", "go.mod", "pom.xml")


def require_clear_folder(commands: list[str]) -> None:
    """Refuses a check that would mean something else here, since proving the other thing would be a wrong result."""
    here = os.getcwd() if commands else None
    repository = find_repository(here)
    if here is None or repository is None or repository.work_tree == here:
        return
    folder = os.path.relpath(here, repository.work_tree)
    for command in commands:
        paths = (word for word in re.findall(r"[\w.+@/-]+", command) if not word.startswith("/"))
        found = next(filter(os.path.lexists, (*_MANIFESTS, *paths)), None)
        if found and not command.lstrip("( ").startswith("cd "):
            message = f"Checks run at the top of the repository, but you are in {folder}, which has its own {found}."
            moved = shlex.quote(f"cd {shlex.quote(folder)} && {command}")
            raise Invalid("which-folder", message, f"To check here, pass --until {moved}. Or run this from the top.")
    say(f"The agent and the checks run in {repository.work_tree}, the top of the repository.")
