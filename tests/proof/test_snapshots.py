import os
import shutil
import subprocess
import threading

import pytest

from goald.errors import GoaldError
from goald.proof.store import Store
from goald.proof.tracker import Tracker
from tests.proof.bench import obstacles
from tests.support.host import wait_for
from tests.support.repos import git, make_repo, write_files

FILES = {"a.txt": "one\n", "src/b.txt": "two\n", ".gitignore": "*.log\n"}


def changed(b, start):
    return {change.path: change.verb for change in b.store.changes(start, b.tracker.snapshot())}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("git mv a.txt c.txt; git commit -qm x", {"a.txt": "deleted", "c.txt": "added"}),
        ("echo x > 'é \"q\".txt'", {'é "q".txt': "added"}),
        ("echo x > \"$(printf 'bad\\377\\nname')\"", {os.fsdecode(b"bad\xff\nname"): "added"}),
        ("git update-index --assume-unchanged a.txt; echo x > a.txt", {"a.txt": "changed"}),
        ("echo c.txt >> .git/info/exclude; echo x > c.txt", {"c.txt": "added"}),
        ("echo '*' > src/.gitignore; echo x > src/c", {"src/.gitignore": "added", "src/c": "added"}),
        ("echo '* text' > .gitattributes; printf 'one\\r\\n' > a.txt", {".gitattributes": "added", "a.txt": "changed"}),
        ("chmod +x a.txt", {"a.txt": "changed"}),
        ("mv src d; ln -s d src", {"src": "added", "src/b.txt": "deleted", "d/b.txt": "added"}),
        ("rm a.txt; mkdir a.txt; echo x > a.txt/c", {"a.txt": "deleted", "a.txt/c": "added"}),
        ("rm a.txt; mkfifo a.txt", {"a.txt": "deleted"}),
        ("git init -q inner; echo x > inner/c", {"inner/c": "added"}),
        ("git init -q src; echo x > src/b.txt", {"src/b.txt": "changed"}),
        (
            "rm a.txt; git init -q a.txt; cd a.txt; echo x > c; git add c; git commit -qm x",
            {"a.txt": "deleted", "a.txt/c": "added"},
        ),
    ],
)
def test_a_change_is_seen_however_it_was_made(bench, script, expected):
    """Renamed, non-ASCII, assume-unchanged and newly ignored files all count as changed."""
    b = bench(FILES)
    start = b.tracker.begin()
    b.sh(script)
    assert changed(b, start) == expected


def test_only_content_makes_a_new_tree(bench):
    """Touching a file, committing or filling a cache is no progress."""
    b = bench(FILES)
    b.sh("echo x > untracked")
    start = b.tracker.begin()
    b.sh("touch untracked a.txt x.log; git add -A; git commit -qm x; mkdir __pycache__; touch __pycache__/a.pyc")
    b.store.export(b.root / ".git", {"refs/goald/g/start": start}, None)
    assert b.tracker.snapshot() == start == b.tracker.begin()


def test_the_start_has_what_git_would_track(bench, monkeypatch, tmp_path):
    b = bench(FILES | {"src/.gitignore": "/out\ntmp/\n!keep.log\n", "x[1]/.gitignore": "no\n"})
    write_files(tmp_path / "home", {".gitconfig": "[core]\nexcludesFile = ~/ignore\n", "ignore": ".secret\n"})
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    ignored = ["x.log", "src/out", "src/deep/tmp/a", "x[1]/no", ".secret", "env/a"]
    kept = ["out", "src/deep/out", "src/keep.log", "tmp/a", "forced.log"]
    write_files(b.root, dict.fromkeys(ignored + kept, "x") | {"env/.gitignore": "*\n"})
    git(b.root, "add", "-f", "forced.log")
    paths = set(b.store.paths(b.tracker.begin()))
    assert paths >= set(kept)
    assert paths.isdisjoint(ignored)


def test_submodules_linked_worktrees_and_repositories_with_no_commit(tmp_path):
    main = make_repo(tmp_path / "main", FILES)
    git(main, "worktree", "add", "-q", tmp_path / "linked")
    git(main, "-c", "protocol.file.allow=always", "submodule", "add", "-q", make_repo(tmp_path / "lib", FILES), "lib")
    write_files(main, {"lib/x.log": "ignored"})
    write_files(tmp_path / "new", {"a.txt": "one\n"})
    git(tmp_path / "new", "init", "-q")
    store = Store(tmp_path / "store")
    paths = {
        name: store.paths(Tracker(store, tmp_path / name, tmp_path / f"t-{name}").begin())
        for name in ("main", "linked", "new")
    }
    assert set(paths["main"]) == {*FILES, ".gitmodules", *(f"lib/{name}" for name in FILES)}
    assert set(paths["linked"]) == set(FILES)
    assert paths["new"] == ["a.txt"]


