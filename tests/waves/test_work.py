"""Workspaces, ownership, merges, lanes and limits, through the real daemon. The agents are scripted."""

import json

import pytest

from goald.domain.providers import MET_ELSEWHERE
from tests.support.host import needs_sandbox, wait_for
from tests.support.repos import git
from tests.waves.support import BRANCH, PROOF, WAVE, Crew, agent, member, unmet, wave_text

A1, A2 = agent("A1", "a.txt"), agent("A2", "b.txt")
ONE = wave_text(A1, checks=["test -s a.txt"])
LINES = "".join(f"line {number}\n" for number in range(20))


def test_implementers_run_at_once_and_see_only_their_own_work(host):
    meet = 'put {0}.txt; touch "$SHARED/{0}"; await {1}; test ! -e {1}.txt'
    crew = Crew(host, wave_text(A1, A2, checks=["cat a.txt b.txt"]), A1=meet.format("a", "b"), A2=meet.format("b", "a"))
    assert (crew.run()["rounds"], crew.files()) == (2, {"a.txt", "b.txt"})
    wait_for(lambda: not list(host.home.glob("workspaces/*")), "the workspaces to go")


def test_a_change_outside_ownership_is_sent_back_even_if_committed_or_hidden(host):
    """Ownership: an agent changes only its own files, and its real diff is what counts."""
    first = "put a.txt; put theirs.txt changed; git commit -qam mine; put stray.py; echo stray.py >>.git/info/exclude"
    script = f'if test "$GOALD_ROUND" = 1; then {first}; else cat a.txt && grep -q kept theirs.txt; fi'
    crew = Crew(host, ONE, {"theirs.txt": "kept\n"}, A1=script)
    assert crew.run()["rounds"] == 2
    assert "it changed stray.py, theirs.txt, outside its ownership" in crew.prompt("A1", 2)
    assert (crew.files(), crew.read("theirs.txt")) == ({"a.txt", "theirs.txt"}, "kept")
    assert "mine" not in git(host.project, "log", "--format=%s", BRANCH)


def test_a_conflict_keeps_the_wave_open_and_every_branch(host):
    text = wave_text(agent("A1", "s.txt"), agent("A2", "s.txt"), checks=["grep -q by s.txt"])
    crew = Crew(host, text, {"s.txt": "start\n"}, others="echo by $GOALD_AGENT >>s.txt")
    view = crew.run(expect=20)
    assert (view["reason"], view["rounds"]) == ("conflict", 2)
    assert [crew.read("s.txt", f"{BRANCH}-{name}") for name in ("A1", "A2")] == ["start\nby A1", "start\nby A2"]
    host.ctl("decide", WAVE, "accept")
    assert crew.wait()["status"] == "done"
    assert sorted(crew.read("s.txt").splitlines()) == ["by A1", "by A2", "start"]


@pytest.mark.slow
def test_edits_to_one_file_that_are_apart_merge_and_commits_are_kept(host):
    text = wave_text(agent("A1", "s.txt"), agent("A2", "s.txt"), checks=["grep first s.txt && grep last s.txt"])
    scripts = {"A1": "sed -i 1s/.*/first/ s.txt; git commit -qam 'My own words'", "A2": "sed -i '$s/.*/last/' s.txt"}
    assert Crew(host, text, {"s.txt": LINES}, **scripts).run()["rounds"] == 2
    assert "My own words" in git(host.project, "log", "--format=%s", BRANCH)


@pytest.mark.slow
def test_a_check_that_fails_only_after_merging_keeps_the_wave_open(host):
    text = wave_text(agent("A1", "a.txt", checks=["`test -s a.txt && test ! -e b.txt`"]), A2, agent("A0"))
    crew = Crew(host, text, A1="put a.txt", A2="put b.txt")
    view = crew.run(expect=20)
    assert (view["status"], crew.runs()) == ("needs-decision", {"A1": 3, "A2": 1})
    assert "a.txt" in crew.files(f"{BRANCH}-A1") and "b.txt" in crew.files(f"{BRANCH}-A2")


