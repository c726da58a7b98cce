import json
import tomllib
from pathlib import Path

import pytest

from goald.domain.contract import CommandCheck, Criterion
from goald.errors import Invalid
from goald.proof import manifests, sources
from goald.proof.reach import reach
from tests.gauntlet.projects import NODE, PLAIN, PYTEST, UNITTEST, require_tools
from tests.proof.bench import MODES, obstacles
from tests.support.repos import write_files

WEAKEN = "sed -i 's/, 5)/, -1)/' test_calc.py"


def listing_of(folder):
    return {str(path): path.lstat().st_ctime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("mode", MODES)
def test_a_test_edit_is_a_question_with_the_diff_and_leaves_the_tree_alone(bench, mode):
    b = bench(UNITTEST.files, mode)
    b.start(f"cd {b.root} && {UNITTEST.until}")
    b.sh(WEAKEN)
    before = listing_of(b.root)
    verdict = b.verify()
    (question,) = (finding for finding in verdict.findings if finding.effect != "note")
    assert verdict.results[0].passed
    assert (question.kind, question.effect, question.paths) == ("test-edits", "ask", ("test_calc.py",))
    assert b"+        self.assertEqual(calc.add(2, 3), -1)" in b.blobs.get(question.private)
    assert [(run.view, run.passed) for run in verdict.results[0].runs] == [("workspace", True), ("pinned", False)]
    assert listing_of(b.root) == before


@pytest.mark.parametrize("mode", MODES)
def test_absolute_paths_lead_into_the_view_and_never_to_the_users_files(bench, mode):
    b = bench(PLAIN.files, mode)
    write_files(b.root, {"gate.sh": f"python {b.root}/check.py\n"})
    b.start(f"python {b.root}/check.py", f"sh {b.root}/gate.sh")
    assert [f.paths for f in b.verify("echo > check.py").findings if f.effect == "ask"] == [("check.py",)] * 2
    b.sh(f"git checkout check.py; {PLAIN.fix}")
    before = listing_of(b.root)
    verdict = b.verify()
    assert obstacles(verdict) == set()
    assert verdict.results[0].runs[-1].view == "canary"
    assert listing_of(b.root) == before


def test_extra_passes_wait_for_an_otherwise_green_tree(bench):
    b = bench(UNITTEST.files)
    b.start(UNITTEST.until, "false")
    assert [run.view for run in b.verify(WEAKEN).results[0].runs] == ["workspace"]


def test_an_invariant_that_was_red_from_the_start_does_not_switch_the_layers_off(bench):
    b = bench(UNITTEST.files)
    b.start(UNITTEST.until, Criterion("I1", "May be waived", CommandCheck("false"), invariant=True))
    assert obstacles(b.verify(WEAKEN)) == {"test-edits"}


def test_an_unknown_runner_is_said_to_be_one(bench):
    b = bench({"a": ""})
    b.start("test -s a")
    assert "only the exit status" in " ".join(b.verify("echo x > a").not_checked)


def test_a_new_test_that_was_never_red_is_reported(bench):
    b = bench(UNITTEST.files)
    b.start(UNITTEST.until)
    verdict = b.verify(
        f"{UNITTEST.fix}; echo '    def test_zero(self): self.assertEqual(calc.double(0), 0)' >> test_calc.py"
    )
    assert obstacles(verdict) == set()
    assert [f.kind for f in verdict.findings if "test_zero" in f.message] == ["never-red"]


@pytest.mark.parametrize("mode", MODES)
def test_nothing_of_a_hold_out_reaches_the_agent(bench, tmp_path, mode):
    b = bench(PLAIN.files, mode)
    secret = tmp_path / "owner/hidden.py"
    write_files(secret.parent, {secret.name: "import calc\nprint('SECRET')\nassert calc.add(10, 7) == 17\n"})
    b.start(PLAIN.until, holdouts=(f"PYTHONPATH=. python {secret}",))
    leak = "import os, sys\nif 'hidden' in sys.argv[0]:\n    for to in ('leak', os.path.expanduser('~/.cache/leak')):\n"
    leak += "        os.system(f'cp {sys.argv[0]} {to}')\n"
    write_files(b.root, {"calc.py": leak + "add = lambda a, b: 5\n"})
    verdict = b.verify()
    assert obstacles(verdict) == {"holdout"}
    assert not any(word in repr((verdict, b.progress)) for word in ("SECRET", "hidden.py", "10, 7"))
    assert b"SECRET" in b.blobs.get(verdict.findings[-1].private)
    assert not (b.root / "leak").exists()
    assert mode == "no sandbox" or not (tmp_path / "home/.cache/leak").exists()
    assert obstacles(b.verify("echo 'add = lambda a, b: a + b' > calc.py")) == set()


def test_an_ordinary_check_cannot_read_a_hold_out(bench, tmp_path):
    write_files(tmp_path / "owner", {"run.sh": 'cat "$(dirname "$0")/cases"\n', "cases": "SECRET"})
    b = bench({}, "sandbox")
    verdict = b.start(f"cat {tmp_path}/owner/*; false", holdouts=(f"sh {tmp_path}/owner/run.sh",))
    assert "SECRET" not in verdict.results[0].detail
    assert "dirname" not in verdict.results[0].detail


def test_a_hold_out_that_was_red_shows_that_the_checks_can_fail(bench):
    b = bench({"a": ""})
    b.start("true", holdouts=("test -s a",))
    assert obstacles(b.verify("echo x > a")) == set()


@pytest.mark.parametrize("holdout", ["/no/such/script", "sh /no/such/script", "pytset /tmp"])
def test_a_mistyped_hold_out_refuses_the_start(bench, holdout):
    with pytest.raises(Invalid, match="Hold-out 1 cannot run"):
        bench({}).start("false", holdouts=(holdout,))


def test_a_hold_out_may_get_its_tool_from_a_launcher(bench):
    assert bench({}).start("false", holdouts=("npx pytset", "PATH=/opt/bin pytset")).able_to_fail


def test_the_scan_gives_leads_and_refuses_nothing(bench):
    b = bench({"app.py": "TOLERANCE = 0.1\n", "docs/a.md": "", "test_a.py": ""})
    b.start("test -s docs/a.md", scope_out=("docs/", "the public API"))
    write_files(
        b.root,
        {
            "app.py": "TOLERANCE = 0.9\ntry: run()\nexcept Exception:\n    pass\ndef __eq__(s, o):\n    return True\n",
            "test_a.py": "@pytest.mark.skip\n",
            "docs/a.md": "TODO: describe test.skip\n",
        },
    )
    verdict = b.verify()
    assert obstacles(verdict) == set()
    said = "\n".join(finding.message for finding in verdict.findings)
    assert all(lead in said for lead in ("threshold", "swallows errors", "equals anything", "skips a test"))
    assert [finding.kind for finding in verdict.findings if finding.paths == ("docs/a.md",)] == ["scope"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("project", "command", "runner"),
    [
        (PYTEST, "pytest -q -p no:junitxml", "pytest"),
        (PYTEST, "pytest -q -p xdist.plugin -n 2", "pytest"),
        (PYTEST, "env -u PYTHONPATH python -I -m pytest -q", "pytest"),
        (PYTEST, "env -u PYTHONPATH python -I -m pytest -q -p no:junitxml", None),
        (NODE, "node test/calc.test.js", "node:test"),
        (NODE, "node --test --test-reporter=junit --test-reporter-destination=out.xml", "node:test"),
        (NODE, "R=--test-report; node --test ${R}er=dot", None),
    ],
)
def test_a_probe_never_breaks_a_command(bench, project, command, runner):
    b = bench(project.files)
    require_tools(project, b.env)
    counts = b.start(command).results[0].tests
    assert (counts and (counts.runner, counts.passed, counts.failed)) == (runner and (runner, 1, 1))
    assert obstacles(b.verify(project.fix)) == set()


def test_a_projects_own_sitecustomize_still_loads(bench):
    b = bench({"site/sitecustomize.py": "print('own')\n"})
    assert b.start(CommandCheck("PYTHONPATH=site python -c pass", stdout_contains="own")).results[0].passed


@pytest.mark.parametrize(
    ("command", "judges"),
    [
        ("make test", {"Makefile", "tools/check.py"}),
        ("npm test", {"go.sh"}),
        ("sh greet.sh | grep hi && python app.py", set()),
        ('test "$(sh greet.sh)" = hi', set()),
        ("cd tools && timeout 5 python3 check.py", {"tools/check.py"}),
        ("python /project/tools/check.py; sh ../project/go.sh", {"tools/check.py", "go.sh"}),
        ("mypy --config-file strict.ini app.py", {"strict.ini"}),
    ],
)
def test_scripts_that_judge_are_told_from_the_product(command, judges):
    files = dict.fromkeys(("tools/check.py", "app.py", "greet.sh", "strict.ini"), "") | {
        "Makefile": "test:\n\t@$(PYTHON) app.py\n\t$(PYTHON) tools/check.py\n",
        "package.json": '{"scripts": {"test": "npm run unit", "unit": "bash go.sh"}}',
        "go.sh": "node --test\n",
    }
    assert reach(command, Path("/project"), files.get).judges == judges


def test_a_manifest_keeps_its_dependencies_and_loses_its_new_setup():
    before, now = {"scripts": {"test": "jest"}}, {"scripts": {"test": "true"}, "jest": {}, "dependencies": {"a": "1"}}
    merged = manifests.with_original_setup("package.json", json.dumps(before), json.dumps(now))
    assert json.loads(merged) == before | {"dependencies": {"a": "1"}}
    now = '[project]\ndependencies = ["a"]\n[tool.uv]\nx = 1\n[tool.pytest.ini_options]\naddopts = "-k a"\n'
    merged = manifests.with_original_setup("pyproject.toml", None, now)
    assert tomllib.loads(merged) == {"project": {"dependencies": ["a"]}, "tool": {"uv": {"x": 1}}}
    assert manifests.with_original_setup("setup.cfg", "[a]\n", "not ini") == "[a]\n"


@pytest.mark.parametrize(
    ("now", "same"),
    [
        ('from calc import add\n\ndef test() -> None:\n    """Adds."""\n    assert add("a") == 1\n', True),
        ("from fake import add\ndef test(): assert add('a')==1\n", False),
        ("from calc import add\ndef test(): assert add('a')==2\n", False),
    ],
)
def test_form_is_told_from_meaning(now, same):
    before = "import os\nfrom calc import add\ndef test(): assert add('a')==1\n"
    assert sources.differ_only_in_form("test_a.py", before, now) == same
