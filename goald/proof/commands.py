"""Runs a command check, and says whether it met its expectations."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from goald.domain.contract import CommandCheck, Contract
from goald.domain.evidence import CheckRun
from goald.errors import Invalid
from goald.execution.jobs import Exit, Job
from goald.files import read_tail
from goald.proof.guards import git_guards, holdout_paths
from goald.proof.layout import DEPENDENCY_FOLDERS
from goald.proof.patterns import MATCH_TIMEOUT_S, file_has
from goald.proof.site import Site
from goald.text import clip_start, inert, one_line
from goald.units import format_duration

_OUTPUT_BYTES_KEPT = 256 << 10
_DETAIL_CHARS_MAX = 3000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NOT_FOUND = re.compile(
    r"^(?:\S+: (?:(?:line )?\d+: )?(?:exec: )?)['‘]?([^\s:'’]+)['’]?: (?:(?:command )?not found|No such file or directory)$",  # noqa: RUF001
    re.MULTILINE,
)
_PYTHON_TOOLS = "pytest|mypy|ruff|flake8|pylint|black|coverage|tox|nox|pyright|build|pip"


@dataclass(frozen=True)
class Ran:
    record: CheckRun
    detail: str
    ended: Exit


def run_command(site: Site, contract: Contract, check: CommandCheck) -> Ran:
    workspace = site.tracker.workspace
    sandbox = site.sandbox and replace(
        site.sandbox,
        readonly=(*site.sandbox.readonly, *git_guards(workspace)[1]),
        hidden=(*site.sandbox.hidden, *holdout_paths(contract, workspace, site.env)),
    )
    env = {"CI": "1", **site.env}
    argv = ("/bin/sh", "-c", check.run)
    ended = site.run(Job(argv=argv, cwd=workspace, env=env, sandbox=sandbox, timeout_s=check.timeout_s))
    problem = _problem(check, ended)
    streams = [text for file in (ended.stdout, ended.stderr) if (text := read_tail(file, _OUTPUT_BYTES_KEPT))]
    output = site.blobs.put("\n".join(streams).encode()) if streams else None
    record = CheckRun("workspace", problem is None, ended.code, ended.seconds, output)
    if problem is None:
        return Ran(record, f"It exited {ended.code}.", ended)
    tails = (clip_start(inert(_COLOUR.sub("", text)).strip(), _DETAIL_CHARS_MAX // len(streams)) for text in streams)
    return Ran(record, "\n".join((problem, *tails)), ended)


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
