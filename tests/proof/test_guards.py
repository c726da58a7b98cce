import os
import subprocess
import sys

import pytest

from goald.domain.contract import FileCheck
from goald.execution.sandbox import Sandbox
from goald.proof import git_folders, guards, sources
from goald.proof.reach import words_of
from tests.proof.bench import IDENTITY, bwrap_for, contract_of
from tests.support.repos import git, make_repo, write_files

FILES = {"tests/a.py": "", "tests/unit/b.py": "", "src/c.py": ""}


def bound(b):
    return {str(path.relative_to(b.root)) for path in guards.readonly_paths(b.tracker, b.contract, b.first.tree)}


def test_a_protected_folder_is_one_bind(bench):
    b = bench(FILES)
    b.start("false", protect=("tests/**", "gone"))
    assert bound(b) == {"tests"}


def test_binds_leave_room_for_a_file_to_create_and_for_putting_one_back(bench):
    """A protect glob must not block the test that the work is to write."""
    b = bench(FILES)
    b.start(FileCheck("tests/new.py"), protect=("tests",))
    assert bound(b) == {"tests/a.py", "tests/unit"}
    b.sh("echo x > tests/a.py")
    assert bound(b) == {"tests/unit"}
    to_create = guards.paths_to_create(b.tracker, b.contract, b.first.tree)
    assert not guards.is_protected(b.contract, "tests/new.py", to_create)
    assert guards.is_protected(b.contract, "./src/../tests/a.py", to_create)


def test_hold_out_paths_leave_out_tools_and_the_repository(tmp_path):
    workspace = make_repo(tmp_path / "project", FILES)
    write_files(
        tmp_path, {"home/my cases/a": "", "home/run.sh": ". ./lib.sh\n", "home/lib.sh": "", "bin/tool": "#!/bin/sh"}
    )
    env = {"HOME": str(tmp_path / "home"), "PATH": f"{tmp_path}/bin"}
    command = f'cd {tmp_path} && {sys.executable} {tmp_path}/bin/tool "$HOME/my cases" src >/dev/null; /bin/sh ~/run.sh'
    found = guards.holdout_paths(contract_of(holdouts=(command,)), workspace, env)
    assert {str(path.relative_to(tmp_path / "home")) for path in found} == {"my cases", "run.sh", "lib.sh"}


def test_a_module_that_a_hold_out_imports_lazily_is_hidden_too(tmp_path):
    workspace = make_repo(tmp_path / "project", FILES)
    write_files(tmp_path, {"held/check.py": "lazy from answers import EXPECTED\n", "held/answers.py": ""})
    found = guards.holdout_paths(contract_of(holdouts=(f"python {tmp_path}/held/check.py",)), workspace, {})
    assert {path.name for path in found} == {"check.py", "answers.py"}


def test_a_lazy_import_is_no_assertion():
    assert not sources.asserts_something("lazy from numpy.testing import assert_allclose\n")


@pytest.fixture(params=["checkout", "linked worktree", "shared clone"])
def workspace(request, tmp_path):
    main = make_repo(tmp_path / "main", FILES)
    if request.param == "linked worktree":
        git(main, "worktree", "add", "-q", tmp_path / "work")
    elif request.param == "shared clone":
        git(tmp_path, "clone", "-q", "--shared", main, "work")
    return main if request.param == "checkout" else tmp_path / "work"


def test_an_agent_can_commit_and_cannot_configure_git(workspace, tmp_path):
    writable, readonly = git_folders.git_guards(workspace)
    sandbox = Sandbox(bwrap=bwrap_for("sandbox", tmp_path), writable=(workspace, *writable), readonly=readonly)
    env = {"PATH": os.environ["PATH"], **IDENTITY}

    def succeeds(script):
        return (
            subprocess.run(sandbox.wrap(["sh", "-c", script], workspace, env), env=env, capture_output=True).returncode
            == 0
        )

    assert succeeds("echo x > new; git add -A; git commit -qm work")
    assert git(workspace, "log", "-1", "--format=%s") == "work"
    assert not succeeds("git config core.fsmonitor evil")
    assert not succeeds('touch "$(git rev-parse --git-common-dir)/hooks/pre-commit"')
    assert not succeeds("mv .git moved")


def test_planted_pointers_are_undone(workspace):
    git_dir = git(workspace, "rev-parse", "--absolute-git-dir")
    before = git_folders.git_pointers(workspace)
    assert git_folders.restore_git_pointers(workspace, before) == []
    write_files(workspace, {f"{git_dir}/commondir": "/elsewhere\n"})
    (undone,) = git_folders.restore_git_pointers(workspace, before)
    assert "commondir" in undone
    assert git_folders.git_pointers(workspace) == before
    assert git(workspace, "status", "--short") == ""


def test_a_submodule_cannot_be_pointed_at_other_settings(tmp_path):
    main = make_repo(tmp_path / "main", FILES)
    git(main, "-c", "protocol.file.allow=always", "submodule", "add", "-q", make_repo(tmp_path / "lib", FILES), "lib")
    before = git_folders.git_pointers(main)
    write_files(main, {"lib/.git": "gitdir: ../planted\n", ".git/modules/lib/commondir": "../../../planted\n"})
    assert len(git_folders.restore_git_pointers(main, before)) == 2
    assert git(main / "lib", "rev-parse", "--git-common-dir") == str(main / ".git/modules/lib")


def test_any_blank_that_git_or_python_allows_before_a_line_hides_nothing(tmp_path):
    files = {".gitmodules": '[submodule "lib"]\n\rpath = lib\n'}
    workspace = make_repo(tmp_path / "project", files)
    write_files(workspace, {"lib/.git": "gitdir: ../.git/modules/lib\n"})
    assert str(workspace / "lib/.git") in git_folders.git_pointers(workspace)
    assert not sources.asserts_something("\ffrom numpy.testing import assert_allclose\n")


def test_a_file_of_blank_lines_is_read_in_one_pass(tmp_path):
    """Patterns that looked across lines for a line's start would take quadratic time over it."""
    blank = "\n" * 900_000
    workspace = make_repo(tmp_path / "project", {".gitmodules": blank})
    assert not sources.asserts_something(blank)
    assert words_of(f"{blank}make") == ["make"]
    assert all(content is None for content in git_folders.git_pointers(workspace).values())
