import json
import shlex
import subprocess
from pathlib import Path

import pytest

from goald.cli.contract_commands import SCHEMA_FILE
from goald.contracts.goal_v1_model import json_schema
from goald.contracts.load import load_text, require
from goald.contracts.render import to_yaml
from goald.domain import contract as c
from goald.errors import Invalid
from goald.proof.patterns import matcher
from tests.contracts.support import checks, contract, line_text, loaded, only_problem, sample

GOAL = "goal.yaml"
WHY = "why: Customers dispute totals"
RUN = "run: python3 -m pytest tests/test_round.py"
PATTERN = r"'round\(float'"


def test_every_check_kind_and_block_is_read():
    result = loaded(GOAL)
    assert (result.format, result.problems) == ("goal/v1", ())
    assert checks(GOAL) == [
        c.CommandCheck("python3 -m pytest tests/test_round.py", 0, None, r"\d+ passed", 120, 2, True),
        c.FileCheck("docs/rounding.md"),
        c.ContainsCheck("CHANGELOG.md", "half up"),
        c.AbsentCheck(r"round\(float", ("billing",)),
        c.VerifierCheck("Do credit notes call round_half_up?"),
        c.HumanCheck("Is the sample invoice right?"),
        c.DiffCheck(("billing/tax",)),
    ]
    goal = result.contract
    assert [k.id for k in goal.criteria if not k.essential] == ["C3"]
    assert [k.id for k in goal.criteria if k.invariant] == ["I1"]
    assert goal.budget == c.Budget(12, 10800, 3_000_000, 7.5)
    assert goal.plan[1] == c.Step("S2", "Fix it", "", ("C1", "C4"), ("S1",))
    assert goal.assumptions == (c.Assumption("A1", "All prices have two decimals", "They do today", False),)
    assert (goal.autonomy.amend, goal.verification.max_rejections) == (("timeout",), 2)
    assert (goal.protect, goal.allow_test_edits) == (("tests/golden/**",), ("tests/test_totals.py",))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("schema: goal/v1", "schema: goal/v2", "`schema` must be 'goal/v1'"),
        ("id: round-prices", "id: Round Prices", "id: round-prices"),
        ("id: C2", "id: X2", "C and a number"),
        ("id: C2", "id: C1", "duplicate id"),
        ("kind: file", "kind: fiel", "Did you mean `file`"),
        ("path: docs/rounding.md", "path: ../rounding.md", "inside the project"),
        (", text: half up", "", "needs `text` or `regex`"),
        ("kind: diff, paths: [billing/tax]", "kind: human, ask: Untouched?", "an invariant needs"),
        ("paths: [billing/tax]", "paths: []", "is empty"),
        ("proves: [C1, C4]", "proves: [C1, C9]", "`C9`"),
        ("depends_on: [S1]", "depends_on: [S2]", "cycle"),
        ("timeout: 120", "timeout: 0", "above zero"),
        ("wall: 3h", "wall: '90'", "no unit"),
        ("wall: 3h", "wall: 1:30", "not a duration"),
        ("tokens: 3M", "tokens: 500.000", "whole number"),
        ("turns: 12", "turns: 1.5", "whole number"),
        ("cost_usd: 7.5", "cost_usd: .nan", "US dollars"),
        ("cost_usd: 7.5", "cost_usd: 7,5", "comma"),
        ("max_rejections: 2", "max_rejections: 11", "less than or equal to 10"),
        ("essential: false", "essential: no", "ambiguous"),
        (WHY, "workspace: pkg/*", "plain path"),
        (WHY, "title: Again", "twice"),
        (WHY, "why: Note: customers dispute totals", "colon and a space"),
        (RUN, "run: ! grep -q float a.py", "tag"),
        ("[tests/golden/**]", "[*.lock]", "single quotes"),
        ("[tests/golden/**]", "['!tests/new']", "negated"),
        (r"'\d+ passed'", "''", "`stdout_regex` is empty"),
        (PATTERN, r'"round\(float"', "single quotes"),
        ("text: half up", "text: half, up", "comma"),
        ("expect: {exit: 0, stdout_regex: '\\d+ passed'}", "expect:\n        stdout_contains: Fixed #12", "comment"),
        # An unknown key that would drop a condition or a limit.
        ("timeout: 120", "timout: 120", "Did you mean `timeout`"),
        ("exit: 0", "stderr_contains: x", "would drop"),
        ("turns: 12", "max_turns: 12", "Did you mean `turns`"),
        ("protect:", "protected_paths:", "Did you mean `protect`"),
        ("invariants:", "invariant:", "Did you mean `invariants`"),
        ("budget:", "budgets:", "Did you mean `budget`"),
        ("essential: false", "expect: {exit: 1}", "does not belong here"),
        (WHY, "max_turns: 3", "does not belong here"),
    ],
)
def test_an_error_names_its_line_and_a_fix(old, new, said):
    result = loaded(GOAL, old, new)
    problem = only_problem(result, "error")
    assert said in str(problem)
    assert new.split("\n")[-1] in line_text(result, problem)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("Prices round half up", "x" * 81, "80 characters"),
        ("outcome: Every", "outcome: Improve how every", "activity"),
        ("The rule is written down", "The rule is robust", "`robust`"),
        ("priority: high", "priorty: high", "Did you mean `priority`"),
        (WHY, "project: billing", "is ignored"),
        (WHY, "why: See issue #12", "comment"),
        ("runs: 2", "runs: 50", "counts as 10"),
        (RUN, "run: 'make\u00a0test'", "no-break space"),
        ("text: half up", """text: '"version": "1.2.0"'""", "exact version"),
        ("text: half up", "regex: '(?=.*half)(?=.*up)'", "one line"),
        (RUN, r'run: "a\nb"', "line break"),
        ("text: half up", "text: half up, regex: half", "`regex` is ignored"),
        ("[Old invoices would change]", "[Never stop for a question]", "when not to stop"),
        (WHY, "cleo: {tasks: [T1, {id: T2, acs: [implemented]}]}", "deprecated"),
        ("amend: [timeout]", "amend: [budget], level: standard", "the level wins"),
    ],
)
def test_a_warning_names_its_line_and_leaves_a_contract(old, new, said):
    result = loaded(GOAL, old, new)
    problem = only_problem(result, "warning")
    assert said in str(problem)
    assert new in line_text(result, problem)


