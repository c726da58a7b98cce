"""What a command reaches: the scripts that it runs, transitively, and which of them judge the work."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from goald.proof import layout
from goald.proof.guards import words_of

Reader = Callable[[str], str | None]

_FILES_MAX = 200
_DEPTH_MAX = 8
_SHELLS = re.compile(r"(ba|da|z|k)?sh|source|\.|bats")
_INTERPRETERS = re.compile(r"python[\d.]*|pypy3?|node|tsx|ts-node|deno|bun|ruby|perl|php|lua|Rscript|VARIABLE")
_WRAPPERS = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{}]|env|exec|time|timeout|nice|command|if|then|elif|else|do|while|until|xargs|npx|"
    r"uv|poetry|pipenv|pdm|run|cross-env|xvfb-run"
)
_UTILITIES = layout.word_set(
    "test [ [[ ]] grep egrep rg cat diff cmp ls wc head tail sort uniq tr cut sed awk jq find stat echo printf true "
    "false exit cd sleep touch date git fi done for set sha256sum md5sum tee mkdir rm cp mv seq"
)
LINTERS = re.compile(
    r"\b(lint|ruff|mypy|pyright|flake8|pylint|black|isort|eslint|prettier|biome|tsc|type-?check|clippy|vet|gofmt|fmt|"
    r"format|shellcheck|codespell|compileall|py_compile)\b"
)
_CONFIG_OPTION = re.compile(r"(?:^|\s)(?:-[cfpr]|--(?:[\w-]*config[\w-]*|rcfile|require|import|project))[ =]+(\S+)")
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_RUNS_TESTS = re.compile(r"\b(pytest|unittest|jest|vitest|mocha|node --test|(go|cargo|npm|make) test)\b")


@dataclass
class Reach:
    text: str = ""  # The command and every script that it reaches.
    judges: set[str] = field(default_factory=set)  # Scripts and settings that decide the verdict.
    subjects: set[str] = field(default_factory=set)  # Scripts that it runs, and that seem to be the product.
    missing: set[str] = field(default_factory=set)  # Build files without the target or script that it calls.
    targets: set[str] = field(default_factory=set)  # Of make, which skips one if a fresh file has its name.
    programs: set[str] = field(default_factory=set)
    lints: bool = False

    @property
    def only_looks(self) -> bool:
        """It reads files with standard utilities, and runs nothing that has a set-up."""
        return self.programs <= _UTILITIES and "-exec" not in self.text


def reach(command: str, root: Path, read: Reader, *, output_is_judged: bool = False) -> Reach:
    """`read` takes paths relative to `root`, and those in the result are so too."""
    walk = _Walk(root, read, output_is_judged)
    walk.shell(command, "", "", 0)
    walk.found.lints = bool(LINTERS.search(command)) and not _RUNS_TESTS.search(command)
    return walk.found


def executed(text: str) -> Iterator[tuple[list[str], bool]]:
    """Each simple command's words, from the program on, and whether something else reads its output."""
    text = re.sub(r"(?m)^[^\S\n]*#.*|\d?>&\d", "", text.replace("\\\n", " "))
    text = re.sub(r'\$\(dirname [^)]*\)"?/', "./", text)
    text = re.sub(r"\$\(MAKE\)", "make", text)
    text = re.sub(r"\$\([A-Z_]+\)|\$\{[^}]*\}|\$\w+", "VARIABLE", text)
    # Quoted text is an argument, unless it holds a command.
    text = re.sub(r"""\b(?:ba)?sh -\w*c (["'])(.*?)\1""", r"\2", text, flags=re.DOTALL)
    text = re.sub(r"""'[^'\n]*'|"[^"\n]*\"""", _flatten_quoted, text)
    parts = re.split(r"(&&|\|\||\$\(|<\(|[;|\n`()&])", text)
    for before, part, after in zip(["", *parts[1::2]], parts[::2], [*parts[1::2], ""], strict=True):
        words = part.strip().lstrip("@+-").split()
        while words and _WRAPPERS.fullmatch(words[0]):
            del words[0]
        if words and (before != ")" or words[0][0].isalpha()):  # What follows `$(...)` is an operand, unless a `case`.
            yield words, before in ("$(", "<(", "`") or after == "|" or ">" in part


def _flatten_quoted(quoted: re.Match[str]) -> str:
    inner = quoted[0][1:-1]
    return inner if "$(" in inner or "`" in inner else re.sub(r"[\s;|&()<>]", "_", inner)


