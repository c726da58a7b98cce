"""A goal's branch holds the work that was proved, in repositories as people have them. Agents are scripted."""

from pathlib import Path

import pytest

from tests.support.host import wait_for
from tests.support.repos import git, make_repo, write_files
from tests.waves.support import Crew, agent, wave_text

FIX = "echo fixed >value.txt"
USES_ITS_TOOL = "grep -q fixed value.txt && tool"


def files_on(project, branch="goal/g"):
    return git(project, "ls-tree", "-r", "--name-only", branch).split()


@pytest.fixture
def linked(host):
    """A linked work tree, with its own tool on the PATH."""
    project = host.repo({"value.txt": "broken\n", "bin/tool": "#!/bin/sh\nexit 0\n"})
    git(project, "worktree", "add", "-q", folder := host.root / "linked")
    host.env["PATH"] = f"{folder}/bin:{host.env['PATH']}"
    return folder


def test_from_a_linked_work_tree_the_checks_run_the_clones_code(host, linked):
    (linked / "local.txt").write_text("mine")
    flags = ("--worktree", "--rounds", 1, "--setup", 'grep -q mine "$GOALD_PROJECT/local.txt"')
    status = host.run(f"{FIX}; sed -i s/0/1/ bin/tool", *flags, until=USES_ITS_TOOL, cwd=linked, expect=20)
    assert (status["reason"], status["criteria"][0]["status"]) == ("budget", "fail")


@pytest.mark.slow
def test_so_do_a_waves(host, linked):
    crew = Crew(
        host, wave_text(agent("A1", "value.txt", "bin/"), checks=[USES_ITS_TOOL]), A1=f"{FIX}; put bin/tool false"
    )
    assert crew.run("--rounds", 1, cwd=linked, expect=20)["criteria"][0]["status"] == "fail"


def test_the_owners_own_filters_apply_once_and_no_plain_text_is_exported(host):
    project = host.repo({"value.txt": "broken\n", ".gitattributes": "*.enc filter=sealed\n"})
    git(project, "config", "filter.sealed.clean", "base64")
    git(project, "config", "filter.sealed.smudge", "base64 -d")
    write_files(project, {"notes.enc": "secret\n"})
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Notes")
    host.run("echo more >>notes.enc", "--worktree", until="grep -qx secret notes.enc && grep -q more notes.enc")
    assert git(project, "cat-file", "--filters", "goal/g:notes.enc") == "secret\nmore"
    host.run(FIX, goal_id="here")
    assert git(project, "for-each-ref", "refs/goald") == ""


@pytest.mark.slow
def test_a_sparse_partial_clone_keeps_the_files_that_it_never_fetched(host):
    origin = make_repo(host.root / "origin", {"value.txt": "broken\n", "near/a": "a", "far/b": "b"})
    git(origin, "config", "uploadpack.allowFilter", "true")
    git(host.root, "clone", "-q", "--filter=blob:none", "--sparse", origin.as_uri(), host.project)
    git(host.project, "sparse-checkout", "set", "near")
    host.run(f"test -f near/a && {FIX}", "--worktree")
    assert files_on(host.project) == ["far/b", "near/a", "value.txt"]


@pytest.mark.parametrize(
    ("work", "on_branch", "saved"),
    [
        ("echo .env >>.gitignore; echo KEY=1 >.env", [], [".env"]),
        ("mkdir dist; echo 1 >dist/a; : >.gitignore", ["dist/a"], []),
        ("mkdir dist; echo 1 | tee dist/a >dist/b; git add -f dist/a; git commit -qm A", ["dist/a"], ["dist/b"]),
    ],
)
@pytest.mark.slow
def test_the_branch_follows_the_ignore_rules_that_the_work_leaves(host, work, on_branch, saved):
    project = host.repo({"value.txt": "broken\n", ".gitignore": "dist/\n"})
    host.run(f"{work}; {FIX}", "--worktree", until="date >last-run.txt; grep -q fixed value.txt")
    assert files_on(project) == [".gitignore", *on_branch, "value.txt"]
    [folder] = host.home.glob("results/*/ignored-files")
    assert {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} == {"last-run.txt", *saved}


@pytest.mark.slow
def test_a_folder_that_became_a_link_and_a_new_execute_bit_reach_the_branch(host):
    project = host.repo({"old/a": "a", "run": "true"})
    git(project, "config", "core.fileMode", "false")
    host.run("mv old new; ln -s new old; chmod +x run", "--worktree", until="test -L old && test -x run")
    listed = git(project, "ls-tree", "-r", "--format=%(objectmode) %(path)", "goal/g")
    assert listed.splitlines() == ["100644 new/a", "120000 old", "100755 run"]


@pytest.mark.slow
def test_trees_are_exported_to_the_repository_of_a_submodule_itself(host):
    project, library = host.repo(), make_repo(host.root / "library", {"value.txt": "broken\n"})
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "library")
    host.run(FIX, cwd=project / "library")
    assert git(project / "library", "show", "refs/goald/g/last:value.txt") == "fixed"
    assert git(project, "for-each-ref", "refs/goald") == ""


@pytest.mark.slow
def test_work_that_cannot_be_put_on_a_branch_says_how_to_get_it(host):
    project = host.repo()
    waits = f'touch "$SHARED/began"; until test -e "$SHARED/go"; do sleep 0.02; done; {FIX}'
    host.run(waits, "--worktree", "--detach")
    wait_for((host.shared / "began").exists)
    project.rename(host.root / "moved")
    (host.shared / "go").touch()
    [notice] = host.json("wait", "g")["notices"]
    assert "on no branch" in notice and "goalctl diff g | git apply" in notice
    assert Path(notice.rpartition(" ")[2], "value.txt").read_text() == "fixed\n"
    assert "+fixed" in host.ctl("diff", "g").stdout
