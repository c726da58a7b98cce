"""validate, import and new, through the real goalctl."""

import json
import os
import subprocess
import sys

import pytest

from goald.contracts import scaffold
from goald.contracts.batch_file import read_batch
from goald.contracts.load import load, load_text, require
from goald.contracts.repository import find_commands
from goald.domain import contract as c
from tests.contracts.support import SAMPLES, contract, sample
from tests.support.repos import make_repo, write_files


@pytest.fixture
def goalctl(tmp_path):
    def run(*arguments, cwd=tmp_path):
        environment = {"PATH": os.environ["PATH"], "GOALD_HOME": str(tmp_path / "home")}
        command = [sys.executable, "-m", "goald.cli", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, env=environment, input="", capture_output=True, text=True)
        assert "Traceback" not in done.stderr and not (tmp_path / "home").exists()
        return done

    return run


def test_validate_reports_every_file_and_runs_nothing(goalctl, tmp_path):
    good = sample("goal.yaml", "python3 -m pytest tests/test_round.py", "touch ran")
    write_files(tmp_path, {".opencode/goals/round-prices/goal.yaml": good, "bad.yaml": good.replace("3h", '"\\e[2J"')})
    assert goalctl("validate", "round-prices").returncode == 0
    done = goalctl("validate", "bad.yaml", "gone", "round-prices")
    assert done.returncode == 2 and "bad.yaml:53: error: `budget.wall`" in done.stderr and "\x1b" not in done.stderr
    answer = json.loads(goalctl("validate", "bad.yaml", "gone", "round-prices", "--json").stdout)
    assert (answer["valid"], [file["valid"] for file in answer["files"]]) == (False, [False, False, True])
    assert not (tmp_path / "ran").exists()
    assert json.loads(goalctl("validate", "--schema").stdout)["title"] == "goal/v1"


def test_validate_reads_a_batch_file_and_its_goals(goalctl, tmp_path):
    goals = {"a.yaml": sample("goal.yaml") + "meta:\n  goals: many\n", "b.yaml": sample("goal.yaml", "3h", "soon")}
    write_files(tmp_path, goals | {"good.yaml": "goals: [a.yaml]", "bad.yaml": "goals: [a.yaml, b.yaml]"})
    files = json.loads(goalctl("validate", "good.yaml", "a.yaml", "bad.yaml", "--json").stdout)["files"]
    assert [(file["format"], file["valid"]) for file in files] == [("batch", True), ("goal/v1", True), (None, False)]
    assert [(p["file"], p["line"]) for p in files[2]["problems"]] == [(str(tmp_path / "b.yaml"), 53)]
    write_files(tmp_path, {"id.yaml": "id: At night\ngoals: a.yaml", "time.yaml": "stop_at: dawn\ngoals: a.yaml"})
    said = goalctl("validate", "id.yaml", "time.yaml").stderr
    assert "Write `id: at-night`" in said and "'dawn' is not a time" in said


def test_a_folder_of_goals_drops_no_prd_for_its_spelling(tmp_path):
    write_files(tmp_path, {"prd.json": sample("prd.json", "userStories", "tasks"), "data.json": '{"schema": 1}'})
    assert [entry.id for entry in read_batch(["."], tmp_path, tmp_path)[1]] == ["round-prices"]


def test_import_writes_at_the_root_and_overwrites_only_by_force(goalctl, tmp_path):
    repo = make_repo(tmp_path / "repo", {"sub/a": ""})
    target = repo / ".goald/goals/round-prices/goal.yaml"
    done = goalctl("import", SAMPLES / "brief.md", cwd=repo / "sub")
    assert "C4 goes to the verifier" in done.stderr and require(load(target)) == contract("brief.md")
    assert goalctl("import", SAMPLES / "prd.json", cwd=repo).returncode == 2
    assert require(load(target)) == contract("brief.md")
    answer = json.loads(goalctl("import", SAMPLES / "prd.json", "--force", "--json", cwd=repo).stdout)
    assert answer["path"] == str(target) and require(load(target)) == contract("prd.json")


