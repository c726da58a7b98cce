"""Puts a wave's work where the owner can get at it, and clears up once the wave has ended."""

import contextlib
from pathlib import Path

from goald.daemon.effects.redaction import Redactor
from goald.daemon.host import Host
from goald.daemon.reconciler import in_thread
from goald.daemon.waves import carrying, gitwork, workspaces
from goald.domain.signals import WHOLE
from goald.domain.waves.events import Tidied, WorkPublished
from goald.domain.waves.state import Wave
from goald.errors import GoaldError
from goald.execution import clones
from goald.execution.branches import set_branch
from goald.files import remove_folder
from goald.proof.site import listing
lazy from goald.remote import seam


async def publish(host: Host, stream: str) -> None:
    wave = host.world.get(stream, Wave).copy()

    def work() -> WorkPublished:
        try:
            return put_on_branches(host, wave, closing=False)
        except (GoaldError, OSError) as error:
            notice = f"Could not put the work on branches: {error} It is kept under refs/goald/{stream}/."
            notice = Redactor(host.layout.env_if_kept(stream)).text(notice)
            return WorkPublished(wave.last_seq, wave.published.branches if wave.published else {}, notices=(notice,))

    published = await in_thread(work)
    await host.commits.insist(lambda transaction: transaction.record(stream, [published]))


def put_on_branches(host: Host, wave: Wave, *, closing: bool) -> WorkPublished:
    """Until the wave closes, each agent's own work has a branch too."""
    project, env = Path(wave.project), host.layout.env_if_kept(wave.stream)
    git, branches = clones.Git(project, env), dict(wave.published.branches) if wave.published else {}
    commits = {WHOLE: wave.head} if wave.head and (closing or wave.head != wave.base) else {}
    unmerged: dict[str, str] = {}  # Such as the report that says why cont-QA refuses.
    for agent, seat in () if closing else wave.seats.items():
        commits |= {agent: seat.commit} if seat.commit else {}
        unmerged |= seat.unmerged.carried if seat.unmerged else {}
    for name, commit in commits.items():
        wanted = workspaces.branch_for(wave, None if name == WHOLE else name)
        ours = branches[name][1] if name in branches else wave.replaces if name == WHOLE else None
        if name in branches and ours == commit:
            continue
        # An earlier try may have set the branch, and been cut off before it could say so.
        tip = git.commit_of(f"refs/heads/{wanted}")
        if tip and tip != ours and git.optional("merge-base", "--is-ancestor", tip, commit) is not None:
            ours = tip
        branches[name] = set_branch(project, wanted, commit, ours, env)
    kept = workspaces.results_of(host.layout, wave) / "files"
    carrying.place(kept, wave.carried | unmerged, host.blobs)
    carried = sorted(path for path, blob in (wave.carried | unmerged).items() if blob)
    notices = [_not_on_the_branch(carried, kept)] if carried else []
    if ignored := [path for seat in wave.seats.values() for path in seat.ignored]:
        notices.append(_not_on_the_branch(ignored, workspaces.saved_files_of(host.layout, wave)))
    return WorkPublished(wave.last_seq, branches, str(kept) if kept.exists() else None, tuple(notices))


def _not_on_the_branch(files: list[str], folder: Path) -> str:
    return f"Files that git ignores are not on the branch ({listing(files, 3)}). They are in {folder}"


async def tidy(host: Host, stream: str) -> None:
    wave, layout = host.world.get(stream, Wave).copy(), host.layout

    def work() -> None:
        if wave.terms.options.queue:
            seam.clear_up(stream, Path(wave.project), layout.env_if_kept(stream))
        if wave.status == "done" and wave.head:
            with contextlib.suppress(GoaldError, OSError):
                gitwork.forget_all_but(Path(wave.project), stream, wave.head, layout.env_if_kept(stream))
        if wave.status == "done" or not any(seat.turn for seat in wave.seats.values()):
            remove_folder(layout.workspaces / stream)
        for tracker in (layout.tracker(stream), *(layout.jobs / stream).glob("attempt-*/tracker")):
            remove_folder(tracker)
        remove_folder(layout.private(stream))

    await in_thread(work)
    await host.commits.insist(lambda transaction: transaction.record(stream, [Tidied()]))
