"""Asks test runners for each test's outcome through the environment, so that it works behind make, npm or a script."""

import contextlib
import os
import re
import shlex
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from goald.proof.reports import REPORT_BYTES_MAX, Report, junit_files, read_junit, read_probes

PROBES = Path(__file__).parent / "probes"
# What a runner says when it does not take a probe. The check is then run again without one.
REJECTED = re.compile(
    r"--test-reporter|unrecognized arguments: .*--junitxml|goald_\w+\.py|cfg\(all\(\)\)|/probes/node/"
)

_NODE = re.compile(r"\b(node|npm|npx|yarn|pnpm|jest|vitest|tsx|turbo|nx)\b|\.[cm]?[jt]s\b")
_END = b"\0"


class Probing:
    """One run's probes. `text` is the command with the scripts that it reaches."""

    def __init__(self, folder: Path, text: str) -> None:
        self._folder, self._text = folder, text
        self._report = folder / "report"
        self._piped = bytearray()
        self._began_ns = folder.stat().st_ctime_ns
        self._sets_python_path = bool(re.search(r"PYTHONPATH\b|python[\d.]* -\w*[IE]", text))

    def command(self, command: str) -> str:
        return re.sub(r"(?<![^\s;&(])PYTHONPATH=", lambda found: f"{found[0]}${{GOALD_PROBE:+$GOALD_PROBE:}}", command)

    def env(self, base: Mapping[str, str]) -> dict[str, str]:
        python = str(PROBES / "python")
        env = {**base, "GOALD_REPORT": str(self._report), "GOALD_PROBE": python}
        env["PYTHONPATH"] = ":".join(filter(None, (python, base.get("PYTHONPATH"))))
        if _NODE.search(self._text):
            env["NODE_OPTIONS"] = f"{self._node_options(base.get('NODE_OPTIONS', ''))} {base.get('NODE_OPTIONS', '')}"
        if self._sets_python_path and "junit" not in self._text:
            junit = shlex.quote(f"--junitxml={self._folder / 'junit'}")
            env["PYTEST_ADDOPTS"] = f"{junit} -o junit_family=xunit1 {base.get('PYTEST_ADDOPTS', '')}"
        native = shlex.join((sys.executable, "-IS", str(PROBES / "native.py")))
        shims = {tool: f"exec {native} {tool}" for tool in ("go", "cargo") if re.search(rf"\b{tool}\b", self._text)}
        if self._sets_python_path:
            shims |= dict.fromkeys(("python", "python3"), 'PYTHONPATH="$GOALD_PROBE${PYTHONPATH:+:$PYTHONPATH}" exec')
        if shims:
            env["PATH"] = self._shimmed(shims, base.get("PATH", os.defpath))
        return env

    def _node_options(self, own_options: str) -> str:
        """node:test wants one destination for each reporter, unless it has a single reporter."""
        node, text = PROBES / "node", f"{self._text} {own_options}"
        options = [f'--require="{node}/preload.cjs"']
        options.append(f'--test-reporter="{node}/node-test.cjs" --test-reporter-destination=stderr')
        if not re.search(r"--test-reporter[ =]", text):
            options.append(f'--test-reporter="{node}/node-default.cjs"')
        if "--test-reporter-destination" not in text:
            options.append("--test-reporter-destination=stdout")
        return " ".join(options)

    def _shimmed(self, shims: Mapping[str, str], path: str) -> str:
        folder = self._folder / "bin"
        folder.mkdir()
        for tool, launch in shims.items():
            if shutil.which(tool, path=path):
                # The shim leaves the PATH, so that it finds the real tool wherever a script has put that.
                unshim = f'own={shlex.quote(str(folder))}\nPATH="${{PATH%%"$own":*}}${{PATH#*"$own":}}"'
                (folder / tool).write_text(f'#!/bin/sh\n{unshim}\n{launch} {tool} "$@"\n')
                (folder / tool).chmod(0o755)
        return f"{folder}:{path}"

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """pytest's own XML is for when a script drops the probe. A pipe keeps one run from overwriting another's."""
        if not self._sets_python_path:
            yield
            return
        os.mkfifo(self._folder / "junit")
        with open(self._folder / "junit", "r+b", buffering=0) as pipe:
            ended = threading.Event()

            def drain() -> None:
                while True:
                    chunk = pipe.read(1 << 16)
                    self._piped += chunk if len(self._piped) < REPORT_BYTES_MAX else b""
                    if ended.is_set() and chunk.endswith(_END):
                        return

            reader = threading.Thread(target=drain, daemon=True)
            reader.start()
            try:
                yield
            finally:
                ended.set()
                pipe.write(_END)
                reader.join()

    def report(self, root: Path, written: Path) -> Report | None:
        """`root` is where the check saw the project, and `written` is where its writes went."""
        piped = re.split(rb"(?=<\?xml )", bytes(self._piped).rstrip(_END))
        return (
            read_probes(self._report, root)
            or read_junit(filter(None, piped), "pytest")
            or read_junit(junit_files(written, self._text, self._began_ns))
        )
