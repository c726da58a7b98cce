"""Batches, through goalctl. Every agent here is a shell script."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.contracts import command, write_contract
from tests.support.host import wait_for
from tests.support.repos import git, write_files

MAKE_OWN_FILE = 'echo $GOALD_GOAL >>"$SHARED/order"; touch $GOALD_GOAL.txt'


def goals(host, *names, **keys):
    (folder := host.root / "goals").mkdir(exist_ok=True)
    for name in names:
        write_contract(folder, [command("C1", f"test -e {name}.txt")], id=name, **keys)
    return folder


def batch(host, source, agent, *options, **more):
    flags = ("--id", "night", "--agent-cmd", agent, "--writable", host.shared)
    return host.json("batch", "run", source, *flags, *options, **more)


def statuses(view):
    return {goal["id"]: (goal["status"], goal["reason"]) for goal in view["goals"]}


def files_on(project, branch):
    return git(project, "ls-tree", "-r", "--name-only", branch).split()


def test_each_goal_gets_a_branch_and_the_project_is_untouched(host):
    project = host.repo({"value.txt": "x\n", ".gitignore": "deps/\n"})
    folder = goals(host, "a", "b")
    (folder / "README.md").write_text("# Tonight's goals\n")
    agent = "test -e deps/lib && touch $GOALD_GOAL.txt && { [ $GOALD_GOAL = a ] || git add -A && git commit -qm Mine; }"
    view = batch(host, folder, agent, "--setup", "mkdir deps; touch deps/lib generated.txt")
    assert statuses(view) == {"a": ("done", None), "b": ("done", None)}
    assert files_on(project, "goal/a") == [".gitignore", "a.txt", "value.txt"]
    assert files_on(project, "goal/b") == [".gitignore", "b.txt", "value.txt"]
    assert "Mine" in git(project, "log", "--format=%s", "goal/b")
    assert (git(project, "status", "--porcelain"), git(project, "branch", "--show-current")) == ("", "main")
    assert not list((host.home / "workspaces").iterdir()) and not list((host.home / "private").iterdir())
    assert {event["stream"].partition(".")[0] for event in host.events("night")} == {"night", "a", "b"}


def test_priorities_and_dependencies_from_a_batch_file(host):
    project = host.repo()
    goals(host, "a", "b", "c", "d")
    listed = "[a.yaml, {file: d.yaml, depends_on: [a, b], priority: high}, b.yaml, {file: c.yaml, priority: High}]"
    (path := host.root / "goals/night.yaml").write_text(f"\ufeffconcurrency: 1\r\ngoals: {listed}\r\n")
    batch(host, path, MAKE_OWN_FILE)
    assert (host.shared / "order").read_text().split() == ["c", "a", "b", "d"]
    assert files_on(project, "goal/d") == ["a.txt", "b.txt", "d.txt", "value.txt"]


def test_a_stuck_goal_holds_up_only_what_depends_on_it_and_its_work_is_on_a_branch(host):
    project = host.repo()
    goals(host, "stuck", "after", "free")
    (path := host.root / "night.yaml").write_text(
        "goals: [goals/stuck.yaml, {file: goals/after.yaml, depends_on: stuck}, goals/free.yaml]"
    )
    agent = f"if [ $GOALD_GOAL = stuck ]; then touch partial.txt; else {MAKE_OWN_FILE}; fi"
    view = batch(host, path, agent, "-j", "1", expect=20)
    assert statuses(view) == {"stuck": ("needs-decision", "stalled"), "after": ("queued", None), "free": ("done", None)}
    assert "partial.txt" in files_on(project, "goal/stuck")
    host.ctl("cancel", "stuck")
    assert statuses(host.json("wait", "night", expect=40))["after"] == ("failed", "dependency")


def test_the_total_budget_stops_the_batch_and_resume_tops_it_up(host):
    host.repo()
    view = batch(host, goals(host, "a", "b", "c"), MAKE_OWN_FILE, "--total-rounds", "2", expect=20)
    assert sorted(statuses(view).values()) == [("done", None), ("done", None), ("needs-decision", "budget")]
    assert view["rounds"] == 2
    host.ctl("resume", "night", expect=3)
    assert "goalctl resume night" in host.ctl("decide").stdout
    [stopped] = (goal["id"] for goal in view["goals"] if goal["reason"])
    assert "resume night --rounds" in host.ctl("resume", stopped, "--rounds", "1", expect=3).stderr
    host.ctl("resume", "night", "--rounds", "1")
    assert host.json("wait", "night")["rounds"] == 3


@pytest.mark.slow
def test_the_stop_time_ends_running_rounds_and_starts_no_more(host):
    host.repo()
    agent = f'[ -e "$SHARED/go" ] || sleep 600; {MAKE_OWN_FILE}'
    view = batch(host, goals(host, "a", "b"), agent, "-j", "1", "--stop-at", "2s", expect=20)
    assert set(statuses(view).values()) == {("needs-decision", "budget")} and not host.keepers()
    (host.shared / "go").touch()
    host.ctl("resume", "night")
    host.ctl("wait", "night")


def test_pause_resume_and_cancel_reach_every_goal(host):
    host.repo()
    batch(host, goals(host, "a", "b", "c"), 'touch "$SHARED/$GOALD_GOAL"; sleep 600', "-j", "2", "--detach")
    wait_for(lambda: len(list(host.shared.iterdir())) == 2)
    assert set(statuses(host.json("pause", "night")).values()) == {("paused", None)} and not host.keepers()
    host.ctl("resume", "night")
    assert set(statuses(host.json("cancel", "night")).values()) == {("cancelled", None)} and not host.keepers()
    assert not (host.shared / "c").exists() and not list((host.home / "workspaces").iterdir())


def test_a_branch_of_the_owners_is_never_moved(host):
    project = host.repo()
    git(project, "branch", "goal/a")
    assert batch(host, goals(host, "a"), MAKE_OWN_FILE)["goals"][0]["branch"] == "goal/a-2"
    assert git(project, "rev-parse", "goal/a") == git(project, "rev-parse", "main")


def test_a_dry_run_tries_set_up_and_checks_and_records_nothing(host):
    host.repo()
    folder = goals(host, "a")
    assert batch(host, folder, MAKE_OWN_FILE, "--dry-run")["goals"][0]["criteria"] == [{"id": "C1", "status": "fail"}]
    assert (
        "no disk"
        in batch(host, folder, "true", "--dry-run", "--setup", "echo no disk; false", expect=2)["goals"][0]["problem"]
    )
    write_contract(folder, [command("C1", "no-such-tool")], id="b")
    assert [goal["ready"] for goal in batch(host, folder, "true", "--dry-run", expect=2)["goals"]] == [True, False]
    assert host.json("daemon", "status")["events"] == 0
    assert not list(host.shared.iterdir()) and not list((host.home / "workspaces").iterdir())


def test_mistakes_in_a_batch_start_nothing(host):
    host.repo()
    goals(host, "a", "b")
    mistakes = {
        "goals: [{file: goals/a.yaml, depends_on: bb}, goals/b.yaml]": "Did you mean b?",
        "goals: [{file: goals/a.yaml, depends_on: b}, {file: goals/b.yaml, depends_on: a}]": "depend on each other",
        "goals: [goals/a.yaml]\nconcurency: 2": "night.yaml:2",
        "goals: [goals/a.yaml, goals/a.yaml]": "Both",
        "goals: [goals/c.yaml]": "c.yaml",
        "goals: [goals]\nstop_at: teatime": "not a time",
        "goals: []": "1 to 500",
    }
    for text, expected in mistakes.items():
        (host.root / "night.yaml").write_text(text)
        error = batch(host, host.root / "night.yaml", "true", expect=2)["error"]
        assert expected in f"{error['message']} {error['hint']}"
    assert host.json("daemon", "status")["events"] == 0


@pytest.mark.parametrize("options", [(), ("--no-sandbox",)])
def test_checks_exercise_the_workspace_although_the_project_is_installed_as_editable(host, options):
    project = host.repo({"src/thing.py": "VALUE = 1\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", host.root / "venv"], check=True)
    next((host.root / "venv/lib").glob("*/site-packages")).joinpath("thing.pth").write_text(f"{project}/src\n")
    env, check = (
        {"PATH": f"{host.root}/venv/bin:{host.env['PATH']}"},
        "python -c 'import thing; assert thing.VALUE == 22'",
    )
    assert host.run("echo VALUE = 22 >src/thing.py", "--worktree", *options, until=check, env=env)["rounds"] == 1
    refused = host.run("true", "--worktree", until=f"grep 22 {project}/src/thing.py", goal_id="h", expect=2)
    assert refused["error"]["code"] == "absolute-check"


@pytest.mark.slow
def test_a_check_or_hold_out_that_reaches_the_checkout_by_another_name_is_refused(host):
    project = host.repo()
    (host.root / "user/app").symlink_to(project)
    for flag, check in [
        ("--until", "cd ~/app && grep -q broken value.txt"),
        ("--until", 'grep -q broken "${HOME}"/app/value.txt'),
        ("--holdout", f"cd {project} && true"),
    ]:
        assert host.run("true", "--worktree", flag, check, expect=2)["error"]["code"] == "absolute-check", check
    harmless = 'test -f "$PWD/value.txt" && test ! -e ~/app/untracked >/dev/null'
    host.run("echo fixed >value.txt", "--worktree", "--until", harmless, env={"PWD": str(project)})


def test_a_draft_pull_request_and_the_hand_off_are_opt_in(host):
    """gh is scripted; the push is real."""
    project = host.repo()
    git(host.root, "init", "-q", "--bare", "origin.git")
    git(project, "remote", "add", "origin", str(host.root / "origin.git"))
    write_files(
        host.root, {"fake/gh": '#!/bin/sh\n[ $2 = list ] || { echo "$@" >"$SHARED/gh"; echo https://pr.invalid/1; }\n'}
    )
    env = {"PATH": f"{host.root}/fake{os.pathsep}{host.env['PATH']}"}
    host.run("echo fixed >value.txt", "--worktree", env=env, goal_id="quiet")
    ship = 'echo $GOALD_BRANCH $GOALD_PR >"$SHARED/shipped"'
    assert host.run("echo fixed >value.txt", "--ship", ship, env=env)["pull_request"] == "https://pr.invalid/1"
    assert git(host.root / "origin.git", "branch").split() == ["goal/g"]
    assert "--draft --head=goal/g" in (host.shared / "gh").read_text()
    assert (host.shared / "shipped").read_text() == "goal/g https://pr.invalid/1\n"
    slip = "echo $API_KEY >key.txt; git add key.txt; git commit -qm Key; git rm -q key.txt; echo fixed >value.txt"
    held = host.run(slip, "--draft-pr", env=env | {"API_KEY": "sk-0123456789abcdef"}, goal_id="slip")
    assert "holds the value of $API_KEY" in held["notices"][0]
    assert git(host.root / "origin.git", "branch").split() == ["goal/g"]


def test_the_branch_has_what_a_check_rewrote_and_ignored_work_is_saved(host):
    project = host.repo({"value.txt": "broken\n", ".gitignore": "dist/\n"})
    check = "sed -i s/broken/fixed/ value.txt; grep -q built dist/a"
    status = host.run("mkdir -p dist; echo built >dist/a; touch note.txt", "--worktree", until=check)
    assert git(project, "show", "goal/g:value.txt") == "fixed"
    assert "rewrote value.txt" in status["notices"][0]
    assert Path(status["notices"][1].rpartition(" ")[2], "dist/a").read_text() == "built\n"
