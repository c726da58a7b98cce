"""Runs a command check, and says whether it met its expectations."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from goald.domain.contract import CommandCheck
from goald.domain.evidence import CheckRun
from goald.errors import Invalid
from goald.execution.jobs import Exit, Job
from goald.files import read_tail, remove_folder
from goald.proof.layout import DEPENDENCY_FOLDERS, holds_dependencies
from goald.proof.patterns import MATCH_TIMEOUT_S, file_has
from goald.proof.probing import REJECTED, Probing
from goald.proof.reach import reach
from goald.proof.reports import Report
from goald.proof.site import Site
from goald.proof.tracker import BYTECODE_FOLDER
from goald.proof.views import View
from goald.text import clip_start, inert, one_line
from goald.units import format_duration

_OUTPUT_BYTES_KEPT = 256 << 10
_DETAIL_CHARS_MAX = 3000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NOT_FOUND = re.compile(
    r"^(?:\S+: (?:(?:line )?\d+: )?(?:exec: )?)['\u2018]?([^\s:'\u2019]+)['\u2019]?: "
    r"(?:(?:command )?not found|No such file or directory)$",
    re.MULTILINE,
)
_TOOLS = {"package.json": "node", "go.mod": "go", "Cargo.toml": "cargo"}
_PYTHON_TOOLS = "pytest|mypy|ruff|flake8|pylint|black|coverage|tox|nox|pyright|build|pip"


@dataclass(frozen=True)
class Ran:
    record: CheckRun
    detail: str
    ended: Exit
    report: Report | None


def run_command(site: Site, check: CommandCheck, view: View, secrets: Sequence[Path], *, holdout: bool = False) -> Ran:
    """`secrets` are the hold-outs' files, which only a hold-out may read."""
    found = reach(check.run, view.workspace, view.read)
    if view.root != view.workspace:
        _move_scripts(found.judges, view)
    # A script outside the project cannot be followed, but a manifest shows which tools it may call.
    tools = (tool for manifest, tool in _TOOLS.items() if (view.workspace / manifest).exists())
    text = None if found.only_looks else " ".join((found.text, *tools))
    ended, report = _launch(site, check, view, secrets, holdout, text)
    problem = _problem(check, ended)
    unprobed = report is None or not report.having("passed")
    if problem and unprobed and not found.only_looks and REJECTED.search(read_tail(ended.stderr, 8192)):
        ended, report = _launch(site, check, view, secrets, holdout, None)
        problem = _problem(check, ended)
    streams = [text for file in (ended.stdout, ended.stderr) if (text := read_tail(file, _OUTPUT_BYTES_KEPT))]
    output = site.blobs.put(site.redact("\n".join(streams)).encode()) if streams else None
    record = CheckRun(view.name, problem is None, ended.code, ended.seconds, output, report.counts if report else None)
    if problem is None:
        return Ran(record, f"It exited {ended.code}.", ended, report)
    tails = (clip_start(inert(_COLOUR.sub("", text)).strip(), _DETAIL_CHARS_MAX // len(streams)) for text in streams)
    return Ran(record, "\n".join((problem, *tails)).replace(str(view.root), str(view.workspace)), ended, report)


def _launch(
    site: Site, check: CommandCheck, view: View, secrets: Sequence[Path], holdout: bool, probed_text: str | None
) -> tuple[Exit, Report | None]:
    folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="run-", dir=site.scratch)))
    compiled = _compiled_python(site, view)
    env = {"CI": "1", **site.env, "PYTHONDONTWRITEBYTECODE": "" if compiled and not holdout else "1"}
    env["PYTHONPYCACHEPREFIX"] = str(compiled[0]) if compiled else ""
    if holdout and view.sandbox is None:  # Its script may enter the workspace, and pytest's cache names tests.
        env["PYTEST_ADDOPTS"] = f"-o {shlex.quote(f'cache_dir={folder}')} {env.get('PYTEST_ADDOPTS', '')}"
    command = check.run
    if view.name != "workspace" and "CARGO_TARGET_DIR" in env:  # Else a view's build would pass for the user's.
        env["CARGO_TARGET_DIR"] = str(view.workspace / "target")
    if view.root != view.workspace:
        command, env = _moved(command, view), {name: _moved(value, view) for name, value in env.items()}
        # An editable install would otherwise import from the workspace.
        sources = [str(view.root / "src")] if view.name == "start" and (view.root / "src").is_dir() else []
        env |= {"PYTHONPATH": ":".join(filter(None, (env.get("PYTHONPATH"), *sources))), "GIT_OPTIONAL_LOCKS": "0"}
    sandbox = view.sandbox
    if sandbox and holdout:
        hidden = tuple(path for path in sandbox.hidden if path not in secrets)
        readonly = (*sandbox.readonly, *secrets, *compiled)
        sandbox = replace(sandbox, writable=(*sandbox.writable, folder), readonly=readonly, hidden=hidden)
    elif sandbox:
        sandbox = replace(sandbox, writable=(*sandbox.writable, folder, *compiled), hidden=(*sandbox.hidden, *secrets))
    job = Job(argv=("/bin/sh", "-c", command), cwd=view.root, env=env, sandbox=sandbox, timeout_s=check.timeout_s)
    if probed_text is None:
        return site.run(job), None
    probing = Probing(folder, probed_text)
    with probing.listening():
        ended = site.run(replace(job, argv=("/bin/sh", "-c", probing.command(command)), env=probing.env(env)))
    return ended, probing.report(view.root, view.written)


