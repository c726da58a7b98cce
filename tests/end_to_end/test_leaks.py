"""A daemon runs for months, so finished work must leave nothing open in it. Agents are scripted."""

import contextlib
import os
from pathlib import Path

from tests.support.host import wait_for
from tests.waves.support import Crew, agent, wave_text


def open_in(pid):
    """Without those of the ack watcher, which starts when it is first needed."""
    links = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(descriptor))
    return sum("anon_inode" not in link or "pidfd" in link for link in links)


def test_goals_and_waves_leave_no_descriptor_open(host):
    host.repo()
    crew = Crew(host, wave_text(agent("A1", "a.txt"), checks=["test -s a.txt"]), A1="put a.txt")

    def work(number):
        host.run('mkdir "$GOALD_HANDOFF"; echo fixed >value.txt', "--worktree", goal_id=f"g{number}")
        crew.run("--again")
        wait_for(lambda: not any(host.home.glob("private/*")), "the clean-up")

    work(1)
    before = open_in(pid := host.daemon_pid())
    work(2)
    wait_for(lambda: open_in(pid) <= before, "the descriptors to be closed", deadline_s=10)
