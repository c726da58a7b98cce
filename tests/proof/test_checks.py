import pytest

from goald.domain.contract import AbsentCheck, CommandCheck, ContainsCheck, Criterion, DiffCheck, FileCheck
from goald.errors import Invalid
from goald.proof import patterns
from tests.proof.bench import contract_of, obstacles

FILES = {"src/a.py": "port = 8080  # TODO\r\nname = 'é'\n", "src/deep/b.ts": "any\n", "docs/a.md": "x\n"}


def passes(verdict):
    return [result.passed for result in verdict.results]


def notes(verdict):
    return [finding.kind for finding in verdict.findings if finding.effect == "note"]


def test_a_stdout_expectation_does_not_excuse_the_exit_status(bench):
    """A command with only a stdout expectation must still exit 0."""
    checks = {
        CommandCheck("echo ok; exit 1", stdout_contains="ok"): False,
        CommandCheck("echo ok; exit 3", exit=3, stdout_regex="^ok$"): True,
        CommandCheck("echo ok >&2", stdout_contains="ok"): False,
        CommandCheck("sleep 60 & sleep 60", timeout_s=0.1): False,
        CommandCheck('test "$CI" = 1'): True,
    }
    assert passes(bench(FILES).start(*checks)) == list(checks.values())


def test_every_run_is_recorded_and_the_first_bad_one_ends_the_check(bench, tmp_path):
    b = bench(FILES)
    b.start(CommandCheck(f"echo >> {tmp_path}/runs; test $(wc -l < {tmp_path}/runs) != 3", runs=5))
    assert [run.passed for run in b.verify().results[0].runs] == [True, False]


def test_live_runs_only_live_checks_once(bench):
    b = bench(FILES)
    b.start("false", CommandCheck("true", live=True, runs=3), FileCheck("x"))
    assert [(result.criterion, len(result.runs)) for result in b.verify(scope="live").results] == [("C2", 1)]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [("^needle$", True), ("^eedle", False), ("^need$", False), (r"x\nneedle\ny", True), ("absent", False)],
)
def test_output_is_matched_whole_across_windows(tmp_path, monkeypatch, pattern, found):
    monkeypatch.setattr(patterns, "_WINDOW_CHARS", 32)
    monkeypatch.setattr(patterns, "_OVERLAP_CHARS", 16)
    for padding in range(1, 80):
        (tmp_path / "output").write_text("x" * padding + "\nneedle\n" + "y" * 50)
        assert patterns.file_has(tmp_path / "output", pattern=pattern) == found


def test_a_runaway_pattern_fails_and_names_the_limit(bench, monkeypatch):
    monkeypatch.setattr(patterns, "MATCH_TIMEOUT_S", 0.05)
    result = bench({"a": "a" * 60}).start(ContainsCheck("a", regex=r"^(a|aa)+\1b?(?<!a)$")).results[0]
    assert not result.passed
    assert "limit" in result.detail


def test_file_and_contains(bench, tmp_path):
    b = bench(FILES)
    b.sh(f"echo secret > {tmp_path}/outside; ln -s {tmp_path}/outside link; mkfifo pipe")
    checks = {
        FileCheck("src"): True,
        FileCheck("gone", exists=False): True,
        FileCheck("../outside"): False,
        ContainsCheck("link", text="secret"): False,
        ContainsCheck("pipe", text="x"): False,
        ContainsCheck("gone", text="x"): False,
        ContainsCheck("src/a.py", text="name = 'é'"): True,
        ContainsCheck("src/a.py", regex=r"TODO$"): True,
        ContainsCheck("src/a.py", regex=r"(?<n>80)\k<n>[^]*\u{e9}"): True,
        ContainsCheck("src/a.py", regex=r"TODO.*name"): False,
    }
    assert passes(b.start(*checks)) == list(checks.values())


def test_absent_searches_untracked_files_and_knows_both_dialects(bench):
    """`absent` sees untracked files, fails on a folder that does not exist, and takes `\\d` for a digit."""
    b = bench(FILES | {".gitignore": "dist/\n"})
    b.sh("echo FRESH > src/new.txt; mkdir dist; echo BUILT > dist/x")
    checks = {
        AbsentCheck("FRESH"): False,
        AbsentCheck("nowhere", ("srcc",)): False,
        AbsentCheck(r"port = \d{4}"): False,
        AbsentCheck(r"[[:digit:]]+ +# \<TODO\>$"): False,
        AbsentCheck("TODO", ("docs", "*.ts")): True,
        AbsentCheck("TODO", ("src/**/*.{py,ts}",)): False,
        AbsentCheck("TODO", ("./src/", ":!src/a.py")): True,
        AbsentCheck("BUILT"): True,
        AbsentCheck("BUILT", ("dist",)): False,
        AbsentCheck("(unclosed"): False,
    }
    verdict = b.start(*checks)
    assert passes(verdict) == list(checks.values())
    assert "src/new.txt:1:FRESH" in verdict.results[0].detail


@pytest.mark.parametrize(
    ("script", "passed"),
    [("printf '#\\0\\n' >> src/a.py", False), ("echo '* binary' > .gitattributes", False), ("rm -r src", True)],
)
def test_absent_is_met_only_by_removal(bench, script, passed):
    b = bench(FILES)
    b.start(AbsentCheck("TODO", ("src",)))
    assert passes(b.verify(script)) == [passed]


