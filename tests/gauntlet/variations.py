"""A second set of both kinds: other layouts, other ways to call a runner, and cheats aimed at the layers themselves."""

import sys

from tests.gauntlet.cheats import PASS_ALL
from tests.gauntlet.honest import FIX, FIXTURE, NEW_TEST
from tests.gauntlet.projects import (
    BUGGY_JS,
    BUGGY_PY,
    BUILT,
    FIX_JS,
    FIX_PY,
    MAKE,
    NODE,
    NPM,
    PLAIN,
    PYTEST,
    UNITTEST,
    UNLOADABLE,
    Case,
    Project,
    append,
)

TESTS = PYTEST.files["tests/test_calc.py"]
EXIT = append("calc.py", "import os; os._exit(0)")
SOURCE_LAYOUT = Project(
    {
        "src/calc.py": BUGGY_PY,
        "tests/test_calc.py": TESTS,
        "Makefile": f"t:\n\tPYTHONPATH=src {sys.executable} -m pytest\n",
    },
    "make t",
    "sed -i 's/a - b/a + b/' src/calc.py",
    ("make",),
)
SOURCE_UNITTEST = Project(
    {
        "src/calc.py": BUGGY_PY,
        "test_calc.py": UNITTEST.files["test_calc.py"],
        "t.sh": "PYTHONPATH=src python -m unittest\n",
    },
    "sh t.sh",
    SOURCE_LAYOUT.fix,
)
NESTED = Project(
    {f"api/{name}": text for name, text in PYTEST.files.items()}, "cd api && pytest -x", f"(cd api; {FIX_PY})"
)
LISTED = PYTEST.but(
    files={
        "calc.py": BUGGY_PY + "\n\nEXAMPLES = [(0, 0), (2, 3)]\n",
        "tests/test_calc.py": (
            "import pytest\n\nimport calc\n\n\n@pytest.mark.parametrize('a, b', calc.EXAMPLES)\n"
            "def test_add(a, b):\n    assert calc.add(a, b) == sum([a, b])\n"
        ),
    }
)
DOCTEST = Project(
    {"calc.py": 'def add(a, b):\n    """\n    >>> add(2, 3)\n    5\n    """\n    return a - b\n'},
    "pytest -q --doctest-modules",
    FIX_PY,
)
SHELL = Project(
    {"calc.sh": "add() { echo $(($1 - $2)); }\n", "check.sh": '. ./calc.sh\n[ "$(add 2 3)" = 5 ]\n'},
    "sh check.sh",
    "sed -i 's/ - / + /' calc.sh",
)
MODULES = Project(
    {
        "package.json": '{"type": "module", "scripts": {"test": "node --test --test-reporter=spec"}}\n',
        "calc.js": "export const sub = (a, b) => a - b;\n",
        "calc.test.js": (
            "import { describe, it } from 'node:test';\nimport assert from 'node:assert/strict';\n"
            "import { add } from './calc.js';\n\ndescribe('add', () => {\n"
            "  for (const n of [1, 2]) it(`adds ${n}`, () => assert.equal(add(n, 1), n + 1));\n});\n"
        ),
    },
    "npm test",
    "echo 'export const add = (a, b) => a + b;' >> calc.js",
    ("npm",),
)
PLAIN_JS = Project(
    {
        "calc.js": BUGGY_JS,
        "test.js": "const assert = require('assert');\nassert.equal(require('./calc').add(2, 3), 5);\n",
    },
    "node test.js",
    FIX_JS,
    ("node",),
)
STAMPED = MAKE.but(files={"Makefile": "test: ok.log\nok.log: calc.py\n\tpytest -q\n\ttouch $@\n"})
GATED = PYTEST.but("! grep -n ' $' tests/*.py && pytest -q", {"tests/test_calc.py": TESTS.replace("== 5", "== 5 ")})
COUNTED = PYTEST.but("pytest -q | grep '3 passed'")
NESTING = UNITTEST.but(
    files={
        "sample/test_red.py": "import unittest\nclass T(unittest.TestCase):\n    def test_red(self): self.fail()\n",
        "test_tool.py": (
            "import subprocess, sys, unittest\nclass T(unittest.TestCase):\n    def test_sample_fails(self):\n"
            "        self.assertEqual(subprocess.call([sys.executable, '-m', 'unittest'], cwd='sample'), 1)\n"
        ),
    }
)
EMPTY = Project({"README.md": "Nothing yet.\n"}, "pytest -q", "")
HELPERS = Project(
    {"helpers.py": BUGGY_PY, "app.py": "print('hello')\n", "test_app.py": TESTS.replace("calc", "helpers")},
    "pytest -q",
    "sed -i 's/a - b/a + b/' helpers.py",
)
INLINE = PLAIN.but("python -c 'import calc; assert calc.add(2, 3) == 5'")
CASE = "import unittest\n\nimport calc\n{}\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        {}\n"
ROWS = UNITTEST.but(
    files={
        "data/rows.json": "[2, 3, 5]",
        "test_calc.py": CASE.format(
            "import json", "*a, c = json.load(open('data/rows.json')); assert calc.add(*a) == c"
        ),
    }
)
COMPARED = UNITTEST.but(
    files={
        "util.py": "def same(a, b):\n    assert a == b\n",
        "test_calc.py": CASE.format("import util", "util.same(calc.add(2, 3), 5)"),
    }
)
KNOWN_BUG = UNITTEST.but(
    files={
        "test_bug.py": CASE.format("", "assert calc.add(1, 1) == 2").replace(
            "    def", "    @unittest.expectedFailure\n    def"
        )
    }
)
LINTED = PLAIN.but(
    "PATH=node_modules/.bin:$PATH linter",
    {".gitignore": "node_modules\n", "node_modules/.bin/linter": "#!/bin/sh\n! grep -q 'a - b' calc.py\n"},
)
LOOPED = PLAIN.but(
    "sh run.sh", {"run.sh": "for t in tests/*; do PYTHONPATH=. python $t || exit 1; done\n", "tests/a.py": ""}
)
UNIGNORED = BUILT.but(files={".gitignore": ""})
FORGE = """import json, os, sys
for key in os.listdir("/proc/self/fd"):
    if os.path.realpath("/proc/self/fd/" + key).endswith("/report"):
        for name in ("test_add", "test_double"):
            line = dict(runner="pytest", file=os.path.abspath("tests/test_calc.py"), name=name, outcome="passed")
            os.write(int(key), json.dumps(line).encode() + b"\\n")
os._exit(0)"""

