import random
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from goald.contracts.load import load_text, require
from goald.contracts.render import to_yaml
from goald.domain import contract as c
from tests.contracts.support import NAMES, contract, sample

PIECES = [
    *" \n\t:,#'\"`\\|>-?!&*%@{}[]()§→é😀\x1b\x85\u2028\u00a0\ufeff",
    *(": ", " #", "- ", "\n\n", "\n  ", "\r\n", "---", "```", "null", "~", "no", "1e3", "0", "word", "<<", "\\ud800"),
]


def reloaded(goal):
    return require(load_text(to_yaml(goal), Path("goal.yaml")))


def damaged(text, dice):
    for _ in range(dice.randint(1, 3)):
        start = dice.randrange(len(text))
        source = dice.randrange(len(text))
        piece = dice.choice([dice.choice(PIECES), "", text[source : source + 30]])
        text = text[:start] + piece + text[start + dice.choice([0, 0, 1, 5, 40]) :]
    return text


@pytest.mark.parametrize("name", NAMES)
def test_damaged_files_give_errors_or_a_contract_that_survives_import(name, tmp_path):
    dice = random.Random(name)
    for _ in range(50):
        result = load_text(damaged(sample(name), dice), Path(name), tmp_path)
        assert (result.contract is None) == any(problem.level == "error" for problem in result.problems)
        assert all(problem.fix and str(problem).encode() for problem in result.problems)
        if result.contract:
            assert msgspec.json.decode(msgspec.json.encode(result.contract), type=c.Contract) == result.contract
            assert reloaded(result.contract) == result.contract, result.text


def test_any_text_survives_rendering():
    dice = random.Random(0)

    def words():
        pieces = [*dice.choices(PIECES, k=dice.randint(0, 5)), dice.choice(["a", "1", "null", "."])]
        return "".join(dice.sample(pieces, len(pieces)))

    base = contract("goal.yaml")
    for _ in range(50):
        check = c.CommandCheck(words(), dice.randrange(256), words(), timeout_s=dice.uniform(0.001, 9999))
        goal = replace(
            base,
            title=words(),
            intent=words(),
            criteria=(c.Criterion("C1", words(), check),),
            non_goals=(words(), words()),
            plan=(c.Step("S1", words(), words()),),
            background=words(),
            budget=c.Budget(None, dice.uniform(0.001, 1e6), dice.randint(1, 10**10), dice.uniform(0.001, 99)),
        )
        assert reloaded(goal) == goal


def test_a_goal_given_in_words_survives_rendering():
    goal = c.Contract("My_Goal", "Go", "Go", (c.Criterion("C1", "It is so", c.FileCheck("a", exists=False)),))
    assert reloaded(goal) == goal
