"""Where a wave's agents and checks work: a clone for each agent, and one with the merged tree."""

import functools
import os
import threading
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from goald.daemon.effects.checking import CheckOrder
from goald.daemon.effects.isolation import run_setup
from goald.daemon.effects.surroundings import checkout_of, job_env, store_of
from goald.daemon.host import Host
from goald.daemon.layout import Layout
from goald.daemon.waves import carrying, gitwork
from goald.domain.contract import CommandCheck
from goald.domain.evidence import Scope
from goald.domain.waves.judge import owed_files
from goald.domain.waves.plan import Stage, WaveAgent
from goald.domain.waves.state import Wave
from goald.execution.jobs import Runner
from goald.execution.redirection import redirected_env
from goald.proof.tracker import Tracker

# Hundreds of agents may start at once, and the daemon must still answer.
_cloning = threading.Semaphore(2 * (os.cpu_count() or 1))


class Start(msgspec.Struct):
    """What an attempt's workspace held when it began. It is kept in the attempt's folder."""

    commit: str
    onto: str | None
    tree: str
    placed: dict[str, str]


def workspace_of(layout: Layout, wave: Wave, agent: str | None = None) -> Path:
    return layout.workspaces / wave.stream / (f"agent-{agent}" if agent else "merged")


def results_of(layout: Layout, wave: Wave) -> Path:
    """What outlasts the wave's output: its envelopes, and its files that git ignores."""
    return layout.home / "results" / wave.stream


def saved_files_of(layout: Layout, wave: Wave) -> Path:
    """Has a folder for each agent, with what it wrote that git ignores and the wave file does not name."""
    return results_of(layout, wave) / "ignored"


def paths_of(wave: Wave, agent: WaveAgent, stage: Stage) -> list[str]:
    """What the agent may hand in, even where git ignores it."""
    return [*agent.ownership, *owed_by(agent, stage), *wave.seats[agent.id].grants]


def owed_by(agent: WaveAgent, stage: Stage) -> list[str]:
    return [*owed_files(agent, stage), *agent.deliverables, *(artifact.path for artifact in agent.proof_artifacts)]


def branch_for(wave: Wave, agent: str | None) -> str:
    return f"{wave.branch}-{agent}" if agent else wave.branch


def merged_tracker(layout: Layout, wave: Wave) -> Tracker:
    return Tracker(store_of(layout, wave.project), workspace_of(layout, wave), layout.tracker(wave.stream))


def attempt_tracker(layout: Layout, wave: Wave, agent: str, number: int) -> Tracker:
    folder = layout.attempt(wave.stream, number) / "tracker"
    return Tracker(store_of(layout, wave.project), workspace_of(layout, wave, agent), folder)


def variables_in(layout: Layout, wave: Wave, workspace: Path) -> dict[str, str]:
    """What points the owner's environment at this clone, so that its own code runs and not the project's."""
    merged = workspace_of(layout, wave)
    moved = _redirections(tuple(layout.env(wave.stream).items()), checkout_of(wave.project, wave.terms.options), merged)
    variables = {name: value.replace(str(merged), str(workspace)) for name, value in moved.items()}
    return (
        variables | {"GOALD_GOAL": wave.id} | ({"PATH": f"{layout.bin}:{variables['PATH']}"} if "PATH" in moved else {})
    )


def env_in(layout: Layout, wave: Wave, workspace: Path, folder: Path, **variables: str) -> dict[str, str]:
    return job_env(layout, wave.stream, folder, **variables_in(layout, wave, workspace), **variables)


@functools.lru_cache(maxsize=16)
def _redirections(env: tuple[tuple[str, str], ...], project: Path, merged: Path) -> dict[str, str]:
    """Finding them starts a Python, and they are the same for each clone."""
    return dict(redirected_env(dict(env), project, merged).items() - set(env))


def furnish(
    host: Host, wave: Wave, agent: str | None, commit: str, carried: Mapping[str, str], folder: Path, runner: Runner
) -> None:
    layout, project, options = host.layout, Path(wave.project), wave.terms.options
    workspace = workspace_of(layout, wave, agent)
    check_out = gitwork.check_out if wave.first else gitwork.make_first_clone
    with _cloning:
        check_out(
            checkout_of(wave.project, options), workspace, commit, branch_for(wave, agent), layout.env(wave.stream)
        )
    carrying.place(workspace, carried, host.blobs)
    if options.setup:
        run_setup(layout, wave.stream, options, project, workspace, folder, runner)


def check_order(wave: Wave, number: int, tracker: Tracker, scope: Scope, variables: Mapping[str, str]) -> CheckOrder:
    """With the scope `live`, each check runs once, without the layers of proof."""
    contract = wave.contract
    if scope == "live":
        checks = ((each, each.check) for each in contract.criteria if isinstance(each.check, CommandCheck))
        contract = replace(contract, criteria=tuple(replace(c, check=replace(check, live=True)) for c, check in checks))
    return CheckOrder(
        stream=wave.stream,
        number=number,
        contract=contract,
        scope=scope,
        project=Path(wave.project),
        tracker=tracker,
        options=wave.terms.options,
        variables=variables,
        start_tree=wave.first.tree if wave.first else "",
        first_results={result.check: result for result in wave.first.results} if wave.first else {},
    )
