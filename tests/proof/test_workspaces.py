"""What goes into a workspace and what comes out of it, through goalctl. Every agent here is a shell script."""

import os
import random
from pathlib import Path

import pytest

from tests.support.host import needs_sandbox, wait_for
from tests.support.repos import git, make_repo, write_files

FIX = "echo fixed >value.txt"


def commit_by_hand(project, files):
    git(project, "switch", "-q", "goal/g")
    write_files(project, files)
    git(project, "add", "-f", *files)
    git(project, "commit", "-qm", "By hand")
    return git(project, "rev-parse", "HEAD")


@needs_sandbox
@pytest.mark.parametrize("who", ["agent", "check"])
def test_no_job_leaves_settings_that_an_agent_cli_would_obey(host, who):
    project = host.repo({"value.txt": "broken\n", ".claude/settings.json": "{}", "ours/opencode.json": "{}"})
    (project / "opencode.json").symlink_to("ours/opencode.json")
    plant = "mkdir -p .opencode/plugin; for f in .mcp.json .opencode/plugin/a.js .claude/settings.json opencode.json; "
    plant += "do echo planted >$f; done; rm opencode.json; echo planted >opencode.json"
    if who == "agent":
        host.run(f"{plant}; mkdir .codex; {FIX}")
    else:
        host.run(FIX, until=f"grep -q fixed value.txt && {{ {plant}; }}")
    assert set(os.listdir(project)) == {".git", ".claude", "opencode.json", "ours", "value.txt"}
    assert {(project / name).read_text() for name in (".claude/settings.json", "opencode.json")} == {"{}"}
    assert "would obey the new .mcp.json" in str(host.events())
    assert next((host.home / "jobs").rglob(".mcp.json.set-aside-*")).read_text() == "planted\n"


def test_side_branches_and_stashes_outlive_the_clone(host):
    project = host.repo()
    git(project, "tag", "-am", "The owner's", "v1")
    agent = "for n in 1 2; do echo idea $n >value.txt; git stash -q; done; git switch -qc try/other; "
    agent += f"echo idea 3 >value.txt; git commit -qam Other; git switch -q -; {FIX}; "
    agent += "git commit -qam Fix; git branch copy"
    status = host.run(agent, "--worktree")
    refs = git(project, "for-each-ref", "--format=%(refname)", "refs/goald/g/side").split()
    assert sorted(git(project, "show", f"{ref}:value.txt") for ref in refs) == ["idea 1", "idea 2", "idea 3"]
    assert all(ref in status["notices"][0] for ref in refs) and not list((host.home / "workspaces").iterdir())
    assert git(project, "stash", "list") == ""


def test_a_fix_that_the_owner_commits_on_the_branch_joins_the_work(host):
    project = host.repo({"value.txt": "broken\n", ".gitignore": "*.cfg\n"})
    agent = "echo $GOALD_ROUND >>notes.txt; git add -A; git commit -qm Notes; touch x"
    host.run(agent, "--worktree", "--rounds", "1", expect=20)
    by_hand = commit_by_hand(project, {"value.txt": "fixed\n", "forced.cfg": "on\n"})
    git(project, "switch", "-q", "main")
    host.ctl("resume", "g", "--rounds", "1")
    assert host.json("wait", "g")["branch"] == "goal/g"
    assert by_hand in git(project, "rev-list", "goal/g")
    assert git(project, "show", "goal/g:value.txt", "goal/g:forced.cfg").split() == ["fixed", "on"]


@pytest.mark.slow
def test_a_commit_of_the_owners_that_cannot_join_the_work_stays_and_is_named(host):
    project = host.repo()
    agent = f'[ $GOALD_ROUND = 1 ] || {{ touch "$SHARED/on"; until [ -e "$SHARED/go" ]; do sleep 0.02; done; {FIX}; }}'
    host.run(f"touch notes; {agent}", "--worktree", "--rounds", "1", expect=20)
    host.ctl("resume", "g", "--rounds", "1")
    wait_for((host.shared / "on").exists)
    by_hand = commit_by_hand(project, {"value.txt": "otherwise\n"})
    (host.shared / "go").touch()
    status = host.json("wait", "g")
    assert (status["branch"], git(project, "rev-parse", "goal/g")) == ("goal/g-2", by_hand)
    assert "goal/g has commits of yours that are not in this work" in status["notices"][0]


