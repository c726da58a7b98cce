"""`goalctl top`, through Textual's pilot. Agents are scripted."""

import asyncio
import json
import os
import re
import signal

import pytest

from goald.daemon.methods.dashboard import _read_output
from goald.domain.goals.terms import AgentChoice
from goald.tui import board
from goald.tui.connection import Connection
from tests.operator.night import HOSTILE, run_hostile
from tests.operator.pilot import drive, read_until, terminal
from tests.support.host import CLAIM, wait_for
from tests.support.repos import make_repo

NARROW = (80, 24)


def start(host, name, **options):
    host.ctl(
        "start",
        f"goal {name}",
        "--id",
        name,
        "--until",
        "grep -q fixed value.txt",
        *options.pop("flags", ()),
        **options,
    )


def test_the_first_screen_says_what_needs_me_and_the_inspector_says_why(night):
    async def scenario(top):
        await top.sees("all projects", "3 need you", "Needs you (3)", "sign-off", "! budget", "What changed")
        await top.press("slash", *"parse-m", "enter")
        await top.sees("/parse-m", "Nothing needs you.")
        assert (len(top.app.work.keys), top.selected) == (1, "parse-minutes")
        await top.press("enter")
        await top.sees("verified: unit-tested", "WORKING")
        for key, text in (
            ("2", "All tests pass! Refused"),
            ("3", "Added the changelog"),
            ("4", "+Minutes are parsed."),
        ):
            await top.press(key)
            await top.sees(text)
        await top.press("6")
        await top.sees("the work is kept: goal/parse-minutes")
        await top.press("escape", "escape")
        await top.sees("speed-up")
        assert top.selected == "parse-minutes"
        await top.press("question_mark")
        await top.sees("the next pane")

    drive(night, scenario, NARROW)


@pytest.mark.slow
def test_an_action_is_requested_until_the_daemon_confirms_it_and_cancel_asks_first(host):
    host.repo()
    start(host, "g")

    async def scenario(top):
        pid = host.daemon_pid()
        os.kill(pid, signal.SIGSTOP)
        try:
            await top.press("p")
            await top.sees("pause g: requested", "pause...")
            assert "confirmed" not in top.screen
        finally:
            os.kill(pid, signal.SIGCONT)
        await top.sees("pause g: confirmed. It is paused.")
        await top.press("s", *"use a dict", "enter")
        await top.sees("steer g: confirmed")
        await top.press("c")
        await top.sees("Cancel g?")
        await top.press("enter", "escape", "r")
        await top.sees("resume g: confirmed")
        top.burst("cy")
        await top.sees("Cancel g?")
        assert host.status()["status"] == "running"
        await top.press("y")
        await top.sees("cancel g: confirmed. It is cancelled.")
        await top.press("p")
        await top.sees("pause g: refused. g has ended")

    drive(host, scenario, NARROW)
    assert [event["text"] for event in host.events("g", "owner.steered")] == ["use a dict"]
    assert host.status()["status"] == "cancelled"


def test_it_marks_stale_data_and_reconnects_after_a_restart(host):
    host.repo()
    start(host, "g")

    async def scenario(top):
        await top.select("g")
        host.kill_daemon()
        await top.sees("STALE since", "not running", "goal g")
        await top.press("p")
        await top.sees("pause g: unconfirmed")
        assert host.daemon_pid() is None
        await asyncio.to_thread(host.ctl, "pause", "g")
        await top.sees("live", "1 paused")
        assert top.selected == "g" and "STALE" not in top.screen

    drive(host, scenario)


@pytest.mark.slow
def test_a_daemon_that_hangs_is_not_shown_as_live_and_one_that_stopped_can_be_started(host, monkeypatch):
    host.repo()
    start(host, "g")
    for name, value in host.env.items():
        monkeypatch.setenv(name, value)

    async def scenario(top):
        pid = host.daemon_pid()
        os.kill(pid, signal.SIGSTOP)
        try:
            await top.sees("STALE since", "does not answer")
        finally:
            os.kill(pid, signal.SIGCONT)
        await top.sees("live #")
        await asyncio.to_thread(host.ctl, "daemon", "stop")
        await top.sees("STALE since")
        await top.press("D")
        await top.sees("live #")

    drive(host, scenario)


