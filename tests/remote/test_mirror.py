"""A worker's changes reach the owner's files, and nothing of the owner's is lost to them."""

import shutil

import pytest

from goald.proof.store import Store
from goald.remote.mirror import bring_in
from goald.remote.trackers import SharedTracker
from tests.support.repos import make_repo, write_files

FILES = {".gitignore": "*.log\n", "keep.txt": "old\n", "gone/a.txt": "old\n", "tool.sh": "true\n"}


@pytest.fixture
def sides(tmp_path):
    """The owner's tracker and the worker's, on the same tree."""
    store = Store(tmp_path / "store")
    trackers = [SharedTracker(store, make_repo(tmp_path / name, FILES), tmp_path / f"{name}-state") for name in "ow"]
    assert trackers[0].begin() == trackers[1].begin()
    return trackers


def test_every_kind_of_change_arrives_and_a_repeat_is_harmless(sides):
    owner, worker = sides
    shutil.rmtree(worker.workspace / "gone")
    (worker.workspace / "keep.txt").unlink()
    write_files(worker.workspace, {"gone": "a file now\n", "keep.txt/in\nside \udcff": "a folder now\r\n"})
    (worker.workspace / "tool.sh").chmod(0o755)
    (worker.workspace / "link").symlink_to("/nowhere")

    for _ in range(2):
        assert bring_in(owner, owner.start, worker.snapshot()) == []
        assert owner.snapshot() == worker.snapshot()


def test_what_the_owner_changed_or_git_ignores_stays(sides, tmp_path):
    owner, worker = sides
    shutil.rmtree(worker.workspace / "gone")
    (worker.workspace / "tool.sh").unlink()
    write_files(worker.workspace, {"gone": "agent\n", "new.txt": "agent\n", "keep.txt": "agent\n", "out/x": "agent\n"})
    owners = {"gone/run.log": "owner\n", "new.txt": "owner\n", "tool.sh": "owner\n"}
    write_files(owner.workspace, owners)
    (owner.workspace / "keep.txt").unlink()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (owner.workspace / "out").symlink_to(elsewhere)

    assert bring_in(owner, owner.start, worker.snapshot()) == ["gone", "keep.txt", "new.txt", "out/x", "tool.sh"]

    assert {path: (owner.workspace / path).read_text() for path in owners} == owners
    assert not (owner.workspace / "keep.txt").exists()
    assert (owner.workspace / "out").is_symlink()
    assert list(elsewhere.iterdir()) == []
