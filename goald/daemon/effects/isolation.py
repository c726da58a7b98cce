"""Gets a goal's workspace ready: for its first run, and with what the owner has since committed for it."""

from collections.abc import Callable
from pathlib import Path

from goald.daemon.effects.surroundings import checkout_of, job_env, job_sandbox, project_to_show
from goald.daemon.layout import Layout
from goald.domain.goals.state import Goal
from goald.domain.goals.terms import RunOptions
from goald.errors import Invalid
from goald.execution import branches, clones
from goald.execution.jobs import Job, Runner
from goald.execution.redirection import redirected_env
from goald.files import read_tail, replace_file
from goald.proof.git_folders import git_guards
from goald.settings import load_settings


def prepare_workspace(layout: Layout, goal: Goal, folder: Path, runner: Runner, report: Callable[[str], None]) -> None:
    """Safe to repeat after a crash, since no agent has run yet."""
    project, workspace, env = Path(goal.project), Path(goal.workspace), layout.env(goal.stream)
    checkout = checkout_of(goal.project, goal.options)
    if goal.options.isolated and goal.options.branch:
        report("cloning the repository")
        start = clones.create(checkout, workspace, goal.bases or (), goal.options.branch, env)
        (layout.private(goal.stream) / "base").write_text(start)
    if goal.options.setup:
        report(f"set-up: {goal.options.setup}")
        run_setup(layout, goal.stream, goal.options, project, workspace, folder, runner)
    if goal.options.isolated:
        layout.save_env(goal.stream, redirected_env(env, checkout, workspace))


def take_owners_commits(layout: Layout, goal: Goal) -> None:
    """Those made on the goal's branch since it was published. If they conflict, the next publication says so."""
    published = goal.published
    if not (published and published.branch and published.commit):
        return
    project, env = checkout_of(goal.project, goal.options), layout.env(goal.stream)
    since = branch_tip_taken(layout, goal) or published.commit
    tip = clones.Git(project, env).commit_of(f"refs/heads/{published.branch}")
    if tip and tip != since and branches.apply_commits(project, Path(goal.workspace), since, tip, env):
        replace_file(layout.private(goal.stream) / f"taken-{published.stop}", tip.encode(), durable=True)


def branch_tip_taken(layout: Layout, goal: Goal, *, ever: bool = False) -> str | None:
    """The owner's last commit that the clone has been given: since the last publication, or `ever`."""
    files = layout.private(goal.stream).glob(f"taken-{'*' if ever or not goal.published else goal.published.stop}")
    last = max(files, key=lambda file: int(file.name.removeprefix("taken-")), default=None)
    return last.read_text() if last else None


def run_setup(
    layout: Layout, stream: str, options: RunOptions, project: Path, workspace: Path, folder: Path, runner: Runner
) -> None:
    if options.queue:  # Each remote worker runs it in its own copy.
        return
    env = job_env(layout, stream, folder, GOALD_PROJECT=str(checkout_of(str(project), options)))
    git_writable, git_readonly = git_guards(workspace)
    readonly = (*git_readonly, *project_to_show(project, workspace, options))
    sandbox = job_sandbox(layout, options, env, folder, writable=(workspace, *git_writable), readonly=readonly)
    argv = ("sh", "-c", f"exec 2>&1\n{options.setup}")
    timeout_s = load_settings().check_timeout.seconds
    ended = runner.run(Job(argv=argv, cwd=workspace, env=env, sandbox=sandbox, timeout_s=timeout_s))
    if (ended.ending, ended.code) != ("exited", 0):
        how = f"exited with status {ended.code}" if ended.ending == "exited" else f"was ended ({ended.ending})"
        message = f"The set-up command {how}:\n{read_tail(ended.stdout, 1500).strip()}\n"
        raise Invalid("setup-failed", message, "Mend --setup. It may write only to the workspace and to caches.")
