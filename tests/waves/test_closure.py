"""Closure, through the real daemon, git and processes. The agents are scripted."""

import json
import os

import pytest

from tests.support.repos import git
from tests.waves.support import (
    BRANCH,
    COMPONENT,
    EVAL,
    EXIT_CONTRACT,
    GATE,
    INTEGRATION,
    PASS,
    PROOF,
    WAVE,
    WHOLE_SCRIPTS,
    WHOLE_WAVE,
    Crew,
    agent,
    member,
    unmet,
    wave_text,
)

CHECK = "test -s a.txt"
A1 = agent("A1", "a.txt")
QA = agent("A0")
STAGES = ["design", "implementation", "security", "cont-eval", "integration", "documentation", "cont-qa"]


def test_a_whole_wave_closes_in_stage_order(host):
    """Closure: stages run in order, none is skipped, and the result is the wave's branch."""
    crew = Crew(host, WHOLE_WAVE, **WHOLE_SCRIPTS)
    before = git(host.project, "rev-parse", "HEAD")
    view = crew.run()
    assert (view["status"], view["branch"], view["rounds"]) == ("done", BRANCH, 9)
    assert [condition["status"] for condition in view["conditions"]] == ["met"] * 9
    started = [event["stage"] for event in host.events(WAVE, "wave.attempt-started")]
    assert list(dict.fromkeys(started)) == STAGES
    written = {"a/a.txt", "b/b.txt", "c.txt", "docs/design.md", "docs/plan.md", "reviews/eval.md", "reviews/cont-qa.md"}
    assert crew.files() == written
    assert os.path.exists(f"{view['kept']}/.tmp/proof/c.log")
    assert (git(host.project, "rev-parse", "HEAD"), git(host.project, "status", "--porcelain")) == (before, "")
    path = member(view, "A1")["attempts"][0]["envelope"]
    with open(path) as file:
        envelope = json.load(file)
    assert (envelope["proof"]["state"], len(envelope["deliverables"][0]["sha256"])) == ("satisfied", 64)
    assert not os.stat(path).st_mode & 0o222
    assert {crew.signal(name)["signal"] for name in ("A1", "A0", "%2A")} == {"completed"}
    assert host.status("wave-1")["stream"] == crew.run()["stream"] == view["stream"]
    assert set(crew.runs().values()) == {1}


