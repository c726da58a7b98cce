"""Files that mix test set-up with the product. Only their set-up is put back, never dependencies or module layout."""

import ast
import configparser
import io
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Mapping
from typing import Any

lazy import tomlkit

from goald.proof.sources import parse_python

# The keys that stay as they are now. A dotted key keeps one entry of a table.
_KEPT = {
    "package.json": (
        "name version description private license author keywords repository homepage type main module browser types "
        "typings exports imports bin files engines workspaces packageManager dependencies devDependencies "
        "peerDependencies optionalDependencies overrides resolutions"
    ),
    "pyproject.toml": (
        "project build-system dependency-groups tool.poetry tool.uv tool.setuptools tool.setuptools_scm tool.flit "
        "tool.maturin tool.hatch.build tool.hatch.version tool.hatch.metadata tool.pdm.dev-dependencies"
    ),
    "setup.cfg": "metadata options",
    "Cargo.toml": (
        "dependencies dev-dependencies build-dependencies target features patch bin workspace.members "
        "workspace.dependencies workspace.package lib.name lib.path lib.crate-type lib.proc-macro package.name "
        "package.version package.edition package.rust-version package.description package.license"
    ),
}
_RUST_TESTS = re.compile(r"^#\[cfg\(test\)\]\s*(?:pub )?mod \w+ \{(?:[^\n]*\}$|.*?^\})", re.MULTILINE | re.DOTALL)


def is_manifest(path: str) -> bool:
    return posixpath.basename(path) in _KEPT


def with_original_setup(path: str, before: str | None, now: str) -> str | None:
    """The manifest with its original set-up: `now` itself if that is unchanged, and `before` if either is malformed."""
    name = posixpath.basename(path)
    load, dump = _FORMATS[posixpath.splitext(name)[1]]
    try:
        merged, current = load(before.removeprefix("\ufeff")) if before else {}, load(now.removeprefix("\ufeff"))
        keys = _KEPT[name].split()
        keys += [section for section in {*merged, *current} if name == "setup.cfg" and section.startswith("options.")]
        for key in keys:
            _carry(current, merged, [key] if name == "setup.cfg" else key.split("."))
        return now if merged == current else dump(merged)
    except ValueError, TypeError, AttributeError, RecursionError, configparser.Error:
        return before


def _carry(source: Mapping[str, Any], target: dict[str, Any], keys: list[str]) -> None:
    key, *deeper = keys
    if not deeper and key in source:
        target[key] = source[key]
    elif not deeper:
        target.pop(key, None)
    elif key in source or key in target:
        _carry(source.get(key, {}), target.setdefault(key, {}), deeper)
        if not target[key] and source.get(key) != {}:
            del target[key]


def with_original_rust_tests(before: str, now: str) -> str:
    """Rust keeps unit tests in the file that they test."""
    original = _RUST_TESTS.findall(before)
    if not original or original == _RUST_TESTS.findall(now):
        return now
    return "\n".join((_RUST_TESTS.sub("", now), *original, ""))


def with_original_doctests(before: str, now: str) -> str:
    current = _docstrings(now)
    for name, original in _docstrings(before).items():
        examples = re.findall(r">>>.*(?:\n[ \t]*(?!>>>|\"\"\"|''')\S.*)*", original)
        if name in current and not all(example.rstrip("\"'") in current[name] for example in examples):
            now = now.replace(current[name], original, 1)
    return now


def _docstrings(text: str) -> dict[str, str]:
    """Each one's source, by the dotted name of its owner."""
    module = parse_python(text)
    owners: list[tuple[str, Any]] = [("", module)] if module else []
    for name, owner in owners:
        definitions = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
        owners += [(f"{name}.{node.name}", node) for node in owner.body if isinstance(node, definitions)]
    return {name: ast.get_source_segment(text, o.body[0]) or "" for name, o in owners if ast.get_docstring(o)}


def _load_ini(text: str) -> dict[str, Any]:
    parser = configparser.RawConfigParser()
    parser.read_string(text)
    return {section: dict(parser[section]) for section in parser.sections()}


def _dump_ini(content: dict[str, Any]) -> str:
    parser, text = configparser.RawConfigParser(), io.StringIO()
    parser.read_dict(content)
    parser.write(text)
    return text.getvalue()


def _dump_toml(content: dict[str, Any]) -> str:
    return tomlkit.dumps(content)


_FORMATS: dict[str, tuple[Callable[[str], dict[str, Any]], Callable[[dict[str, Any]], str]]] = {
    ".json": (json.loads, lambda content: json.dumps(content, indent=2) + "\n"),
    ".toml": (tomllib.loads, _dump_toml),
    ".cfg": (_load_ini, _dump_ini),
}
