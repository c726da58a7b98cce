"""Freezes a work tree's ignore rules into one list, so that rules added later hide nothing."""

import os
import re
from pathlib import Path

from goald.proof.git import Git, common_dir_of, git_dir_of, split_paths
from goald.proof.layout import NEVER_WORK


def freeze(git: Git, workspace: Path, rules_file: Path) -> list[str]:
    """Writes the rules, and returns the files that the user's repositories track, which no rule hides."""
    rules = [*NEVER_WORK, *(["/target/"] if (workspace / "Cargo.toml").exists() else [])]
    rules += _rules(_personal_rules_file(workspace), "")
    tracked: list[str] = []
    repositories = [""]
    for prefix in repositories:
        root = workspace / prefix
        rules += _rules(common_dir_of(git_dir_of(root)) / "info/exclude", prefix)
        rules_file.write_bytes(os.fsencode("\n".join(rules)))
        # `!.gitignore` also finds a file that ignores itself, as a virtual environment's does.
        options = (f"--exclude-from={rules_file}", "--exclude-per-directory=.gitignore", "--exclude=!.gitignore")
        listed = split_paths(Git(git.git_dir, root, git.env)("ls-files", "-z", "--others", *options))
        for name in sorted((name for name in listed if name.rpartition("/")[2] == ".gitignore"), key=len):
            rules += _rules(root / name, prefix + name.removesuffix(".gitignore"))
        repositories += [prefix + name for name in listed if name.endswith("/")]
        theirs = split_paths(Git(git_dir_of(root), root)("ls-files", "-z", check=False))
        tracked += [prefix + name for name in set(theirs).difference(listed) if not (root / name).is_dir()]
    rules_file.write_bytes(os.fsencode("\n".join(rules)))
    return tracked


def _personal_rules_file(workspace: Path) -> Path:
    """The one setting that is honoured: what a user ignores everywhere is often secret."""
    home = Path.home()
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "git"
    files = (settings / "config", home / ".gitconfig", common_dir_of(git_dir_of(workspace)) / "config")
    includes = [argument for file in files for argument in ("-c", f"include.path={file}")]
    git = Git(Path(os.devnull), env={"HOME": str(home)})
    named = git(*includes, "config", "--path", "--get", "core.excludesFile", check=False).rstrip(b"\n")
    return workspace / os.fsdecode(named) if named else settings / "ignore"


def _rules(file: Path, folder: str) -> list[str]:
    """The file's rules, reworded to mean the same from the root. `folder` is empty or ends in a slash."""
    if not file.is_file() or not os.access(file, os.R_OK):
        return []
    lines = re.split(r"\r?\n", os.fsdecode(file.read_bytes().removeprefix(b"\xef\xbb\xbf")))
    rules = [line for line in lines if line.strip(" !/") and not line.startswith("#")]
    if not folder:
        return rules
    base = "/" + re.sub(r"([\\*?\[])", r"\\\1", folder).replace("\n", "?")
    moved = []
    for rule in rules:
        sign, pattern = ("!", rule[1:]) if rule.startswith("!") else ("", rule)
        anchored = "/" in pattern.rstrip(" ").removesuffix("/")
        moved.append(sign + base + (pattern.removeprefix("/") if anchored else f"**/{pattern}"))
    return moved