POST = "goalctl wave post --summary 'look at this' --kind"
TICKET = "goalctl wave dep post --owner-lane infra --summary 'a database'"
BREAKS = {
    "exit-contracts": {"A1": f"put a/a.txt; {PROOF.replace('durable', 'ephemeral')}; {COMPONENT}"},
    "deliverables": {"A2": "put b/b.txt; put c.txt stolen"},
    "components": {"A1": f"put a/a.txt; {PROOF}; {COMPONENT.replace('repo-landed', 'inventoried')}"},
    "helper-assignments": {"A2": f"put b/b.txt; {POST} request --target A9"},
    "dependencies": {"A2": f"put b/b.txt; {TICKET}"},
    "clarifications": {"A2": f"put b/b.txt; {POST} clarification-request --target A9"},
    "cont-eval": {"E0": f"put reviews/eval.md; {EVAL.replace('=speed', '=other')}"},
    "integration": {"A8": INTEGRATION.replace("ready-for-doc-closure", "needs-more-work")},
    "documentation-and-qa": {
        "A0": f"put reviews/cont-qa.md; {GATE.replace('live=pass', 'live=blocked')}; echo Verdict: BLOCKED"
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("condition", BREAKS)
def test_each_condition_alone_keeps_the_wave_open(host, condition):
    """Closure: each of the nine conditions, broken alone, keeps the wave open and is named."""
    crew = Crew(host, WHOLE_WAVE, **WHOLE_SCRIPTS | BREAKS[condition])
    view = crew.run(expect=20)
    assert (view["status"], unmet(view)) == ("needs-decision", [condition])
    assert f"Condition {list(BREAKS).index(condition) + 1} ({condition})" in view["detail"]
    obstacle = view["obstacles"][0]
    assert {each["condition"] for each in view["obstacles"] if not each["pending"]} == {condition}
    text = host.ctl("wave", "status").stdout
    assert f"{obstacle['who']} must act: {obstacle['command']}" in text
    assert crew.signal("%2A")["signal"] == "feedback-requested"


@pytest.mark.slow
def test_a_stage_that_fails_holds_back_the_later_ones_and_send_backs_are_bounded(host):
    """Closure: security must not be blocked before integration runs. Send-backs are bounded."""
    text = wave_text(A1, agent("S1", capabilities=["security-review"]), agent("A8"), checks=[CHECK])
    blocked = "echo '[wave-security] state=blocked findings=1 approvals=0 detail=a key is committed'"
    crew = Crew(host, text, A1="put a.txt", S1=blocked, A8=INTEGRATION)
    view = crew.run(expect=20)
    assert (view["reason"], crew.runs()) == ("rejections", {"A1": 1, "S1": 3})
    assert "a key is committed" in view["detail"]
    crew.script(S1=blocked.replace("blocked", "concerns"))
    host.ctl("decide", WAVE, "answer", "The key is a dummy.")
    assert crew.wait()["status"] == "done"
    assert "The key is a dummy." in crew.prompt("S1", 4)


def test_an_open_blocker_keeps_the_wave_open_until_it_is_resolved(host):
    """Closure: an open blocker blocks."""
    crew = Crew(host, wave_text(A1, checks=[CHECK]), A1=f"put a.txt; {POST} blocker --priority urgent")
    view = crew.run(expect=20)
    assert (view["reason"], unmet(view)) == ("blocked", [])
    crew.wave("task", "act", "resolve", "--id", view["tasks"][0]["id"], "--wave", 1, "--lane", "main")
    assert (crew.wait()["status"], crew.runs()) == ("done", {"A1": 1})


@pytest.mark.slow
def test_a_marker_against_its_own_counts_is_a_contradiction(host):
    """Closure: an open contradiction blocks, until a later consistent attempt of that role or the owner settles it."""
    torn = INTEGRATION.replace("conflicts=0", "conflicts=2")
    second_try = f'test "$GOALD_ROUND" = 1 && {{ {GATE}; echo Verdict: BLOCKED; }} || {{ {PASS}; }}'
    crew = Crew(host, wave_text(A1, agent("A8"), QA, checks=[CHECK]), A1="put a.txt", A8=torn, A0=second_try)
    view = crew.run(expect=20)
    [task] = view["tasks"]
    assert (task["kind"], unmet(view)) == ("contradiction", ["integration"])
    [decision] = [each for each in host.json("decide") if each["kind"] == "contradiction"]
    host.ctl("decide", decision["id"], "accept")
    assert (crew.wait()["status"], crew.runs()) == ("done", {"A1": 1, "A8": 3, "A0": 2})
    assert [event["author"] for event in host.events(WAVE, "wave.task")] == ["owner", "goald"]


@pytest.mark.slow
def test_a_pass_does_not_outweigh_a_red_check(host):
    """Closure: the checks run on the final merged tree, and a verdict against host evidence is a contradiction."""
    text = wave_text(A1, agent("A0", "review.md"), checks=["grep -q good a.txt"])
    crew = Crew(host, text, A1="put a.txt bad", A0=f"put review.md; {PASS}")
    view = crew.run(expect=20)
    assert (view["criteria"][0]["status"], crew.runs()) == ("fail", {"A1": 3, "A0": 1})
    assert "its verdict is PASS, but" in view["tasks"][0]["summary"]
    assert "fails on the merged tree" in crew.prompt("A1", 2)
    crew.script(A1="put a.txt good")
    host.ctl("resume", WAVE)
    assert (crew.wait()["status"], crew.runs()["A0"]) == ("done", 2)


@pytest.mark.slow
def test_the_checks_see_what_the_last_role_wrote(host):
    """Closure: the wave's checks run after the last role has written."""
    text = wave_text(A1, agent("A0", "review.md"), checks=[CHECK, "test ! -e review.md || grep -q fine review.md"])
    crew = Crew(host, text, A1="put a.txt", A0=f'put review.md "$(test $GOALD_ROUND = 2 && echo fine)"; {PASS}')
    assert (crew.run()["status"], crew.runs()) == ("done", {"A1": 1, "A0": 2})


@pytest.mark.slow
def test_an_echoed_prompt_and_another_roles_marker_are_no_claims(host):
    """Markers: only a role's own final message makes its claim."""
    echo = 'cat "$SHARED/prompt-A0-$GOALD_ROUND"'
    crew = Crew(host, wave_text(A1, QA, checks=[CHECK]), A1=f"put a.txt; {PASS}", A0=echo)
    assert unmet(crew.run(expect=20)) == ["documentation-and-qa"]


@pytest.mark.parametrize("checks", [[], ["true"]], ids=["no check", "a check that cannot fail"])
def test_without_evidence_a_wave_needs_the_owners_sign_off(host, checks):
    """Closure: a wave with no host check that is able to fail ends unproven."""
    crew = Crew(host, wave_text(A1, checks=checks), A1="put a.txt")
    done = host.ctl(*crew.arguments, "--json", expect=20)
    assert ("sign-off" if not checks else "every check was green") in done.stderr + done.stdout
    assert json.loads(done.stdout)["reason"] == "unproven"
    assert host.json("decide", WAVE, "accept")["status"] == "done"


def test_a_bundle_stands_in_for_markers_and_is_hashed_again(host):
    """Closure: only an active proof bundle counts, and only while its files are as they were."""
    text = wave_text(agent("A1", "a.txt", exit_contract=EXIT_CONTRACT), checks=[CHECK])
    crew = Crew(host, text, A1=f"put a.txt; {POST} blocker")
    blocker = crew.run(expect=20)["tasks"][0]["id"]
    evidence = host.project / "evidence.log"
    evidence.write_text("it ran")
    register = ("proof", "register", "--agent", "A1", "--artifact", "evidence.log", "--authoritative")
    first = crew.wave(*register)["id"]
    assert unmet(crew.wait(expect=20)) == []
    crew.wave("proof", "revoke", "--id", first)
    assert unmet(crew.wait(expect=20)) == ["exit-contracts"]
    second = crew.wave(*register)["id"]
    crew.wait(expect=20)
    evidence.write_text("it was edited")
    crew.wave("task", "resolve", blocker)
    assert f"the proof bundle {second} no longer holds: evidence.log" in crew.wait(expect=20)["detail"]
    crew.wave("proof", "supersede", "--id", second, "--artifact", "a.txt")
    assert (crew.wait()["status"], crew.runs()) == ("done", {"A1": 1})
    assert [bundle["state"] for bundle in crew.wave("proof", "get")["bundles"]] == ["revoked", "superseded", "active"]


def test_a_rerun_blocks_until_applied_and_invalidates_the_later_stages(host):
    """Closure: an active rerun request blocks, and a rerun invalidates the later stages."""
    text = wave_text(A1, agent("A8"), QA, checks=[CHECK])
    crew = Crew(host, text, A1="put a.txt", A8=INTEGRATION, A0=f"await go; {PASS}")
    crew.run("--detach")
    crew.until(lambda _: crew.runs()["A0"])
    assert crew.wave("rerun", "request", "--agent", "A0")["reruns"]
    assert "rerun" in [obstacle["condition"] for obstacle in host.status(WAVE)["obstacles"]]
    assert crew.wave("rerun", "clear")["reruns"] == []
    crew.wave("rerun", "request", "--resume-cursor", "integrating", "--reason", "Look again.")
    crew.go("go")
    assert (crew.wait()["status"], crew.runs()) == ("done", {"A1": 1, "A8": 2, "A0": 2})
    assert "Look again." in crew.prompt("A8", 2)
    crew.wave("rerun", "A1", expect=3)


@pytest.mark.slow
def test_killing_the_daemon_in_any_stage_reruns_no_agent(host):
    """Coordination: the log is the only authority, so a wave and its signals can be rebuilt from it alone."""
    crew = Crew(host, WHOLE_WAVE, **{name: f"await go-{name}; {script}" for name, script in WHOLE_SCRIPTS.items()})
    crew.run("--detach")
    for name in WHOLE_SCRIPTS:
        crew.until(lambda _, name=name: crew.runs()[name])
        host.kill_daemon()
        crew.go(f"go-{name}")
        host.ctl("daemon", "start")
        crew.until(lambda view, name=name: member(view, name)["status"] != "working")
        host.kill_daemon()  # Now while it inspects, merges or checks.
        host.ctl("daemon", "start")
    view = crew.wait()
    assert (view["status"], crew.runs()) == ("done", dict.fromkeys(WHOLE_SCRIPTS, 1))
    signal = crew.signal("A1")
    crew.until(lambda _: host.events(WAVE, "wave.tidied"))
    host.ctl("daemon", "stop")
    for path in host.home.glob("index.sqlite*"):
        path.unlink()
    assert (host.status(WAVE), host.json("signal", "show", "A1", "--wave", 1)) == (view, signal)
