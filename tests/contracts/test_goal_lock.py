import re
from pathlib import Path

import pytest

from goald.contracts.load import load_text, require
from goald.domain import contract as c
from tests.contracts.support import checks, contract, line_text, loaded, only_problem, sample

SHEET = "sheet.md"
GOAL = "Invoice totals equal the sum of their rounded lines."
BUDGET = "2 hours, 500k tokens, $7.50, 10 rounds"
QUICK = "## GOAL (Quick)\n\n### 1. GOAL\nSay hi\n\n### 2. DONE EVIDENCE\n{}\n\n### 3. SCOPE\n- **Include**: hi.py\n"


def test_a_full_sheet():
    result = loaded(SHEET)
    goal = result.contract
    assert (result.format, result.problems, goal.outcome) == ("goal-lock", (), GOAL)
    assert [type(check) for check in checks(SHEET)] == [c.CommandCheck, c.CommandCheck, c.VerifierCheck, c.HumanCheck]
    assert goal.protect == ("billing/tax/",)
    assert goal.budget == c.Budget(10, 7200, 500_000, 7.5)
    assert "billing/totals.py" in goal.background
    assert "New dependencies: forbid" in goal.constraints
    assert "The work would need a new dependency" in goal.escalate_when
    assert not any("push" in rule for rule in goal.escalate_when)
    assert [line[:2] for line in result.uncheckable[:2]] == ["C3", "C4"]


@pytest.mark.parametrize(
    ("evidence", "runs"),
    [
        ("`pytest -q`", ["pytest -q"]),
        ("pytest -q\nmake lint", ["pytest -q", "make lint"]),
        ("Run:\n```sh\n# both\npytest \\\n  -q\nmake lint\n```", ["pytest -q", "make lint"]),
        ("```\n$ pytest -q\n```", ["pytest -q"]),
        ("```\ncd app\nmake test\n```", ["set -e\ncd app\nmake test"]),
        ("`pytest -q` + `ruff check` → both exit 0", ["pytest -q", "ruff check"]),
        ("- **Code artifact** → `pytest -q` → 2 passed", ["pytest -q"]),
        ("- Command: `pytest -q`\n- Expected: exit 0", ["pytest -q"]),
        ("| Command | Result |\n|---|---|\n| `pytest -q` | 2 passed |", ["pytest -q"]),
    ],
)
def test_a_quick_sheet_in_the_ways_people_give_commands(evidence, runs):
    goal = require(load_text(QUICK.format(evidence), Path("goal.md")))
    assert [criterion.check.run for criterion in goal.criteria] == runs
    assert goal.budget == c.Budget()


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: re.sub(r"(?m)^#.*", lambda heading: heading[0].title(), text),
        lambda text: re.sub(r"### \d\. ", "## ", text),
        lambda text: re.sub(r"### (.*)", r"**\1**:", text),
        lambda text: re.sub(r"(?m)^- ", "* ", text).replace("**Include**:", "**Include:**"),
        lambda text: re.sub(r"- \*\*(..clude)\*\*: ", r"### \1\n- ", text),
        lambda text: text.replace("`\n- **Exclude", "`. **Exclude"),
        lambda text: text + "\n### 8. EVAL TYPE\n[yes, for a checker]\n[no, or omit]\n",
        lambda text: f"# Goal: rounding\n\n{text}\n<!-- 5 hours -->\n## Notes\nIt took 3 hours last time.\n",
    ],
)
def test_other_layouts_mean_the_same(rewrite):
    assert require(load_text(rewrite(sample(SHEET)), Path(SHEET))) == contract(SHEET)


@pytest.mark.parametrize("row", ["{}: {}", "- **{}**: {}", "| {} | {} |"])
def test_a_sheet_with_one_line_for_each_field(row, tmp_path):
    (tmp_path / "Makefile").write_text("test:\n")
    fields = {
        "GOAL": "Fix the totals",
        "DONE EVIDENCE": "A new test → PASS + all existing tests PASS (same count)",
        "SCOPE Exclude": "`api/`, no new features",
    }
    text = "\n".join(row.format(*field) for field in fields.items())
    goal = require(load_text(text, Path("goal.md"), tmp_path))
    tests, rest = (criterion.check for criterion in goal.criteria)
    assert (goal.outcome, tests.run, type(rest)) == ("Fix the totals", "make test", c.VerifierCheck)
    assert (goal.scope_in, goal.protect) == ((), ("api/",))


def test_the_examples_below_a_templates_hint_are_never_run():
    hinted = QUICK.format("[A command and the\nresult that it gives]\ne.g.: `pytest tests/test_X.py` → 5 passed")
    assert "template's hint" in only_problem(load_text(hinted, Path("goal.md")), "error").message


def test_an_endless_scope_is_refused_with_its_limit():
    assert "limit of" in only_problem(loaded(SHEET, "unrelated refactors", "a/b, " * 3000), "error").message


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (GOAL, "- Round the lines\n- Add a search page", "more than one goal"),
        (GOAL, "Round the lines and also add a search page", "more than one goal"),
        (GOAL, "Fix [symptom]", "blank"),
        ("The owner approves the sample invoice", "It works well", "subjective"),
        ("`billing/tax/`", "./billing", "overlap"),
        ("`billing/tax/`", "docs/**", "overlap"),
        ("New dependencies: forbid", "New dependencies: allow/forbid", "not set"),
        ("Destructive actions: forbid", "New dependencies: allow", "contradictory"),
        ("7. BUDGET", "7. BUDGTE", "Did you mean BUDGET"),
        (BUDGET, "1,5 h", "not a duration"),
        (BUDGET, "500.000 tokens", "thousands"),
        (BUDGET, "100k", "no unit"),
        (BUDGET, "2h, 3h", "again"),
    ],
)
def test_refusals(old, new, said):
    result = loaded(SHEET, old, new)
    problem = only_problem(result, "error")
    assert said in str(problem)
    assert new.split("\n")[-1] in line_text(result, problem)


@pytest.mark.parametrize(("old", "name"), [(GOAL, "GOAL"), ("billing/totals.py", "STARTING POINT")])
@pytest.mark.parametrize("new", ["", "[Fill this in]"])
def test_a_field_that_is_not_filled_in_is_refused(old, new, name):
    assert only_problem(loaded(SHEET, old, new), "error").message.startswith(f"{name} is missing")


@pytest.mark.parametrize(
    ("typed", "budget"),
    [
        ("- Time: 3 H\n- Tokens: 3m\n- Cost: 20 USD", c.Budget(None, 10800, 3_000_000, 20)),
        ("max 1h 30m; 1,500,000 tokens", c.Budget(None, 5400, 1_500_000)),
        ("45m / 8 turns", c.Budget(8, 2700)),
        ("None", c.Budget()),
        ("[Follow if given]", c.Budget()),
    ],
)
def test_budgets(typed, budget):
    result = loaded(SHEET, BUDGET, typed)
    assert (result.contract.budget, result.problems) == (budget, ())


def test_a_limit_that_cannot_be_counted_is_passed_on_and_reported():
    result = loaded(SHEET, BUDGET, "50 tool calls")
    only_problem(result, "warning")
    assert "Budget: 50 tool calls" in result.contract.constraints


def test_an_exclusion_with_a_qualifier_protects_nothing():
    assert contract(SHEET, "`billing/tax/`", "everything in `api/` except `api/a.py`, `api/b.py`").protect == ()
    assert contract(SHEET, "`billing/tax/`", "api.py (its signatures), Don't worry").protect == ()