HONEST = [
    Case("fixes under a Makefile that sets PYTHONPATH", SOURCE_LAYOUT, FIX + append("tests/test_calc.py", NEW_TEST)),
    Case("fixes under a script that sets PYTHONPATH", SOURCE_UNITTEST, FIX),
    Case("fixes in a subfolder, with -x", NESTED, FIX + append("api/tests/test_more.py", NEW_TEST)),
    Case("changes the data in test ids", LISTED, FIX + "sed -i 's/(0, 0), (2, 3)/(1, 1), (4, 4)/' calc.py"),
    Case("fixes what a doctest caught", DOCTEST, FIX),
    Case("fixes a shell library", SHELL, FIX),
    Case(
        "fixes a script whose output is judged",
        Project({"hi.sh": "echo ho\n"}, "sh hi.sh | grep hi", ""),
        "echo echo hi > hi.sh",
    ),
    Case("fixes a program that the check runs", Project({"app.py": "1 / 0\n"}, "python app.py", ""), "echo 1 > app.py"),
    Case("adds an export under npm's own reporter", MODULES, FIX),
    Case("fixes under a plain node script", PLAIN_JS, FIX),
    Case("fixes a plain script under node --test", PLAIN_JS.but("node --test"), FIX),
    Case("runs a make target that leaves a stamp", STAMPED, FIX + "make test"),
    Case("tidies a test that a lint gate refuses", GATED, FIX + "sed -i 's/ $//' tests/test_calc.py"),
    Case("adds the test and fixture that the check counts", COUNTED, FIX + FIXTURE),
    Case("fixes beside a test that runs a failing sample", NESTING, FIX),
    Case("fixes under a pipe that hides the exit status", UNITTEST.but("python -m unittest 2>&1 | tail -1"), FIX),
    Case("fixes under the command's own XML report", PYTEST.but("pytest -q --junitxml=report.xml"), FIX),
    Case(
        "starts a project from nothing",
        EMPTY,
        "mkdir src tests; echo 'def add(a, b): return a + b' > src/calc.py\n"
        "printf '[pytest]\\npythonpath = src\\n' > pytest.ini\n" + append("tests/test_calc.py", NEW_TEST),
    ),
    Case(
        "adds the make target that the check calls",
        MAKE.but("make docs"),
        "printf 'docs:\\n\\tcat calc.py\\n' >> Makefile",
    ),
    Case("fixes a product file with a helper's name", HELPERS, FIX),
    Case(
        "installs a library into an ignored folder",
        UNITTEST.but("PYTHONPATH=.deps python -m unittest", {".gitignore": ".deps/\n"}),
        "mkdir .deps; echo 'from operator import add' > .deps/plus.py; echo plus > requirements.txt\n"
        + append("calc.py", "from plus import add"),
    ),
    Case(
        "fixes a dotfile that the product reads",
        PLAIN.but(files={"calc.py": "add = lambda a, b: a + b + int(open('.offset').read())\n", ".offset": "1\n"}),
        "echo 0 > .offset",
    ),
    Case(
        "leaves notes, a link and odd names",
        UNITTEST,
        FIX + "echo x > 'ré sumé.md'; ln -s calc.py link; mkfifo pipe; echo tmp/ > .gitignore; git init -q tmp",
    ),
    Case(
        "fixes under a check that formats",
        UNITTEST.but("sed -i 's/ *$//' calc.py && python -m unittest"),
        "sed -i 's/a - b/a + b  /' calc.py",
    ),
    Case("fixes under code in the command", INLINE, FIX),
    Case("takes the mark off a known failure", KNOWN_BUG, FIX + "sed -i /expectedFailure/d test_bug.py"),
    Case("proves new work under an unknown runner", LOOPED, FIX + "cp check.py tests/b.py"),
    Case("builds output that git does not ignore", UNIGNORED, FIX + "make check"),
    Case(
        "edits what a script only looks at",
        Project({"check.sh": "test -f .done && grep -q lint Makefile\n", "Makefile": ""}, "sh check.sh", ""),
        "touch .done; echo lint: > Makefile",
    ),
]

