"""A goal's proof without the daemon: a real repository, store, keeper and, where asked for, sandbox."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from goald.domain.contract import CommandCheck, Contract, Criterion
from goald.execution.jobs import Runner
from goald.execution.sandbox import Sandbox, find_bwrap
from goald.journal.blobs import Blobs
from goald.proof.store import Store
from goald.proof.tracker import Tracker
from goald.proof.verify import Site, first_run, verify
from tests.gauntlet.projects import environment
from tests.support.repos import make_repo

MODES = ("no sandbox", "sandbox", "sandbox without overlays")
_OLD_BWRAP = '#!/bin/sh\ncase "$*" in *--overlay-src*) echo "Unknown option" >&2; exit 1;; esac\nexec {} "$@"\n'
IDENTITY = {f"GIT_{role}_{key}": "t@example.invalid" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


def contract_of(*checks, **fields):
    """A string is a command. Criteria are numbered C1, C2 and so on."""
    checks = [CommandCheck(check) if isinstance(check, str) else check for check in checks]
    criteria = [c if isinstance(c, Criterion) else Criterion(f"C{n}", "It holds", c) for n, c in enumerate(checks, 1)]
    return Contract("goal", "A goal", fields.pop("outcome", "The work is finished"), tuple(criteria), **fields)


def bwrap_for(mode, folder):
    if mode == "no sandbox":
        return None
    if (bwrap := find_bwrap(os.environ)) is None:
        pytest.skip("needs bubblewrap")
    if mode == "sandbox":
        return bwrap
    folder.mkdir(exist_ok=True)
    (folder / "bwrap").write_text(_OLD_BWRAP.format(bwrap))
    (folder / "bwrap").chmod(0o755)
    return str(folder / "bwrap")


class Bench:
    def __init__(self, folder, tools, files, mode="no sandbox", contract_file=None):
        self.root = make_repo(folder / "project", files)
        self.state = folder / "state"
        (folder / "home").mkdir()
        self.env = environment(folder / "home", tools)
        self.store = Store(self.state / "store")
        self.tracker = Tracker(self.store, self.root, self.state / "goal")
        self.blobs = Blobs(self.state / "blobs")
        bwrap = bwrap_for(mode, folder / "tools")
        self.sandbox = bwrap and Sandbox(bwrap=bwrap, writable=(self.root,), hidden=(self.state,))
        self.contract_file = contract_file
        self.progress = []

    def site(self):
        scratch, jobs = (Path(tempfile.mkdtemp(dir=self.state)) for _ in range(2))
        run = Runner(jobs).run
        return Site(
            self.tracker, self.env, self.sandbox, run, self.blobs, scratch, self.progress.append, self.contract_file
        )

    def start(self, *checks, **fields):
        self.contract = contract_of(*checks, **fields)
        self.first = first_run(self.site(), self.contract)
        return self.first

    def sh(self, script, check=True, **env):
        env = self.env | IDENTITY | env
        done = subprocess.run(["sh", "-ec", script], cwd=self.root, env=env, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def verify(self, script="", scope="full", contract=None):
        if script:
            self.sh(script)
        first = {result.check: result for result in self.first.results}
        return verify(self.site(), contract or self.contract, scope, self.first.tree, first)


def obstacles(verdict):
    """What keeps a verdict from being proof."""
    found = {finding.kind for finding in verdict.findings if finding.effect != "note"}
    if not found and not all(result.passed for result in verdict.results):
        return {"red"}
    return found or (set() if verdict.able_to_fail else {"unproven"})
