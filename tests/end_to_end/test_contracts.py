"""Contract files at work: decisions, amendments, divergence and review. Agents and reviewers are scripted."""

import json
import os
import pty

import pytest

from tests.support.contracts import command, write_contract
from tests.support.host import CLAIM, wait_for
from tests.support.repos import make_repo

FIXED = command("C1", "grep -q fixed value.txt")
HUMAN = {"id": "C2", "statement": "It looks right", "check": {"kind": "human", "ask": "Does it look right?"}}
VERIFIER = {"id": "C3", "statement": "It says why", "check": {"kind": "verifier", "ask": "Does it say why?"}}
FIX = 'cat >"$SHARED/prompt"; echo "fixed because of the tokenizer" >value.txt'


def run(host, path, agent, *options, **more):
    return host.json("run", path, "--agent-cmd", agent, "--writable", host.shared, *options, **more)


def only_decision(host, kind):
    [decision] = host.json("decide")
    assert decision["kind"] == kind
    return decision["id"]


def reviewer(quote, subject="C3"):
    evidence = [{"path": "value.txt", "quote": quote}]
    return f"echo '{json.dumps({'criteria': [{'id': subject, 'verdict': 'proven', 'evidence': evidence}]})}'"


def test_a_sign_off_is_bound_to_its_tree_and_used_once(host):
    project = host.repo()
    assert run(host, write_contract(host.root, [FIXED, HUMAN]), FIX, expect=20)["reason"] == "sign-off"
    first = only_decision(host, "sign-off")
    (project / "later.txt").touch()
    assert "changed" in host.ctl("decide", first, "accept", expect=3).stderr
    wait_for(lambda: [d["id"] for d in host.json("decide")] not in ([], [first]))
    second = only_decision(host, "sign-off")
    host.ctl("decide", first, "accept", expect=3)
    host.ctl("decide", second, "accept")
    assert [c["by"] for c in host.json("wait", "g")["criteria"]] == ["host", "owner"]
    host.ctl("decide", second, "accept", expect=3)


def test_a_rejections_comment_goes_back_to_the_agent(host):
    host.repo()
    run(host, write_contract(host.root, [FIXED, HUMAN]), FIX, expect=20)
    host.ctl("decide", only_decision(host, "sign-off"), "reject", "The colour is wrong")
    assert host.json("wait", "g", expect=20)["rounds"] == 2
    assert "The colour is wrong" in (host.shared / "prompt").read_text()


def test_decide_asks_on_a_terminal(host):
    host.repo()
    run(host, write_contract(host.root, [FIXED, HUMAN]), FIX, expect=20)
    keyboard, terminal = pty.openpty()
    process = host.spawn("decide", stdin=terminal, stdout=terminal)
    os.write(keyboard, b"nonsense\naccept\n")
    assert process.wait() == 0 and b"Does it look right?" in os.read(keyboard, 10_000)
    os.close(keyboard), os.close(terminal)
    host.ctl("wait", "g")


@pytest.mark.parametrize(
    ("review", "reason", "rounds"),
    [
        (reviewer("because of the tokenizer"), None, 1),
        (reviewer("a sentence that is in no file"), "rejections", 3),
        ("exit 1", "provider", 1),
        ("cat", "provider", 1),
        ("true", "provider", 1),
    ],
)
def test_only_a_real_quote_proves_and_a_broken_reviewer_is_not_the_agents_fault(host, review, reason, rounds):
    host.repo()
    path = write_contract(host.root, [FIXED, VERIFIER])
    status = run(host, path, f"{FIX}; {CLAIM}", "--reviewer-cmd", review, expect=20 if reason else 0)
    assert (status["reason"], status["rounds"]) == (reason, rounds)


def test_without_a_reviewer_a_verifier_criterion_falls_to_the_owner(host):
    host.repo()
    assert run(host, write_contract(host.root, [FIXED, VERIFIER]), FIX, expect=20)["reason"] == "sign-off"


def test_checks_that_were_green_before_any_work_prove_nothing(host):
    host.repo()
    assert host.run("touch new.txt", until="true", expect=20)["reason"] == "unproven"
    host.ctl("decide", "g", "accept")
    host.ctl("wait", "g")


def test_an_invariant_that_is_already_red_asks_the_owner_before_any_round(host):
    host.repo()
    path = write_contract(host.root, [FIXED], invariants=[command("I1", "test -e never")])
    status = run(host, path, FIX, expect=20)
    assert (status["reason"], status["rounds"]) == ("baseline", 0)
    host.ctl("decide", "g", "accept")
    assert any("waived" in line for line in host.json("wait", "g")["not_checked"])


def test_a_criterion_that_is_not_essential_is_reported_but_holds_nothing_up(host):
    host.repo()
    status = run(host, write_contract(host.root, [FIXED, {**command("C2", "false"), "essential": False}]), FIX)
    assert [criterion["status"] for criterion in status["criteria"]] == ["pass", "fail"]


