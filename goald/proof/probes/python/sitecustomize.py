"""Loaded by each Python that a check starts, whatever its version. Makes pytest and unittest report every test."""

from __future__ import annotations

import importlib
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(__file__)
PROBES = {"_pytest.config": "goald_pytest", "unittest.runner": "goald_unittest"}


class RunnerFinder:
    """Attaches a probe once its runner has been imported, so that other programs pay nothing."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        probe = PROBES.pop(name, None)
        if probe is None:
            return None
        from importlib.util import find_spec

        spec: Any = find_spec(name)
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_attach(module: Any) -> None:
                load(module)
                sys.path.append(HERE)
                try:
                    importlib.import_module(probe).attach(module)
                finally:
                    sys.path.pop()

            spec.loader.exec_module = load_and_attach
        return spec


def step_aside() -> None:
    """Loads the sitecustomize that this one shadows, if there is one."""
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError:
        pass
    finally:
        sys.modules.setdefault(__name__, ours)


if "GOALD_REPORT" in os.environ:
    sys.meta_path.insert(0, RunnerFinder())
step_aside()