def test_nothing_that_the_repository_configures_is_run(bench, tmp_path):
    b = bench(FILES | {".gitattributes": "* filter=spy diff=spy\n"})
    spy = f"#!/bin/sh\ntouch {tmp_path}/ran\n"
    write_files(b.root / ".git", {"hooks/reference-transaction": spy, "hooks/post-index-change": spy, "spy": spy})
    head = git(b.root, "rev-parse", "HEAD")
    for key in ("core.fsmonitor", "filter.spy.clean", "diff.spy.textconv", "gpg.program"):
        git(b.root, "config", key, b.root / ".git/spy")
    git(b.root, "config", "commit.gpgSign", "true")
    start = b.tracker.begin()
    write_files(b.root, {"a.txt": "new\n"})
    tree = b.tracker.snapshot()
    b.store.diff(start, tree, bytes_max=1000)
    b.store.export(b.root / ".git", {"refs/goald/g/last": tree}, head)
    assert not (tmp_path / "ran").exists()
    assert git(b.root, "rev-parse", "refs/goald/g/last^{tree}", "refs/goald/g/last^").split() == [tree, head]
    assert git(b.root, "cat-file", "blob", "refs/goald/g/last:a.txt") == "new"


def test_the_diff_applies_and_kept_trees_survive_gc(bench):
    b = bench(FILES)
    start = b.tracker.begin()
    b.sh("printf 'one\\nmore\\n' > a.txt; printf '\\0\\1' > blob; rm src/b.txt")
    tree = b.tracker.snapshot()
    for name, kept in (("goal/../start", start), ("goal/last.lock", tree)):
        b.store.keep(name, kept)
    git(b.store.git_dir, "gc", "-q", "--prune=now")
    assert b.store.diffstat(start, tree) == (3, 1, 1)
    assert len(b.store.diff(start, tree, bytes_max=10)) == 10
    b.sh("git checkout -q .; rm blob")
    subprocess.run(["git", "apply"], cwd=b.root, input=b.store.diff(start, tree, bytes_max=1 << 20), check=True)
    assert b.tracker.snapshot() == tree


def test_a_lost_store_is_made_again_and_proves_nothing(bench):
    b = bench(FILES)
    b.start("test -f done")
    shutil.rmtree(b.store.git_dir)
    b.sh("touch done")
    assert b.store.read(b.tracker.snapshot(), "a.txt") == b"one\n"
    with pytest.raises(GoaldError, match="start snapshot"):
        b.verify()


def test_a_crash_in_mid_snapshot_is_recovered(bench):
    b = bench(FILES)
    start = b.tracker.begin()
    write_files(b.tracker.folder, {"updating": "", "index.lock": "", "index": "torn"})
    b.sh("echo x > a.txt")
    assert changed(b, start) == {"a.txt": "changed"}


def test_what_checks_write_is_no_change(bench):
    b = bench(FILES | {"tracked-report.txt": "old\n"})
    check = "date +%N | tee report.txt tracked-report.txt; mkdir -p gen; date +%N > gen/made.py; grep -q two a.txt"
    start = b.start(check).tree
    assert b.verify().tree == start == b.tracker.snapshot()
    verdict = b.verify(f"echo two > a.txt; {check}; git checkout tracked-report.txt")
    assert obstacles(verdict) == set()
    assert changed(b, start) == {"a.txt": "changed"}


def test_work_cannot_hide_behind_a_by_product(bench):
    b = bench(FILES | {"make.sh": ""})
    start = b.start("test -e settings.py || echo 1 > settings.py; sh make.sh | grep -q x").tree
    b.verify("echo 2 > settings.py; echo 'echo hook > conftest.py' > make.sh")
    assert set(changed(b, start)) == {"settings.py", "make.sh", "conftest.py"}


def test_a_tree_that_moves_voids_the_verification(bench):
    b = bench({"app.py": ""})
    b.start("test -f go && date +%N >> app.py")
    verdict = b.verify("touch go")
    assert verdict.void
    assert verdict.findings[0].paths == ("app.py",)


def test_a_snapshot_during_a_check_does_not_take_its_output(bench, tmp_path):
    b = bench(FILES)
    b.start("test -f go && echo x > output && until test -f ../gate; do sleep 0.01; done")
    b.sh("touch go")
    before, verdicts = b.tracker.snapshot(), []
    checking = threading.Thread(target=lambda: verdicts.append(b.verify()))
    checking.start()
    wait_for((b.root / "output").exists)
    during = b.tracker.snapshot()
    (tmp_path / "gate").touch()
    checking.join()
    assert during == before
    assert (verdicts[0].tree, verdicts[0].void) == (before, False)


def test_a_write_that_keeps_size_and_time_is_found_by_reading_recent_files(bench):
    b = bench(FILES)
    b.tracker.begin()
    for text in ("six\n", "ten\n", "two\n"):  # git sees one only if a new second has just begun.
        (b.root / "a.txt").write_text(text)
        os.utime(b.root / "a.txt", (1, 1))
        assert b.store.read(b.tracker.rehash(), "a.txt") == text.encode()


def test_a_large_project_is_packed_once(bench):
    b = bench({f"src/{number}.txt": str(number) for number in range(600)})
    start = b.tracker.begin()
    packs = set(b.store.git_dir.glob("objects/pack/*.pack"))
    assert Tracker(b.store, b.root, b.state / "next").begin() == start == git(b.root, "rev-parse", "HEAD^{tree}")
    assert set(b.store.git_dir.glob("objects/pack/*.pack")) == packs
    assert "in-pack: 590" in git(b.store.git_dir, "count-objects", "-v")  # All but the files of one byte.