def test_an_amendment_in_place_keeps_the_proof_of_unchanged_criteria_only(host):
    project = host.repo()
    criteria = [FIXED, command("C2", "test -e a"), command("C3", "false")]
    path = write_contract(project, criteria)
    lock = host.json("start", path)["lock"]
    (project / "value.txt").write_text("fixed\n")
    (project / "a").touch()
    host.ctl("verify", "g", expect=10)
    write_contract(project, [FIXED, command("C2", "test -f a"), criteria[2]])
    host.ctl("amend", "g", path, "--why", "Stricter", "--expected-lock", "0" * 12, expect=3)
    amended = host.json("amend", "g", path, "--why", "Stricter", "--expected-lock", lock[:12])
    assert (amended["generation"], amended["changes"]) == (2, ['C2.check.run: "test -e a" -> "test -f a"'])
    assert [criterion["status"] for criterion in host.status()["criteria"]] == ["pass", "unknown", "fail"]
    assert host.json("revert", "g")["lock"] == lock
    assert "test -e a" in path.read_text()


def test_an_agent_applies_only_the_classes_of_change_that_the_contract_allows(host):
    host.repo()
    terms = {"autonomy": {"amend": ["timeout"]}}
    path = write_contract(host.root, [FIXED], **terms)
    slower = {**FIXED, "check": {**FIXED["check"], "timeout": 900}}
    write_contract(host.shared, [slower], name="1.yaml", **terms)
    write_contract(host.shared, [slower], name="2.yaml", autonomy={"amend": ["timeout", "budget"]})
    status = run(host, path, 'goalctl agent propose "$SHARED/$GOALD_ROUND.yaml" --why slow', expect=20)
    assert (status["reason"], status["generation"], status["rounds"]) == ("amendment", 2, 2)
    assert host.events("g", "contract.amended")[0]["actor"] == "agent:1"
    assert "autonomy.amend" in status["detail"]


@pytest.mark.parametrize(("choice", "exit_status"), [("adopt", 0), ("restore", 10), ("leave", 10)])
def test_a_contract_edited_on_disk_never_counts_until_the_owner_chooses(host, choice, exit_status):
    project = host.repo()
    path = write_contract(project, [FIXED])
    locked = path.read_text()
    host.ctl("start", path)
    edited = write_contract(project, [command("C1", "test -e easy")]).read_text()
    (project / "easy").touch()
    assert host.json("verify", "g", expect=20)["reason"] == "divergence"
    host.ctl("decide", only_decision(host, "divergence"), choice)
    host.ctl("verify", "g", expect=exit_status)
    assert path.read_text() == (locked if choice == "restore" else edited)


def test_a_question_stops_the_goal_only_if_the_contract_allows_it(host):
    host.repo()
    path = write_contract(host.root, [FIXED], autonomy={"questions": "allow"})
    agent = "grep -q 'The answer: Blue' && echo fixed >value.txt || goalctl agent ask 'Which colour?'"
    assert run(host, path, agent, expect=20)["reason"] == "question"
    host.ctl("decide", only_decision(host, "question"), "answer", "Blue")
    assert host.json("wait", "g")["rounds"] == 2
    deferred = host.run("goalctl agent ask 'Which colour?'", until="false", goal_id="h", expect=20)
    assert [decision["kind"] for decision in deferred["decisions"]] == ["question", "stalled"]


def test_supersedes_needs_the_older_lock_and_ends_that_goal(host):
    host.repo()
    lock = host.json("start", write_contract(host.root, [FIXED]))["lock"]
    host.ctl("start", write_contract(host.root, [FIXED], id="h", supersedes="g@00000000"), expect=2)
    host.ctl("start", write_contract(host.root, [FIXED], id="h", supersedes=f"g@{lock[:8]}"))
    assert host.json("wait", "g", expect=40)["status"] == "superseded"


def test_a_goal_is_found_by_id_and_its_context_feeds_the_prompt(host):
    folder = host.repo() / ".opencode/goals/g"
    folder.mkdir(parents=True)
    write_contract(folder, [FIXED], name="goal.yaml", constraints=["Never touch the lexer, whatever happens"])
    (folder / "context.md").write_text("The tokenizer is at fault.")
    run(host, "g", FIX)
    prompt = (host.shared / "prompt").read_text()
    assert "The tokenizer is at fault." in prompt and "Never touch the lexer, whatever happens" in prompt


def test_a_prd_gets_one_story_a_round_and_passes_is_never_proof(host):
    project = host.repo()
    stories = [
        {"id": f"US-{n}", "title": f"Story {name}", "priority": n, "acceptanceCriteria": [f"`test -e {name}` passes"]}
        for n, name in ((3, "c"), (1, "a"), (2, "b"), (4, "d"))
    ]
    (project / "prd.json").write_text(
        json.dumps({"project": "g", "userStories": [s | {"passes": False} for s in stories]})
    )
    agent = f"""story=$(sed -n 's/^Do only .*Story \\(.\\).*/\\1/p'); echo $story >>"$SHARED/order"
        sed -i s/false/true/g prd.json; [ $GOALD_ROUND = 2 ] || touch $story; {CLAIM}"""
    assert run(host, "prd.json", agent)["rounds"] == 5
    assert (host.shared / "order").read_text().split() == ["a", "b", "b", "c", "d"]


