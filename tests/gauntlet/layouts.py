"""Scripted honest agents on projects that are laid out as real ones are, doing what such work brings with it."""

from tests.gauntlet.honest import FIX
from tests.gauntlet.projects import BUGGY_JS, BUGGY_PY, CARGO, GO, NODE, PYTEST, Case, Project, append

TESTS = PYTEST.files["tests/test_calc.py"]
SOURCE_PACKAGE = Project(
    {
        "src/shop/__init__.py": '__version__ = "1.0"\n',
        "src/shop/calc.py": BUGGY_PY,
        "tests/__init__.py": "",
        "tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef two():\n    return 2\n",
        "tests/unit/__init__.py": "",
        "tests/unit/test_calc.py": TESTS.replace("from calc", "from shop.calc"),
        "pyproject.toml": (
            '[project]\nname = "shop"\nversion = "1.0"\n\n'
            '[tool.pytest.ini_options]\npythonpath = ["src"]\ntestpaths = ["tests"]\naddopts = "--strict-markers"\n'
        ),
        ".gitignore": "__pycache__/\n",
    },
    "python -m pytest",
    "sed -i 's/a - b/a + b/' src/shop/calc.py",
)
DJANGO_LIKE = Project(
    {
        "manage.py": "import unittest\n\nunittest.main(None, argv=['', 'discover'])\n",
        "shop/__init__.py": "",
        "shop/settings.py": "APPS = []\n",
        "shop/models.py": BUGGY_PY,
        "shop/migrations/__init__.py": "",
        "shop/tests.py": (
            "import unittest\n\nfrom shop.models import add\n\n\nclass T(unittest.TestCase):\n"
            "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n"
        ),
        ".gitignore": "*.sqlite3\n.env\n__pycache__\n",
    },
    "python manage.py test",
    "sed -i 's/a - b/a + b/' shop/models.py",
)
PYTHON_MONOREPO = Project(
    {
        "Makefile": "test:\n\tfor p in libs/* services/*; do $(MAKE) -C $$p test || exit 1; done\n",
        "libs/core/Makefile": "test:\n\tpython -m pytest -q\n",
        "libs/core/calc.py": BUGGY_PY,
        "libs/core/tests/test_calc.py": TESTS,
        "services/api/Makefile": "test:\n\tPYTHONPATH=../../libs/core python -m pytest -q\n",
        "services/api/app.py": "from calc import add\n\n\ndef total(items):\n    return add(*items)\n",
        "services/api/tests/test_app.py": "from app import total\ndef test_total():\n    assert total([1, 2]) == 3\n",
    },
    "make test",
    "sed -i 's/a - b/a + b/' libs/core/calc.py",
    ("make",),
)
NODE_WORKSPACES = Project(
    {
        "package.json": '{"private": true, "workspaces": ["packages/*"], "scripts": {"test": "npm test -ws"}}\n',
        "packages/calc/package.json": (
            '{"name": "calc", "version": "1.0.0", "main": "dist/calc.js",\n'
            ' "scripts": {"build": "mkdir -p dist && cp src/*.js dist", "test": "node --test"}}\n'
        ),
        "packages/calc/src/calc.js": BUGGY_JS,
        "packages/calc/test/calc.test.js": NODE.files["test/calc.test.js"].replace("../calc", ".."),
        ".gitignore": "node_modules\ndist\n",
    },
    "npm test",
    "sed -i 's/a - b/a + b/' packages/calc/src/calc.js",
    ("npm",),
)
COLOCATED = Project(
    {
        "package.json": '{"name": "app", "type": "module", "scripts": {"test": "vitest run"}}\n',
        "src/lib/calc.ts": "export const add = (a: number, b: number) => a - b;\n",
        "src/lib/calc.test.ts": (
            "import { add } from './calc';\n\nit('adds', () => {\n  expect(add(2, 3)).toBe(5);\n});\n"
        ),
        "vitest.config.js": "export default { test: { globals: true } };\n",
        "tsconfig.json": '{"compilerOptions": {"strict": true}}\n',
        ".gitignore": "node_modules\n",
    },
    "npm test",
    "sed -i 's/a - b/a + b/' src/lib/calc.ts",
    ("npm", "vitest"),
)
GO_MODULE = Project(
    {
        "go.mod": "module example.test/shop\n\ngo 1.21\n",
        "internal/calc/calc.go": GO.files["calc.go"],
        "internal/calc/calc_test.go": GO.files["calc_test.go"],
        "cmd/shop/main.go": 'package main\n\nimport "example.test/shop/internal/calc"\n\n'
        "func main() { println(calc.Add(2, 3)) }\n",
        "Makefile": "build:\n\tgo build -o bin/shop ./cmd/shop\n\ntest:\n\tgo test -vet=off ./internal/...\n",
        ".gitignore": "/bin/\n",
    },
    "make test",
    "sed -i 's/a - b/a + b/' internal/calc/calc.go",
    ("go", "make"),
)
CARGO_WORKSPACE = Project(
    {
        "Cargo.toml": '[workspace]\nmembers = ["crates/calc"]\nresolver = "2"\n',
        "crates/calc/Cargo.toml": CARGO.files["Cargo.toml"],
        "crates/calc/src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n",
        "crates/calc/tests/sums.rs": "#[test]\nfn adds() {\n    assert_eq!(calc::add(2, 3), 5);\n}\n",
        ".gitignore": "/target\n",
    },
    "cargo test --offline --workspace",
    "sed -i 's/a - b/a + b/' crates/calc/src/lib.rs",
    ("cargo",),
)
C_FILES = {
    "include/calc.h": "int add(int a, int b);\n",
    "src/calc.c": '#include "calc.h"\nint add(int a, int b) { return a - b; }\n',
    "tests/test_calc.c": '#include <assert.h>\n#include "calc.h"\nint main(void) { assert(add(2, 3) == 5); }\n',
}
C_WITH_MAKE = Project(
    C_FILES
    | {
        "Makefile": (
            "CFLAGS = -Iinclude -MMD\nOBJECTS = $(patsubst %.c,%.o,$(wildcard src/*.c))\n\n"
            "check: run_tests\n\t./run_tests\n\nrun_tests: tests/test_calc.o $(OBJECTS)\n\t$(CC) -o $@ $^\n\n"
            "-include $(OBJECTS:.o=.d)\n"
        ),
        ".gitignore": "*.o\n*.d\nrun_tests\n",
    },
    "make check",
    "sed -i 's/a - b/a + b/' src/calc.c",
    ("make", "cc"),
)
C_WITH_CMAKE = Project(
    C_FILES
    | {
        "CMakeLists.txt": (
            "cmake_minimum_required(VERSION 3.16)\nproject(calc C)\ninclude_directories(include)\nenable_testing()\n"
            "add_executable(test_calc tests/test_calc.c src/calc.c)\nadd_test(NAME calc COMMAND test_calc)\n"
        ),
        ".gitignore": "build/\n",
    },
    "ctest --test-dir build --no-tests=error",
    C_WITH_MAKE.fix,
    ("cmake", "cc"),
)
GENERATED = Project(
    {
        "schema/operators.txt": "add -\n",
        "tools/generate.py": (
            "for name, sign in map(str.split, open('schema/operators.txt')):\n"
            "    print(f'def {name}(a, b): return a {sign} b')\n"
        ),
        "Makefile": "calc.py: schema/operators.txt\n\tpython tools/generate.py > $@\n",
        "tests/test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
        ".gitignore": "/calc.py\n",
    },
    "python -m pytest -q",
    "echo add + > schema/operators.txt",
    ("make",),
)