class _Walk:
    def __init__(self, root: Path, read: Reader, output_is_judged: bool) -> None:
        self.found = Reach()
        self._root, self._read, self._output_is_judged = str(root), read, output_is_judged
        self._seen: set[str] = set()

    def shell(self, text: str, cwd: str, home: str, depth: int) -> None:
        """`home` is the folder of the script that the text is from."""
        self.found.text += text + "\n"
        if depth > _DEPTH_MAX:
            return
        for words, captured in executed(text):
            program, operands = posixpath.basename(words[0]), [word for word in words[1:] if word[:1] not in "-<>"]
            folders, followed = (cwd, home, ""), False
            if program == "cd" and operands:
                cwd = self._join(cwd, operands[0])
            elif program in ("make", "gmake"):
                self._make(words, cwd, depth)
            elif program in ("npm", "yarn", "pnpm") or words[:2] == ["bun", "run"]:
                self._package_script(words, cwd, depth)
            elif _SHELLS.fullmatch(program) or _INTERPRETERS.fullmatch(program):
                names = operands[:1] if "-m" not in words else _module_files(operands[:1])
                for name in names:
                    followed = self._script(name, folders, captured, depth, is_shell=bool(_SHELLS.fullmatch(program)))
            elif "/" in words[0]:
                followed = self._script(words[0], folders, captured, depth, is_shell=False)
            if not followed:
                self.found.programs.add(program)
            for name in _CONFIG_OPTION.findall(" ".join(words)) if program not in _UTILITIES else ():
                if (located := self._locate(name, folders)) and (program.endswith("make") or _is_setting(located[0])):
                    self.found.judges.add(located[0])
                    self.found.text += located[1] + "\n"

    def _join(self, folder: str, name: str) -> str:
        path = posixpath.relpath(posixpath.join(self._root, folder, name), self._root)
        return "" if path == "." else path

    def _locate(self, name: str, folders: tuple[str, ...]) -> tuple[str, str] | None:
        for path in dict.fromkeys(self._join(folder, name.removeprefix("VARIABLE/")) for folder in folders):
            if (text := self._read(path)) is not None:
                return path, text
        return None

    def _is_new(self, key: str) -> bool:
        new = key not in self._seen and len(self._seen) < _FILES_MAX
        self._seen.add(key)
        return new

    def _script(self, name: str, folders: tuple[str, ...], captured: bool, depth: int, *, is_shell: bool) -> bool:
        """Returns whether it is a shell script whose own programs are now known."""
        if not (located := self._locate(name, folders)) or not self._is_new(located[0]):
            return False
        path, text = located
        is_shell = is_shell or path.endswith(".sh") or bool(re.match(r"#!.*\b(ba|da|z)?sh\b", text))
        decides = not captured and not self._output_is_judged  # Its own exit status is the verdict.
        if not (
            layout.is_judge(path)
            or (is_shell and _RUNS_TESTS.search(text))
            or (decides and (layout.may_be_judge(path) or (is_shell and depth == 0)))
        ):
            self.found.subjects.add(path)
            return False
        self.found.judges.add(path)
        if is_shell:
            self.shell(text, folders[0], posixpath.dirname(path), depth + 1)
            return depth < _DEPTH_MAX
        self.found.text += text + "\n"
        for word in filter(layout.is_judge, filter(layout.is_code, words_of(text))):
            self._script(word, (posixpath.dirname(path), *folders), False, depth + 1, is_shell=False)
        return False

    def _make(self, words: list[str], cwd: str, depth: int) -> None:
        line = " ".join(words[1:])
        cwd = self._join(cwd, folder[1]) if (folder := re.search(r"-C ?(\S+)", line)) else cwd
        names = re.findall(r"-f ?(\S+)", line) or _MAKEFILES
        located = next(filter(None, (self._locate(name, (cwd,)) for name in names)), None)
        if located is None:
            self.found.missing.update(self._join(cwd, name) for name in names if depth == 0)
            return
        path, text = located
        targets = [word for word in re.sub(r"-[Cfj] \S+", "", line).split() if re.fullmatch(r"[a-z][\w-]*", word)]
        open_ended = re.search(r"(?m)^(-?include\b|%\s*:|\$.*:)", text)
        known = {word for rule in re.findall(r"(?m)^([^\s:#][^:=\n]*):", text) for word in rule.split()}
        if depth == 0 and targets and not open_ended and known.isdisjoint(targets):
            self.found.missing.add(path)
        if self._is_new(path):
            self.found.judges.add(path)
            self.found.targets.update(self._join(cwd, target) for target in known if _has_recipe(text, target))
            self.found.text += re.sub(r"(?m)^\t.*", "", text)
            self.shell("\n".join(re.findall(r"(?m)^\t(.*)", text.replace("\\\n", " "))), cwd, cwd, depth + 1)

    def _package_script(self, words: list[str], cwd: str, depth: int) -> None:
        line = " ".join(words[1:])
        cwd = (
            self._join(cwd, folder[1]) if (folder := re.search(r"(?:--prefix|--cwd|--dir|-C)[ =](\S+)", line)) else cwd
        )
        path = self._join(cwd, "package.json")
        try:
            scripts = {name: str(body) for name, body in json.loads(self._read(path) or "{}")["scripts"].items()}
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            scripts = {}
        called = [name for word in words[1:] if (name := "test" if word == "t" else word) in scripts]
        placeholder = any("no test specified" in scripts[name] for name in called)
        if depth == 0 and (placeholder or (not called and re.fullmatch(r"(-\S+ )*(run \S+|test)( -\S+)*", line))):
            self.found.missing.add(path)
        for name in (prefix + name for name in called for prefix in ("pre", "", "post")):
            if name in scripts and self._is_new(f"{path}:{name}"):
                self.shell(scripts[name], cwd, cwd, depth + 1)


def _has_recipe(makefile: str, target: str) -> bool:
    return bool(re.search(rf"(?m)^(?:[^\s:#][^:\n]* )?{re.escape(target)}[ :].*\n\t", makefile))


def _is_setting(path: str) -> bool:
    return not layout.is_code(path) or layout.is_test_support(path) or "config" in path


def _module_files(modules: list[str]) -> list[str]:
    return [module.replace(".", "/") + ending for module in modules for ending in (".py", "/__main__.py")]
