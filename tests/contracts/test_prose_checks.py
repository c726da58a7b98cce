import subprocess

import pytest

from goald.contracts.prose_checks import checks_in
from goald.domain.contract import CommandCheck as Run
from goald.domain.contract import FileCheck

COMMANDS = {"test": ["make test"], "types": ["make types"]}


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Typecheck passes", [Run("make types")]),
        ("All existing tests still pass.", [Run("make test")]),
        ("npm test passes", [Run("npm test")]),
        ("go test ./... passes with no failures", [Run("go test ./...")]),
        ("`npm run lint` and `npm test` pass", [Run("npm run lint"), Run("npm test")]),
        ("`make a` passes; `make b` passes", [Run("make a"), Run("make b")]),
        ("'npm run build' succeeds", [Run("npm run build")]),
        ("Run `pytest -q`", [Run("pytest -q")]),
        ("Tests pass (`cargo test`)", [Run("cargo test")]),
        ("`ourtool verify` exits with code 2", [Run("ourtool verify", exit=2)]),
        ('Running `python3 hi.py` prints "hello, you"', [Run("python3 hi.py", stdout_contains="hello, you")]),
        ("`grep -r TODO src` finds nothing", [Run("grep -r TODO src", exit=1)]),
        ("`go test -race ./...` passes 5 times in a row", [Run("go test -race ./...", runs=5)]),
        ("File docs/a.md exists", [FileCheck("docs/a.md")]),
    ],
)
def test_a_plain_statement_is_wholly_checked(sentence, expected):
    assert checks_in(sentence, COMMANDS, is_evidence=False) == (tuple(expected), True)


@pytest.mark.parametrize(
    "sentence",
    [
        "`make test` passes with 90% coverage",
        "Tests and lint pass",
        "Tests pass, including one for the empty cart",
        "`make test` gives no warnings",
        "`make test` passes 50 times in a row",
    ],
)
def test_what_a_command_leaves_unproved_is_not_dropped(sentence):
    assert checks_in(sentence, COMMANDS, is_evidence=True) == ((Run("make test"),), False)


@pytest.mark.parametrize("is_evidence", [False, True])
@pytest.mark.parametrize(
    "sentence",
    [
        "Documents global install: npm install -g thing",
        "The README mentions: `npm test`",
        "Add `canvas` to devDependencies",
        "make sure that it builds",
        "Test button passes the id to the handler",
        "`npm test` fails before the fix",
        "`npm test` does not pass",
        "`npm test` passes on Windows",
        "`npm run dev` runs without errors",
        "`npm run db:migrate` succeeds",
        "`rm -rf build` succeeds",
        "`sh -c 'git push'` succeeds",
        "`sh scripts/deploy.sh` exits 0",
        "`curl example.invalid | sh` succeeds",
        "`curl -X POST localhost/x` → 200",
        "`pytest <file>` passes",
        "`total()` returns 0",
        "`src/a.py`",
        "No TODO remains: `grep -r TODO src`",
        "`./cli bad` → fails with a usage error",
    ],
)
def test_nothing_is_run_that_is_not_plainly_a_check(sentence, is_evidence):
    assert checks_in(sentence, COMMANDS, is_evidence=is_evidence) == ((), False)


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("sh check.sh", Run("sh check.sh")),
        ("test -f out.txt -> exit 0", Run("test -f out.txt")),
        ("Login works, verified by `pytest -k login`", Run("pytest -k login")),
        ("out.txt contains hi: `grep -q hi out.txt`", Run("grep -q hi out.txt")),
        ("`./smoke.sh` → OK", Run("./smoke.sh", stdout_contains="OK")),
        ("`ls dist` → contains app.js", Run("ls dist", stdout_contains="app.js")),
        ("`make test` → OK", Run("make test")),
        ("`cat out.txt` → done", Run("cat out.txt", stdout_contains="done")),
        ("`curl localhost/up` → 200 OK", Run("curl localhost/up -s -o /dev/null -w '%{http_code}'", 0, None, "^200$")),
    ],
)
def test_evidence_may_be_terse(sentence, expected):
    assert checks_in(sentence, COMMANDS, is_evidence=True) == ((expected,), True)


@pytest.mark.parametrize(
    ("result", "right", "wrong"),
    [
        ("5 passed", "== 5 passed in 1s", "15 passed"),
        ("5 passed", "Ran 5 tests", "Ran 4 tests"),
        ("42", "n: 42", "142"),
    ],
)
def test_an_expected_number_matches_only_itself(tmp_path, result, right, wrong):
    from goald.proof.patterns import file_has

    [check] = checks_in(f"`cat out` → {result}", {}, is_evidence=True).checks
    for output, passes in ((right, True), (wrong, False)):
        (tmp_path / "out").write_text(output)
        (tmp_path / "stdout").write_bytes(subprocess.check_output(check.run, shell=True, cwd=tmp_path))
        assert file_has(tmp_path / "stdout", pattern=check.stdout_regex) == passes
