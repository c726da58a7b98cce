"""Sample files, and ways to load them with one thing changed."""

from pathlib import Path

from goald.contracts.load import load_text, require

SAMPLES = Path(__file__).parent / "samples"
NAMES = ("goal.yaml", "sheet.md", "brief.md", "prd.json")


def sample(name, *changes):
    text = (SAMPLES / name).read_text(encoding="utf-8")
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new)
    return text


def loaded(name, *changes, project=None):
    return load_text(sample(name, *changes), Path(name), project)


def contract(name, *changes, project=None):
    return require(loaded(name, *changes, project=project))


def checks(name, *changes, project=None):
    return [criterion.check for criterion in contract(name, *changes, project=project).criteria]


def only_problem(result, level):
    [problem] = result.problems
    assert problem.level == level, problem
    assert problem.fix
    assert (result.contract is None) == (level == "error")
    return problem


def line_text(result, problem):
    return result.text.split("\n")[problem.line - 1]