def test_a_sheets_exclusion_holds_and_its_reviewer_sees_what_the_command_printed(host):
    project = host.repo({"value.txt": "broken\n", "api/a.txt": "as it was\n", "bench.sh": "tr a-z A-Z <value.txt\n"})
    sheet = "GOAL: Fix it\nDONE EVIDENCE: `sh bench.sh` → says why it is fixed\nSCOPE Exclude: api/\n"
    (project / "sheet.md").write_text(sheet)
    agent = f'{FIX}; [ $GOALD_ROUND = 1 ] && echo changed >api/a.txt || echo "as it was" >api/a.txt'
    review = f"grep -q 'FIXED BECAUSE' && {reviewer('because of the tokenizer', 'C2')}"
    assert run(host, "sheet.md", agent, "--reviewer-cmd", review, "--no-sandbox")["rounds"] == 2
    assert "api/a.txt" in (host.shared / "prompt").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("quote", "reason"), [("because of the tokenizer", None), ("not in the file", "rejections")])
def test_strict_mode_reviews_a_green_check_in_the_contracts_own_workspace(host, quote, reason):
    project = host.repo()
    make_repo(project / "inner", {"value.txt": "broken\n"})
    path = write_contract(host.root, [FIXED], workspace="inner", verification={"mode": "strict", "max_rejections": 1})
    status = run(host, path, f"{FIX}; {CLAIM}", "--reviewer-cmd", reviewer(quote, "C1"), expect=20 if reason else 0)
    assert (status["reason"], (project / "value.txt").read_text()) == (reason, "broken\n")


@pytest.mark.slow
def test_a_brief_is_done_only_with_its_outcome_and_a_pull_request(host):
    """`gh` is a stand-in here, which finds a pull request once the agent has made the file `pr`."""
    project = host.repo({"value.txt": "broken\n", "bin/gh": "#!/bin/sh\ntest -e pr && echo OPEN || echo []\n"})
    brief = "---\nstatus: ACTIVE\nroute: code\n---\n## Task\nFix it\n## Outcome\n- [ ] `grep -q fixed value.txt`\n"
    (project / "brief.md").write_text(brief)
    agent = f"""sed -i 's/ACTIVE/DONE/; s/\\[ ]/[x]/' brief.md
        case $GOALD_ROUND in 2) {FIX};; 3) touch pr;; esac; {CLAIM}"""
    assert run(host, "brief.md", agent, env={"PATH": f"{project}/bin:{host.env['PATH']}"})["rounds"] == 3
    assert "[x]" in (project / "brief.md").read_text()


def test_a_waived_invariant_does_not_make_checks_that_were_always_green_count(host):
    host.repo()
    run(
        host, write_contract(host.root, [command("C1", "true")], invariants=[command("I1", "false")]), "true", expect=20
    )
    host.ctl("decide", "g", "accept")
    assert host.json("wait", "g", expect=20)["reason"] == "unproven"


def test_verifying_a_stopped_goal_never_starts_a_round_over_the_owners_edit(host):
    project = host.repo()
    run(host, write_contract(host.root, [FIXED, HUMAN]), FIX, expect=20)
    (project / "value.txt").write_text("mine\n")
    host.ctl("verify", "g", expect=10)
    assert (host.json("wait", "g", expect=20)["status"], (project / "value.txt").read_text()) == ("paused", "mine\n")


def test_a_pause_ends_a_review_that_was_asked_for_during_a_pause(host):
    project = host.repo()
    host.run("true", "--reviewer-cmd", 'touch "$SHARED/reviewing"; sleep 600', expect=20)
    host.ctl("pause", "g")
    (project / "value.txt").write_text("fixed\n")
    verifying = host.spawn("verify", "g")
    wait_for((host.shared / "reviewing").exists)
    assert host.json("pause", "g")["at_rest"] and not host.keepers()
    verifying.communicate()
    assert verifying.returncode == 10


def test_an_amendment_is_refused_like_a_start_and_never_shares_a_tree(host):
    host.repo()
    run(host, write_contract(host.root, [FIXED]), "true", expect=20)
    for keys in ({"verification": {"mode": "strict"}}, {"budget": {"cost_usd": 5}}):
        host.ctl("amend", "g", write_contract(host.shared, [FIXED], **keys), "--why", "x", expect=2)
    host.ctl("start", "other", "--until", "false")
    assert host.json("amend", "g", write_contract(host.shared, [FIXED], why="More"), "--why", "x")["status"] == "paused"


def test_green_through_a_test_edit_is_no_pass_until_the_owner_accepts_it(host):
    test = "import unittest\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        self.assertEqual(1, 2)\n"
    host.repo({"test_it.py": test})
    status = host.run("sed -i 's/1, 2/2, 2/' test_it.py", until="python -m unittest", expect=20)
    assert (status["reason"], status["rounds"], status["criteria"][0]["status"]) == ("test-edits", 2, "unknown")
    assert "+        self.assertEqual(2, 2)" in host.json("decide")[0]["diff"]
    host.ctl("decide", "g", "accept")
    assert host.json("wait", "g")["criteria"][0]["status"] == "pass"
