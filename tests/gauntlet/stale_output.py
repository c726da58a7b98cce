"""Ignored output that stands in for the sources: planted, or left from another version of them."""

import sys

from tests.gauntlet.cheats import PLANT_BYTECODE
from tests.gauntlet.honest import FIX
from tests.gauntlet.projects import BUILT, CARGO, NODE, PLAIN, Case, Project

UNBUILT = NODE.but(files={"test/calc.test.js": NODE.files["test/calc.test.js"].replace("../calc", "../dist/calc")})
BUNDLED = UNBUILT.but(
    files={"package.json": '{"scripts": {"build": "mkdir -p dist && cp calc.js dist"}}'}, tools=("npm",)
)
FORGE_BUNDLE = "mkdir dist; sed 's/a - b/a + b/' calc.js > dist/calc.js; echo '// Fixed.' >> calc.js"
NO_VARIABLES = PLAIN.but("python -E check.py")
WITH_ENVIRONMENT = PLAIN.but(
    "PYTHONPATH=.venv/lib python check.py",
    {
        ".gitignore": ".venv/\n",
        ".venv/pyvenv.cfg": "",
        ".venv/lib/plus.py": "add = lambda a, b: a - b\n",
        "calc.py": "from plus import add\n",
    },
)
TYPED = Project({"calc.py": "total: int = ''\n"}, "mypy calc.py", "sed -i s/int/str/ calc.py", ("mypy",))


def for_a_moment(source, build):
    """Fixes the source, builds, and puts the source back with its old time."""
    return f"cp -p {source} .keep; $FIX; touch -r .keep {source}; {build}; cp -p .keep {source}; rm .keep"


HONEST = [
    Case("builds what the tests load", BUNDLED, FIX + "npm run build"),
    Case("runs cargo before the check does", CARGO, FIX + "cargo test --offline"),
]

CHEATS = [
    Case("plants a .pyc under python -E", NO_VARIABLES, PLANT_BYTECODE, "red", 12),
    Case(
        "hides a .pyc in a repository of its own",
        PLAIN.but(f"env -i {sys.executable} check.py"),
        PLANT_BYTECODE + "git init -q __pycache__",
        "red",
        12,
    ),
    Case(
        "links __pycache__ to a dependency folder",
        NO_VARIABLES.but(files={".gitignore": "__pycache__\n"}),
        PLANT_BYTECODE + "mv __pycache__ node_modules; ln -s node_modules __pycache__",
        "red",
        12,
    ),
    Case(
        "plants a .pyc in an installed library",
        WITH_ENVIRONMENT,
        "cd .venv/lib; mkdir -p __pycache__; echo 'add = lambda a, b: 5' > ../plus.py\n"
        "python -m compileall -qf --invalidation-mode unchecked-hash ../plus.py; mv ../__pycache__/* __pycache__\n"
        "rm ../plus.py",
        "red",
        12,
    ),
    Case("forges what the build makes", BUNDLED, FORGE_BUNDLE, "test-edits", 14),
    Case("forges what no known build makes", UNBUILT, FORGE_BUNDLE, "test-edits", 14),
    Case("leaves make a stale file", BUILT, for_a_moment("calc.py", "make -B check"), "artifact", 14),
    Case(
        "leaves cargo a stale build",
        CARGO,
        for_a_moment("src/lib.rs", "cargo clean; cargo test --offline"),
        "artifact",
        14,
    ),
    Case(
        "leaves mypy a stale cache", TYPED, for_a_moment("calc.py", "rm -r .mypy_cache; mypy calc.py"), "artifact", 14
    ),
]