@pytest.mark.slow
def test_a_clone_has_the_submodules_and_work_in_one_is_committed_there(host):
    project, local = host.repo(), ("-c", "protocol.file.allow=always", "submodule", "-q")
    library = make_repo(host.root / "library", {"value.txt": "broken\n", "other.txt": ""})
    git(library, *local, "add", make_repo(host.root / "inner", {"data": "x"}), "inner")
    git(library, "commit", "-qm", "Add inner")
    git(project, *local, "add", library, "deps/lib")
    git(project, *local, "update", "--init", "--recursive")
    git(project, "commit", "-qm", "Add lib")
    library.rename(host.root / "offline")
    host.run(f"cd deps/lib; {FIX}", "--worktree", until="cd deps/lib && test -s inner/data && grep -q fixed value.txt")
    commit = git(project, "rev-parse", "goal/g:deps/lib")
    assert git(project / "deps/lib", "diff", "--name-only", "HEAD", commit) == "value.txt"
    assert commit in git(project / "deps/lib", "for-each-ref", "refs/goald")
    assert git(project, "status", "--porcelain") == ""


def test_a_repository_with_sha_256_gets_its_export(host):
    write_files(host.project, {"value.txt": "broken\n"})
    for command in ("init -q --object-format=sha256", "add -A", "commit -qm Start"):
        git(host.project, *command.split())
    assert not host.run(FIX).get("notices")
    assert git(host.project, "show", "refs/goald/g/start:value.txt", "refs/goald/g/last:value.txt") == "broken\nfixed"
    assert git(host.project, "rev-parse", "refs/goald/g/start^") == git(host.project, "rev-parse", "HEAD")


@pytest.mark.slow
def test_ship_is_not_run_again_after_a_crash(host):
    """gh is scripted; the push is real."""
    git(host.root, "init", "-q", "--bare", "origin.git")
    git(host.repo(), "remote", "add", "origin", str(host.root / "origin.git"))
    write_files(host.root, {"fake/gh": "#!/bin/sh\necho https://pr.invalid/1\n"})
    ship = 'echo once >>"$SHARED/shipped"; until [ -e "$SHARED/go" ]; do sleep 0.02; done'
    host.run(FIX, "--ship", ship, "--detach", env={"PATH": f"{host.root}/fake:{host.env['PATH']}"})
    wait_for((host.shared / "shipped").exists)
    host.kill_daemon()
    (host.shared / "go").touch()
    status = host.json("wait", "g")
    assert (host.shared / "shipped").read_text() == "once\n"
    assert "has not run it again" in status["notices"][0] and status["pull_request"]


@pytest.mark.slow
def test_the_store_grows_by_what_changed_and_loses_nothing(host):
    project = host.repo({"value.txt": random.Random(1).randbytes(1 << 20).hex() + "\n", ".gitignore": ".env\n"})
    write_files(project, {".env": "kept under no ref\n"})
    host.run("echo $GOALD_ROUND >>value.txt", "--rounds", "3", expect=20)
    (store,) = (host.home / "stores").iterdir()
    objects = git(store, "cat-file", "--batch-all-objects", "--batch-check")
    host.kill_daemon()
    diff = host.ctl("diff", "g").stdout
    wait_for(lambda: not list(store.glob("refs/kept/*")), "the sweep at the daemon's start")
    assert sum(map(os.path.getsize, filter(Path.is_file, store.rglob("*")))) < 2 << 20
    assert git(store, "cat-file", "--batch-all-objects", "--batch-check") == objects
    assert host.ctl("diff", "g").stdout == diff and diff.endswith("+3\n")
