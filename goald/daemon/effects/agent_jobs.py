"""Turns a choice of agent and a prompt into the job that a keeper runs."""

import contextlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from goald.daemon.effects import cli_settings
from goald.daemon.effects.keeping import Outcome
from goald.daemon.effects.surroundings import desk_of, job_sandbox, project_to_show, require_workspace
from goald.daemon.layout import Layout
from goald.domain.goals.events import Role
from goald.domain.goals.terms import AgentChoice, RunOptions
from goald.execution.jobs import Job
from goald.proof.git_folders import git_guards, git_pointers, restore_git_pointers
from goald.settings import load_settings
from goald.text import encodable, one_line
from goald.units import format_duration
from goald_adapters import registry
from goald_adapters.seam import Adapter, Request

OUTPUT_BYTES_MAX = 32 << 20  # For each stream. The one before it is kept too; anything older is dropped.
_POINTERS_FILE = "git-pointers.json"


@dataclass(frozen=True, kw_only=True)
class AgentOrder:
    agent: AgentChoice
    role: Role
    prompt: str
    project: Path
    workspace: Path
    folder: Path  # The attempt's.
    env: Mapping[str, str]
    options: RunOptions
    writable: tuple[Path, ...] = ()
    readonly: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    cost_usd_max: float | None = None
    resident: bool = False
    carried: tuple[str, ...] = ()  # Paths that a remote worker needs and sends back, although git ignores them.


def adapter_for(agent: AgentChoice) -> Adapter:
    return registry.for_command(agent.command) if agent.command else registry.by_name(agent.name)


def agent_job(layout: Layout, order: AgentOrder) -> Job:
    require_workspace(order.workspace)
    settings = load_settings()
    is_worker = order.role == "worker"
    request = Request(
        role=order.role,
        workspace=order.workspace,
        env=order.env,
        sandbox=order.options.sandbox,
        folder=desk_of(order.folder),
        model=order.agent.model,
        cost_usd_max=order.cost_usd_max,
        readable=order.readable,
        # The CLIs' own sandboxes refuse Unix sockets, but their MCP servers run outside them.
        mcp_command=(str(layout.bin / "goalctl"), "mcp") if is_worker and order.options.sandbox == "own" else (),
        extra_args=settings.for_agent(order.agent.name).args,
    )
    launch = adapter_for(order.agent).launch(request)
    env = {**order.env, **launch.env}
    git_writable, git_readonly = git_guards(order.workspace)
    writable = (order.workspace, *git_writable) if is_worker else ()
    readonly = (*git_readonly, *order.readonly) if is_worker else (order.workspace, *order.readable)
    readonly += project_to_show(order.project, order.workspace, order.options)
    if is_worker:
        readonly += cli_settings.readonly(order.workspace, order.options)
        cli_settings.before_attempt(order.workspace, order.options, order.folder)
    sandbox = job_sandbox(
        layout,
        order.options,
        env,
        order.folder,
        writable=(*writable, *order.writable, *launch.writable),
        readonly=(*readonly, *(path for path in launch.readonly if str(path) not in order.options.writable)),
        hidden=(*order.hidden, *launch.hidden),
    )
    (order.folder / _POINTERS_FILE).write_text(json.dumps(git_pointers(order.workspace)))
    return Job(
        argv=launch.argv,
        cwd=order.workspace,
        env=env,
        sandbox=sandbox,
        stdin=encodable(order.prompt).encode(),
        timeout_s=order.options.round_timeout_s or (math.inf if order.resident else settings.round_timeout.seconds),
        silence_s=math.inf if order.resident else settings.silence_timeout.seconds,
        output_bytes_max=OUTPUT_BYTES_MAX,
        rotate=True,
        tethered=False,
    )


def tidy_up(workspace: Path, folder: Path, outcome: Outcome) -> tuple[str, ...]:
    """Undoes changes to git's pointer files, and says what the owner and the next agent should know."""
    notices = [*outcome.notices, *cli_settings.after_attempt(workspace, folder)]
    with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
        notices += restore_git_pointers(workspace, json.loads((folder / _POINTERS_FILE).read_text()))
    after = format_duration(outcome.seconds)
    endings = {
        "timeout": f"The agent was ended at its time limit, after {after}.",
        "silent": f"The agent was ended after {after}, because it had stopped printing anything.",
        "overflow": "The agent was ended, because its output could not be stored.",
        "lost": "The attempt was lost, as in a reboot.",
    }
    if outcome.ending in endings and not (outcome.ending == "lost" and outcome.notices):
        notices.append(endings[outcome.ending])
    elif outcome.ending == "exited" and outcome.exit_code and not outcome.result.failure:
        notices.append(
            f"The agent exited with status {outcome.exit_code}. {one_line(outcome.stderr[-300:], 300)}".strip()
        )
    if outcome.result.denials:
        notices.append(f"The agent's CLI denied: {one_line('; '.join(outcome.result.denials), 400)}")
    return tuple(notices)
