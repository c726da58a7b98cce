"""Gets a goal's workspace ready for its first run."""

from collections.abc import Callable
from pathlib import Path

from goald.daemon.effects.surroundings import job_env, job_sandbox, project_to_show
from goald.daemon.layout import Layout
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import RunOptions
from goald.errors import Invalid
from goald.execution import clones
from goald.execution.jobs import Job, Runner
from goald.execution.redirection import redirected_env
from goald.files import read_tail
from goald.proof.guards import git_guards
from goald.settings import load_settings


def prepare_workspace(layout: Layout, goal: Goal, folder: Path, runner: Runner, report: Callable[[str], None]) -> None:
    """Safe to repeat after a crash, since no agent has run yet."""
    project, workspace, env = Path(goal.project), Path(goal.workspace), layout.env(goal.stream)
    if goal.options.isolated and goal.options.branch:
        report("cloning the repository")
        start = clones.create(project, workspace, goal.bases or (), goal.options.branch, env)
        (layout.private(goal.stream) / "base").write_text(start)
    if goal.options.setup:
        report(f"set-up: {goal.options.setup}")
        run_setup(layout, goal.stream, goal.options, project, workspace, folder, runner)
    if goal.options.isolated:
        layout.save_env(goal.stream, redirected_env(env, project, workspace))


def run_setup(
    layout: Layout, stream: str, options: RunOptions, project: Path, workspace: Path, folder: Path, runner: Runner
) -> None:
    if options.queue:  # Each remote worker runs it in its own copy.
        return
    env = job_env(layout, stream, folder, GOALD_PROJECT=str(project))
    git_writable, git_readonly = git_guards(workspace)
    readonly = (*git_readonly, *project_to_show(project, workspace))
    sandbox = job_sandbox(layout, options, env, folder, writable=(workspace, *git_writable), readonly=readonly)
    argv = ("sh", "-c", f"exec 2>&1\n{options.setup}")
    timeout_s = load_settings().check_timeout.seconds
    ended = runner.run(Job(argv=argv, cwd=workspace, env=env, sandbox=sandbox, timeout_s=timeout_s))
    if (ended.ending, ended.code) != ("exited", 0):
        how = f"exited with status {ended.code}" if ended.ending == "exited" else f"was ended ({ended.ending})"
        message = f"The set-up command {how}:\n{read_tail(ended.stdout, 1500).strip()}\n"
        raise Invalid("setup-failed", message, "Mend --setup. It may write only to the workspace and to caches.")