def test_a_claim_of_proof_against_a_missing_deliverable_is_refused(host):
    """Proof: a deliverable that did not land is not done, and the files outweigh the marker."""
    text = wave_text(agent("A1", "a.txt", "out/", deliverables=["out/"]), checks=["test -s a.txt"])
    crew = Crew(host, text, A1=f'put a.txt; test "$GOALD_ROUND" = 1 || put out/deep/file; {PROOF}')
    assert crew.run()["rounds"] == 2
    assert "says met, but the deliverable out/ is missing" in host.events(WAVE, "wave.posted")[0]["summary"]


@pytest.mark.slow
def test_an_ignored_link_carries_nothing_along(host):
    """Proof: a declared proof artifact must be a real file, or the wave stays open."""
    (host.root / "secret").write_text("secret")
    text = wave_text(agent("A1", "a.txt", ".tmp/", proof_artifacts=[".tmp/log"]), checks=["test -s a.txt"])
    view = Crew(host, text, A1=f"put a.txt; mkdir -p .tmp; ln -sf {host.root}/secret .tmp/log").run(expect=20)
    assert (unmet(view), view["kept"]) == (["exit-contracts"], None)


@pytest.mark.slow
def test_an_agent_waits_for_those_that_it_depends_on(host):
    text = wave_text(agent("A2", "b.txt", depends_on_agents=["A1"]), A1, checks=["test -s b.txt"])
    assert Crew(host, text, A1="put a.txt", A2="cp a.txt b.txt").run()["rounds"] == 2


@pytest.mark.slow
def test_green_only_through_an_edited_test_goes_to_the_owner(host):
    test = "import unittest, app\nclass T(unittest.TestCase):\n    def test_it(self): self.assertEqual(app.X, 2)\n"
    text = wave_text(agent("A1", "app.py", "test_app.py"), checks=["python -m unittest"])
    crew = Crew(host, text, {"app.py": "X = 1\n", "test_app.py": test}, A1="sed -i 's/X, 2/X, 1/' test_app.py")
    assert crew.run(expect=20)["reason"] == "test-edits"
    [decision] = host.json("decide")
    assert "app.X, 1" in decision["diff"]
    crew.script(A1="sed -i 's/X, 1/X, 2/' test_app.py; echo X = 2 >app.py")
    host.ctl("decide", decision["id"], "reject", "Fix the code.")
    assert crew.wait()["status"] == "done"
    assert "Fix the code." in crew.prompt("A1", 2)


@pytest.mark.slow
def test_a_tree_that_the_checks_rewrite_is_not_taken_as_proved(host):
    text = wave_text(agent("A1", "a.py"), checks=["test -s a.py && sed -i s/untidy/tidy/ a.py"])
    crew = Crew(host, text, {"a.py": ""}, A1='test "$GOALD_ROUND" = 1 && put a.py untidy || put a.py tidy')
    assert (crew.run()["rounds"], crew.read("a.py")) == (2, "tidy")


@pytest.mark.slow
def test_a_reviewers_finding_sends_the_work_back(host):
    finding = {"kind": "stub", "path": "a.txt", "quote": "only a stub for now", "reason": "It is a stub."}
    (host.shared / "finding.json").write_text(json.dumps({"verdicts": [], "findings": [finding]}))
    reviewer = """grep -q stub a.txt && cat "$SHARED/finding.json" || echo '{"verdicts": [], "findings": []}'"""
    crew = Crew(host, ONE, A1='test "$GOALD_ROUND" = 1 && put a.txt "only a stub for now" || put a.txt')
    view = crew.run("--reviewer-cmd", reviewer)
    assert (view["rounds"], "It is a stub." in crew.prompt("A1", 2)) == (2, True)
    assert any("reviewed the diff" in line for line in view["checked"])


