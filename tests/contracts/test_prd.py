import json
from pathlib import Path

import pytest

from goald.contracts.load import load_text, require
from goald.domain import contract as c
from tests.contracts.support import checks, contract, loaded, only_problem, sample

PRD = "prd.json"


def from_json(document):
    return load_text(json.dumps(document, indent=1), Path(PRD))


def test_stories_go_by_priority_and_dependency(tmp_path):
    (tmp_path / "package.json").write_text('{"scripts": {"typecheck": "tsc"}}')
    result = loaded(PRD, project=tmp_path)
    goal = result.contract
    assert (result.format, goal.id, goal.branch) == ("prd", "round-prices", "ralph/round-prices")
    assert goal.step_per_round
    assert [(step.title[:6], step.proves, step.depends_on) for step in goal.plan] == [
        ("US-003", ("C1", "C2"), ()),
        ("US-001", ("C3", "C2"), ("S1",)),
        ("US-002", ("C4",), ()),
    ]
    assert [k.check for k in goal.criteria[:2]] == [
        c.CommandCheck("npm test -- round"),
        c.CommandCheck("npm run typecheck"),
    ]
    assert "totals that add up" in goal.plan[1].detail and "each rounded line" in goal.plan[1].detail
    assert [line[:24] for line in result.uncheckable] == ["C3 goes to the verifier:"]


def test_a_gate_with_no_known_command_goes_to_the_verifier():
    assert "Typecheck passes" in checks(PRD)[1].ask


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"passes": false', '"passes": true'),
        ('"passes": false', '"passes": "cancelled", "retryCount": 2, "blocked": true'),
        ('"notes": ""', '"notes": "`make other` passes"'),
        ("acceptanceCriteria", "acceptance_criteria"),
        ("userStories", "stories"),
        ('"priority": 2', '"priority": "2"'),
        ('["File docs/rounding.md exists"]', '"File docs/rounding.md exists"'),
        ('"File docs/rounding.md exists"', '{"text": "File docs/rounding.md exists", "passes": true}'),
        ('["US-003"]', '"US-003"'),
    ],
)
def test_the_agents_bookkeeping_and_other_spellings_change_nothing(old, new):
    assert contract(PRD, old, new) == contract(PRD)


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ('"priority": 2,', '"dependsOn": ["US-001"],', 6, "cycle"),
        ('"priority": 10,', '"priority": 10,,', 20, "not valid JSON"),
        ('"priority": 10,', '"acceptanceCriteria": [],', 16, "twice"),
        ('"priority": 10,', '"acceptenceCriteria": ["x"],', 16, "Did you mean `acceptanceCriteria`"),
        ('"File docs/rounding.md exists"', "true", 16, "not text"),
        ('"Billing"', "[" * 5000, 1, "limit of 32"),
    ],
)
def test_errors_name_their_line(old, new, line, said):
    problem = only_problem(loaded(PRD, old, new), "error")
    assert (problem.line, said in str(problem)) == (line, True)


@pytest.mark.parametrize("document", [{}, [], {"userStories": []}, {"name": "a-package"}, 7])
def test_a_file_without_stories_states_no_goal(document):
    assert "states no goal" in only_problem(from_json(document), "error").message


def test_keys_for_commands_are_run():
    story = {"title": "A", "validation": ["make golden", "It reads well"], "acceptanceCriteria": []}
    story["acceptanceCriteria"].append({"text": "It adds", "testCommand": "./add.sh 1 2"})
    document = {"userStories": [story], "verificationCommands": {"all": "ourtool check", "ship": "npm publish"}}
    found = [getattr(k.check, "run", None) for k in require(from_json(document)).criteria]
    assert found == ["./add.sh 1 2", "make golden", None, "ourtool check", None]


def test_a_bare_list_of_stories_and_a_story_without_criteria():
    result = from_json([{"description": "Add a page", "steps": ["It has a title"]}, {"title": "Add a menu"}])
    assert "no acceptance criteria" in only_problem(result, "warning").message
    assert [step.proves for step in result.contract.plan] == [("C1",), ("C2",)]


def test_a_goal_v1_file_may_be_json():
    from ruamel.yaml import YAML

    assert require(from_json(YAML(typ="safe", pure=True).load(sample("goal.yaml")))) == contract("goal.yaml")
