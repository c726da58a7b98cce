"""Settles how work is to be run, from the command line and the settings, and refuses what could not work."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from goald.domain.goals.terms import AgentChoice, RunOptions
from goald.errors import Invalid
from goald.execution.sandbox import INSTALL_HINT, find_bwrap
from goald.settings import Settings, load_settings
from goald_adapters import registry
from goald_adapters.seam import Request
lazy from goald.remote import seam

_SHELL_WORDS = re.compile(
    "[.:]|alias|case|cd|command|echo|eval|exec|exit|export|false|for|if|kill|printf|pwd|read|set|shift|source|test|"
    "trap|true|type|ulimit|umask|unset|until|wait|while"
)


class Wishes(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    """The agent options of `run`, `batch run` and `wave run`."""

    agent: str | None = None
    agent_cmd: str | None = None
    model: str | None = None
    fallback_agent: str | None = None
    reviewer: str | None = None
    reviewer_cmd: str | None = None
    no_review: bool = False
    round_timeout_s: Annotated[float, Meta(gt=0, le=10**9)] | None = None
    worktree: bool = False
    setup: str | None = None
    writable: tuple[str, ...] = ()
    no_sandbox: bool = False
    resident: bool = False
    draft_pr: bool = False
    ship: str | None = None
    on: str | None = None


def wishes_on_top_of(options: RunOptions, given: Wishes) -> Wishes:
    """For going on with a goal: what the command line does not mention stays as it was, its reviewer above all."""
    kept: dict[str, object] = {
        "fallback_agent": options.fallback and options.fallback.name,
        "round_timeout_s": options.round_timeout_s,
        "no_sandbox": options.sandbox == "off",
        "resident": options.resident,
        "draft_pr": options.draft_pr,
        "ship": options.ship,
        "on": options.queue,
    }
    agent, reviewer = options.agent, options.reviewer
    if agent and given.agent is None and given.agent_cmd is None:
        kept |= {"agent_cmd": agent.command} if agent.command else {"agent": agent.name, "model": agent.model}
    if given.reviewer is None and given.reviewer_cmd is None and not given.no_review:
        if reviewer:
            kept |= {"reviewer_cmd": reviewer.command} if reviewer.command else {"reviewer": reviewer.name}
        else:
            kept["no_review"] = agent is not None and agent.command is None
    unmentioned = {name: value for name, value in kept.items() if not getattr(given, name)}
    return msgspec.structs.replace(given, writable=(*options.writable, *given.writable), **unmentioned)


def settle_options(
    wishes: Wishes, env: Mapping[str, str], cwd: Path, workspace: Path, *, drive: bool
) -> tuple[RunOptions, list[str]]:
    """The options, and what the owner should be told about them. Without `drive`, goald launches no worker."""
    settings = load_settings()
    notices: list[str] = []
    if wishes.on is not None:
        notices += seam.try_queue(wishes.on, workspace, env)
    here = env if wishes.on is None else None  # Which programs a worker has shows only when it runs them.
    agent = _choose_worker(wishes, settings, env, workspace, notices) if drive else None
    fallback_name = wishes.fallback_agent or settings.fallback_agent if drive else None
    reviewer_name = wishes.reviewer or settings.reviewer or (agent.name if agent and not agent.command else None)
    reviewer = None
    if wishes.reviewer_cmd is not None:
        reviewer = _own_command(wishes.reviewer_cmd, "--reviewer-cmd", here, workspace)
    elif reviewer_name and not wishes.no_review:
        reviewer = installed_agent(reviewer_name, settings, here)
    sandbox: Literal["goald", "own", "off"] = "off" if wishes.no_sandbox else "goald" if find_bwrap(env) else "own"
    if sandbox == "own":
        notices.append(
            f"bubblewrap does not work here, so your own commands and the checks run unconfined. {INSTALL_HINT}"
        )
    elif sandbox == "off":
        notices.append("There is no sandbox: the agent and the checks can do whatever you can.")
    if (wishes.draft_pr or wishes.ship) and not shutil.which("gh", path=env.get("PATH")):
        raise Invalid("no-gh", "A draft pull request needs gh, which is not on the PATH.", "Install the GitHub CLI.")
    options = RunOptions(
        agent=agent,
        reviewer=reviewer,
        fallback=installed_agent(fallback_name, settings, here) if fallback_name else None,
        sandbox=sandbox,
        writable=_writable(wishes, settings, cwd),
        isolated=wishes.worktree or wishes.draft_pr or wishes.ship is not None,
        checkout=None if (workspace / ".git").is_dir() else str(workspace),
        setup=wishes.setup,
        round_timeout_s=wishes.round_timeout_s,
        resident=wishes.resident,
        draft_pr=wishes.draft_pr or wishes.ship is not None,
        ship=wishes.ship,
        queue=wishes.on,
    )
    if sandbox == "own" and wishes.on is None:
        _require_own_sandboxes(options, env, workspace)
    return options, notices


def _choose_worker(
    wishes: Wishes, settings: Settings, env: Mapping[str, str], workspace: Path, notices: list[str]
) -> AgentChoice:
    here = env if wishes.on is None else None
    if wishes.agent_cmd is not None:
        return _own_command(wishes.agent_cmd, "--agent-cmd", here, workspace)
    name = wishes.agent or settings.agent
    if name is None:
        installed = registry.installed(env)
        if not installed:
            hint = "Install claude, codex, opencode or gemini, or give a command of your own with --agent-cmd."
            raise Invalid("no-agent", "No agent CLI is on the PATH.", hint)
        name = installed[0].name
    if wishes.agent is None:
        why = "as set in config.toml" if settings.agent else "the first one installed"
        notices.append(f"The agent is {name}, {why}. Choose another with --agent.")
    return installed_agent(name, settings, here, wishes.model)


def installed_agent(
    name: str, settings: Settings, env: Mapping[str, str] | None, model: str | None = None
) -> AgentChoice:
    """Without `env`, it is to run on another machine."""
    adapter = registry.by_name(name)
    if env is not None and not shutil.which(adapter.program, path=env.get("PATH", os.defpath)):
        hint = "Install it, choose another with --agent or --reviewer, or give a command of your own with --agent-cmd."
        raise Invalid("no-agent", f"The agent {adapter.name} needs {adapter.program}, which is not on the PATH.", hint)
    return AgentChoice(adapter.name, model=model or settings.for_agent(adapter.name).model)


def _own_command(command: str, flag: str, env: Mapping[str, str] | None, workspace: Path) -> AgentChoice:
    if not command.strip():
        raise Invalid("no-agent", f"{flag} is empty.", "Give a shell command that reads the prompt on stdin.")
    if env is None:
        return AgentChoice("command", command)
    # Only a plain first word can be judged without running the shell. Anything else shows in its first round.
    first = re.match(r"\s*([\w./+-]+)(?:\s(?!\s*\()|$)", command)
    program = first[1] if first else ":"
    found = shutil.which(str(workspace / program) if "/" in program else program, path=env.get("PATH", os.defpath))
    if not found and not _SHELL_WORDS.fullmatch(program) and program != "goalctl":
        message = f"{flag} starts with {shlex.quote(program)}, which is not a program that can be run."
        raise Invalid("no-agent", message, f"Check its spelling and its execute bit. It runs in {workspace}.")
    return AgentChoice("command", command)


def _writable(wishes: Wishes, settings: Settings, cwd: Path) -> tuple[str, ...]:
    paths = [(cwd / os.path.expanduser(path)).resolve() for path in (*settings.writable, *wishes.writable)]
    for path in paths:
        if not path.exists():
            raise Invalid("no-such-path", f"The writable path {path} does not exist.", "Create it first.")
    return tuple(dict.fromkeys(map(str, paths)))


def _require_own_sandboxes(options: RunOptions, env: Mapping[str, str], workspace: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for agent in (options.agent, options.fallback):
            if agent and not agent.command:
                request = Request(role="worker", workspace=workspace, env=env, sandbox="own", folder=Path(folder))
                registry.by_name(agent.name).launch(request)
