"""A worker's changes reach the owner's files, and nothing of the owner's is lost to them."""

import os
import shutil

import pytest

from goald.proof.store import EMPTY_TREE, Store
from goald.remote import ignored_files
from goald.remote.arrivals import bring_in, bring_in_ignored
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
        assert bring_in(owner, owner.start, worker.snapshot()) == {}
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

    left_out = bring_in(owner, owner.start, worker.snapshot())

    assert sorted(left_out) == ["gone", "keep.txt", "new.txt", "out/x", "tool.sh"]
    assert {path: (owner.workspace / path).read_text() for path in owners} == owners
    assert not (owner.workspace / "keep.txt").exists()
    assert (owner.workspace / "out").is_symlink()
    assert list(elsewhere.iterdir()) == []


def collected(worker, earlier=EMPTY_TREE, with_packages=True):
    worker.snapshot()
    return ignored_files.collect(worker, earlier, 0, (), with_packages=with_packages)


def test_ignored_files_follow_the_agent_but_never_replace_the_owners(sides):
    owner, worker = sides
    write_files(owner.workspace, {"mine.log": "owner\n"})
    names = ("mine.log", "kept.log", "gone.log")
    write_files(worker.workspace, dict.fromkeys((*names, "__pycache__/a.pyc", ".venv/pyvenv.cfg"), "first\n"))
    make_repo(worker.workspace / "node_modules/a", {"index.js": "a clone\n"})
    os.mkfifo(worker.workspace / "pipe.log")
    (worker.workspace / "node_modules/link \udcff").symlink_to("/nowhere")
    first, _ = collected(worker)
    assert sorted(worker.store.paths(first)) == sorted((*names, "node_modules/a/index.js", "node_modules/link \udcff"))
    assert "node_modules/a/index.js" not in worker.store.paths(collected(worker, with_packages=False)[0])
    assert list(bring_in_ignored(owner, EMPTY_TREE, first)) == ["mine.log"]

    write_files(worker.workspace, {"kept.log": "second\n"})
    for name in ("gone.log", "mine.log"):
        (worker.workspace / name).unlink()
    assert bring_in_ignored(owner, first, collected(worker, first)[0]) == {}

    arrived = {file.name: file.read_text() for file in owner.workspace.glob("*.log")}
    assert arrived == {"mine.log": "owner\n", "kept.log": "second\n"}
    assert not (owner.workspace / "node_modules").exists()


def test_a_folder_of_too_many_ignored_files_stays_whole_and_is_named(sides, monkeypatch):
    monkeypatch.setattr(ignored_files, "FILES_MAX", 2)
    _, worker = sides
    write_files(worker.workspace, dict.fromkeys(("small.log", "many/a.log", "many/b.log"), "x"))

    tree, [notice] = collected(worker)

    assert worker.store.paths(tree) == ["small.log"]
    assert "in many stayed on the worker" in notice