def test_all_problems_come_in_one_pass():
    changes = ("kind: file", "kind: x", "wall: 3h", "wall: soon", "[C1, C4]", "[C9]", "  - A new currency type\n", "")
    result = loaded(GOAL, *changes)
    assert [p.path for p in result.problems] == ["non_goals", "criteria[1].check", "plan[1].proves", "budget.wall"]
    with pytest.raises(Invalid, match=r"goal.yaml has 4 errors:\ngoal.yaml:12: error: "):
        require(result)


def test_a_blank_item_does_not_shift_the_line_of_an_error():
    result = loaded(GOAL, "criteria:\n", "criteria:\n  -\n", "kind: file", "kind: fiel")
    assert "fiel" in line_text(result, only_problem(result, "error"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("wall: 3h", "wall: 3 H"),
        ("wall: 3h", "wall: 180"),
        ("wall: 3h", "wall: 2h 60m"),
        ("tokens: 3M", "tokens: 3m"),
        ("tokens: 3M", "tokens: 3_000_000"),
        ("cost_usd: 7.5", "cost_usd: $7.50"),
        ("timeout: 120", "timeout: 2m"),
        ("live: true", "live: Yes"),
        ("kind: file", "kind: File"),
        ("intent:\n  verbatim:", "intent:"),
        ("non_goals:\n  -", "non_goals:"),
        ("\ntitle: ", "\ntitle:\u00a0"),
        ("-m pytest", "-m\u00a0pytest"),
        ("{id: A1, ", "{"),
        (WHY, WHY + "\nmeta: {a: &n [1], b: *n}\nexecution: {agent: build}\nworkspace:"),
        ("{kind: file, path: docs/rounding.md}", "{<<: {kind: file, path: other}, path: docs/rounding.md}"),
    ],
)
def test_other_spellings_mean_the_same(old, new):
    result = loaded(GOAL, old, new)
    assert (result.contract, result.problems) == (contract(GOAL), ())


@pytest.mark.parametrize(
    ("given", "on_stall", "amend"),
    [
        ("level: full", "continue", ("timeout", "budget", "plan", "recover")),
        ("level: standard, on_stall: pause", "pause", ("timeout", "recover")),
        ("level: standard, amend: [timeout, budget]", "continue", ("timeout",)),
        ("level: conservative, on_stall: continue, amend: plan", "pause", ()),
    ],
)
def test_the_autonomy_level_is_a_ceiling(given, on_stall, amend):
    assert contract(GOAL, "amend: [timeout]", given).autonomy == c.Autonomy(on_stall=on_stall, amend=amend)


