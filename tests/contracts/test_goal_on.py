import os
import subprocess

import pytest

from goald.domain import contract as c
from tests.contracts.support import checks, contract, line_text, loaded, only_problem
from tests.support.repos import git, make_repo, write_files

BRIEF = "brief.md"


def test_a_brief():
    result = loaded(BRIEF)
    goal = result.contract
    assert (result.format, result.problems) == ("goal-on", ())
    assert (goal.id, goal.branch, goal.isolated, goal.budget) == (
        "round-prices",
        "goal/round-prices",
        False,
        c.Budget(6),
    )
    tests, golden, file, prose, pull_request = checks(BRIEF)
    assert (tests.run, golden.run, file.path) == ("pytest tests/test_round.py", "make golden", "docs/rounding.md")
    assert isinstance(prose, c.VerifierCheck) and result.uncheckable[0].startswith("C4 ")
    assert pull_request.run.startswith("gh pr list --head goal/round-prices ")
    assert contract(BRIEF, "workspace: current", "workspace: worktree").isolated


def test_the_artifact_route_needs_no_pull_request():
    assert checks(BRIEF, "route: code", "route: artifact") == checks(BRIEF)[:-1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[ ]", "[x]"),
        ("- [ ]", "  * [X]"),
        ("turns_used: 0", "turns_used: 5"),
        ("status: ACTIVE", "status: DONE"),
        ("last_verified:", "last_verified: 2026-03-02T10:00:00Z"),
        ("(none yet)", "### Task 1\n- [x] `make other` passes\n### Outcome\nfine\n```\n## Outcome\n- [ ] more\n```"),
        ("## Stop Rules", "## Notes\n- a thought\n\n## stop rules"),
        ("route: code", 'Route: "Code"  # why not'),
        ("- [ ] Credit", "- [ ] Draft PR is open against main.\n- [ ] Credit"),
    ],
)
def test_the_agents_bookkeeping_and_other_spellings_change_nothing(old, new):
    assert contract(BRIEF, old, new) == contract(BRIEF)


@pytest.mark.parametrize("status", ["DONE", "CLEARED", "FAILED", "PENDING-APPROVAL", "NEEDS-DECISION", "ODD"])
def test_any_status_but_active_is_pointed_out(status):
    problem = only_problem(loaded(BRIEF, "ACTIVE", status), "warning")
    assert status in problem.message and problem.line == 2


@pytest.mark.parametrize("new", ["", "turn_budget: 0", "turn_budget: many"])
def test_the_turn_budget_defaults_to_eight(new):
    result = loaded(BRIEF, "turn_budget: 6", new)
    assert (result.contract.budget.rounds, len(result.problems)) == (8, bool(new))


@pytest.mark.parametrize(("old", "new"), [("turn_budget", "turns_budget"), ("route: code", "route: cod")])
def test_a_slip_that_would_drop_a_limit_or_a_check_is_an_error(old, new):
    result = loaded(BRIEF, old, new)
    assert new in line_text(result, only_problem(result, "error"))


def test_a_brief_without_an_outcome_is_an_error():
    assert "## Outcome" in only_problem(loaded(BRIEF, "## Outcome", "## Hopes"), "error").message


def test_without_a_branch_the_pull_request_check_never_asks_about_all_branches(tmp_path):
    """`gh` is a stand-in here that prints its arguments."""
    repo = make_repo(tmp_path, {"bin/gh": '#!/bin/sh\necho "$@"\n'})
    run = checks(BRIEF, "goal/round-prices", "TBD after planning")[-1].run
    options = {"cwd": repo, "env": {"PATH": f"{repo}/bin:{os.environ['PATH']}"}, "capture_output": True, "text": True}
    assert "--head main " in subprocess.run(["sh", "-c", run], **options).stdout
    git(repo, "checkout", "-q", "--detach")
    detached = subprocess.run(["sh", "-c", run], **options)
    assert detached.returncode and not detached.stdout


def test_a_branch_name_stays_text_in_the_command():
    assert "--head 'a;$(b)' " in checks(BRIEF, "goal/round-prices", "a;$(b)")[-1].run


def test_the_plan_file_gives_steps_and_must_be_ticked(tmp_path):
    plan = "# Plan\n## Task 1: Round\n- [ ] Write the test\n- [ ] Fix\n## Task 2: Tell\n- [ ] Docs\n"
    change = ("workspace: current", f"plan: {tmp_path}/plans/p.md")
    assert "left out" in only_problem(loaded(BRIEF, *change, project=tmp_path), "warning").message
    write_files(tmp_path, {"plans/p.md": plan})
    goal = contract(BRIEF, *change, project=tmp_path)
    assert goal.plan == (
        c.Step("S1", "Task 1: Round", "- Write the test\n- Fix"),
        c.Step("S2", "Task 2: Tell", "- Docs"),
    )
    assert goal.criteria[-2].check == c.AbsentCheck(r"^\s*[-*] \[ \]", ("plans/p.md",))
    write_files(tmp_path, {"plans/p.md": plan.replace("[ ]", "[x]")})
    assert contract(BRIEF, *change, project=tmp_path) == goal


def test_a_brief_for_another_repository_is_refused(tmp_path):
    repo, other = make_repo(tmp_path / "repo", {"sub/a": ""}), make_repo(tmp_path / "other", {"a": ""})
    git(repo, "worktree", "add", "-q", str(tmp_path / "linked"))
    change = ("workspace: current", f"repo: {repo}/sub")
    assert loaded(BRIEF, *change, project=repo).problems == ()
    assert loaded(BRIEF, *change, project=tmp_path / "linked").problems == ()
    assert "the brief is for" in only_problem(loaded(BRIEF, *change, project=other), "error").message
    only_problem(loaded(BRIEF, "workspace: current", f"repo: {other}/on/another/machine", project=other), "warning")


@pytest.mark.parametrize(
    ("item", "kind"),
    [
        ("Jira ticket BILL-12 has the findings", c.HumanCheck),
        ("The PR body gives the old and new totals", c.HumanCheck),
        ("The bot labels the PR", c.VerifierCheck),
        ("`~/reports/rounding.md` exists", c.CommandCheck),
    ],
)
def test_what_no_file_can_show_is_not_left_to_the_reviewer(item, kind):
    assert type(checks(BRIEF, "Credit notes use the same rule.", item)[3]) is kind
