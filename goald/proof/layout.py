"""What a path's name says about it. These are heuristics, kept as data for each ecosystem."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator

DEPENDENCY_FOLDERS = frozenset({"node_modules", "site-packages", ".venv", "venv", ".tox", ".nox", ".gradle"})
CACHE_FOLDERS = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".import_linter_cache", ".nyc_output"}
)
NEVER_WORK = (
    *(f"{name}/" for name in sorted(DEPENDENCY_FOLDERS | CACHE_FOLDERS)),
    *("*.egg-info/", ".coverage", ".coverage.*", ".eslintcache", "*.tsbuildinfo"),
)
_OUTPUT_FOLDERS = frozenset({"build", "_build", "dist", "out", "target", "obj", "coverage", "htmlcov", ".next"})
_CODE_SUFFIXES = frozenset(
    ".py .pyc .pyi .pyx .pth .so .js .cjs .mjs .jsx .ts .cts .mts .tsx .vue .svelte .node .go .rs .c .h .cc .cpp .hpp "
    ".java .kt .scala .cs .swift .rb .php .pl .lua .ex .exs .sh .bash .bats .mk .sql".split()
)


def _names(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(glob) for glob in globs.split()))


_TEST_FOLDERS = _names(
    "test tests Tests testing spec specs e2e __tests__ __mocks__ __snapshots__ __fixtures__ testdata test_data "
    "test-data fixtures golden goldens snapshots benches benchmarks *_tests *-tests tests_* tests-*"
)
_TEST_FILES = _names(
    "test_*.* test-*.* test.* tests.* *_test.* *-test.* *_tests.* *.test.* *.spec.* *_spec.* *Test.java *Tests.java "
    "*Test.kt *Tests.cs *Test.php *.bats *.snap *.golden *.ambr *.expected"
)
_RUNNER_FILES = _names(
    # Python
    "conftest.py sitecustomize.* usercustomize.* *.pth pytest.ini pytest.toml tox.ini tox.toml noxfile.py setup.cfg "
    "pyproject.toml mypy.ini ruff.toml pyrightconfig.json pylintrc uv.toml entry_points.txt "
    # JavaScript
    "package.json node.config.json jest.* vitest.* vite.config.* babel.config.* eslint.config.* prettier.config.* "
    "playwright.config.* karma.conf.* ava.config.* setupTests.* tsconfig*.json jsconfig.json biome.json* "
    "bunfig.toml deno.json* pnpm-workspace.yaml "
    # Go, Rust and others
    "go.work Cargo.toml rust-toolchain* clippy.toml rustfmt.toml phpunit.xml* pom.xml build.gradle* "
    # Task runners
    "Makefile makefile GNUmakefile *.mk justfile Justfile Taskfile.y*ml Rakefile"
)
_INERT_DOTFILES = _names(
    ".gitignore .gitattributes .gitkeep .keep .gitmodules .github .gitlab* .vscode .idea .DS_Store .dockerignore "
    ".mailmap .claude .codex .opencode .gemini .goald .changeset .env.example"
)


def is_code(path: str) -> bool:
    return posixpath.splitext(path)[1] in _CODE_SUFFIXES


def is_output(path: str) -> bool:
    return not _OUTPUT_FOLDERS.isdisjoint(path.split("/")[:-1])


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILES.match(posixpath.basename(path)))


def is_test(path: str) -> bool:
    """A test, or a helper or data beside tests."""
    return is_test_file(path) or any(map(_TEST_FOLDERS.match, path.split("/")[:-1]))


def is_runner_file(path: str) -> bool:
    """A runner, build tool or package manager reads a file of this name by itself."""
    return bool(_RUNNER_FILES.match(posixpath.basename(path)))


def is_tool_dotfile(path: str) -> bool:
    dotted = next((part for part in path.split("/") if part.startswith(".")), None)
    return dotted is not None and not _INERT_DOTFILES.match(dotted)


def folders_above(path: str) -> Iterator[str]:
    """Nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path
