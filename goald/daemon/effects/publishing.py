"""When a goal stops or ends: puts its work where the owner can get at it, and clears up what is no longer needed."""

import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from goald.daemon.effects import ignored_work
from goald.daemon.effects.isolation import branch_tip_taken
from goald.daemon.effects.redaction import Redactor
from goald.daemon.effects.surroundings import checkout_of, store_of, tracker_of
from goald.daemon.host import Host
from goald.daemon.layout import Layout
from goald.daemon.reconciler import in_thread
from goald.domain.goals.events import WorkPublished
from goald.domain.goals.state import Goal
from goald.domain.lifecycle import FINAL
from goald.errors import GoaldError
from goald.execution import branches, clones, pull_requests
from goald.files import remove_folder, replace_file
from goald.proof.site import listing
from goald.proof.store import Change, Store
from goald.proof.tracker import BYTECODE_FOLDER
from goald.repos import find_repository
lazy from goald.remote import seam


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
        env = layout.env_if_kept(goal.stream)
        published = Redactor(env).record(_publish(layout, goal, stop, env))
        memo.parent.mkdir(parents=True, exist_ok=True)
        replace_file(memo, msgspec.json.encode(published), durable=True)
    for leftover in memo.parent.glob("check-*"):
        remove_folder(leftover)
    if goal.status in FINAL:
        if goal.options.queue:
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
    checkout = checkout_of(goal.project, goal.options)
    try:
        if goal.status != "done" or tree is None:
            tree = tracker_of(layout, goal).snapshot()
            store.keep(f"{goal.stream}/stopped-{stop}", tree)
        published = replace(published, tree=tree, diffstat=store.diffstat(start, tree))
        if goal.options.isolated:
            published = _put_on_branch(layout, goal, published, store.changes(start, tree), env)
        branch_says_it_all = goal.status == "done" and goal.options.isolated and goal.published is None
        if tree != start and not branch_says_it_all:
            _export(store, goal.id, {"start": start, "last": tree, "best": goal.best_tree or tree}, checkout, env)
        if goal.status == "done" and goal.options.draft_pr and published.branch:
            _require_no_secret(layout, goal, published.branch, checkout, env)
            url = pull_requests.open_draft(checkout, published.branch, goal.contract.title, _summary(goal), env)
            published = replace(published, pull_request=url)
            if goal.options.ship:
                variables = {"GOALD_GOAL": goal.id, "GOALD_BRANCH": published.branch or "", "GOALD_PR": url}
                marker = layout.jobs / goal.stream / "shipping"
                pull_requests.ship_once(checkout, goal.options.ship, env | variables, marker)
    except (GoaldError, OSError) as error:
        cause = f"{error.strerror}: {error.filename}." if isinstance(error, OSError) else error.message
        if goal.options.isolated and not published.branch:
            way_out = f"Get it with goalctl diff {goal.id} | git apply, or from {goal.workspace}"
            return replace(published, notices=(f"The work is on no branch. {cause} {way_out}",))
        return replace(published, notices=(*published.notices, f"Could not publish all of the work: {cause}"))
    return published


def _export(store: Store, goal_id: str, trees: dict[str, str], checkout: Path, env: dict[str, str]) -> None:
    """Not where git stores other bytes than the files have: these trees hold the files', such as decrypted ones."""
    repository, git = find_repository(str(checkout)), clones.Git(checkout, env)
    converted = git.optional("ls-files", "--", ":(exclude,attr:!filter !working-tree-encoding)")
    if repository is None or repository.work_tree != str(checkout) or converted:
        return
    refs = {f"refs/goald/{goal_id}/{name}": tree for name, tree in trees.items()}
    store.export(Path(repository.common_git_dir), refs, git.commit_of("HEAD"))


def _require_no_secret(layout: Layout, goal: Goal, branch: str, checkout: Path, env: dict[str, str]) -> None:
    """In any commit that the push would publish: a later one may have taken it out again."""
    if marks := layout.marks(goal.stream):
        unpushed = (f"refs/heads/{branch}", "--not", "--remotes=origin", _base_of(layout, goal), "--")
        log = clones.Git(checkout, env)("log", "-p", "-U0", "--text", "--no-ext-diff", "--no-textconv", *unpushed)
        added = os.fsencode("\n".join(line for line in log.split("\n") if not line.startswith(("-", "@@"))))
        if leaked := next((mark.name for mark in marks if mark.find(added)), None):
            message = f"{branch} holds the value of ${leaked}, so it was not pushed. Take that out of its commits."
            raise GoaldError("secret-in-work", message)


