"""Runs one real CLI through its adapter, goald's keeper and goald's sandbox, against the scripted model."""

import select
from datetime import UTC, datetime

from goald.execution.jobs import Job, Keeper, read_exit
from goald.execution.sandbox import Sandbox, find_bwrap
from goald_adapters import registry
from goald_adapters.seam import Request
from tests.support.real_agents import agent_env
from tests.support.repos import make_repo


class Rig:
    def __init__(self, agent, root, model):
        self.agent, self.root, self.model = agent, root, model
        self.home = root / "home"
        self.workspace = make_repo(root / "my project", {"README": "a project\n"})
        self.env = agent_env(agent, self.home, model, subscription=True) | {"GOALD_GOAL": "the-goal"}
        self.adapter = registry.by_name(agent)
        self.activities = []
        self._runs = 0

    def run(self, *, role="worker", sandbox="goald", prompt="Do the task.", stop_when=lambda: False, **options):
        self._runs += 1
        folder = self.root / f"attempt-{self._runs}"
        folder.mkdir()
        request = Request(role=role, workspace=self.workspace, env=self.env, sandbox=sandbox, folder=folder, **options)
        launch = self.adapter.launch(request)
        env = self.env | dict(launch.env)
        walls = None
        if sandbox == "goald":
            writable, readonly = (self.workspace, folder, *launch.writable), (*launch.readonly, *request.readable)
            walls = Sandbox(bwrap=find_bwrap(env), writable=writable, readonly=readonly, hidden=launch.hidden)
        job = Job(argv=launch.argv, cwd=self.workspace, env=env, sandbox=walls, stdin=prompt.encode(), timeout_s=90)
        transcript = self.adapter.transcript(self.env)
        transcript.folder = folder
        keeper = Keeper.start(job, self.root / f"job-{self._runs}")
        try:
            self._follow(keeper, transcript, stop_when)
        finally:
            keeper.close()
        self.exit = read_exit(keeper.folder)
        return transcript.finish(self.exit.code, self.exit.stderr.read_text()[-4000:], datetime.now(UTC))

    def _follow(self, keeper, transcript, stop_when):
        stdout, offset, ended = keeper.folder / "stdout", 0, False
        while not ended:
            ended = bool(select.select([keeper.pidfd], [], [], 0.02)[0])
            fresh = stdout.read_bytes()[offset:] if stdout.exists() else b""
            for line in fresh[: fresh.rfind(b"\n") + 1].splitlines(keepends=True):
                offset += len(line)
                transcript.feed(line)
                self.activities.append(transcript.activity)
            if transcript.hopeless or stop_when():
                keeper.stop()
