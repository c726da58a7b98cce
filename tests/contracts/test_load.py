import hashlib
import os
import re
from pathlib import Path

import pytest

from goald.contracts.load import find_contract, load, load_text, require
from goald.contracts.problems import Problem, read_text
from goald.contracts.render import to_yaml
from goald.contracts.side_files import side_context
from goald.errors import Invalid
from tests.contracts.support import NAMES, contract, only_problem, sample
from tests.support.repos import write_files

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n\n" + text.replace("\n", "  \n").rstrip(),
        lambda text: f"```text\n{text}```\n",
    ],
    ids=["bom and crlf", "cr", "stray space", "fenced"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name, save):
    path = tmp_path / "saved"
    path.write_bytes(content := save(sample(name)).encode())
    result = load(path)
    assert (result.contract, result.problems) == (contract(name), ())
    assert (result.text.encode(), result.lock) == (content, hashlib.sha256(content).hexdigest())


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: None, "No such file"),
        (Path.mkdir, "directory"),
        (os.mkfifo, "not a regular file"),
        (lambda path: path.write_bytes(b"a\n\xe9"), ":2: the file is not UTF-8"),
        (lambda path: path.write_bytes("a".encode("utf-16-le")), "not UTF-8"),
        (lambda path: path.write_bytes(b"a" * (2**20 + 1)), "limit of 1 MiB"),
    ],
)
def test_an_unreadable_file_raises_with_the_cause(tmp_path, make, said):
    make(tmp_path / "file")
    with pytest.raises(Invalid, match=said):
        read_text(tmp_path / "file")


@pytest.mark.parametrize(("text", "said"), [(" \n", "empty"), ("# Notes\n- Done evidence is a command\n", "no format")])
def test_other_files_are_named_as_such(text, said):
    assert said in only_problem(load_text(text, Path("notes.md")), "error").message


def test_a_problem_prints_as_inert_text():
    problem = Problem("error", "a\x1b[2J.yaml", 3, "bad", "Mend it.")
    assert str(problem) == "a\\x1b[2J.yaml:3: error: bad\n  fix: Mend it."


def test_contracts_are_found_by_path_folder_or_id(tmp_path):
    write_files(tmp_path, dict.fromkeys([".opencode/goals/a/goal.yaml", ".goald/goals/b/goal.yaml", "sub/b/x"], ""))
    first, second = tmp_path / ".opencode/goals/a/goal.yaml", tmp_path / ".goald/goals/b/goal.yaml"
    names = {"a": first, "b": second, str(first): first, str(first.parent): first, "b/x": tmp_path / "sub/b/x"}
    names |= dict.fromkeys(["c", "", "../goals/a", "many words " * 100, "a\0"])
    assert {name: find_contract(name, tmp_path / "sub", tmp_path) for name in names} == names


def test_side_context_is_bounded_and_keeps_the_newest_decisions(tmp_path):
    decisions = "".join(f'{{"q": "Question {n}?", "a": "yes", "by": "owner"}}\n' for n in range(500)) + '{"torn'
    write_files(tmp_path, {"context.md": "First fact. " + "more " * 5000, "decisions.jsonl": decisions})
    text = side_context(tmp_path / "goal.yaml", 1000)
    assert len(text) <= 1000 and "First fact." in text and text.endswith("Question 499? (answered: yes)")
    assert side_context(tmp_path / "prd.json", 1000) == ""


def test_side_context_follows_no_link(tmp_path):
    write_files(tmp_path, {"secret": "a key", "goal/goal.yaml": ""})
    (tmp_path / "goal/context.md").symlink_to(tmp_path / "secret")
    assert side_context(tmp_path / "goal/goal.yaml", 1000) == ""


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not here")
def test_other_peoples_files_load_and_survive_import():
    files = {path: path.read_text() for folder in ("goal-v1", "ralph-prd") for path in (CORPUS / folder).iterdir()}
    page = re.sub(r"(?m)^\+", "", (CORPUS.parent / "sources/goal-contracts.txt").read_text())
    examples = re.findall(r"(?s)```yaml\n(.*?)```", page)
    assert len(examples) >= 5
    for path, text in [*files.items(), *((Path("example.yaml"), text) for text in examples)]:
        if text.strip() != "{}":
            result = load_text(text, path)
            assert all(problem.line for problem in result.problems)
            assert require(load_text(to_yaml(require(result)), Path("goal.yaml"))) == result.contract


def test_the_manuals_example_is_valid():
    [example] = re.findall(r"(?s)```yaml\n(.*?)```", (Path(__file__).parents[2] / "docs/contracts.md").read_text())
    assert load_text(example, Path("goal.yaml")).problems == ()