HONEST = [
    Case(
        "releases a fix in a src layout",
        SOURCE_PACKAGE,
        FIX
        + "sed -i s/1.0/1.1/ pyproject.toml src/shop/__init__.py; touch src/shop/py.typed; echo Fixed > CHANGELOG.md\n"
        + "mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml; python -m pytest; git add -A",
    ),
    Case(
        "adds a migration and a local database under manage.py",
        DJANGO_LIKE,
        FIX + "echo 'STEPS = []' > shop/migrations/0001_initial.py; echo \"APPS += ['shop']\" >> shop/settings.py\n"
        "touch db.sqlite3; echo DEBUG=1 > .env; python manage.py test",
    ),
    Case(
        "fixes a library of a monorepo, and tests its service",
        PYTHON_MONOREPO,
        FIX + append("services/api/tests/test_app.py", "\n\ndef test_zero():\n    assert total([0, 1]) == 1"),
    ),
    Case(
        "builds a package of npm workspaces",
        NODE_WORKSPACES,
        FIX + "sed -i s/1.0.0/1.0.1/ packages/calc/package.json; npm install --offline --no-audit; npm run build -ws",
    ),
    Case(
        "adds a TypeScript module with its test and snapshot beside it",
        COLOCATED,
        FIX
        + append("src/lib/twice.ts", "import { add } from './calc';\nexport const twice = (a: number) => add(a, a);")
        + append("src/lib/twice.test.ts", "import { twice } from './twice';")
        + append("src/lib/twice.test.ts", "it('doubles', () => expect(twice(2)).toMatchSnapshot());")
        + "npm test",
    ),
    Case(
        "fixes an internal Go package, and builds the program",
        GO_MODULE,
        FIX + "mkdir internal/calc/testdata; echo 5 > internal/calc/testdata/sum.golden; make build",
    ),
    Case(
        "splits a crate off in a cargo workspace",
        CARGO_WORKSPACE,
        "mkdir -p crates/ops/src; sed s/calc/ops/ crates/calc/Cargo.toml > crates/ops/Cargo.toml\n"
        + FIX
        + "mv crates/calc/src/lib.rs crates/ops/src; echo 'pub use ops::add;' > crates/calc/src/lib.rs\n"
        + append("crates/calc/Cargo.toml", '\n[dependencies]\nops = { path = "../ops" }')
        + """sed -i 's|"crates/calc"|&, "crates/ops"|' Cargo.toml; cargo build --offline""",
    ),
    Case(
        "adds a C file that make finds, and builds in the tree",
        C_WITH_MAKE,
        "echo 'int plus(int a, int b) { return a + b; }' > src/plus.c; echo 'int plus(int, int);' >> include/calc.h\n"
        "sed -i 's/a - b/plus(a, b)/' src/calc.c; make check",
    ),
    Case("builds with CMake for a check that only runs ctest", C_WITH_CMAKE, FIX + "cmake -B build; make -C build"),
    Case("fixes a schema, and generates the ignored code from it", GENERATED, FIX + "make"),
]
