"""A worker's copies of workspaces. They are kept between jobs, so that little is fetched and the set-up runs once.

Checks have copies of their own, in which no agent has been. So they see only what the set-up made and what
the daemon sent, whichever worker runs them.
"""

import contextlib
import fcntl
import itertools
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path

from goald.errors import GoaldError, Invalid
from goald.files import remove_folder
from goald.proof.git import Git
from goald.proof.store import EMPTY_TREE, Store
from goald.remote.messages import CheckTask, Order, Shipment
from goald.remote.trackers import ReplicaTracker
from goald.remote.transit import FETCH

REPLICAS_MAX = 48
UNUSED_S_MAX = 24 * 3600


class Replica:
    def __init__(self, folder: Path, store: Store, shipment: Shipment) -> None:
        self._folder, self._shipment = folder, shipment
        self._ready = folder / "ready"
        self._ignored = folder / "ignored"  # The tree of the agents' ignored files that it has.
        self.workspace = folder / "work"
        self.tracker = ReplicaTracker(store, self.workspace, folder / "tracker", shipment.contract_file)

    def fill(self, set_up: Callable[[], None] | None, at_start: Callable[[], None]) -> list[str]:
        """Leaves the shipment's tree in the workspace. Returns what the owner should know."""
        with contextlib.suppress(GoaldError, OSError):  # An earlier job may have left it in any state.
            if self._ready.read_text() == self._shipment.start == self.tracker.start:
                return self._update(set_up)
        self.create(set_up)
        self.tracker.check_out(self._shipment.start)
        at_start()
        self.mark_ready()
        return self._update(set_up)

    def create(self, set_up: Callable[[], None] | None) -> None:
        """The start tree, with whatever the set-up adds."""
        remove_folder(self._folder)
        self.workspace.mkdir(mode=0o700, parents=True)
        self._ignored.write_text(EMPTY_TREE)
        self.tracker.adopt(self._shipment)
        self._renew_git_folder()
        if set_up:
            self.tracker.set_up_if_due(self._shipment.start, set_up)
            self._renew_git_folder()
            self.tracker.ignore_what_ignores_itself(self._shipment)
            self.tracker.leave_out_new_files()

    def place_carried(self) -> None:
        self.tracker.take_carried(self._shipment.carried_paths, self._shipment.work.carried)

    def mark_ready(self) -> None:
        self._ready.write_text(self.tracker.start)

    def hand_to_agent(self) -> None:
        """Until `take_back`, it may have ignored files of which the daemon has not heard."""
        self._ready.unlink()

    def take_back(self, ignored: str) -> None:
        self._ignored.write_text(ignored)
        self.mark_ready()

    def fetch_head(self, earlier: str | None) -> str | None:
        """Where the agent's commits have got to. git's upload-pack runs nothing that a repository configures."""
        git, repository = self.tracker.store.git(), str(self.workspace / ".git")
        try:
            head = git("ls-remote", "--exit-code", "--", repository, "HEAD").split()[0].decode()
            if head != earlier:
                git(*FETCH, "--", repository, head)
        except GoaldError:  # It has no commit, or the agent has broken it.
            return earlier
        return head

    def _update(self, set_up: Callable[[], None] | None) -> list[str]:
        tree, notices = self._shipment.work.tree, []
        # Ignored files come first, so that a build tool takes no output for newer than a source that has changed.
        self.tracker.apply(self.tracker.store.changes(self._ignored.read_text(), self._shipment.work.ignored))
        self._ignored.write_text(self._shipment.work.ignored)
        self.tracker.check_out(tree)
        self.place_carried()
        self._renew_git_folder()
        try:
            has_run = set_up is not None and self.tracker.set_up_if_due(tree, set_up)
        except Invalid as error:  # The work may have broken it, and then only more work can mend it.
            has_run, notices = True, [error.message.strip()]
        if has_run:
            self.tracker.leave_out_new_files()
            self.tracker.check_out(tree)
        if self.tracker.snapshot() != tree:
            raise GoaldError("bad-replica", f"The files in {self.workspace} do not match the tree {tree}.")
        return notices

    def _renew_git_folder(self) -> None:
        """A repository at the daemon's HEAD. It is made afresh, so that git runs nothing that a job configured."""
        git_dir, head = self.workspace / ".git", self._shipment.work.head
        if git_dir.is_symlink() or git_dir.is_file():
            git_dir.unlink()
        remove_folder(git_dir)
        files = {
            "HEAD": b"ref: refs/heads/goald\n",
            "config": _git_config(self._shipment.identity),
            "objects/info/alternates": os.fsencode(f"{self.tracker.store.git_dir}/objects\n"),
            "info/exclude": self._shipment.ignore_rules,
        } | ({"refs/heads/goald": f"{head}\n".encode()} if head else {})
        (git_dir / "refs/heads").mkdir(parents=True)
        for name, content in files.items():
            (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (git_dir / name).write_bytes(content)
        if head:
            # The tracker's index knows the files' times, which saves the job's own git from reading every file.
            shutil.copy2(self.tracker.folder / "index", git_dir / "index")
            Git(git_dir, self.workspace)("read-tree", "--reset", head)


def _git_config(identity: dict[str, str]) -> bytes:
    name, email = (re.sub(r'["\\\n]', r"\\\g<0>", identity[key]) for key in ("user.name", "user.email"))
    return os.fsencode(f'[core]\nrepositoryformatversion = 0\n[user]\nname = "{name}"\nemail = "{email}"\n')


@contextlib.contextmanager
def held_replica(root: Path, store: Store, order: Order) -> Iterator[Replica]:
    """No other job, of this worker or of another on this machine, uses it meanwhile."""
    purpose = "checks" if isinstance(order.task, CheckTask) else "agents"
    name = f"{order.stream}-{purpose}-{sha256(order.workspace.encode()).hexdigest()[:8]}"
    root.mkdir(mode=0o700, exist_ok=True)
    for folder in (root / f"{name}-{number}" for number in itertools.count(1)):
        with _locked(folder) as is_mine:
            if is_mine:
                os.utime(folder)
                yield Replica(folder / "replica", store, order.shipment)
                return


def forget_old_replicas(root: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # Another job is at it too.
        for rank, folder in enumerate(sorted(root.iterdir(), key=os.path.getmtime, reverse=True)):
            if rank >= REPLICAS_MAX or time.time() - os.path.getmtime(folder) > UNUSED_S_MAX:
                with _locked(folder) as is_mine:
                    if is_mine:
                        remove_folder(folder)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    folder.mkdir(exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_mine = os.fstat(descriptor).st_nlink > 0
        except BlockingIOError:
            is_mine = False
        yield is_mine
    finally:
        os.close(descriptor)