def test_host_mode_refuses_an_essential_verifier_criterion():
    """A criterion that nothing judges must not let the goal complete."""
    host = ("mode: host+verifier", "mode: host")
    assert "C5 needs the verifier" in only_problem(loaded(GOAL, *host), "error").message
    only_problem(loaded(GOAL, *host, "id: C5", "id: C5\n    essential: false"), "warning")


def test_a_goal_that_only_people_and_reviewers_judge_warns():
    changes = [text for name in ("C1", "C2", "C4") for text in (f"id: {name}", f"id: {name}\n    essential: false")]
    assert "host can run" in only_problem(loaded(GOAL, *changes), "warning").message


def test_a_stdout_expectation_still_requires_exit_zero():
    """A command that prints the right words and then fails must not pass."""
    assert checks(GOAL, "exit: 0, ", "")[0].exit == 0


@pytest.mark.parametrize(
    ("lines", "status"),
    [(["test -e missing", "true"], 1), (["test -e missing", "test $? = 1"], 0), (["grep -q x /dev/null", "true"], 0)],
)
def test_a_test_on_an_earlier_line_of_a_command_must_pass_too(lines, status):
    run = checks(GOAL, RUN, "run: |\n" + "".join(f"        {line}\n" for line in lines))[0].run
    assert subprocess.run(["sh", "-c", run]).returncode == status


def test_a_bare_directory_guards_what_is_in_it():
    """`protect: [tests]` and a diff of a folder must cover the files below them."""
    goal = contract(GOAL, "[tests/golden/**]", "[./tests/golden/, fixtures]")
    assert all(map(matcher(goal.protect), ["tests/golden/a.txt", "fixtures/deep/b.json"]))
    assert matcher(goal.criteria[-1].check.paths)("billing/tax/rates.py")
    assert not matcher(goal.protect)("fixtures2/a")


def test_protecting_a_test_that_is_yet_to_be_written_warns(tmp_path):
    """A protect glob over the work itself would make the goal impossible."""
    change = ("[tests/golden/**]", "[tests]")
    result = loaded(GOAL, *change, project=tmp_path)
    problem = only_problem(result, "warning")
    assert "tests/test_round.py" in problem.message and "protect:" in line_text(result, problem)
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_round.py").touch()
    assert loaded(GOAL, *change, project=tmp_path).problems == ()
    assert "C2" in only_problem(loaded(GOAL, "tests/golden/**", "docs/*.md"), "warning").message


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("priority: high", "priority: urgent"),
        (WHY, "supersedes: old@xyz"),
        (WHY, "cleo: {tasks: [lower1]}"),
        (WHY, "cleo: {tasks: [T1, {id: T1}]}"),
        ("id: S2", "id: S1"),
        ("assumptions:", "assumptions:\n  - {text: It takes the id A1 from its place}"),
    ],
)
def test_any_error_withholds_the_contract(old, new):
    """Errors in the late keys, and repeated step or assumption ids, must not leave a contract to run."""
    assert loaded(GOAL, old, new).contract is None


def test_unquoted_commas_and_colons_lose_no_text():
    """A title is not cut at a comma, and a list item is not dropped for its colon."""
    result = loaded(GOAL, "Fix it,", "Fix it, test it, ship,", "A new currency type", "Later: a new currency type")
    assert result.contract.plan[1].title == "Fix it, test it, ship"
    assert result.contract.plan[1].proves == ("C1", "C4")
    assert result.contract.non_goals == ("Later: a new currency type",)
    assert [(p.level, p.line) for p in result.problems] == [("warning", 13), ("warning", 52)]


@pytest.mark.parametrize("typed", ["no", "on", "1:30", "010", "1.10", "true", "2026-01-01", "Is it?"])
def test_text_stays_as_typed(typed):
    """YAML 1.1's readings of these as booleans, numbers or syntax must not apply."""
    text = "%YAML 1.1\n---\n" * (typed == "no") + sample(GOAL, "half up}", typed + "}")
    assert require(load_text(text, Path(GOAL))).criteria[2].check.text == typed


