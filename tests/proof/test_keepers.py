import signal
import subprocess

import pytest

from goald.execution import jobs
from tests.support.host import end_process


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_signal_to_the_spare_keeper_harms_no_later_job(tmp_path, number):
    runner = jobs.Runner(tmp_path)
    job = jobs.Job(argv=("/bin/sh", "-c", "echo $PPID; ls /proc/$$/fd"), cwd=tmp_path, env={}, sandbox=None)
    runner.run(job)
    spare = jobs._spares[-1][0]
    if number == signal.SIGKILL:
        end_process(spare, number)
    else:
        subprocess.run(["sh", "-c", f"kill {spare}"], check=True)
    ended = runner.run(job)
    keeper, *descriptors = ended.stdout.read_text().split()
    assert (ended.ending, ended.code, descriptors) == ("exited", 0, ["0", "1", "2"])
    assert (int(keeper) == spare) == (number == signal.SIGTERM)
