"""Everything that is settled before a goal is recorded, for `run`, `start` and batches alike."""

import os
import re
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from string import Template

from msgspec.structs import asdict, replace

from goald.daemon.layout import Layout
from goald.domain.contract import Budget, CommandCheck, Contract
from goald.domain.goals.events import GoalCreated
from goald.domain.goals.terms import Additions, Locked, RunOptions
from goald.errors import Invalid
from goald.execution import branches, clones
from goald.execution.redirection import SEARCH_PATHS
from goald.repos import Repository, find_repository
from goald.settings import load_settings
from goald_adapters import registry


def require_repository(cwd: str | None, layout: Layout) -> Repository:
    repository = find_repository(cwd)
    if repository is None:
        message = f"{cwd or 'The working folder'} is not inside a git repository."
        raise Invalid("not-a-repository", message, "Change to your project, or run git init there.")
    if shutil.which("git") is None:
        raise Invalid("no-git", "The daemon cannot find git.", "Install git, then run goalctl daemon stop.")
    if layout.home.is_relative_to(repository.work_tree):
        message = f"goald's state folder, {layout.home}, lies inside this repository, where an agent could reach it."
        raise Invalid("home-in-repository", message, "Set GOALD_HOME to a folder outside it.")
    return repository


def new_stream(subject_id: str) -> str:
    return f"{subject_id}.{secrets.token_hex(4)}"


def work_tree_for(contract: Contract, repository: Repository) -> Path:
    work_tree = Path(repository.work_tree, contract.workspace or "").resolve()
    if not work_tree.is_relative_to(repository.work_tree) or not (work_tree / ".git").exists():
        message = f"The contract's workspace, {contract.workspace}, is not the root of a git work tree in this project."
        raise Invalid("bad-workspace", message, "Correct or remove the key workspace.")
    return work_tree


def draw_up(
    layout: Layout,
    repository: Repository,
    locked: Locked,
    source: Path | None,
    additions: Additions,
    options: RunOptions,
    limits: Budget,
    env: Mapping[str, str],
) -> GoalCreated:
    """`limits` are the command line's, which win over the contract's."""
    contract, stream = locked.contract, new_stream(locked.contract.id)
    work_tree = work_tree_for(contract, repository)
    budget = replace(contract.budget, **{name: limit for name, limit in asdict(limits).items() if limit is not None})
    options = fitted_to(contract, options, budget)
    if options.queue:
        require_relative_checks(contract, work_tree, env)
    if options.isolated or (contract.isolated and options.agent):
        if contract.workspace:
            message = "A contract with the key workspace cannot run in an isolated workspace."
            raise Invalid("bad-workspace", message, f"Start it from {work_tree}, without that key.")
        require_relative_checks(contract, work_tree, env)
        options = replace(options, isolated=True, branch=options.branch or contract.branch or f"goal/{contract.id}")
        branches.require_branch_name(work_tree, options.branch or "", env)
    return GoalCreated(
        stream=stream,
        id=contract.id,
        project=repository.project,
        workspace=str(layout.workspaces / stream if options.isolated else work_tree),
        locked=locked,
        options=options,
        budget=budget,
        additions=additions,
        source=str(source) if source else None,
    )


def left_behind(work_tree: Path, env: Mapping[str, str]) -> list[str]:
    """What to tell an owner whose work starts from HEAD."""
    changed = clones.Git(work_tree, env).optional(
        "--no-optional-locks", "status", "--porcelain", "--untracked-files=no"
    )
    return ["Isolated workspaces start from HEAD, so your uncommitted changes are not in them."] if changed else []


def require_runnable(contract: Contract, options: RunOptions, project: Path) -> None:
    """An amendment is refused for whatever would have refused the start."""
    fitted_to(contract, options, contract.budget)
    if options.isolated:
        require_relative_checks(contract, project, os.environ)


def fitted_to(contract: Contract, options: RunOptions, budget: Budget) -> RunOptions:
    if budget.cost_usd is not None:
        for agent in filter(None, (options.agent, options.fallback)):
            require_known_cost(agent.name)
    verification, reviewer = contract.verification, options.reviewer
    if verification.mode == "host":
        return replace(options, reviewer=None, reviewer_is_open=False)
    if verification.mode == "strict" and reviewer is None:
        message = "The contract's verification mode is strict, which needs a reviewer."
        raise Invalid("no-reviewer", message, "Pass --reviewer NAME or --reviewer-cmd CMD.")
    # goal/v1 names models as OpenCode does, and no other CLI knows those names.
    if reviewer and reviewer.name == "opencode" and verification.model:
        return replace(options, reviewer=replace(reviewer, model=verification.model.partition("#")[0]))
    return options


def require_known_cost(agent_name: str) -> None:
    message = "reports no cost, so a cost budget could not be enforced."
    if agent_name == "command":
        raise Invalid("no-cost", f"A command of your own {message}", "Limit its rounds or its time instead.")
    if not registry.by_name(agent_name).reports_cost and not load_settings().for_agent(agent_name).price:
        hint = f"Use --tokens, or set price = {{input = ..., output = ...}} under [agents.{agent_name}] in config.toml."
        raise Invalid("no-cost", f"{agent_name} {message}", hint)


def require_relative_checks(contract: Contract, work_tree: Path, env: Mapping[str, str]) -> None:
    """A check that names the project's own files by their full path would test those, and not the agent's work."""
    commands = [criterion.check.run for criterion in contract.criteria if isinstance(criterion.check, CommandCheck)]
    moving = ("PWD", "OLDPWD", *SEARCH_PATHS)  # When the check runs, these lead into the workspace.
    fixed = {name: value for name, value in env.items() if name not in moving}
    text = re.sub(r"(?<![\w/.])~(?=/)", "$HOME", " ".join((*commands, *contract.holdouts)))
    text = Template(re.sub(r"['\"]|\\(?= )", "", text)).safe_substitute(fixed)
    # The work tree's own path may have a space in it.
    for named in re.findall(rf"(?:{re.escape(str(work_tree))}|(?<![\w/.$}}])/)[^\s:;|&)`]*", text):
        path = Path(os.path.realpath(named))
        if path.is_relative_to(work_tree) and clones.Git(work_tree, env).optional("ls-files", "--", str(path)):
            message = f"A check names {named}, so it would not run on the goal's own workspace."
            raise Invalid("absolute-check", message, "Give that path relative to the repository's root.")