def test_updates_never_move_the_selection_and_a_frozen_view_holds_still(host):
    host.repo()
    start(host, "first")
    other = make_repo(host.root / "other", {"value.txt": "broken\n"})

    async def scenario(top):
        await top.select("first")
        await asyncio.to_thread(start, host, "second", cwd=other)
        await top.sees("2 at work")
        assert top.selected == "first" and top.app.work.keys.index(top.app.work.selected) == 1
        await top.press("f")
        await asyncio.to_thread(host.ctl, "pause", "first")
        await top.until(lambda: "FROZEN" in top.screen and " 0 events" not in top.screen)
        assert "paused" not in top.screen
        await top.press("f")
        await top.sees("first  paused", "live")
        await top.press("P")
        await top.until(lambda: "second" not in top.screen and " goald project " in top.screen)

    drive(host, scenario)


@pytest.mark.slow
def test_decisions_are_settled_from_the_queue_and_a_spent_budget_is_topped_up(host):
    host.repo({"value.txt": "fixed\n"})
    host.run(f"date +%N >>log.txt; {CLAIM}", "--worktree", goal_id="signed", expect=20)
    host.run("date +%N >>log.txt", "--rounds", "1", until="false", goal_id="spent", expect=20)

    async def scenario(top):
        await top.press("shift+tab", "x")
        await top.sees("send it back")
        await top.press(*"again", "enter")
        await top.sees("reject signed: confirmed")
        await top.until(lambda: host.events("signed", "decision.opened")[1:] and len(top.app.queue.keys) == 2)
        await top.until(lambda: top.app.queue.keys[1] == host.status("signed")["decisions"][0]["id"])
        await top.press("G", "a")
        await top.sees("sign it off, for this exact tree")
        await top.press("y")
        await top.sees("accept signed: confirmed. It is done.", "Needs you (1)")
        await top.press("r")
        await top.sees("--rounds 10")
        await top.press("backspace", "enter")
        await top.sees("resume spent: confirmed")

    drive(host, scenario)
    assert host.status("spent")["budget"]["rounds"] == 2
    assert "again" in host.events("signed", "owner.steered")[0]["text"]


@pytest.mark.slow
def test_output_is_live_and_secrets_in_it_are_hidden(host):
    host.repo()
    agent = 'echo "one $API_KEY"; until test -e "$SHARED/go"; do sleep 0.05; done; echo two >&2; exec sleep 600'
    host.run(agent, "--detach", env={"API_KEY": "sesame-42"})
    wait_for(lambda: host.events("g", "attempt.started"))

    async def scenario(top):
        await top.press("3")
        await top.sees("| one $API_KEY")
        (host.shared / "go").touch()
        await top.sees("| two")
        assert "sesame-42" not in top.screen

    drive(host, scenario)


@pytest.mark.slow
def test_the_palette_reruns_the_checks_and_signals_show_against_their_acks(host):
    host.repo()
    start(host, "g")
    host.ctl("signal", "send", "helper", "coordination-action", "--goal", "g")

    async def scenario(top):
        await top.press("5")
        await top.sees("helper", "coordination-action", "1 behind")
        (host.project / "value.txt").write_text("fixed\n")
        await top.press("colon", *"rerun")
        await top.sees("checks again")
        await top.until(lambda: top.app.screen.query_one("CommandList").option_count == 1)
        await top.press("enter")
        await top.sees("rerun g: confirmed. It is done.")

    drive(host, scenario)


