"""Sealed git objects, between two stores that share only a git remote."""

import os

import pytest

from goald.errors import GoaldError
from goald.proof.git import Git
from goald.remote.transit import GitRemote
from tests.support.repos import git, make_repo

parcels = pytest.importorskip("goald.remote.parcels")


def test_a_chain_in_many_pieces_opens_only_with_its_key(tmp_path, monkeypatch):
    monkeypatch.setattr(parcels, "PIECE_BYTES", 4000)
    sender = make_repo(tmp_path / "sender", {f"{number}.txt": f"{number}\n" for number in range(120)})
    ours, key, first = Git(sender / ".git"), parcels.new_key(), git(sender, "rev-parse", "HEAD")
    (sender / "0.txt").write_text("changed\n")
    git(sender, "commit", "-am", "Second")
    second = git(sender, "rev-parse", "HEAD")
    parcel = parcels.seal(ours, key, [second], [first], parcels.seal(ours, key, [first], [], None))
    git(tmp_path, "init", "--bare", "receiver")
    git(sender, "push", "../receiver", f"{parcel}:refs/goald/a")
    theirs = Git(tmp_path / "receiver")

    with pytest.raises(GoaldError, match="not sealed with this"):
        parcels.unseal(theirs, parcels.new_key(), parcel, None, tmp_path / "opened")
    parcels.unseal(theirs, key, parcel, None, tmp_path / "opened")

    assert theirs("show", f"{second}:0.txt", f"{second}:119.txt", f"{first}:0.txt") == b"changed\n119\n0\n"


def test_only_commits_that_the_remote_has_count_as_published(tmp_path):
    project = make_repo(tmp_path / "project", {"a": ""})
    git(tmp_path, "init", "--bare", "--initial-branch=main", "origin")
    remote = GitRemote(str(tmp_path / "origin"), project, os.environ)
    pushed = git(project, "rev-parse", "HEAD")
    assert remote.newest_published(pushed) is None

    git(project, "push", "../origin", "HEAD:main")
    git(tmp_path, "clone", "origin", "colleague")
    for folder in (project, tmp_path / "colleague"):
        git(folder, "commit", "--allow-empty", "-m", folder.name)
    git(tmp_path / "colleague", "push")

    assert remote.newest_published(git(project, "rev-parse", "HEAD")) == pushed
