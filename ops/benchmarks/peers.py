"""Runs the peers, each with an empty environment and a scratch HOME."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.repos import make_repo

PEERS = Path(__file__).parents[2] / ".tools/peers"
_EVENTSOURCING = """
import sys, time
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

class Goal(Aggregate):
    def __init__(self):
        self.notes = 0

    @event("Noted")
    def note(self, kind, text):
        self.notes += 1

app = Application(env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": sys.argv[1]})
goal, appends, replayed = Goal(), int(sys.argv[2]), int(sys.argv[3])
app.save(goal)
started = time.perf_counter()
for number in range(appends):
    goal.note("decision", f"note number {number}")
    app.save(goal)
append_rate = appends / (time.perf_counter() - started)
for number in range(appends, replayed):
    goal.note("decision", f"note number {number}")
app.save(goal)
started = time.perf_counter()
assert app.repository.get(goal.id).notes == replayed
print(append_rate, replayed / (time.perf_counter() - started))
"""


def eventsourcing_rates(folder):
    """Durable appends and replayed events a second, in process, on SQLite."""
    folder.mkdir()
    command = [sys.executable, "-c", _EVENTSOURCING, folder / "events.sqlite", "2000", "30000"]
    env = {"HOME": str(folder), "PYTHONPATH": str(PEERS / "python")}
    return tuple(map(float, subprocess.run(command, env=env, capture_output=True, check=True).stdout.split()))


class Wave:
    """A starter project of Wave's, with telemetry and the update check off."""

    def __init__(self, folder):
        self.project = make_repo(folder / "project", {})
        path = f"{Path(shutil.which('node')).parent}:{os.defpath}"
        self._env = {"PATH": path, "HOME": str(folder), "WAVE_SKIP_UPDATE_CHECK": "1"}
        self("init")
        settings = self.project / "wave.config.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"waveControl": {"enabled": False}}))

    def __call__(self, *arguments):
        command = [PEERS / "node_modules/.bin/wave", *arguments]
        subprocess.run(command, cwd=self.project, env=self._env, capture_output=True, check=True)

    def status(self):
        self("control", "status", "--lane", "main", "--wave", "0")

    def post(self):
        self("coord", "post", "--lane", "main", "--wave", "0", "--agent", "A1", "--kind", "evidence", "--summary", "x")

    def fill(self, records):
        """Copies of a record that Wave itself wrote, since posting them one by one would take days."""
        self.post()
        log = next(self.project.glob(".tmp/**/coordination/wave-0.jsonl"))
        lines = log.read_text().splitlines()
        record = json.loads(lines[-1])
        lines += (json.dumps(record | {"id": f"coord-evidence-{number:08x}"}) for number in range(len(lines), records))
        log.write_text("\n".join(lines) + "\n")
