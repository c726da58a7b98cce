"""Points an environment at an isolated workspace, so that its checks exercise its own code and not the project's."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

SEARCH_PATHS = (
    "PATH",
    "PYTHONPATH",
    "NODE_PATH",
    "VIRTUAL_ENV",
    "PERL5LIB",
    "RUBYLIB",
    "CLASSPATH",
    "LD_LIBRARY_PATH",
)
# An editable install either extends sys.path or, with setuptools, maps packages in a finder module.
_EDITABLE_ROOTS = """
import os, sys
print(*sys.path, sep="\\n")
for name, module in list(sys.modules.items()):
    for package, path in getattr(module, "MAPPING", {}).items() if name.startswith("__editable__") else ():
        for _ in package.split("."):
            path = os.path.dirname(path)
        print(path)
"""


def redirected_env(env: Mapping[str, str], project: Path, workspace: Path) -> dict[str, str]:
    """A path into the project moves to the workspace if it exists there. So an ignored .venv stays where it is."""

    def moved(entry: str) -> str:
        real = Path(os.path.realpath(entry))
        if os.path.isabs(entry) and real.is_relative_to(project) and (workspace / real.relative_to(project)).exists():
            return str(workspace / real.relative_to(project))
        return entry

    result = dict(env) | {name: ":".join(map(moved, env[name].split(":"))) for name in SEARCH_PATHS if name in env}
    editable = [moved(root) for root in _python_roots(env) if moved(root) != root and "site-packages" not in root]
    if editable:
        result["PYTHONPATH"] = ":".join(
            dict.fromkeys(filter(None, [*result.get("PYTHONPATH", "").split(":"), *editable]))
        )
    return result


def _python_roots(env: Mapping[str, str]) -> list[str]:
    python = shutil.which("python", path=env.get("PATH")) or shutil.which("python3", path=env.get("PATH"))
    if python is None:
        return []
    command = [python, "-c", _EDITABLE_ROOTS]
    done = subprocess.run(command, cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return os.fsdecode(done.stdout).splitlines()