@pytest.mark.slow
def test_a_lane_runs_its_waves_in_order(host):
    crew = Crew(host, ONE, A1="await go; put a.txt", A2="cp a.txt b.txt", A3="cp b.txt c.txt")
    crew.run("--detach")
    crew.write(wave_text(A2, checks=["test -s b.txt"]), 2)
    assert crew.run("--detach")["status"] == "queued"
    crew.write("+++\ndepends_on = [7]\n+++\n" + wave_text(agent("A3", "c.txt"), checks=["test -s c.txt"]), 8)
    assert "depends on wave 7" in crew.run(expect=3)["error"]["message"]
    crew.go("go")
    assert crew.wait("main-wave-2")["status"] == "done"
    crew.write(wave_text(agent("A3", "c.txt"), checks=["test -s c.txt"]), 3)
    assert crew.files(crew.run()["branch"]) == {"a.txt", "b.txt", "c.txt"}


def test_pause_and_cancel_lose_no_work_and_charge_no_round(host):
    crew = Crew(host, ONE, A1='echo more >>a.txt; wc -l <a.txt >"$SHARED/lines"; await never')
    crew.run("--detach")
    crew.shared("lines")
    assert host.json("pause", WAVE)["status"] == "paused"
    assert host.keepers() == []
    host.ctl("resume", WAVE)
    wait_for(lambda: crew.shared("lines") == "2\n")
    view = host.json("cancel", WAVE)
    assert (view["exit"], view["rounds"], crew.read("a.txt", member(view, "A1")["branch"])) == (40, 0, "more\nmore")
    assert crew.signal("A1")["signal"] == "failed"


@pytest.mark.slow
def test_a_budget_stops_the_wave_until_it_is_raised(host):
    crew = Crew(host, wave_text(A1, A2, checks=["cat a.txt b.txt"]), A1="put a.txt", A2="put b.txt")
    assert (crew.run("--rounds", 1, expect=20)["reason"], crew.runs()) == ("budget", {"A1": 1})
    host.ctl("resume", WAVE, expect=3)
    host.ctl("resume", WAVE, "--rounds", 1)
    assert (crew.wait()["status"], crew.runs()) == ("done", {"A1": 1, "A2": 1})


@pytest.mark.slow
def test_time_limits_end_an_agent(host):
    crew = Crew(host, ONE, A1="await never")
    assert crew.run("--wall", "2s", expect=20)["reason"] == "budget"
    host.ctl("cancel", WAVE)
    crew.write(wave_text(agent("A1", "a.txt", executor=["budget.minutes: 0.005"]), checks=["test -s a.txt"]))
    assert "time limit" in crew.run(expect=20)["detail"]


@pytest.mark.slow
def test_a_providers_failure_is_never_charged(host):
    crew = Crew(host, ONE, A1='echo "You\'ve hit your limit"; exit 1')
    crew.run("--detach")
    view = crew.until(lambda view: view["status"] == "waiting")
    assert (view["reason"], view["rounds"], member(view, "A1")["send_backs"]) == ("provider", 0, 0)
    crew.script(A1="echo 'Credit balance is too low'; exit 1")
    host.ctl("resume", WAVE)
    assert "no round was charged" in crew.wait(expect=20)["detail"]
    crew.script(A1="put a.txt")
    host.ctl("resume", WAVE)
    assert crew.wait()["rounds"] == 1


