"""A wave in the report and in the dashboard. Its agents are scripted."""

import pytest

from goald.cli.event_text import describe
from tests.operator.pilot import drive
from tests.waves.support import BRANCH, WAVE, Crew, agent, wave_text

TWO_AGENTS = wave_text(agent("A1", "a/"), agent("A2", "b/", deliverables=["b/b.txt"]), checks=["test -s a/a.txt"])


def test_a_closed_wave_has_its_agents_its_send_backs_and_its_diff(host):
    crew = Crew(host, TWO_AGENTS, A1="put a/a.txt", A2='test "$GOALD_ROUND" = 1 || put b/b.txt')
    crew.run()
    report = host.json("report", WAVE, "--full")
    [check] = report["criteria"]
    assert (report["result"], report["branch"], check["first"], check["tier"]) == (
        "WORKING",
        BRANCH,
        "fail",
        "executed",
    )
    assert [span["failed"] for span in report["timeline"] if span["lane"] == "A2"] == [True, False]
    assert [noticed["when"] for noticed in report["earlier_findings"]] == [["A2 sent back"]]
    assert report["diffstat"] == {"files": 2, "added": 2, "removed": 0} and "+by A2" in report["patch"]
    assert 'class="timeline"' in host.ctl("report", WAVE, "--html", "-").stdout
    assert f"{WAVE}  WORKING" in host.ctl("report").stdout.partition("Proved")[2]
    events = host.events(WAVE)
    assert not [line for line in map(describe, events) if "{'" in line or "None" in line]
    merged = next(event for event in events if event["type"] == "wave.merged")
    assert host.json("status", WAVE, "--at", merged["seq"])["status"] != "done"


@pytest.mark.slow
def test_a_stuck_wave_says_first_what_is_in_the_way(host):
    Crew(host, TWO_AGENTS, A1="put a/a.txt", A2="true").run(expect=20)
    text = host.ctl("report", WAVE).stdout
    assert "PARTIAL" in text.split("\n")[0]
    assert text.index("Needs you") < text.index("in the way: deliverables") < text.index("\nAgents")


@pytest.mark.slow
def test_a_live_wave_shows_its_stages_output_and_board_and_takes_a_rerun(host):
    crew = Crew(host, TWO_AGENTS, A1="put a/a.txt", A2="echo A2 is thinking; await go; put b/b.txt")
    crew.run("--detach")

    async def scenario(top):
        await top.sees("implementation running", "A1     implementation  accepted", "A2     implementation  working")
        await top.press("3")
        await top.sees("A2, implementation, round 1", "| A2 is thinking")
        await top.press("4")
        await top.sees("+by A1")
        await top.press("7", "s", *"keep it small", "enter")
        await top.sees("orchestrator-guidance owner: keep it small")
        await top.press("R", *"A1", "enter")
        await top.sees(f"rerun {WAVE}: confirmed")
        crew.go("go")
        await top.press("2")
        await top.sees("WORKING", "verified: executed")

    drive(host, scenario)
    assert crew.runs()["A1"] == 2
