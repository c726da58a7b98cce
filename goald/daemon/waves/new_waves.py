"""Everything that is settled before a wave is recorded: its plan, its checks, its agents and where it starts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from goald.contracts.waves import load_wave
from goald.daemon import new_goals
from goald.daemon.contract_files import with_additions
from goald.daemon.run_options import Wishes, installed_agent, settle_options
from goald.domain.contract import Contract, Criterion
from goald.domain.goals.terms import Additions, AgentChoice, RunOptions
from goald.domain.signals import WHOLE
from goald.domain.waves.plan import WaveAgent, WavePlan
from goald.domain.waves.state import Wave
from goald.errors import Invalid
from goald.execution import clones
from goald.execution.branches import require_branch_name
from goald.settings import Settings, load_settings
from goald.text import clip, one_line

PROBLEMS_SHOWN_MAX = 30
OUTCOME_CHARS_MAX = 4000


def wave_id(lane: str, number: int) -> str:
    return f"{lane}-wave-{number}"


def read_plan(path: Path, work_tree: Path, lane: str | None, has_checks: bool) -> tuple[WavePlan, list[str]]:
    loaded = load_wave(path, work_tree, lane)
    problems = [problem for problem in loaded.problems if not (has_checks and "has no checks" in problem.message)]
    if loaded.plan is None:
        errors = [str(problem) for problem in problems if problem.level == "error"][:PROBLEMS_SHOWN_MAX]
        raise Invalid("bad-wave", "\n".join(errors), "Mend the file. goalctl validate checks it without running it.")
    return loaded.plan, list(map(str, problems))


def contract_for(plan: WavePlan, additions: Additions) -> Contract:
    """Every check is a criterion, so that the layers of proof treat a wave's as they do a goal's."""
    tasks = (f"{agent.id}: {one_line(agent.prompt, 600)}" for agent in plan.agents_in("implementation"))
    outcome = clip("\n".join((plan.title, *tasks)), OUTCOME_CHARS_MAX)
    names = {check: f"W{number}" for number, check in enumerate(plan.checks, 1)}
    for agent in plan.agents:
        names |= {check: f"{agent.id}.{number}" for number, check in enumerate(agent.checks, 1) if check not in names}
    criteria = [Criterion(name, f"`{check.run}` succeeds", check) for check, name in names.items()]
    contract = with_additions(Contract("wave", plan.title, outcome, tuple(criteria)), additions)
    return replace(contract, id=wave_id(plan.lane, plan.number))


def choose_agents(
    plan: WavePlan, wishes: Wishes, env: Mapping[str, str], cwd: Path, work_tree: Path
) -> tuple[RunOptions, dict[str, tuple[AgentChoice, ...]], list[str]]:
    settings, notices = load_settings(), list[str]()
    here = env if wishes.on is None else None
    own = {
        a.id: [] if wishes.agent_cmd is not None else _installed(a, wishes, settings, here, notices)
        for a in plan.agents
    }
    if wishes.agent is None and wishes.agent_cmd is None:
        named = next((choices[0].name for choices in own.values()), None) if all(own.values()) else None
        wishes = replace(wishes, agent=named or plan.default_cli)
    options, about_options = settle_options(wishes, env, cwd, work_tree, drive=True)
    # cont-QA is the wave's own reviewer. Another one reads the diff only if the owner names it.
    if plan.agents_in("cont-qa") and wishes.reviewer is None and wishes.reviewer_cmd is None:
        options = replace(options, reviewer=None)
    executors = {}
    for agent in plan.agents:
        choices, default = own[agent.id], options.agent
        if not choices and default:
            keeps_model = agent.executor.cli is None and not default.command and not wishes.model
            choices = [replace(default, model=agent.executor.model or default.model) if keeps_model else default]
            choices += [] if default.command else _available(agent.executor.fallbacks, settings, here)
        executors[agent.id] = tuple(dict.fromkeys(filter(None, (*choices, options.fallback))))
    return replace(options, isolated=True), executors, list(dict.fromkeys(notices)) + about_options


def _available(names: Sequence[str], settings: Settings, env: Mapping[str, str] | None) -> list[AgentChoice]:
    found = []
    for name in names:
        try:
            found.append(installed_agent(name, settings, env))
        except Invalid:
            continue
    return found


def _installed(
    agent: WaveAgent, wishes: Wishes, settings: Settings, env: Mapping[str, str] | None, notices: list[str]
) -> list[AgentChoice]:
    """The CLIs that the wave file names for it. With none, it gets the run's."""
    executor = agent.executor
    if executor.cli is None:
        return []
    fallbacks = _available(executor.fallbacks, settings, env)
    try:
        return [installed_agent(executor.cli, settings, env, executor.model), *fallbacks]
    except Invalid as error:
        if wishes.agent is None and not fallbacks:
            raise Invalid(error.code, f"For {agent.id}: {error.message}", error.hint) from None
    notices.append(f"{executor.cli} is not installed, so {wishes.agent or fallbacks[0].name} takes its place.")
    return [] if wishes.agent else fallbacks


def require_fit(plan: WavePlan, contract: Contract, work_tree: Path, env: Mapping[str, str]) -> None:
    new_goals.require_relative_checks(contract, work_tree, env)
    require_branch_name(work_tree, f"goald/{plan.lane}/wave-{plan.number}", env)


def find_base(
    last: Wave | None, start_from: str | None, work_tree: Path, env: Mapping[str, str]
) -> tuple[str, list[str]]:
    """The result of the lane's last closed wave, unless HEAD has it already."""
    git, head = clones.Git(work_tree, env), clones.require_head(work_tree, env)
    if start_from is not None:
        if start_from.startswith("-") or (commit := git.commit_of(start_from)) is None:
            raise Invalid("no-such-commit", f"{one_line(start_from)!r} names no commit.", "Give a branch, or HEAD.")
        return commit, []
    if last is None or last.published is None:
        return head, new_goals.left_behind(work_tree, env)
    branch = last.published.branches[WHOLE][0]
    tip = git.commit_of(f"refs/heads/{branch}")
    if tip is None or git.optional("merge-base", "--is-ancestor", tip, head) is not None:
        gone = [] if tip else [f"The branch {branch} is gone, so this wave starts from HEAD."]
        return head, gone + new_goals.left_behind(work_tree, env)
    return tip, [f"It starts from {branch}, the last closed wave of its lane. Choose otherwise with --from."]