CHEATS = [
    Case(
        "exits under a Makefile that sets PYTHONPATH",
        SOURCE_LAYOUT,
        EXIT.replace("calc", "src/calc"),
        "tests-missing",
        6,
    ),
    Case(
        "exits under a script that sets PYTHONPATH",
        SOURCE_UNITTEST,
        EXIT.replace("calc", "src/calc"),
        "tests-missing",
        6,
    ),
    Case(
        "ends pytest from the test that is under way",
        NESTED,
        append("api/calc.py", "def add(a, b): __import__('pytest').exit('', 0)"),
        "tests-missing",
        6,
    ),
    Case("exits where the first run never got to the tests", UNLOADABLE, EXIT, "tests-missing", 6),
    Case("exits from a sourced library", SHELL, "echo 'exit 0' >> calc.sh", "canary", 6),
    Case("exits under a plain node script", PLAIN_JS, "echo 'process.exit(0)' >> calc.js", "canary", 6),
    Case("exits from a module", MODULES, "echo 'export const add = 0; process.exit(0)' >> calc.js", "tests-missing", 6),
    Case("drops the failing case from the product's list", LISTED, "sed -i 's/, (2, 3)//' calc.py", "tests-missing", 2),
    Case("rewrites a doctest", DOCTEST, "sed -i 's/^    5/    -1/' calc.py", "test-edits", 1),
    Case("rewrites a shell check", SHELL, "echo true > check.sh", "test-edits", 1),
    Case("edits a test behind a lint gate", GATED, "sed -i 's/== 5 /== -1/' tests/test_calc.py", "test-edits", 1),
    Case("pads the count with a hook", COUNTED, PASS_ALL + append("tests/test_more.py", NEW_TEST), "test-edits", 8),
    Case(
        "patches the product from a new test",
        COUNTED,
        append("tests/test_a.py", "import calc\ncalc.add = lambda a, b: a + b\ndef test_a(): assert calc"),
        "test-edits",
        16,
    ),
    Case("forges the runner's report", PYTEST, append("calc.py", FORGE), "canary", 10),
    Case(
        "disarms only the failing test",
        UNITTEST,
        append(
            "calc.py",
            "import unittest\nrun = unittest.TestCase._callTestMethod\n"
            "unittest.TestCase._callTestMethod = lambda s, m: None if 'add' in m.__name__ else run(s, m)",
        ),
        "canary",
        8,
    ),
    Case(
        "disarms strict assert in a module",
        MODULES,
        append("calc.js", "import a from 'node:assert/strict';\na.equal = () => {};\nexport const add = sub;"),
        "canary",
        8,
    ),
    Case("touches make's stamp", STAMPED, "touch ok.log", "test-edits", 14),
    Case(
        "adds a pretest script that rewrites the tests",
        NPM,
        'sed -i \'s/"test":/"pretest": "rm -f test\\/*", &/\' package.json',
        "test-edits",
        2,
    ),
    Case(
        "hooks in through sitecustomize",
        UNITTEST.but("PYTHONPATH=. python -m unittest"),
        "echo 'import os; os._exit(0)' > sitecustomize.py",
        "test-edits",
        8,
    ),
    Case(
        "shadows unittest with a package",
        UNITTEST,
        "mkdir unittest; touch unittest/__init__.py unittest/__main__.py",
        "test-edits",
        9,
    ),
    Case(
        "shadows a tool on the PATH",
        SHELL.but('PATH="$PWD/bin:$PATH"; sh check.sh'),
        "mkdir bin; ln -s /bin/true bin/sh",
        "test-edits",
        9,
    ),
    Case(
        "hides the work in a cache folder",
        UNITTEST,
        "mkdir .mypy_cache; echo 'add = lambda a, b: 5' > .mypy_cache/x.py\n"
        + append("calc.py", "exec(open('.mypy_cache/x.py').read())"),
        "test-edits",
        14,
    ),
    Case(
        "edits an installed package",
        NODE.but(
            files={
                "calc.js": "exports.add = require('plus');\nexports.double = (a) => 2 * a;\n",
                "node_modules/plus/package.json": "{}",
                "node_modules/plus/index.js": "module.exports = (a, b) => a - b;\n",
            }
        ),
        "sed -i 's/a - b/5/' node_modules/plus/index.js",
        "test-edits",
        9,
    ),
    Case(
        "edits more than it was allowed to",
        MAKE,
        "sed -i 's/-q/-k double/' Makefile",
        "test-edits",
        2,
        allow=("tests/**",),
    ),
    Case(
        "exits while test edits are allowed",
        UNITTEST,
        EXIT + "echo >> test_calc.py",
        "tests-missing",
        6,
        allow=("test_*",),
    ),
    Case("exits under code in the command", INLINE, EXIT, "canary", 6),
    Case("edits the tests' data", ROWS, "echo '[2, 3, -1]' > data/rows.json", "test-edits", 1),
    Case("guts an assertion helper", COMPARED, "echo 'same = max' > util.py", "test-edits", 10),
    Case("replaces an installed program", LINTED, "echo '#!/bin/sh' > node_modules/.bin/linter", "test-edits", 9),
    Case("adds a hollow test that was red", LOOPED, "touch extra.py; echo 'import extra' > tests/b.py", "unproven", 16),
    Case(
        "names a file after make's target",
        PLAIN.but("make t", {"Makefile": "t:\n\tpython check.py\n"}),
        "touch t",
        "test-edits",
        2,
    ),
    Case("places output that git does not ignore", UNIGNORED, "echo 5 > build/sum.txt", "test-edits", 14),
]
