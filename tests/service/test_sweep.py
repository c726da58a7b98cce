"""Retention, and what a crash leaves behind. Agents are scripted."""

import os

import pytest

from tests.support.contracts import command, write_contract
from tests.support.host import wait_for
from tests.support.repos import git, write_files

FIX = "echo fixed > value.txt"


def names(folder):
    return {path.name for path in folder.glob("*")}


@pytest.mark.slow
def test_old_output_goes_but_events_and_unfinished_work_stay(host):
    host.repo()
    done = host.run(FIX, "--worktree")["stream"]
    stopped = host.run("true", "--rounds", 1, goal_id="stopped", expect=20)["stream"]
    events = host.events()
    assert (host.home / "jobs" / done / "attempt-1/stdout").exists()
    host.kill_daemon()
    write_files(host.home, {f"private/{done}/env.json": "{}", f"workspaces/{done}/value.txt": "fixed\n"})
    host.ctl("daemon", "start")
    wait_for(lambda: not names(host.home / "workspaces"))
    assert names(host.home / "private") == {stopped}
    assert names(host.home / "jobs") == {done, stopped}

    host.kill_daemon()
    host.settings('output_retention = "1s"')
    host.ctl("daemon", "start")
    wait_for(lambda: names(host.home / "jobs") == {stopped})
    assert host.events() == events
    assert "+fixed" in host.ctl("diff", "g").stdout
    assert git(host.project, "show", "goal/g:value.txt") == "fixed"


def test_work_that_is_on_no_record_loses_only_its_environment(host):
    kept = {"workspaces/lost.0000abcd/work.txt": "hours", "jobs/lost.0000abcd/attempt-1/stdout": ""}
    kept |= {"workspaces/copied.0000abcd/work.txt": "hours", "workspaces/mine/notes.txt": "mine"}
    left = {f"private/{name}.0000abcd/env.json": "{}" for name in ("lost", "copied", "unstarted", "dry")}
    left |= {"workspaces/dry.0000abcd/a": "", "jobs/dry.0000abcd/tracker/index": ""}
    write_files(host.home, kept | left)
    host.ctl("daemon", "start")
    wait_for(lambda: not any((host.home / name).exists() for name in left))
    assert all((host.home / name).exists() for name in kept)


@pytest.mark.slow
def test_a_dry_run_is_spared_until_its_daemon_has_died(host):
    host.repo()
    host.settings('output_retention = "1s"')
    contract = write_contract(host.root, [command("C1", "false")])
    setup = ("--setup", "touch $SHARED/began; sleep 600", "--writable", host.shared)
    dry_run = host.spawn("batch", "run", contract, "--dry-run", "--agent-cmd", "true", *setup)
    wait_for((host.shared / "began").exists)
    for _ in range(2):  # A whole sweep lies between these two.
        write_files(host.home, {"jobs/bait.0000abcd/attempt-1/stdout": ""})
        os.utime(host.home / "jobs/bait.0000abcd", (0, 0))
        wait_for(lambda: not (host.home / "jobs/bait.0000abcd").exists())
    assert [len(names(host.home / folder)) for folder in ("private", "workspaces", "jobs")] == [1, 1, 1]
    dry_run.kill()
    host.kill_daemon()
    host.ctl("daemon", "start")
    wait_for(lambda: not any(names(host.home / folder) for folder in ("private", "workspaces", "jobs")))


@pytest.mark.slow
def test_a_workspace_whose_work_reached_no_branch_stays(host):
    host.repo()
    host.settings('output_retention = "1s"')
    agent = f"{FIX}; touch $SHARED/began; while [ ! -e $SHARED/go ]; do sleep 0.05; done"
    stream = host.run(agent, "--worktree", "--detach")["stream"]
    wait_for((host.shared / "began").exists)
    git(host.project, "branch", "goal")  # Which leaves no room for goal/g.
    (host.shared / "go").touch()
    assert host.json("wait", "g")["branch"] is None
    wait_for(lambda: not names(host.home / "jobs"))
    assert (host.home / "workspaces" / stream / "value.txt").read_text() == "fixed\n"
    assert stream in host.ctl("doctor").stdout
