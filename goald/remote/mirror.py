"""The daemon's own workspace while the work is elsewhere: it sends the tree out, and fetches what comes back."""

import contextlib
import fcntl
from collections.abc import Iterator, Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import msgspec

from goald.daemon.layout import Layout
from goald.execution import clones
from goald.files import replace_file
from goald.proof.git import Git, alternates, common_dir_of, git_dir_of
from goald.proof.store import EMPTY_TREE
from goald.proof.tracker import Tracker
from goald.remote import parcels
from goald.remote.messages import Returned, Shipment, Work
from goald.remote.trackers import SharedTracker
from goald.remote.transit import GitRemote, find_remote, refs_of, without_credentials

_REMEMBERED_MAX = 200


class _Chain(msgspec.Struct):
    """The parcels that one goal or wave has sent."""

    key: bytes
    base: str | None
    identity: dict[str, str]
    last: str | None = None
    sent: list[str] = []  # The newest commits and trees in them.


class Mirror:
    def __init__(self, layout: Layout, stream: str, tracker: Tracker, project: Path, env: Mapping[str, str]) -> None:
        self.tracker, self.project, self.stream = SharedTracker.of(tracker), project, stream
        self.remote = find_remote(project, env)
        self._folder = layout.private(stream) / "transit"
        self._name = sha256(bytes(tracker.workspace)).hexdigest()[:8]
        self._ignored_file = self._folder / f"ignored-{self._name}"

    def send(self, job: str, purpose: str, carried: tuple[str, ...], start: str = "") -> Shipment:
        """One workspace has one job at a time for each `purpose`, which therefore needs only one ref."""
        tracker, start = self.tracker, start or self.tracker.start
        ignored = self._ignored_file.read_text() if self._ignored_file.exists() else EMPTY_TREE
        head = clones.head(tracker.workspace, self.remote.env)
        work = Work(tracker.snapshot(), tracker.carried(carried), ignored, head)
        with self._chain(head) as chain:
            if wanted := [name for name in (start, *work.objects) if name not in chain.sent]:
                known = [*chain.sent, *([chain.base, f"{chain.base}^{{tree}}"] if chain.base else [])]
                chain.last = parcels.seal(self.git(self._folder), chain.key, wanted, known, chain.last or chain.base)
                chain.sent = [*chain.sent, *wanted][-_REMEMBERED_MAX:]
        assert chain.last
        ref = f"{refs_of(self.stream, 'out')}/{purpose}-{self._name}"
        self._remote_with(self._folder).push(chain.last, ref)
        return Shipment(
            url=without_credentials(self.remote.url),
            ref=ref,
            return_ref=f"{refs_of(self.stream, 'back')}/{job}",
            key=chain.key,
            parcel=chain.last,
            base=chain.base,
            identity=chain.identity,
            start=start,
            work=work,
            carried_paths=carried,
            ignore_rules=tracker.ignore_rules,
            first_products=tracker.give_first_products(),
            contract_file=tracker.contract_file,
        )

    def fetch(self, shipment: Shipment, returned: Returned, earlier: Returned, folder: Path) -> None:
        """Its trees go to goald's store, and all else to `folder`. `earlier` is what the job sent back last."""
        assert returned.parcel
        git, store, work = self.git(folder), self.tracker.store, returned.work
        self._remote_with(folder).fetch(shipment.return_ref, earlier.parcel)
        parcels.unseal(git, shipment.key, returned.parcel, None, folder / "opened")
        parcels.unpack(store.git(), parcels.pack(git, work.trees, earlier.work.trees))
        store.keep(work.tree, work.tree)

    def remember_ignored(self, tree: str) -> None:
        """Later jobs in this workspace get these files. The owner's own ignored files are never among them."""
        self.tracker.store.keep(tree, tree)
        if self._folder.exists():  # A resident agent may leave after its goal has been cleared up.
            replace_file(self._ignored_file, tree.encode(), durable=True)

    def git(self, folder: Path) -> Git:
        """It reads the objects of goald's store, the project and the workspace, and writes only to `folder`."""
        return self.tracker.store.git(None, **self._variables(folder))

    def _remote_with(self, folder: Path) -> GitRemote:
        """git runs in the owner's repository, for its credentials."""
        return replace(self.remote, variables=self._variables(folder))

    def _variables(self, folder: Path) -> dict[str, str]:
        (folder / "objects").mkdir(mode=0o700, parents=True, exist_ok=True)
        theirs = (common_dir_of(git_dir_of(place)) for place in (self.project, self.tracker.workspace))
        lent = (git_dir / "objects" for git_dir in (self.tracker.store.git_dir, *theirs))
        return {"GIT_OBJECT_DIRECTORY": str(folder / "objects"), **alternates(*lent)}

    @contextlib.contextmanager
    def _chain(self, head: str | None) -> Iterator[_Chain]:
        """The agents of a wave take turns at it."""
        remote, file = self._remote_with(self._folder), self._folder / "chain"
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if file.exists():
                chain = msgspec.json.decode(file.read_bytes(), type=_Chain)
            else:
                chain = _Chain(parcels.new_key(), head and remote.newest_published(head), remote.git.identity())
            yield chain
            replace_file(file, msgspec.json.encode(chain), durable=True)
