"""What goald knows of build tools: how a project is built, and which caches a tool trusts over the sources."""

import contextlib
import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator

from goald.proof import layout
from goald.proof.reach import Reader
from goald.proof.trial import Trial

_BUILDS_MAX = 20
# A file, what it must hold, and the command that then builds its folder. The first that fits is taken.
_BUILDS = (
    ("package.json", r'"build"\s*:\s*"', "npm run build"),
    ("package.json", r'"compile"\s*:\s*"', "npm run compile"),
    ("tsconfig.json", "", "npx --no-install tsc"),
    ("CMakeLists.txt", r"(?i)\bproject\s*\(", "cmake -B build && cmake --build build"),
    ("Makefile", r"(?m)^build\s*:", "make build"),
    ("Makefile", r"(?m)^all\s*:", "make all"),
    # Otherwise the first target, if it names a file: a mere word could be `deploy`.
    ("Makefile", r"\A(?:(?![\w$][^:=\n]*:(?!=)).*\n)*[\w$][^:=\s]*[./)][^:=\s]*\s*:(?!=)", "make"),
    ("build.sh", "", "if [ -x build.sh ]; then ./build.sh; else sh build.sh; fi"),
    ("Cargo.toml", "", "cargo build; if [ -d target/release ]; then cargo build --release; fi"),
    ("setup.py", "ext_modules", "python3 setup.py build_ext --inplace"),
)
_CACHES_BY_TOOL = {"mypy": ".mypy_cache", "ruff": ".ruff_cache", "eslint": ".eslintcache", "tsc": ".tsbuildinfo"}
_RUSTC_CACHE = "incremental"  # Of use only whole.


def command_for(outputs: Iterable[str], read: Reader) -> str | None:
    """The project's own build, in the folder nearest to each of these files that has one."""
    commands: dict[str, str] = {}
    for folder in dict.fromkeys(map(posixpath.dirname, outputs)):
        above = (name for name in (folder, *layout.folders_above(folder), "") if not layout.is_output(f"{name}/"))
        for home in above:
            if command := commands.get(home) or _build_in(home, read):
                commands[home] = command
                break
    steps = [f"(cd ./{shlex.quote(home)} && {line})" if home else line for home, line in sorted(commands.items())]
    return "; ".join(steps[:_BUILDS_MAX]) or None


def _build_in(folder: str, read: Reader) -> str | None:
    for name, sign, command in _BUILDS:
        if (text := read(posixpath.join(folder, name))) is not None and re.search(sign, text):
            return command
    return None


def caches_to_drop(trial: Trial, check_text: str) -> list[str]:
    """These go by a source's size and time, which can be forged, and each run rewrites them with what they held."""
    endings = tuple(cache for tool, cache in _CACHES_BY_TOOL.items() if re.search(rf"\b{tool}\b", check_text))
    ignored = (path.rstrip("/") for path in trial.site.tracker.outside()) if endings else ()
    caches = [path for path in ignored if path.endswith(endings)]
    if next(written_in_caches(trial), None):
        incremental = ((trial.workspace / cache).glob(f"*/{_RUSTC_CACHE}") for cache in trial.outside.build_caches)
        caches += [str(folder.relative_to(trial.workspace)) for found in incremental for folder in found]
    return caches


def written_in_caches(trial: Trial) -> Iterator[str]:
    """Between the start and this run. The rest may stay, or every dependency would be built again."""
    for cache in trial.outside.build_caches:
        for folder, children, names in os.walk(trial.workspace / cache):
            children[:] = [name for name in children if name != _RUSTC_CACHE]
            for path in (os.path.join(folder, name) for name in names):
                with contextlib.suppress(FileNotFoundError):
                    if trial.outside.since_ns <= os.lstat(path).st_ctime_ns < trial.began_ns:
                        yield os.path.relpath(path, trial.workspace)
