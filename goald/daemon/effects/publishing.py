"""When a goal stops or ends: puts its work where the owner can get at it, and clears up what is no longer needed."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from goald.daemon.effects import ignored_work
from goald.daemon.effects.isolation import branch_tip_taken
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.surroundings import store_of, tracker_of
from goald.daemon.host import Host
from goald.daemon.layout import Layout
from goald.daemon.reconciler import in_thread
from goald.domain.goals.events import WorkPublished
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import FINAL
from goald.errors import GoaldError
from goald.execution import clones, pull_requests
from goald.files import remove_folder, replace_file
from goald.proof.site import listing
from goald.proof.store import Change
from goald.proof.tracker import BYTECODE_FOLDER
from goald.repos import find_repository


async def publish(host: Host, stream: str, stop: int) -> None:
    goal = host.goal(stream).copy()
    published = await in_thread(lambda: _publish_once(host.layout, goal, stop))
    await host.commits.insist(lambda transaction: transaction.record(stream, [published]))


def _publish_once(layout: Layout, goal: Goal, stop: int) -> WorkPublished:
    """The result is put on disk before anything is removed, so that a crash at any point loses and repeats nothing."""
    memo = layout.jobs / goal.stream / f"published-{stop}.json"
    try:
        published = msgspec.json.decode(memo.read_bytes(), type=WorkPublished)
    except FileNotFoundError:
        env = layout.env(goal.stream) if layout.has_env(goal.stream) else {}
        published = Redactor(env).record(_publish(layout, goal, stop, env))
        memo.parent.mkdir(parents=True, exist_ok=True)
        replace_file(memo, msgspec.json.encode(published), durable=True)
    for leftover in memo.parent.glob("check-*"):
        remove_folder(leftover)
    if goal.status in FINAL:
        if goal.options.queue:
            from goald.remote import seam

            seam.clear_up(goal.stream, Path(goal.project), layout.env_if_kept(goal.stream))
        if goal.options.isolated and (published.branch or goal.first is None):
            remove_folder(Path(goal.workspace))
        remove_folder(layout.private(goal.stream))
        remove_folder(layout.tracker(goal.stream) / BYTECODE_FOLDER)
    return published


def _publish(layout: Layout, goal: Goal, stop: int, env: dict[str, str]) -> WorkPublished:
    published = WorkPublished(stop)
    if goal.first is None:
        return published
    store, start, tree = store_of(layout, goal.project), goal.first.tree, goal.tree
    try:
        if goal.status != "done" or tree is None:
            tree = tracker_of(layout, goal).snapshot()
            store.keep(f"{goal.stream}/stopped-{stop}", tree)
        published = replace(published, tree=tree, diffstat=store.diffstat(start, tree))
        if goal.options.isolated:
            published = _put_on_branch(layout, goal, published, store.changes(start, tree), env)
        repository = find_repository(goal.project)
        if repository and tree != start and (goal.status != "done" or not goal.options.isolated):
            trees = {"start": start, "last": tree, "best": goal.best_tree or tree}
            refs = {f"refs/goald/{goal.id}/{name}": tree for name, tree in trees.items()}
            store.export(Path(repository.common_git_dir), refs, clones.head(Path(goal.project), env))
        if goal.status == "done" and goal.options.draft_pr and published.branch:
            url = pull_requests.open_draft(
                Path(goal.project), published.branch, goal.contract.title, _summary(goal), env
            )
            published = replace(published, pull_request=url)
            if goal.options.ship:
                variables = {"GOALD_GOAL": goal.id, "GOALD_BRANCH": published.branch or "", "GOALD_PR": url}
                marker = layout.jobs / goal.stream / "shipping"
                pull_requests.ship_once(Path(goal.project), goal.options.ship, env | variables, marker)
    except (GoaldError, OSError) as error:
        kept = f" The workspace is kept: {goal.workspace}" if goal.options.isolated and not published.branch else ""
        return replace(published, notices=(*published.notices, f"Could not publish all of the work: {error}{kept}"))
    return published


def _put_on_branch(
    layout: Layout, goal: Goal, published: WorkPublished, changes: list[Change], env: dict[str, str]
) -> WorkPublished:
    """The branch comes last: once there is one, the clone may be removed."""
    project, clone, earlier = Path(goal.project), Path(goal.workspace), goal.published or WorkPublished(0)
    base, paths = (layout.private(goal.stream) / "base").read_text(), (change.path for change in changes)
    merged = branch_tip_taken(layout, goal, ever=True)
    commit = clones.commit_work(
        project, clone, base, paths, _commit_message(goal), env, all_tracked=True, merged=merged
    )
    notices: list[str] = []
    if goal.status in FINAL:
        notices += _keep_ignored_work(layout, goal)
        if side := clones.keep_side_work(project, clone, commit, f"refs/goald/{goal.id}/side", env):
            notices.append(f"The agent's other branches and stashes are kept as {listing(side, 3)}")
    wanted = earlier.branch or goal.options.branch or f"goal/{goal.id}"
    branch, commit = clones.set_branch(project, wanted, commit, branch_tip_taken(layout, goal) or earlier.commit, env)
    if earlier.branch and branch != earlier.branch:
        has_all = clones.Git(project, env).optional("rev-parse", f"refs/heads/{wanted}") in (merged, earlier.commit)
        why = "is checked out" if has_all else "has commits of yours that are not in this work"
        notices.append(f"{wanted} {why}, so it stays as it is, and the work is on {branch}.")
    return replace(published, branch=branch, commit=commit, notices=tuple(notices))


def _keep_ignored_work(layout: Layout, goal: Goal) -> tuple[str, ...]:
    """No branch has the files that git ignores, so those written since the first round are saved from the clean-up."""
    first_round, workspace = layout.attempt(goal.stream, 1), Path(goal.workspace)
    if not (first_round / "stdin").exists():
        return ()
    since, folder = (first_round / "stdin").stat().st_mtime, layout.jobs / goal.stream / "ignored-files"
    kept = [file for file, at in ignored_work.files_in(workspace, tracker_of(layout, goal).outside()) if at >= since]
    ignored_work.save(workspace, kept, folder)
    return (f"Files that git ignores are not on the branch ({listing(kept, 3)}). They are in {folder}",) if kept else ()


def _commit_message(goal: Goal) -> str:
    prefix = "" if goal.status == "done" else "Unproved: "
    return f"{prefix}{goal.contract.title}\n\n{_summary(goal)}\n"


def _summary(goal: Goal) -> str:
    if goal.status != "done":
        return f"The goal {goal.id} is {goal.status}. goald has not proved this work."
    lines = [f"- {criterion.id}: {criterion.statement}" for criterion in goal.contract.criteria if criterion.essential]
    return "\n".join((f"goald proved the goal {goal.id} under the lock {goal.locked.lock[:12]}:", "", *lines))
