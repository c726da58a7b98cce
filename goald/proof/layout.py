"""What a path's name says about it. These are heuristics, kept as data for each ecosystem."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _names(globs: str) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(glob) for glob in globs.split()))


DEPENDENCY_FOLDERS = frozenset({"node_modules", "site-packages", ".venv", "venv", ".tox", ".nox", ".gradle"})
CACHE_FOLDERS = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".import_linter_cache", ".nyc_output"}
)
NEVER_WORK = (
    *(f"{name}/" for name in sorted(DEPENDENCY_FOLDERS | CACHE_FOLDERS)),
    *("*.egg-info/", ".coverage", ".coverage.*", ".eslintcache", "*.tsbuildinfo"),
)
_OUTPUT_FOLDERS = frozenset({"build", "_build", "dist", "out", "target", "obj", "coverage", "htmlcov", ".next"})
_CODE_SUFFIXES = word_set(
    ".py .pyc .pyi .pyx .pth .so .js .cjs .mjs .jsx .ts .cts .mts .tsx .vue .svelte .node .go .rs .c .h .cc .cpp .hpp "
    ".java .kt .scala .cs .swift .rb .php .pl .lua .ex .exs .sh .bash .bats .mk .sql"
)


_TEST_FOLDERS = _names(
    "test tests Tests __tests__ __mocks__ __snapshots__ __fixtures__ testdata test_data test-data *_tests *-tests "
    "tests_* tests-* expected golden goldens"
)
# Deeper in a tree, these are as often part of the product.
_TOP_TEST_FOLDERS = _names("testing spec specs e2e fixtures snapshots bench benches benchmarks checks")
_JUDGE_WORDS = word_set("check checks test tests runtests selftest verify grade grader judge bench benchmark")
_WEAK_JUDGE_WORDS = word_set("validate eval evaluate score lint ci smoke gate accept acceptance assert compare")
_SUPPORT_WORDS = (_JUDGE_WORDS | _WEAK_JUDGE_WORDS) - {"validate"} | word_set(
    "expected golden oracle baseline threshold thresholds cases vectors answers fixture fixtures harness testutil "
    "testutils testing testlib helper helpers support assertions matchers mock mocks checker scorer scoring grading "
    "setup snapshot"
)
_INPUT_WORDS = word_set("data input inputs sample samples example examples cases")
_DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".txt", ".yaml", ".yml", ".xml", ".dat", ".in", ".out")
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


def is_bytecode(path: str) -> bool:
    return path.endswith(".pyc") and posixpath.basename(posixpath.dirname(path)) == "__pycache__"


def is_output(path: str) -> bool:
    return not _OUTPUT_FOLDERS.isdisjoint(path.split("/")[:-1])


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILES.match(posixpath.basename(path)))


def is_test(path: str) -> bool:
    """A test, or a helper or data beside tests."""
    folders = path.split("/")[:-1]
    return (
        is_test_file(path) or any(map(_TEST_FOLDERS.match, folders)) or any(map(_TOP_TEST_FOLDERS.match, folders[:1]))
    )


def is_judge(path: str) -> bool:
    """For a script that a check runs."""
    return is_test(path) or not _JUDGE_WORDS.isdisjoint(_words(path))


def may_be_judge(path: str) -> bool:
    return not _WEAK_JUDGE_WORDS.isdisjoint(_words(path) + path.lower().replace(".", "").split("/")[:-1])


def is_test_support(path: str) -> bool:
    """For a file that tests or judges name."""
    return not _SUPPORT_WORDS.isdisjoint(_words(path))


def may_be_test_input(path: str) -> bool:
    words = _words(path) + path.lower().split("/")[:-1]
    return path.endswith(_DATA_SUFFIXES) and not _INPUT_WORDS.isdisjoint(words)


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _words(path: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", stem(path))]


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


def holds_dependencies(folder: Path) -> bool:
    if folder.name in DEPENDENCY_FOLDERS and not folder.name.endswith("venv"):
        return True
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def is_cache(folder: Path) -> bool:
    return folder.name in CACHE_FOLDERS or os.path.exists(folder / "CACHEDIR.TAG")
