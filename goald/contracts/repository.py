"""Finds a repository's own test, lint, type, build and benchmark commands by reading its files. Nothing is run."""

import json
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from goald.contracts.problems import read_text
from goald.errors import Invalid

Role = Literal["test", "lint", "types", "build", "bench"]
_Found = Iterator[tuple[Role, str]]

_TARGETS: dict[Role, tuple[str, ...]] = {
    "test": ("test", "tests", "test:unit", "check"),
    "lint": ("lint",),
    "types": ("typecheck", "type-check", "check-types", "check:types", "types", "tsc", "mypy"),
    "build": ("build",),
    "bench": ("bench", "benchmark"),
}
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_BY_MARKER: dict[str, dict[Role, str]] = {
    "go.mod": {"test": "go test ./...", "lint": "go vet ./...", "types": "go build ./...", "build": "go build ./..."},
    "Cargo.toml": {"test": "cargo test", "lint": "cargo clippy", "types": "cargo check", "build": "cargo build"},
    "deno.json": {"test": "deno test", "lint": "deno lint"},
    "mvnw": {"test": "./mvnw -B test"},
    "pom.xml": {"test": "mvn -B test"},
    "gradlew": {"test": "./gradlew test"},
    "mix.exs": {"test": "mix test"},
    "Package.swift": {"test": "swift test", "build": "swift build"},
    ".rspec": {"test": "bundle exec rspec"},
    ".rubocop.yml": {"lint": "bundle exec rubocop"},
    "phpunit.xml": {"test": "vendor/bin/phpunit"},
}


def find_commands(project: Path) -> dict[Role, list[str]]:
    """Candidates for each role, the likeliest first: what the project names itself, then its tools' defaults."""
    found: dict[Role, list[str]] = {}
    for source in (_package_scripts, _task_runners, _shell_scripts, _python, _by_marker):
        for role, command in source(project):
            if command not in found.setdefault(role, []):
                found[role].append(command)
    return found


def _text(path: Path) -> str:
    try:
        return read_text(path)
    except Invalid:
        return ""


def _package_scripts(project: Path) -> _Found:
    try:
        package = json.loads(_text(project / "package.json"))
        scripts = {name: str(script) for name, script in package.get("scripts", {}).items()}
    except ValueError, AttributeError, RecursionError:
        return
    declared = str(package.get("packageManager", "")).partition("@")[0]
    locked = next((manager for lock, manager in _NODE_LOCKS.items() if os.path.exists(project / lock)), "npm")
    manager = declared if declared in _NODE_LOCKS.values() else locked
    for role, names in _TARGETS.items():
        for name in (name for name in names if name in scripts):
            # npm's placeholder always fails, a watcher never ends, and a fixer would edit the tree.
            if not re.search(r"no test specified|--watch(?!\w*=false)|--fix\b|--write\b", scripts[name]):
                yield role, "npm test" if (manager, name) == ("npm", "test") else f"{manager} run {name}"
    if os.path.exists(project / "tsconfig.json"):
        yield "types", "npx --no-install tsc --noEmit"


def _task_runners(project: Path) -> _Found:
    for runner, files in (("make", ("GNUmakefile", "Makefile", "makefile")), ("just", ("justfile", "Justfile"))):
        targets = re.findall(r"^([\w-]+) *:(?!:?=)", "\n".join(_text(project / file) for file in files), re.MULTILINE)
        for role, names in _TARGETS.items():
            yield from ((role, f"{runner} {name}") for name in names if name in targets)


def _shell_scripts(project: Path) -> _Found:
    roles: tuple[Role, ...] = ("test", "lint", "bench")
    for role in roles:
        names = [
            f"{folder}{role}{end}" for folder in ("", "scripts/", "script/", "bin/", "ops/") for end in ("", ".sh")
        ]
        for name in (*names, f"run_{role}s.sh", f"run-{role}s.sh"):
            if os.path.isfile(project / name) and os.access(project / name, os.X_OK):
                yield role, f"./{name}"
            elif name.endswith(".sh") and os.path.isfile(project / name):
                yield role, f"{'bash' if 'bash' in _text(project / name)[:40] else 'sh'} {name}"


def _python(project: Path) -> _Found:
    settings = "\n".join(_text(project / name) for name in ("pyproject.toml", "setup.cfg", "tox.ini"))

    def configured(tool: str, *files: str) -> bool:
        in_settings = re.search(rf"^\[(tool[.:])?{tool}\b", settings, re.MULTILINE)
        return bool(in_settings) or any(os.path.exists(project / name) for name in files)

    globs = ["test_*.py", "*_test.py", "tests/**/test*.py", "tests/**/*_test.py", "test/**/test*.py"]
    globs += ["*/tests/test*.py", "src/*/tests/test*.py"]  # Inside the package.
    tests = [test for glob in globs for test in islice(project.glob(glob), 5)]
    wants_pytest = configured("pytest", "pytest.ini", "conftest.py", "tests/conftest.py")
    if tests and not wants_pytest and all(re.search(r"\(\s*(unittest\.)?TestCase\)", _text(test)) for test in tests):
        folder = tests[0].relative_to(project).parts[0]
        found_from_root = tests[0].parent == project or os.path.exists(project / folder / "__init__.py")
        yield "test", _python_tool(project, "unittest")[0] + ("" if found_from_root else f" discover -s {folder}")
    tools: tuple[tuple[Role, bool, str], ...] = (
        ("test", wants_pytest or bool(tests), "pytest -q"),
        ("lint", configured("ruff", "ruff.toml", ".ruff.toml"), "ruff check ."),
        ("lint", configured("flake8", ".flake8"), "flake8"),
        ("types", configured("mypy", "mypy.ini", ".mypy.ini"), "mypy" + _mypy_target(project, settings)),
        ("types", configured("pyright", "pyrightconfig.json"), "pyright"),
    )
    for role, is_used, tool in tools:
        if is_used:
            yield from ((role, command) for command in _python_tool(project, tool))


def _mypy_target(project: Path, settings: str) -> str:
    own = re.search(
        r"^\[(?:tool\.)?mypy\]\n(?:(?!\[).*\n?)*", f"{settings}\n{_text(project / 'mypy.ini')}", re.MULTILINE
    )
    return "" if own and re.search(r"^(files|packages|modules) *=", own[0], re.MULTILINE) else " ."


def _python_tool(project: Path, tool: str) -> list[str]:
    venvs = [f"{venv}/bin/python" for venv in (".venv", "venv") if os.path.exists(project / venv / "bin/python")]
    managers = [f"{name} run python" for name in ("uv", "poetry") if os.path.exists(project / f"{name}.lock")]
    return [*(f"{python} -m {tool}" for python in (*venvs, *managers, "python3")), tool]


def _by_marker(project: Path) -> _Found:
    for marker, commands in _BY_MARKER.items():
        if os.path.exists(project / marker):
            yield from commands.items()
    if any(project.glob("*.sln")) or any(project.glob("*.csproj")):
        yield "test", "dotnet test"
        yield "build", "dotnet build"
