"""Runs each module of this package that has a `run(bench)`."""

import argparse
import importlib
import os
import pkgutil
import platform
import tempfile
from pathlib import Path

from ops.benchmarks.harness import Bench


def main():
    names = sorted(module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    modules = {name: importlib.import_module(f"ops.benchmarks.{name}") for name in names if name != "__main__"}
    areas = {name: module for name, module in modules.items() if hasattr(module, "run")}
    parser = argparse.ArgumentParser(prog="ops/bench")
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(areas))
    parser.add_argument("--list", action="store_true", help="name the areas, and run none")
    args = parser.parse_args()
    if unknown := set(args.areas) - set(areas):
        parser.error(f"no such area: {', '.join(unknown)}")
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}.")
    print("Medians, with the quartiles in brackets. Compare only figures of one run.")
    for name in args.areas or areas:
        print(f"\n## {name}: {areas[name].__doc__.splitlines()[0]}", flush=True)
        if not args.list:
            with tempfile.TemporaryDirectory(prefix="goald-bench-") as scratch, Bench(Path(scratch)) as bench:
                areas[name].run(bench)


main()
