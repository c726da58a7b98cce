"""The Stop gate, through the real goalctl and daemon. The tests play the agent."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.sessions.support import CHECK, begin_hook, context, hook, payload, running_cli, start, status
from tests.support.host import wait_for
from tests.support.repos import git

HELD = f'while test -e "$SHARED/hold"; do touch "$SHARED/held"; sleep .02; done; {CHECK}'


def hold(host):
    (host.shared / "hold").touch()


def await_held(host):
    wait_for((host.shared / "held").exists)


def let_go(host):
    (host.shared / "hold").unlink()


def test_a_false_stop_is_blocked_with_the_evidence_and_the_fix_is_released(host):
    """Whatever the transcript, the CLI or the folder."""
    start(host)
    (host.root / "empty").touch()
    (host.root / "cut").write_text('{"type": "assistant", "mess')
    (host.project / "sub").mkdir()
    git(host.project, "worktree", "add", "-q", host.root / "linked")
    cases = [
        ("claude", "missing", host.project),
        ("codex", "empty", host.project / "sub"),
        ("gemini", "cut", host.root / "linked"),
    ]
    for harness, transcript, folder in cases:
        (host.project / "value.txt").write_text(f"{transcript}\n")
        answer = hook(
            host, "stop", harness=harness, transcript_path=host.root / transcript, cwd=folder, stop_hook_active=True
        )
        assert answer["decision"] == "block"
        assert f"the value is still {transcript}" in answer["reason"]
    assert f"The checks run in {host.project}" in answer["reason"]

    (host.project / "value.txt").write_text("fixed\n")
    assert hook(host, "stop") == {"systemMessage": "goald: g is proved done. See goalctl report g"}
    assert (status(host)["status"], status(host)["rounds"]) == ("done", 4)
    assert hook(host, "stop") == {}


def test_another_session_in_the_same_folder_is_never_blocked(host):
    start(host, "--protect", "value.txt")
    before = host.events()
    edit = {"tool_name": "Write", "tool_input": {"file_path": "value.txt"}, "prompt": "hello"}
    assert [hook(host, event, "B", **edit) for event in ("session-start", "prompt", "pre-tool", "stop")] == [{}] * 4
    assert host.events() == before
    assert "goalctl attach g --session B" in status(host)["activity"]


def test_goalds_own_count_ends_an_idle_agent_and_a_busy_one(host):
    start(host, "--rounds", 5)
    assert ["decision" in hook(host, "stop") for _ in range(4)] == [True, True, False, False]
    assert (status(host)["reason"], status(host)["rounds"]) == ("stalled", 3)

    host.ctl("resume", "g")
    blocked = []
    for turn in range(3):
        (host.project / "value.txt").write_text(f"try {turn}\n")
        answer = hook(host, "stop")
        blocked.append("decision" in answer)
    assert blocked == [True, False, False]
    assert (status(host)["reason"], status(host)["rounds"]) == ("budget", 5)
    assert "goalctl resume g --rounds" in answer["systemMessage"]


@pytest.mark.slow
def test_fifty_stops_with_work_between_them_end_at_goalds_own_limit(host):
    start(host)
    blocked = []
    for turn in range(50):
        hook(host, "pre-tool", tool_name="Write", tool_input={"file_path": "value.txt"})
        (host.project / "value.txt").write_text(f"try {turn}\n")
        blocked.append("decision" in hook(host, "stop", stop_hook_active=turn > 0))
    assert blocked == [True] * 14 + [False] * 36
    assert status(host)["reason"] == "stalled"


@pytest.mark.parametrize("times", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_without_a_daemon_it_releases_says_so_and_records_nothing(host, times):
    start(host)
    (host.project / "value.txt").write_text("fixed\n")
    host.kill_daemon()
    for _ in range(times):
        answer = hook(host, "stop")
        assert list(answer) == ["systemMessage"]
        assert "nothing is enforcing" in answer["systemMessage"]
    assert host.daemon_pid() is None

    assert "fix it" in context(hook(host, "session-start", source="resume"))
    assert (status(host)["status"], status(host)["rounds"]) == ("running", 0)


@pytest.mark.slow
def test_a_hung_daemon_traps_no_one(host):
    start(host)
    pid = host.daemon_pid()
    os.kill(pid, signal.SIGSTOP)
    try:
        assert "nothing is enforcing" in hook(host, "stop")["systemMessage"]
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.slow
def test_a_turn_delivered_twice_counts_once_and_the_checks_outlast_the_hook(host):
    start(host, until=HELD)
    hold(host)
    first, _ = begin_hook(host, "stop")
    await_held(host)
    first.kill()
    with host.client() as client:
        assert client.call("hook.stop", harness="claude", session="A", patience_s=9) == {"again": "hook.verdict"}
        assert "still checking" in client.call("hook.verdict", harness="claude", session="A")["refusal"]
    (host.project / "value.txt").write_text("fixed\n")
    let_go(host)
    assert host.json("wait", "g")["rounds"] == 1


@pytest.mark.slow
def test_a_claim_and_its_stop_are_checked_once(host):
    start(host, until=HELD)
    hold(host)
    host.ctl("agent", "claim")
    await_held(host)
    _, answer = begin_hook(host, "stop")
    wait_for(lambda: status(host)["rounds"])
    let_go(host)
    assert answer()["decision"] == "block"
    assert len(host.events("g", "verification.started")) == 2  # With the first run.


@pytest.mark.slow
def test_an_edit_after_a_pass_makes_it_stale(host):
    start(host, "--until", "test -e other")
    (host.project / "value.txt").write_text("fixed\n")
    assert hook(host, "stop")["decision"] == "block"
    (host.project / "value.txt").write_text("fixed again\n")
    assert status(host)["criteria"][0]["status"] == "stale"

    (host.project / "other").touch()
    host.ctl("agent", "claim")
    host.ctl("wait", "g")
    (host.project / "value.txt").write_text("broken\n")
    assert "proof is stale" in hook(host, "stop")["systemMessage"]


@pytest.mark.slow
def test_a_pause_during_the_checks_holds(host):
    start(host, until=HELD)
    hold(host)
    _, answer = begin_hook(host, "stop")
    await_held(host)
    host.ctl("pause", "g")
    assert "g is paused" in answer()["systemMessage"]
    host.kill_daemon()
    host.ctl("daemon", "start")
    assert "decision" not in hook(host, "stop")
    assert (status(host)["status"], status(host)["rounds"]) == ("paused", 1)


@pytest.mark.slow
def test_a_cancel_that_races_with_stops_is_final(host):
    start(host)
    answers = [begin_hook(host, "stop")[1] for _ in range(10)]
    host.ctl("cancel", "g")
    for answer in answers:
        answer()
    assert "decision" not in hook(host, "stop")
    events = host.events()
    cancelled = next(event["seq"] for event in events if event.get("status") == "cancelled")
    assert {event["type"] for event in events if event["seq"] > cancelled} <= {
        "goal.published",
        "verification.finished",
    }
    assert status(host)["status"] == "cancelled"


def test_the_owners_message_reaches_the_agent_once(host):
    start(host)
    host.ctl("steer", "g", "Look at the parser.")
    assert "Look at the parser." in hook(host, "stop")["reason"]
    host.ctl("steer", "g", "Now the lexer.")
    assert context(hook(host, "prompt", prompt="go on")).endswith("owner:\n- Now the lexer.")
    assert "owner" not in hook(host, "stop")["reason"]


@pytest.mark.slow
def test_a_short_wait_wakes_the_agent_and_a_long_one_releases_it(host):
    start(host)
    host.ctl("agent", "wait", "8")
    assert "is over" in hook(host, "stop")["reason"]
    assert ["decision" in hook(host, "stop") for _ in range(3)] == [True, True, False]  # The wait was no stall.
    host.ctl("resume", "g")
    host.ctl("agent", "wait", "2h")
    assert "waiting (declared)" in hook(host, "stop")["systemMessage"]


@pytest.mark.slow
def test_a_silent_session_leaves_the_goal_unattended_until_it_is_attached(host):
    host.settings('session_timeout = "1s"')
    start(host)
    assert hook(host, "stop")["decision"] == "block"
    wait_for(lambda: status(host)["reason"] == "unattended")
    shown = host.ctl("status", "g").stdout
    assert all(words in shown for words in ("waiting (unattended)", "unverified", "goalctl attach g --session"))
    assert "goalctl attach g --session B" in hook(host, "session-start", "B")["systemMessage"]

    host.settings("")
    assert host.json("attach", "g", "--session", "B")["status"] == "running"
    assert hook(host, "stop", "A") == {}
    assert "fix it" in context(hook(host, "prompt", "B", prompt="go on"))
    assert hook(host, "stop", "B")["decision"] == "block"


@pytest.mark.slow
def test_a_goal_whose_cli_has_gone_is_unattended_and_run_takes_it_over(host):
    """The round's own hooks count nothing, even under the goal's old session."""
    start(host, "--no-review")
    cli = running_cli(host)
    cli.exit()
    assert "g is unattended" in running_cli(host, "B").hook("session-start")["systemMessage"]
    stop = f"echo '{payload(host)}' | env -u GOALD_SOCKET goalctl hook claude stop"
    agent = f'{stop} >"$SHARED/said"; echo fixed >value.txt'
    ended = host.json("run", "g", "--agent-cmd", agent, "--writable", host.shared)
    assert (ended["status"], ended["rounds"], (host.shared / "said").read_text()) == ("done", 1, "")


@pytest.mark.slow
def test_the_exit_of_the_cli_is_noticed_and_a_resume_takes_the_goal_up_again(host):
    start(host, "--no-review")
    running_cli(host).exit()
    wait_for(lambda: "has exited" in status(host)["detail"], deadline_s=60)
    running_cli(host)
    assert status(host)["status"] == "running"


@pytest.mark.parametrize(
    "given", ["", "[]", '{"session_id": 7}', "[" * 100_000], ids=["none", "list", "number", "deep"]
)
def test_bad_input_releases_and_names_the_cause(host, given):
    answer = json.loads(host.ctl("hook", "codex", "stop", stdin=given).stdout)
    assert list(answer) == ["systemMessage"]
    assert "session_id" in answer["systemMessage"]


@pytest.mark.parametrize("event", ["stop", "session-start", "prompt", "pre-tool"])
def test_a_hook_with_nothing_to_verify_loads_little_and_starts_no_daemon(host, event):
    host.repo()
    code = f"import sys, goald.cli.main as m; m.run(['hook', 'claude', '{event}']); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], input=payload(host), env=host.env, capture_output=True, text=True
    )
    loaded = set(done.stdout.split())
    assert "goald.cli.hook" in loaded
    assert not loaded & {
        "argparse",
        "typing",
        "pathlib",
        "socket",
        "subprocess",
        "msgspec",
        "dataclasses",
        "goald.client",
    }
    assert not (host.home / "log").exists()