def _base_of(layout: Layout, goal: Goal) -> str:
    return (layout.private(goal.stream) / "base").read_text()


def _put_on_branch(
    layout: Layout, goal: Goal, published: WorkPublished, changes: list[Change], env: dict[str, str]
) -> WorkPublished:
    """The branch comes last: once there is one, the clone may be removed."""
    project, clone = checkout_of(goal.project, goal.options), Path(goal.workspace)
    base, earlier = _base_of(layout, goal), goal.published or WorkPublished(0)
    # The proof goes by the rules that held at the start, and the branch by those that the work has left.
    unseen = _written_unseen(layout, goal)
    ignored = branches.ignored_now(project, clone, base, unseen + [c.path for c in changes if c.before is None], env)
    ignored |= tracker_of(layout, goal).by_products().intersection(unseen)
    paths = {*unseen, *(change.path for change in changes)} - ignored
    merged = branch_tip_taken(layout, goal, ever=True)
    commit = branches.commit_work(
        project, clone, base, paths, _commit_message(goal), env, all_tracked=True, merged=merged
    )
    notices: list[str] = []
    if goal.status in FINAL:
        on_branch = clones.Git(project, env)("diff-tree", "-r", "-z", "--name-only", "--diff-filter=M", base, commit)
        if rewritten := [path for path in on_branch.split("\0")[:-1] if path not in paths and (clone / path).is_file()]:
            notices.append(f"The set-up or a check rewrote {listing(rewritten, 3)}. That is on the branch too.")
        notices += _keep_ignored_work(layout, goal, sorted(ignored))
        if side := branches.keep_side_work(project, clone, commit, f"refs/goald/{goal.id}/side", env):
            notices.append(f"The agent's other branches and stashes are kept as {listing(side, 3)}")
    wanted = earlier.branch or goal.options.branch or f"goal/{goal.id}"
    branch, commit = branches.set_branch(project, wanted, commit, branch_tip_taken(layout, goal) or earlier.commit, env)
    if earlier.branch and branch != earlier.branch:
        has_all = clones.Git(project, env).optional("rev-parse", f"refs/heads/{wanted}") in (merged, earlier.commit)
        why = "is checked out" if has_all else "has commits of yours that are not in this work"
        notices.append(f"{wanted} {why}, so it stays as it is, and the work is on {branch}.")
    return replace(published, branch=branch, commit=commit, notices=tuple(notices))


def _written_unseen(layout: Layout, goal: Goal) -> list[str]:
    """Files that snapshots ignore, and that have been written since the first round."""
    prompt = layout.attempt(goal.stream, 1) / "stdin"
    if not prompt.exists():
        return []
    since, outside = prompt.stat().st_mtime, tracker_of(layout, goal).outside()
    return [file for file, at in ignored_work.files_in(Path(goal.workspace), outside) if at >= since]


def _keep_ignored_work(layout: Layout, goal: Goal, files: list[str]) -> tuple[str, ...]:
    """No branch has them, so they are saved from the clean-up."""
    folder = layout.home / "results" / goal.stream / "ignored-files"
    ignored_work.save(Path(goal.workspace), files, folder)
    notice = f"Files that git ignores are not on the branch ({listing(files, 3)}). They are in {folder}"
    return (notice,) if files else ()


def _commit_message(goal: Goal) -> str:
    prefix = "" if goal.status == "done" else "Unproved: "
    return f"{prefix}{goal.contract.title}\n\n{_summary(goal)}\n"


def _summary(goal: Goal) -> str:
    if goal.status != "done":
        return f"The goal {goal.id} is {goal.status}. goald has not proved this work."
    lines = [f"- {criterion.id}: {criterion.statement}" for criterion in goal.contract.criteria if criterion.essential]
    return "\n".join((f"goald proved the goal {goal.id} under the lock {goal.locked.lock[:12]}:", "", *lines))