@pytest.mark.slow
def test_goals_and_waves_share_a_providers_limit(host):
    crew = Crew(host, ONE, others='echo "You\'ve hit your limit"; exit 1')
    crew.run("--detach")
    until = crew.until(lambda view: view["status"] == "waiting")["until"]
    host.ctl("run", "make it pass", "--id", "g", "--until", "test -s a.txt", *crew.arguments[3:], "--detach")
    goal = crew.until(lambda view: view["status"] == "waiting", "g")
    assert (goal["until"], goal["detail"]) == (until, MET_ELSEWHERE)
    host.ctl("cancel", WAVE)
    crew.until(lambda _: host.events(WAVE, "wave.tidied"))
    host.ctl("resume", "g")
    until = crew.until(lambda view: "hit your limit" in view["detail"], "g")["until"]
    crew.run("--detach")
    wave = crew.until(lambda view: view["status"] == "waiting")
    assert (wave["until"], wave["detail"], crew.runs()) == (until, MET_ELSEWHERE, {"A1": 1})


def test_bad_input_is_refused_before_any_agent_runs(host):
    crew = Crew(host, wave_text(A1, checks=["no-such-tool --all"]), A1="put a.txt")
    assert "no-such-tool" in crew.run(expect=2)["error"]["message"]
    crew.write("# Wave 1\n## Agent A1: No prompt\n")
    assert "wave-1.md:2" in crew.run(expect=2)["error"]["message"]
    crew.write(wave_text(agent("A1", "a.txt", executor=["id: codex"])))
    assert "For A1" in host.json("wave", "run", crew.file, expect=2)["error"]["message"]
    assert crew.runs() == {}


@needs_sandbox
def test_an_agent_reaches_neither_the_project_nor_another_agents_files(host):
    reach = f'touch {host.project}/x; ls ../ "$(dirname "$GOALD_SIGNAL")/.." >"$SHARED/seen"'
    crew = Crew(host, wave_text(A1, A2, checks=["cat a.txt b.txt"]), A1=f"{reach}; put a.txt", A2="put b.txt")
    crew.run()
    assert "A2" not in crew.shared("seen") and not (host.project / "x").exists()


@pytest.mark.slow
def test_a_deliverable_that_a_later_agent_removes_is_missed_at_closure(host):
    """Closure: deliverables exist in the final tree, and not only when they are handed in."""
    text = wave_text(agent("A1", "a.txt", "b.txt", deliverables=["b.txt"]), agent("A9", "b.txt"))
    crew = Crew(host, text, A1="put a.txt; put b.txt", A9="rm b.txt; echo '[wave-doc-closure] state=closed'")
    done = host.ctl(*crew.arguments, "--until", "test -s a.txt", "--json", expect=20)
    assert unmet(json.loads(done.stdout)) == ["deliverables"] and "no checks" not in done.stderr


@pytest.mark.slow
def test_set_up_skills_and_the_environment_belong_to_each_clone(host):
    files = {"src/app.py": "X = 1\n", "skills/tidy/SKILL.md": "Leave no crumbs.\n"}
    text = wave_text(agent("A1", "src/", skills=["tidy"]), checks=["test -e made && python -c 'import app; app.Y'"])
    crew = Crew(host, text, files, A1="test -e made && echo Y = 2 >>src/app.py && python -c 'import app; app.Y'")
    view = crew.run("--setup", "touch made", env={"PYTHONPATH": str(host.project / "src")})
    assert (view["rounds"], "made" in crew.files()) == (1, False)
    assert "Leave no crumbs." in crew.prompt("A1", 1)


@pytest.mark.slow
def test_a_protected_path_and_a_hold_out_apply_to_the_merged_tree(host):
    text = wave_text(agent("A1", "a.txt", "keep.txt"), checks=["test -s a.txt"])
    script = "case $GOALD_ROUND in 1) put a.txt; put keep.txt;; 2) echo kept >keep.txt;; 3) put a.txt sesame;; esac"
    crew = Crew(host, text, {"keep.txt": "kept\n"}, A1=script)
    assert crew.run("--no-sandbox", "--protect", "keep.txt", "--holdout", "grep -q sesame a.txt")["rounds"] == 3
    assert "Protected paths differ" in crew.prompt("A1", 2) and "sesame" not in crew.prompt("A1", 3)