@pytest.mark.slow
def test_hostile_text_stays_text_in_every_tab_and_dialog(host):
    run_hostile(host)

    async def scenario(top):
        for keys in ("1", "2", "3", "4", "6", "c"):
            await top.press(*keys)
            await top.sees("\\x1b[31mred", "[bold red]markup[/]")
            await top.until(lambda: "Loading" not in top.screen)
            assert not {"\x1b", "\x07", "\u202e"} & set(top.screen) and HOSTILE not in top.screen

    drive(host, scenario, (200, 60))


def test_a_goal_that_ended_too_long_ago_to_be_listed_still_opens_by_its_id(host, monkeypatch):
    host.repo()
    stream, call = host.run("echo fixed >value.txt")["stream"], Connection.call

    async def with_none_listed(self, method, **params):
        reply = await call(self, method, **params)
        return reply | {"rows": []} if method == "dashboard.open" else reply

    monkeypatch.setattr(Connection, "call", with_none_listed)
    drive(host, lambda top: top.sees("verified: executed"), (100, 40), first=stream)


def test_keys_that_arrive_in_one_burst_keep_their_order_and_their_meaning(host):
    """Each of these letters is also a command."""
    host.repo()
    start(host, "spare")
    start(host, "other", cwd=make_repo(host.root / "other", {"value.txt": "broken\n"}))

    async def scenario(top):
        await top.select("other")
        top.burst("jp")
        await top.sees("pause spare: confirmed")
        top.burst("g/spare\rsprefer a cache\r")
        await top.sees("steer spare: confirmed")

    drive(host, scenario)
    assert [event["text"] for event in host.events("spare", "owner.steered")] == ["prefer a cache"]
    assert (host.status("spare")["status"], host.status("other")["status"]) == ("paused", "running")


@pytest.mark.parametrize("no_color", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_it_runs_on_a_real_terminal_with_colour_or_without(night, no_color):
    env = {"TERM": "xterm-256color", "NO_COLOR": "1" if no_color else ""}
    with terminal() as (ours, streams):
        process = night.spawn("top", env=env, **streams)
        seen = read_until(ours, b"sign-off")
        os.write(ours, b"q")
        seen += read_until(ours, b"\x1b[?1049l")  # The shell's own screen is back.
        assert process.wait() == 0
    codes = {int(code) for style in re.findall(rb"\x1b\[([\d;]+)m", seen) for code in style.split(b";")}
    assert bool(codes & {*range(30, 39), *range(40, 49), *range(90, 108)}) != no_color


def test_goals_stay_below_their_batch_and_the_most_urgent_come_first():
    def row(name, status, seq, parent=None, updated_at="9999"):
        fixed = {"project": "/p", "decisions": [], "kind": "goal", "updated_at": updated_at, "tokens": 0, "cost_usd": 0}
        return {"stream": name, "status": status, "first_seq": seq, "parent": parent, **fixed}

    known = board.Board()
    rows = [row("old-failure", "failed", 1, updated_at="2001"), row("batch", "running", 2), row("new", "running", 9)]
    rows += [row("proved", "done", 3, "batch"), row("stuck", "needs-decision", 4, "batch"), row("broke", "failed", 5)]
    known.take(rows, [])
    assert known.work() == ["batch", "stuck", "proved", "broke", "new", "old-failure"]


def test_an_agent_clis_json_is_shown_as_what_it_does(tmp_path):
    def says(part):
        return json.dumps({"type": "assistant", "message": {"id": "m", "model": "scripted", "content": [part]}})

    call = {"type": "tool_use", "name": "Bash", "input": {"command": "pytest -q"}}
    lines = ['cut off"}', says({"type": "text", "text": "I will run the tests."}), says(call)]
    (tmp_path / "stdout").write_text("\n".join(lines))
    assert _read_output(tmp_path, AgentChoice("claude")) == ("I will run the tests.\nBash: pytest -q", "")


def test_without_a_terminal_it_says_what_to_use_instead(night):
    assert "goalctl status --all" in night.ctl("top", expect=2).stderr
    assert len(night.json("top")) == 5
