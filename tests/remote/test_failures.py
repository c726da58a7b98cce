"""Workers, the daemon and the queue failing under remote work. Agents are scripted."""

import signal

import pytest

from tests.support.host import wait_for

pytestmark = pytest.mark.slow

# Holds a lock for as long as it lives, and hands in which machine it ran on.
HELD_AGENT = """
    exec 9>"$SHARED/lock-$MACHINE"; flock 9; echo "$MACHINE" >>"$SHARED/runs"; echo "fixed $MACHINE" >value.txt
    until test -e "$SHARED/go-$MACHINE"; do sleep 0.02; done"""


@pytest.fixture
def held(fleet):
    """A goal whose first round is running on the worker `one`."""
    fleet.repo()
    fleet.host.settings('[remote]\nworker_timeout = "4s"\n')
    fleet.start("one")
    fleet.run(HELD_AGENT, "--detach")
    wait_for((fleet.host.shared / "runs").exists)
    return fleet


def test_a_killed_workers_round_is_retried_elsewhere_and_not_charged(held):
    host = held.host
    (host.shared / "go-two").touch()

    held.workers["one"].kill()
    held.start("two")

    assert host.json("wait", "g")["rounds"] == 1
    ended = host.events("g", "attempt.ended")
    assert [(event["ending"], event["worker"]) for event in ended] == [("lost", "one"), ("exited", "two")]
    assert (host.project / "value.txt").read_text() == "fixed two\n"
    assert host.can_lock(host.shared / "lock-one")


def test_a_late_result_from_a_worker_that_was_cut_off_changes_nothing(held):
    host = held.host
    held.workers["one"].send_signal(signal.SIGSTOP)
    (host.shared / "go-one").touch()
    held.start("two")
    held.activity("on two")
    wait_for((host.shared / "lock-two").exists)
    before = host.events()

    held.workers["one"].send_signal(signal.SIGCONT)
    wait_for(lambda: f"job_ended job=goald/{before[0]['stream']}/attempt-1" in held.log("one"))

    assert host.events() == before
    assert (host.project / "value.txt").read_text() == "broken\n"
    (host.shared / "go-two").touch()
    assert host.json("wait", "g")["rounds"] == 1
    assert (host.project / "value.txt").read_text() == "fixed two\n"
    held.await_no_transit_refs()


def test_a_killed_daemon_reattaches_and_the_round_has_run_once(held):
    host = held.host
    host.kill_daemon()
    host.ctl("daemon", "start")
    held.activity("on one")
    host.kill_daemon()
    (host.shared / "go-one").touch()
    wait_for(lambda: held.log("one").count("job_ended") == 2)

    assert host.json("wait", "g")["rounds"] == 1
    assert (host.shared / "runs").read_text() == "one\n"
    assert len(host.events("g", "attempt.started")) == 1
    assert (host.project / "value.txt").read_text() == "fixed one\n"


def test_cancel_reaches_the_remote_process_and_keeps_its_work(held):
    host = held.host
    assert not host.can_lock(host.shared / "lock-one")

    host.ctl("cancel", "g")

    assert host.json("wait", "g", expect=40)["status"] == "cancelled"
    assert host.can_lock(host.shared / "lock-one")
    assert (host.project / "value.txt").read_text() == "fixed one\n"


def test_a_stopped_worker_hands_its_work_back(held):
    host = held.host
    held.workers["one"].terminate()

    assert held.workers["one"].wait(30) == 0
    wait_for(lambda: host.events("g", "attempt.ended"))
    assert (host.project / "value.txt").read_text() == "fixed one\n"
    held.activity("no worker serves")
    held.start("two")
    assert host.json("wait", "g")["rounds"] == 0


def test_an_unconfined_agent_beside_the_daemon_is_not_the_owner(fleet):
    host = fleet.host
    fleet.repo()
    fleet.start("one")
    agent = f"env -u GOALD_SOCKET GOALD_HOME={host.home} goalctl cancel g; echo fixed $? >value.txt"

    assert fleet.run(agent, "--no-sandbox")["status"] == "done"
    assert (host.project / "value.txt").read_text() == "fixed 3\n"


def test_a_queue_that_no_worker_serves_says_so_and_can_be_paused(fleet):
    host = fleet.host
    fleet.repo()

    started = fleet.run("echo fixed >value.txt", "--detach")

    assert f"no worker serves the queue {fleet.queue}" in started["activity"]
    assert all("no worker serves" in host.ctl("status", *which).stdout for which in (["g"], []))
    host.ctl("pause", "g")
    fleet.start("one")
    host.ctl("resume", "g", expect=None)
    assert host.json("wait", "g")["rounds"] == 1
    assert fleet.log("one").count("job_taken") == 3


def test_a_fault_on_a_worker_is_named_and_not_charged(fleet):
    fleet.repo()
    fleet.start("one")
    flags = ("run", "fix it", "--on", fleet.queue, "--agent", "claude", "--no-review")

    refused = fleet.host.ctl(*flags, "--until", "no-such-tool", expect=2)
    status = fleet.host.json(*flags, "--until", "false", expect=20)

    assert "On the worker one" in refused.stderr
    assert "no-such-tool was not found" in refused.stderr
    assert (status["reason"], status["rounds"]) == ("provider", 0)
    assert "On the worker one: The agent claude needs claude" in status["detail"]
