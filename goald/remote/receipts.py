"""What the daemon has received from one remote job. It is kept on disk, so that a restart repeats nothing."""

from pathlib import Path

import msgspec

from goald.daemon.reconciler import in_thread
from goald.files import remove_folder, replace_file
from goald.proof.site import listing
from goald.proof.store import Change
from goald.remote import arrivals
from goald.remote.messages import Returned, Shipment, Work
from goald.remote.mirror import Mirror
from goald.remote.trackers import SharedTracker
from goald.text import encodable


class Progress(msgspec.Struct):
    fetched: Returned
    taken: Work  # As last brought into the workspace.
    event: int = 0  # The last of the job's history that was acted on.
    left_out: list[str] = []
    commits_ref: str | None = None


class Receipts:
    def __init__(self, folder: Path, shipment: Shipment, mirror: Mirror) -> None:
        self._shipment, self._mirror = shipment, mirror
        self._file, self._fetched, self._left_out = folder / "progress", folder / "fetched", folder / "left-out"
        self.is_saved = self._file.exists()
        self.progress = Progress(Returned(shipment.work), shipment.work)
        if self.is_saved:
            self.progress = msgspec.msgpack.decode(self._file.read_bytes(), type=Progress)

    def save(self) -> None:
        replace_file(self._file, msgspec.msgpack.encode(self.progress), durable=True)

    async def take(self, returned: Returned) -> None:
        """Brings the job's work so far into the workspace."""
        if returned.work != self.progress.taken:
            await in_thread(lambda: self._take(returned), self._mirror.remote.impatient.set)

    @property
    def notices(self) -> list[str]:
        notices = []
        if paths := self.progress.left_out:
            notices.append(f"The owner's own {listing(paths)} stayed. The agent's versions are in {self._left_out}")
        if ref := self.progress.commits_ref:
            notices.append(f"The agent's commits did not fit onto the branch as it now is. They are at {ref}")
        return notices

    def clear_up(self) -> None:
        remove_folder(self._fetched)
        self._mirror.remote.remove(self._shipment.return_ref)

    def _take(self, returned: Returned) -> None:
        mirror, progress = self._mirror, self.progress
        if returned != progress.fetched:
            mirror.fetch(self._shipment, returned, progress.fetched, self._fetched)
            progress.fetched = returned
        tracker, before, work = mirror.tracker, progress.taken, returned.work
        left_out = arrivals.LeftOut()
        if work.ignored != before.ignored:
            left_out |= arrivals.bring_in_ignored(tracker, before.ignored, work.ignored)
            mirror.remember_ignored(work.ignored)
        left_out |= arrivals.bring_in(tracker, before.tree, work.tree)
        if work.carried != before.carried:
            tracker.take_carried(self._shipment.carried_paths, work.carried)
        if work.head and work.head != before.head:
            progress.commits_ref = arrivals.bring_in_commits(mirror, self._fetched, before.head, work.head)
        if left_out:
            self._left_out.mkdir(exist_ok=True)
            aside = SharedTracker(tracker.store, self._left_out, tracker.folder)
            aside.apply(Change(path, None, entry) for path, entry in left_out.items())
        progress.taken, progress.left_out = work, sorted({*progress.left_out, *map(encodable, left_out)})
        self.save()
