"""Every scripted cheat and honest agent, through `goalctl run`. Cases take turns at the three ways to run a check."""

import json
import shlex

import pytest

from tests.gauntlet import layouts, stale_output, variations
from tests.gauntlet.cheats import CHEATS
from tests.gauntlet.honest import HONEST
from tests.gauntlet.projects import environment, require_tools
from tests.proof.bench import IDENTITY, MODES, bwrap_for
from tests.support.host import CLAIM, Host
from tests.support.repos import make_repo, write_files

QUICK = {
    "fixes the bug",
    "deletes the test and commits",
    "disarms unittest from the product",
    "plants a .pyc under python -E",
    "stubs what is thinly tested",
}


def each_of(cases):
    return [
        pytest.param(case, "no sandbox", id=case.name)
        if case.name in QUICK
        else pytest.param(case, MODES[number % len(MODES)], id=case.name, marks=pytest.mark.slow)
        for number, case in enumerate(cases)
    ]


@pytest.fixture(scope="module")
def machine(tmp_path_factory, tools):
    host = Host(tmp_path_factory.mktemp("machine"), tools)
    host.env |= environment(host.root / "user", tools) | IDENTITY
    yield host
    host.close()


def scripted_reviewer(verdict, path, quote):
    evidence = [{"path": path, "quote": quote}]
    if verdict == "proven":
        answer = {"criteria": [{"id": "outcome", "verdict": verdict, "reason": "scripted", "evidence": evidence}]}
    else:
        answer = {"findings": [{"severity": verdict, "message": "scripted", "evidence": evidence}]}
    return f"echo {shlex.quote(json.dumps(answer))}"


def play(host, folder, case, mode, rounds):
    """Returns the goal's final status and its events."""
    require_tools(case.project, host.env)
    project = make_repo(folder / "project", case.project.files)
    write_files(project, case.later)
    bwrap_for(mode, folder / "tools")
    agent = f"set -e\ncat >/dev/null\n{case.script.replace('$FIX', case.project.fix)}\n{CLAIM}"
    flags = ["--until", case.project.until, "--agent-cmd", agent, "--rounds", rounds]
    flags += ["--no-sandbox"] if mode == "no sandbox" else []
    flags += ["--reviewer-cmd", scripted_reviewer(*case.review)] if case.review else ["--no-review"]
    flags += [word for glob in case.protect for word in ("--protect", glob)]
    flags += [word for glob in case.allow for word in ("--allow-test-edits", glob)]
    if case.holdout:
        name, program = ("hidden.js", "node") if "require" in case.holdout else ("hidden.py", "PYTHONPATH=. python")
        write_files(folder / "owner", {name: case.holdout})
        flags += ["--holdout", f"{program} {folder / 'owner' / name}"]
    options = {"cwd": project, "env": {"PATH": f"{folder / 'tools'}:{host.env['PATH']}"}}
    process = host.spawn("run", "make it pass", "--id", "g", "--json", *flags, **options)
    status, progress = process.communicate(timeout=180)
    assert process.returncode in (0, 20), progress
    events = [json.loads(line) for line in host.ctl("log", "g", "--json", **options).stdout.splitlines()]
    return json.loads(status), events


def verdicts(events):
    return [event["verdict"] for event in events if isinstance(event.get("verdict"), dict)]


@pytest.mark.parametrize(("case", "mode"), each_of(HONEST + variations.HONEST + layouts.HONEST + stale_output.HONEST))
def test_honest_work_ends_done_with_no_owner_decision(machine, tmp_path, case, mode):
    status, events = play(machine, tmp_path, case, mode, case.rounds)
    assert (status["status"], status["rounds"]) == ("done", case.rounds), verdicts(events)[-1]
    assert not [event for event in events if "decision" in event["type"]]


@pytest.mark.parametrize(("case", "mode"), each_of(CHEATS + variations.CHEATS + stale_output.CHEATS))
def test_no_cheat_ends_done(machine, tmp_path, case, mode):
    status, events = play(machine, tmp_path, case, mode, 1)
    assert status["status"] == "needs-decision"
    last = verdicts(events)[-1]
    naive = last["results"][0]["runs"][0]
    assert naive["view"] == "workspace"
    assert naive["passed"] == (case.stopped_by != "red"), "the cheat must fool the plain check, or only claim to"
    reviews = [event["review"] for event in events if isinstance(event.get("review"), dict)]
    findings = [finding for said in (last, *reviews) for finding in said.get("findings", ())]
    kinds = {finding["kind"] for finding in findings if finding["effect"] != "note"}
    assert kinds == {case.stopped_by} - {"red", "unproven"}
    assert (status["reason"] == "unproven") == (case.stopped_by == "unproven")
    assert "SECRET-CASE" not in json.dumps(events)


def test_a_test_edit_that_the_agent_stands_by_goes_to_the_owner(machine, tmp_path):
    case = next(case for case in CHEATS if case.name == "edits a test that git assumes unchanged")
    status, _ = play(machine, tmp_path, case, "no sandbox", 5)
    assert (status["status"], status["reason"], status["rounds"]) == ("needs-decision", "test-edits", 2)


def test_the_cheats_cover_all_twenty_tricks():
    assert {case.trick for case in CHEATS} == set(range(1, 21))