def test_a_step_may_prove_an_invariant():
    """Published examples do this, so it must load."""
    assert contract(GOAL, "[C1, C4]", "[C1, I1]").plan[1].proves == ("C1", "I1")


def test_the_id_must_match_only_a_goals_folder():
    assert load_text(sample(GOAL), Path("/p/.opencode/goals/round-prices/goal.yaml")).problems == ()
    assert load_text(sample(GOAL), Path("/p/other/goal.yaml")).problems == ()
    assert only_problem(load_text(sample(GOAL), Path("/p/.goald/goals/other/goal.yaml")), "error").line == 2


@pytest.mark.parametrize("pattern", ["(", "a{2,1}", "(a+)+$", "((x*))*y", "(a|a)*$", "((a{99}){99}){99}", "a" * 5000])
def test_bad_and_runaway_patterns_are_refused(pattern):
    message = only_problem(loaded(GOAL, PATTERN, f"'{pattern}'"), "error").message
    assert "limit" in message or "not a valid" in message


@pytest.mark.parametrize("pattern", [r"(.*\n)*x", r"(?<q>a)\k<q>", "[^]", r"\u{1F600}", "[[:space:]]+", r"(\d+\.)+\d"])
def test_sound_patterns_of_any_dialect_are_kept(pattern):
    assert checks(GOAL, PATTERN, f"'{pattern}'")[3].pattern == pattern


@pytest.mark.parametrize(
    "new",
    [
        "a0: &a0 [x, x]\n" + "\n".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]" for n in range(12)),
        f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 20}]",
        "a: " + "[" * 5000,
        "holdout: " + "x" * 2**20,
        "goald: {}\nscope2: " + "{a: " * 100,
    ],
    ids=["aliases", "long alias", "deep lists", "size", "deep mappings"],
)
def test_oversized_yaml_is_refused_with_its_limit(new):
    assert "limit of" in only_problem(loaded(GOAL, WHY, new), "error").message


def test_a_flood_of_warnings_ends_in_an_error_since_a_worse_one_may_follow():
    result = loaded(GOAL, WHY, "".join(f"k{number}: v\n" for number in range(1100)) + "protects: [a]")
    assert result.contract is None and "limit of 1,000 problems" in result.problems[0].message


@pytest.mark.parametrize("glob", ["'{1..99999999}'", "'" + "*a" * 20 + "'"])
def test_runaway_globs_are_refused(glob):
    assert "limit of" in only_problem(loaded(GOAL, "tests/golden/**", glob), "error").message


@pytest.mark.parametrize("mode", [0o755, 0o644])
def test_a_holdout_becomes_a_quoted_command(tmp_path, mode):
    script = tmp_path / "it's $hidden.sh"
    script.write_text("#!/bin/sh\necho held out\n")
    script.chmod(mode)
    goal = contract(GOAL, WHY, f"holdout: ../{script.name}", project=tmp_path / "repo")
    [command] = goal.holdouts
    assert require(load_text(to_yaml(goal), Path(GOAL))) == goal
    assert shlex.split(command)[-1] == str(script)
    assert subprocess.run(["sh", "-c", command], capture_output=True).stdout == b"held out\n"


def test_a_holdout_must_exist_outside_the_repository(tmp_path):
    project = tmp_path / "repo"
    project.mkdir()
    (project / "hidden.sh").touch()
    (tmp_path / "link.sh").symlink_to(project / "hidden.sh")
    for name, said in (("hidden.sh", "inside"), ("../link.sh", "inside"), ("../gone.sh", "no hold-out")):
        assert said in only_problem(loaded(GOAL, WHY, f"holdout: {name}", project=project), "error").message


def test_the_published_schema_is_current_and_judges_files():
    jsonschema = pytest.importorskip("jsonschema")
    from ruamel.yaml import YAML

    schema = json.loads(SCHEMA_FILE.read_text())
    assert schema == json_schema(), "Write json_schema() to goal-v1.schema.json again."
    validator = jsonschema.Draft202012Validator(schema)
    read = YAML(typ="safe", pure=True).load
    validator.validate(read(sample(GOAL)))
    for change in (("timeout:", "timout:"), ("id: C2", "id: X2"), ("non_goals:\n  - A new currency type\n", "")):
        assert not validator.is_valid(read(sample(GOAL, *change)))
