"""The log is the only authority, and running work outlives the daemon."""

import shutil
import signal

import pytest

from tests.support.host import end_process, wait_for

HELD_FIX = 'echo x >>"$SHARED/runs"; until [ -e "$SHARED/go" ]; do sleep 0.02; done; echo fixed >value.txt'


def test_status_is_the_same_after_a_kill_and_after_deleting_all_but_the_log(host):
    project = host.repo()
    host.run("echo fixed >value.txt", goal_id="proved")
    host.run("true", until="false", goal_id="stalled", expect=20)
    host.ctl("start", "open", "--until", "test -e a", "--until", "false")
    (project / "a").touch()
    host.ctl("verify", "open", expect=10)

    def answers():
        return [host.json("status", *name) for name in ((), ("proved",), ("stalled",), ("open",))]

    before = answers()
    host.kill_daemon()
    assert answers() == before
    host.ctl("daemon", "stop")
    assert answers() == before
    host.kill_daemon()
    for path in host.home.iterdir():
        if path.name != "log":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert answers() == before


def test_ten_clients_at_once_yield_one_daemon_and_ten_events(host):
    host.repo()
    host.ctl("start", "a goal", "--id", "g", "--until", "false")
    host.kill_daemon()
    before = len(host.events())
    host.ctl("daemon", "stop")
    starts = (host.home / "daemon.log").read_text().count(" serves ")
    clients = [host.spawn("note", "g", "--type", "edit", f"note {number}") for number in range(10)]
    assert [client.communicate()[1] or client.returncode for client in clients] == [0] * 10
    assert sorted(event["text"] for event in host.events()[before:]) == [f"note {number}" for number in range(10)]
    assert (host.home / "daemon.log").read_text().count(" serves ") == starts + 1
    second = host.spawn(program="goald")
    assert "already serves" in second.communicate()[1] and second.returncode == 3


@pytest.mark.parametrize("stop", ["kill", "stop"])
def test_a_running_round_is_adopted_and_keeps_its_verbs(host, stop):
    host.repo()
    host.run(f"{HELD_FIX}; goalctl note g --type edit 'after the restart'", "--detach")
    wait_for((host.shared / "runs").exists)
    host.kill_daemon() if stop == "kill" else host.ctl("daemon", "stop")
    assert host.status()["round"] == 1
    (host.shared / "go").touch()
    assert host.json("wait", "g")["rounds"] == 1
    assert (host.shared / "runs").read_text() == "x\n"
    assert host.events("g", "note.added")[0]["actor"] == "agent:1"


def test_a_round_that_ended_while_no_daemon_ran_is_collected(host):
    host.repo()
    host.run(HELD_FIX, "--detach")
    wait_for((host.shared / "runs").exists)
    host.kill_daemon()
    (host.shared / "go").touch()
    wait_for(lambda: not host.keepers())
    assert host.json("wait", "g")["rounds"] == 1
    assert (host.shared / "runs").read_text() == "x\n"


def test_a_round_lost_as_in_a_reboot_is_repeated_uncharged(host):
    host.repo()
    host.run(HELD_FIX, "--detach")
    wait_for((host.shared / "runs").exists)
    host.kill_daemon()
    end_process(host.keepers()[0], signal.SIGKILL)
    host.ctl("daemon", "start")
    wait_for(lambda: (host.shared / "runs").read_text() == "x\nx\n")
    (host.shared / "go").touch()
    assert host.json("wait", "g")["rounds"] == 1
    assert [event["ending"] for event in host.events("g", "attempt.ended")] == ["lost", "exited"]


def test_a_following_run_rides_out_a_kill(host):
    host.repo()
    flags = ("--until", "grep -q fixed value.txt", "--writable", host.shared, "--agent-cmd", HELD_FIX)
    process = host.spawn("run", "fix it", *flags)
    wait_for((host.shared / "runs").exists)
    host.kill_daemon()
    (host.shared / "go").touch()
    process.communicate()
    assert process.returncode == 0


def test_damage_stops_the_daemon_with_file_and_line_even_behind_a_snapshot(host):
    host.repo()
    host.run("echo fixed >value.txt")
    host.ctl("daemon", "stop")
    [segment] = (host.home / "log").iterdir()
    lines = segment.read_bytes().splitlines(keepends=True)
    segment.write_bytes(damaged := b"".join([*lines[:2], lines[2].replace(b"goald", b"goalD"), *lines[3:]]))
    assert f"{segment}:3" in host.ctl("status", expect=1).stderr
    assert segment.read_bytes() == damaged


def test_a_torn_tail_is_set_aside_and_reported(host):
    host.repo()
    before = host.run("echo fixed >value.txt")
    host.kill_daemon()
    [segment] = (host.home / "log").iterdir()
    with segment.open("ab") as file:
        file.write(b'{"type":"note.add')
    assert host.status() == before
    with open(host.json("daemon", "status")["set_aside"], "rb") as kept:
        assert kept.read() == b'{"type":"note.add'


def test_without_a_sandbox_an_agent_does_not_outlive_its_killed_keeper(host):
    host.repo()
    host.run('exec 9>"$SHARED/lock"; flock -n 9 && { touch "$SHARED/up-$$"; sleep 600; }', "--no-sandbox", "--detach")
    wait_for(lambda: list(host.shared.glob("up-*")))
    end_process(host.keepers()[0], signal.SIGKILL)
    wait_for(lambda: len(list(host.shared.glob("up-*"))) == 2)
    host.ctl("cancel", "g")
    assert host.can_lock(host.shared / "lock")