def test_new_tries_the_repositorys_commands(goalctl, tmp_path):
    scripts = {"test.sh": "#!/bin/sh\ntouch tried; exit 1\n", "lint.sh": "#!/bin/sh\nsleep 600\n"}
    repo = make_repo(tmp_path / "repo", {**scripts, "scripts/test": "#!/bin/sh\n"})
    answer = json.loads(goalctl("new", "fix", "the", "sum", "--timeout", "0.5", "--json", cwd=repo).stdout)
    assert (repo / "tried").exists()
    assert [(tried["command"], tried["result"]) for tried in answer["commands"]] == [
        ("./test.sh", "fails"),
        ("./lint.sh", "timed out"),
    ]
    goal = require(load(repo / ".goald/goals/fix-the-sum/goal.yaml"))
    assert [(k.id, k.check.run) for k in goal.criteria] == [("C1", "./test.sh"), ("I1", "./lint.sh")]


def test_new_leaves_out_a_command_that_cannot_run(goalctl, tmp_path):
    write_files(tmp_path, {"test.sh": "#!/bin/sh\nno-such-tool-here\n"})
    done = goalctl("new", "-o", "goal.yaml")
    assert done.returncode == 0 and "no test command" in done.stderr
    assert [type(k.check) for k in require(load(tmp_path / "goal.yaml")).criteria] == [c.VerifierCheck]


@pytest.mark.parametrize("template", scaffold.TEMPLATES)
@pytest.mark.parametrize("result", ["passes", "fails"])
def test_every_template_validates_and_has_something_to_prove(tmp_path, template, result):
    trials = {role: scaffold.Trial(f"make {role}", result, 100) for role in ("test", "lint")}
    loaded = load_text(scaffold.draft("a", "", template, trials, tmp_path), tmp_path / "goal.yaml")
    assert all("host can run" in problem.message for problem in loaded.problems)
    commands = {k.check.run: k for k in loaded.contract.criteria if isinstance(k.check, c.CommandCheck)}
    assert commands["make test"].check.timeout_s >= 500
    assert ("make lint" in commands) == (result == "passes")
    is_red = result == "fails" and not commands["make test"].invariant
    assert is_red or any(isinstance(k.check, c.VerifierCheck) for k in loaded.contract.criteria)


def test_a_migration_requires_the_old_name_to_be_gone(tmp_path):
    words = "Replace old.client with the new one"
    text = scaffold.draft("a", words, scaffold.template_for(words), {}, tmp_path)
    assert require(load_text(text, tmp_path / "goal.yaml")).criteria[0].check == c.AbsentCheck(r"old\.client")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"package.json": '{"scripts": {"test": "vitest", "lint": "eslint --fix"}}', "pnpm-lock.yaml": ""},
            {"test": "pnpm run test"},
        ),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, {}),
        ({"package.json": "[", "Makefile": "test := 1\nlint: a\n"}, {"lint": "make lint"}),
        (
            {"pyproject.toml": "[tool.mypy]\n[tool.ruff.lint]\n", "tests/test_a.py": "def test_a(): ..."},
            {"test": "python3 -m pytest -q", "lint": "python3 -m ruff check .", "types": "python3 -m mypy ."},
        ),
        ({"setup.py": "", "tool/tests/test_a.py": "def test_a(): ..."}, {"test": "python3 -m pytest -q"}),
        ({"tests/test_a.py": "class A(unittest.TestCase): ..."}, {"test": "python3 -m unittest discover -s tests"}),
    ],
)
def test_commands_are_found_in_the_repositorys_files(tmp_path, files, expected):
    write_files(tmp_path, files)
    assert {role: commands[0] for role, commands in find_commands(tmp_path).items()} == expected
