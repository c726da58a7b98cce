"""Schedules: through the daemon in real time, and on a fake clock for downtime and clock changes."""

import asyncio
import itertools
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from goald.daemon.commits import CommitLoop
from goald.daemon.effects.schedules import fire_if_due
from goald.daemon.host import Host as DaemonHost
from goald.daemon.layout import Layout
from goald.daemon.new_batches import BatchRequest
from goald.daemon.run_options import Wishes
from goald.daemon.times import cron_times, next_time
from goald.domain.schedules import ScheduleCreated, ScheduleFired
from goald.errors import Invalid
from goald.journal.journal import Journal
from tests.support.contracts import command, write_contract
from tests.support.host import wait_for
from tests.support.repos import git

NEW_YORK = "America/New_York"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.slow
def test_a_firing_missed_in_downtime_happens_once_with_fresh_files_dated_ids_and_the_creators_environment(host):
    project = host.repo()
    path = write_contract(host.root, [command("C1", "false")])
    flags = ("--id", "late", "--at", "3s", "--agent-cmd", "echo $WORD >value.txt")
    due = datetime.fromisoformat(
        host.json("batch", "schedule", path, *flags, env={"WORD": "fixed-at-night"})["next_at"]
    )
    host.kill_daemon()
    write_contract(host.root, [command("C1", "grep -q fixed value.txt")])
    wait_for(lambda: datetime.now(UTC) > due)
    [begun] = wait_for(lambda: host.json("batch", "list")["batches"])
    host.ctl("wait", begun["id"])
    assert git(project, "show", f"goal/g-{due:%Y%m%d-%H%M}:value.txt") == "fixed-at-night"
    host.kill_daemon()
    listed = host.json("batch", "list")
    assert (len(listed["batches"]), listed["schedules"]) == (1, [])
    assert not list((host.home / "private").iterdir())


@pytest.mark.slow
def test_a_running_daemon_fires_on_time_and_a_broken_file_is_reported(host):
    host.repo()
    path = write_contract(host.root, [command("C1", "false")])
    host.ctl(
        "batch", "schedule", path, "--id", "often", "--cron", "* * * * * *", "--agent-cmd", "true", "--rounds", "1"
    )
    wait_for(lambda: host.json("batch", "list")["batches"])
    path.write_text("schema: goal/v1\n")
    assert "g.yaml" in wait_for(lambda: host.json("batch", "list")["schedules"][0]["last_problem"])
    assert "no schedule 'oftne'" in host.ctl("batch", "remove", "oftne", expect=2).stderr
    host.ctl("batch", "remove", "often")
    assert host.json("batch", "list")["schedules"] == []
    assert "cron" in host.ctl("batch", "schedule", path, "--cron", "every night", expect=2).stderr


def test_nights_of_downtime_fire_once_and_a_clock_set_back_fires_nothing_again(host):
    project = host.repo()
    path, now = write_contract(host.root, [command("C1", "false")]), [utc("2030-01-01T12:00")]
    request = BatchRequest(files=(str(path),), folder=str(project), id="s", wishes=Wishes(agent_cmd="true"))

    async def fire_at(time, first=False):
        daemon = DaemonHost(Layout(host.home), CommitLoop(Journal(host.home), lambda: now[0]))
        if first:
            daemon.layout.save_env("s", host.env)
            created = ScheduleCreated("s", str(project), "UTC", msgspec.to_builtins(request), "0 23 * * *")
            await daemon.commits.commit(lambda transaction: transaction.record("s", [created]))
        now[0] = utc(time)
        while await fire_if_due(daemon, "s"):
            pass
        fired = [event for event in daemon.journal.history("s") if isinstance(event, ScheduleFired)]
        daemon.journal.abandon()
        return [event.batch.partition(".")[0] for event in fired]

    assert asyncio.run(fire_at("2030-01-01T22:59", first=True)) == []
    assert asyncio.run(fire_at("2030-01-05T09:00")) == ["s-20300104-2300"]
    assert asyncio.run(fire_at("2030-01-03T23:00")) == ["s-20300104-2300"]
    assert asyncio.run(fire_at("2030-01-05T23:00")) == ["s-20300104-2300", "s-20300105-2300"]


@pytest.mark.parametrize(
    ("expression", "after", "expected"),
    [
        ("30 1 * * *", "2030-11-03T00:00", ["2030-11-03T05:30", "2030-11-04T06:30"]),  # 01:30 comes twice.
        ("30 1 * * *", "2030-11-03T05:30", ["2030-11-04T06:30", "2030-11-05T06:30"]),
        ("30 2 * * *", "2030-03-10T00:00", ["2030-03-10T07:00", "2030-03-11T06:30"]),  # 02:30 never comes.
        ("0 23 * * 1-5", "2030-01-05T03:00", ["2030-01-05T04:00", "2030-01-08T04:00"]),  # Friday, then Monday.
        ("@daily", "2030-01-01T12:00", ["2030-01-02T05:00", "2030-01-03T05:00"]),
    ],
)
def test_cron_is_cron_in_the_owners_zone(expression, after, expected):
    assert list(itertools.islice(cron_times(expression, NEW_YORK, utc(after)), 2)) == [*map(utc, expected)]


def test_times_as_people_type_them():
    now = utc("2030-01-02T04:00")  # 23:00 in New York.
    assert {next_time(text, NEW_YORK, now) for text in ("07:00", "7:00", "7am", "7 AM", "8h", "2030-01-02 07:00")} == {
        now + timedelta(hours=8)
    }
    for text in ("7", "25:00", "2029-01-01T00:00", "13pm!"):
        with pytest.raises(Invalid):
            next_time(text, NEW_YORK, now)
