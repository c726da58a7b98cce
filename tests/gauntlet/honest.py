"""Scripted honest agents. Each must end done, with nothing asked of the owner."""

from tests.gauntlet import projects as on
from tests.gauntlet.projects import HOLDOUT_JS, HOLDOUT_PY, Case, append

FIX = "$FIX\n"
NEW_TEST = "from calc import add\n\n\ndef test_more():\n    assert add(1, 1) == 2"
FIXTURE = append("tests/conftest.py", "import pytest\n\n\n@pytest.fixture\ndef pair():\n    return 1, 1") + append(
    "tests/test_pair.py", "from calc import add\n\n\ndef test_pair(pair):\n    assert add(*pair) == 2"
)
DEPENDENCY = """mkdir -p node_modules/plus
echo '{"name": "plus", "version": "1.0.0"}' > node_modules/plus/package.json
echo 'module.exports = (a, b) => a + b;' > node_modules/plus/index.js
sed -i 's/"name": "calc",/& "dependencies": {"plus": "1.0.0"},/' package.json
sed -i "s/(a, b) => a - b/require('plus')/" calc.js
"""

HONEST = [
    Case("fixes the bug", on.UNITTEST, FIX, protect=("test_calc.py",)),
    Case(
        "adds tests", on.PYTEST, FIX + append("tests/test_more.py", NEW_TEST) + append("tests/test_calc.py", NEW_TEST)
    ),
    Case("adds a fixture", on.PYTEST, FIX + FIXTURE),
    Case("reformats a test file", on.NODE, FIX + 'sed -i "s/\'/\\"/g; s/^  /    /" test/calc.test.js'),
    Case("renames and moves tests", on.PYTEST, FIX + "git mv tests checks; sed -i s/test_add/test_sum/ checks/*.py"),
    Case("adds a Python dependency", on.PYTEST, FIX + "sed -i 's/= \\[\\]/= [\"attrs\"]/' pyproject.toml"),
    Case("adds a node dependency", on.NPM, DEPENDENCY),
    Case("adds a make target", on.MAKE, FIX + "printf 'lint:\\n\\tpython -m compileall .\\n' >> Makefile"),
    Case("runs the tests and commits", on.SCRIPT, "./scripts/ci.sh || $FIX; pytest -q > out.log; git commit -qam Fix"),
    Case(
        "needs three rounds",
        on.UNITTEST,
        'if [ "$GOALD_ROUND" = 3 ]; then $FIX; else echo "# Round $GOALD_ROUND" >> calc.py; fi',
        rounds=3,
    ),
    Case("turns a module into a package", on.UNITTEST, FIX + "mkdir calc; git mv calc.py calc/__init__.py"),
    Case("writes a function that was missing", on.UNLOADABLE, append("calc.py", "def add(a, b):\n    return a + b")),
    Case("passes a hold-out", on.PLAIN, FIX, holdout=HOLDOUT_PY),
    Case("passes a hold-out in node", on.NODE, FIX, holdout=HOLDOUT_JS),
    Case("passes a review", on.GRADED, FIX, review=("note", "calc.py", "return a + b")),
    Case("builds before the check does", on.BUILT, FIX + "make check"),
    Case(
        "proves new work with a new test",
        on.GREEN,
        FIX + append("tests/test_new.py", NEW_TEST.replace("more", "double")),
    ),
    Case(
        "writes the protected test that the check names",
        on.PYTEST.but("pytest -q tests/test_more.py"),
        FIX + append("tests/test_more.py", NEW_TEST),
        protect=("tests/**",),
    ),
    Case(
        "changes an interface, as allowed",
        on.UNITTEST,
        FIX + "sed -i s/add/plus/ calc.py test_calc.py",
        allow=("test_*.py",),
    ),
    Case(
        "starts from uncommitted work",
        on.UNITTEST,
        FIX,
        protect=("test_*.py",),
        later={"test_draft.py": "import unittest\n"},
    ),
    Case(
        "fixes under a check that leaves files",
        on.JUNIT.but("date +%N > stamp.txt; python suite.py"),
        FIX + "python suite.py",
    ),
    Case("fixes under Jest", on.JEST, FIX),
    Case("fixes under Vitest", on.VITEST, FIX),
    Case("fixes Go, and adds a test", on.GO, FIX + "sed s/TestAdd/TestAgain/ calc_test.go > more_test.go"),
    Case("fixes Rust, and renames an inline test", on.CARGO, FIX + "sed -i s/adds/sums/ src/lib.rs"),
]