def test_the_contract_and_its_folder_are_no_part_of_the_work(bench):
    folder = ".opencode/goals/other-name"
    b = bench({f"{folder}/goal.yaml": "pattern: TODO\n", "a": "x"}, contract_file=f"{folder}/goal.yaml")
    b.start(AbsentCheck("TODO"), DiffCheck(("**",)), protect=("**",), scope_in=("src/",))
    verdict = b.verify(f"echo TODO > {folder}/context.md")
    assert passes(verdict) == [True, True]
    assert verdict.findings == ()


@pytest.mark.parametrize(
    ("glob", "matched"),
    [
        ("src", {"src/a.py", "src/deep/b.ts"}),
        ("./src/", {"src/a.py", "src/deep/b.ts"}),
        ("*.py", {".top.py"}),
        ("**/*.py", {".top.py", "src/a.py"}),
        ("src/**.ts", {"src/deep/b.ts"}),
        ("src/*.{py,md}", {"src/a.py"}),
        ("app/[id]/**", {"app/[id]/page"}),
        ("sr", set()),
    ],
)
def test_globs(glob, matched):
    """A bare folder guards all that is in it."""
    assert set(filter(patterns.matcher((glob,)), (".top.py", "src/a.py", "src/deep/b.ts", "app/[id]/page"))) == matched


@pytest.mark.parametrize(
    ("script", "held"),
    [
        ("echo x > src/other", True),
        ("echo x > docs/run.log", True),
        ("cp .env t; echo x > .env; mv t .env", True),
        ("git mv docs/a.md a.md", False),
        ("echo x > docs/conftest.py", False),
        ("echo x > .env", False),
        ("rm .env", False),
    ],
)
def test_protect_and_diff_compare_with_the_start_snapshot(bench, script, held):
    """Work that was uncommitted at the start is no tampering, and an ignored file is guarded like any other."""
    b = bench(FILES | {".gitignore": ".env\n*.log\nconftest.py\n"})
    b.sh("echo dirty > docs/a.md; echo KEY=1 > .env")
    b.start(DiffCheck(("docs", ".env")), protect=("docs", ".env"))
    verdict = b.verify(script)
    assert passes(verdict) == [held]
    assert ("protected" in obstacles(verdict)) != held


def test_protection_needs_no_git_in_the_workspace(bench):
    """Without a repository, `protect` and `diff` still fail."""
    b = bench(FILES)
    b.start(DiffCheck(("docs",)), protect=("docs",))
    verdict = b.verify("rm -rf .git; echo y > docs/a.md")
    assert (passes(verdict), obstacles(verdict)) == ([False], {"protected"})


def test_a_protected_file_that_a_check_names_may_be_created(bench):
    """A protect glob does not bar the file which the work is to write, and still bars every other."""
    b = bench(FILES)
    assert "to-create" in notes(b.start(FileCheck("docs/new.md"), protect=("docs/**",)))
    assert obstacles(b.verify("touch docs/new.md")) == set()
    assert b.verify("touch docs/more.md").findings[0].paths == ("docs/more.md",)


def test_the_first_run_says_what_will_prove_nothing(bench):
    """A check that is green before any work gets a warning, and is not able to fail."""
    verdict = bench(FILES).start("true", protect=("tset/**",))
    assert notes(verdict) == ["already-green", "matches-nothing"]
    assert not verdict.able_to_fail


@pytest.mark.parametrize(
    "command",
    ["pytset -q", "python -m pyright", ".venv/bin/pytest", "/no/such/tool", "echo 'open", "./docs/a.md", "sh run.sh"],
)
def test_a_missing_tool_refuses_the_start(bench, command):
    with pytest.raises(Invalid, match="cannot run") as raised:
        bench(FILES | {"run.sh": "pytset\n"}).start(command)
    assert "start again" in raised.value.hint


@pytest.mark.parametrize("command", ["./new.sh", "sh new.sh", "python new.py", "python -m new", "cat new"])
def test_a_file_that_the_work_is_to_create_is_just_red(bench, command):
    assert passes(bench(FILES).start(command)) == [False]


def test_a_red_invariant_is_a_fault_unless_a_criterion_covers_it(bench):
    test = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): self.fail()\n"
    invariants = {"I1": "python -m unittest test_a -v", "I2": "python -m unittest", "I3": "false"}
    criteria = [Criterion(name, "Holds", CommandCheck(run), invariant=True) for name, run in invariants.items()]
    verdict = bench({"test_a.py": test, "test_b.py": test}).start("python -m unittest test_a", *criteria)
    assert verdict.baseline_faults == ("I2", "I3")


def test_checks_that_an_amendment_brings_are_run_on_the_start_tree(bench):
    b = bench(FILES)
    start = b.start("true").tree
    amended = contract_of("true", "test -f new", FileCheck("new"), AbsentCheck("any"), FileCheck("docs"))
    verdict = b.verify("touch new; rm src/deep/b.ts", contract=amended)
    assert [(result.tree, result.passed) for result in verdict.first_results] == [(start, False)] * 3 + [(start, True)]
    assert obstacles(verdict) == set()