def _moved(text: str, view: View) -> str:
    return re.sub(rf"(?<![\w./]){re.escape(str(view.workspace))}(?![\w.-])", lambda _: str(view.root), text)


def _move_scripts(paths: Iterable[str], view: View) -> None:
    """A script that names the workspace would lead out of a copy."""
    for file in (view.root / path for path in paths):
        if file.is_file() and os.path.realpath(file) == str(file) and os.access(file, os.W_OK):
            text = os.fsdecode(file.read_bytes())
            if (moved := _moved(text, view)) != text:
                file.write_bytes(os.fsencode(moved))


def _compiled_python(site: Site, view: View) -> tuple[Path, ...]:
    """Python trusts a .pyc over its source. If libraries lie where agents write, checks get a cache of their own."""
    cache = Path(os.path.realpath(site.tracker.folder)) / BYTECODE_FOLDER
    if not cache.exists():
        return ()
    for root in {view.workspace, Path(os.path.realpath(site.scratch))}:
        mirror = cache / root.relative_to("/")
        if os.path.realpath(mirror) != str(mirror) or mirror.is_file():  # A check has been at it.
            remove_folder(cache)
            cache.mkdir(exist_ok=True)
        for entry in mirror.iterdir() if mirror.is_dir() else ():
            if entry.is_symlink() or not entry.is_dir():
                entry.unlink()
            elif not holds_dependencies(root / entry.name):
                remove_folder(entry)
    return (cache,)


def _problem(check: CommandCheck, ended: Exit) -> str | None:
    if ended.ending == "timeout":
        return f"It timed out after {format_duration(check.timeout_s)}."
    if ended.ending == "overflow":
        return "It printed more than goald can keep."
    if ended.ending != "exited":
        return "It was stopped before it ended."
    if ended.code != check.exit:
        return f"It exited {ended.code}." if check.exit == 0 else f"It exited {ended.code}, not {check.exit}."
    if check.stdout_contains is not None and not file_has(ended.stdout, text=check.stdout_contains):
        return f"Its stdout lacks {one_line(check.stdout_contains)!r}."
    try:
        if check.stdout_regex is not None and not file_has(ended.stdout, pattern=check.stdout_regex):
            return f"Its stdout has no match for /{one_line(check.stdout_regex)}/."
    except TimeoutError:
        return f"Matching /{one_line(check.stdout_regex or '')}/ passed the limit of {MATCH_TIMEOUT_S:g}s."
    return None


def require_runnable(criterion: str, check: CommandCheck, ran: Ran, workspace: Path) -> None:
    """Raises if the first run shows that no work in the project could turn the check green."""
    if ran.record.passed:
        return
    errors = read_tail(ran.ended.stderr, 8192)
    cannot = f"Check {criterion} (`{one_line(check.run, 80)}`) cannot run"
    if found := re.search(rf"python[\d.]*: No module named '?({_PYTHON_TOOLS})'?$", errors, re.MULTILINE):
        hint = f"Install {found[1]}, or activate the environment that has it, and start again."
        raise Invalid("check-cannot-run", f"{cannot}: Python has no module {found[1]}.", hint)
    if found := re.match(r"/bin/sh: (?:-c: )?(?:line )?\d+: ([Ss]yntax error.*|unexpected EOF.*)", errors):
        raise Invalid("check-cannot-run", f"{cannot}: {one_line(found[1])}", "Correct the command and start again.")
    if ran.ended.code == 126:
        hint = "Make the program executable (chmod +x), or name its interpreter, and start again."
        raise Invalid("check-cannot-run", f"{cannot}: {one_line(errors)}", hint)
    if ran.ended.code == 127 or "] Error 127" in errors:
        for name in _NOT_FOUND.findall(errors):
            in_project = "/" in name and Path(os.path.normpath(workspace / name)).is_relative_to(workspace)
            if not in_project or not DEPENDENCY_FOLDERS.isdisjoint(name.split("/")):
                hint = "Install it or put it on the PATH, or correct the command, and start again."
                raise Invalid("check-cannot-run", f"{cannot}: {one_line(name)} was not found.", hint)
