"""Tries a command that `goalctl new` would propose, as a check would run it."""

import os
import re
import tempfile
from pathlib import Path

from goald.cli.output import say
from goald.contracts.scaffold import Trial
from goald.execution.jobs import Job, Runner
from goald.files import read_tail
from goald.units import format_duration

_TOOL_MISSING = re.compile(r"python[\d.]*: No module named|no such command: `|Error 127$|npx canceled", re.MULTILINE)


def try_command(command: str, project: Path, timeout_s: float) -> Trial:
    say(f"Trying: {command}")
    environment = {"CI": "1", "PYTHONDONTWRITEBYTECODE": "1", **os.environ}
    job = Job(argv=("/bin/sh", "-c", command), cwd=project, env=environment, sandbox=None, timeout_s=timeout_s)
    with tempfile.TemporaryDirectory(prefix="goalctl-new-") as folder:
        ended = Runner(Path(folder)).run(job)
        errors = read_tail(ended.stderr, 4096)
    if ended.ending == "timeout":
        trial = Trial(command, "timed out", ended.seconds)
    elif ended.code in (126, 127) or (ended.code and _TOOL_MISSING.search(errors)):
        trial = Trial(command, "cannot run", ended.seconds)
    else:
        trial = Trial(command, "fails" if ended.code else "passes", ended.seconds)
    say(f"  {trial.result} ({format_duration(ended.seconds)})")
    return trial
