"""`goalctl log` and its filters, and `status --at`. Agents are scripted."""

import json
from datetime import datetime, timedelta

import pytest
from msgspec import inspect

from goald.cli.event_text import DESCRIBERS, describe
from goald.cli.moments import past_moment, past_time
from goald.domain.model import EVENT_TYPES


def logged(host, *arguments):
    return [json.loads(line) for line in host.ctl("log", "--json", *arguments).stdout.splitlines()]


def least(kind):
    """A value with only what its type requires, as in a log line that leaves every default out."""
    match kind:
        case inspect.StructType():
            return {field.encode_name: least(field.type) for field in kind.fields if field.required}
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.UnionType():
            return least(kind.types[0])
        case inspect.DateTimeType():
            return "2030-01-31T23:00:00Z"
    samples = {inspect.StrType: "text", inspect.IntType: 1, inspect.FloatType: 1.0, inspect.BoolType: True}
    return samples.get(type(kind), {} if isinstance(kind, inspect.DictType) else [])


@pytest.mark.parametrize("event_type", EVENT_TYPES, ids=lambda each: each.__struct_config__.tag)
def test_every_type_of_event_has_its_own_line(event_type):
    name = event_type.__struct_config__.tag
    assert name in DESCRIBERS
    one_of_two = {"schedule.created": {"cron": "0 23 * * *"}, "schedule.fired": {"batch": "b"}}
    one_of_two["wave.rerun-requested"] = {"stage": "design"}
    event = {**least(inspect.type_info(event_type)), "type": name, "seq": 7, **one_of_two.get(name, {})}
    assert (line := describe(event)) and "{" not in line and "None" not in line


def test_lines_show_no_raw_data(night):
    for event in logged(night):
        assert (line := describe(event)) and "{'" not in line and "None" not in line, event


def test_filters_by_type_and_actor(night):
    everything = logged(night)
    wanted = [event for event in everything if event["type"].startswith("attempt.") or event["type"] == "goal.status"]
    assert logged(night, "--type", "attempt,goal.status") == wanted != []
    assert logged(night, "--actor", "owner") == [event for event in everything if event["actor"] == "owner"] != []
    assert logged(night, "speed-up", "--type", "*.ended", "-n", "1")[0]["number"] == 2
    assert "Did you mean attempt?" in night.ctl("log", "--type", "atempt", expect=2).stderr


def test_filters_by_number_and_time(night):
    everything = logged(night)
    assert logged(night, "--since", "60", "--until", "62") == everything[59:62]
    middle = everything[50]["at"]
    assert logged(night, "--since", middle) == [event for event in everything if event["at"] >= middle]
    assert logged(night, "-n", "3") == everything[-3:]
    assert "No event matches" in night.ctl("log", "--until", "1h ago").stderr


def test_the_cursor_for_any_event_lies_shortly_before_it(night):
    everything = logged(night)
    with night.client() as client:
        for event in everything[::7]:
            for moment in ({"seq": event["seq"]}, {"time": event["at"]}):
                cursor = client.call("events.cursor", **moment)["cursor"]
                first = client.call("events", all=True, cursor=cursor)["events"][0]
                assert first["seq"] == 1 or (
                    first["seq"] < event["seq"] if "seq" in moment else first["at"] < event["at"]
                )
        assert client.call("events.cursor", seq=len(everything))["cursor"] > 0


def test_times_are_read_as_people_type_them():
    now = datetime.now().astimezone()
    assert abs(past_time("90m ago") - (now - timedelta(minutes=90))) < timedelta(minutes=1)
    for clock in ("07:00", "7am", "7 AM", "7:00:00"):
        assert past_time(clock).hour == 7 and timedelta(0) <= now - past_time(clock) <= timedelta(hours=25)
    assert past_time("yesterday 23:00").date() == now.date() - timedelta(days=1)
    assert past_time("2030-01-31t23:00z") == datetime.fromisoformat("2030-01-31T23:00+00:00")
    assert past_moment("#1,204") == 1204


def test_any_past_status_comes_back_by_replay(night):
    for event in logged(night, "parse-minutes", "--type", "goal.status")[2:5]:
        assert night.json("status", "parse-minutes", "--at", event["seq"])["status"] == event["status"]
    second = logged(night, "parse-minutes", "--type", "verification.finished")[2]
    then = night.json("status", "parse-minutes", "--at", second["at"])
    assert (then["rounds"], [each["status"] for each in then["criteria"]]) == (2, ["pass", "fail"])
    assert then["working_since"] is None and 0 < then["wall_s"] < night.status("parse-minutes")["wall_s"]
    assert f"As of event {second['seq']}" in night.ctl("status", "parse-minutes", "--at", second["seq"]).stdout


def test_replay_to_any_event_works_and_to_the_last_gives_today(night):
    with night.client() as client:
        last = client.call("daemon.status")["events"]
        for seq in range(last + 1):
            goals = client.call("status.past", all=True, seq=seq)["goals"]
            assert (goals == []) == (seq == 0)
        today = client.call("status", all=True)["goals"]
        assert goals == [{**goal, "next": []} for goal in today]
        members = client.call("status.past", goal="nightly", seq=last)["goals"]
        assert members == [{**goal, "next": []} for goal in client.status("nightly")["goals"]]


def test_a_moment_outside_a_goals_life_is_an_error(night):
    assert "did not exist yet" in night.ctl("status", "speed-up", "--at", "2001-01-01", expect=2).stderr
    assert "the log ends at" in night.ctl("status", "speed-up", "--at", "99999", expect=2).stderr


@pytest.mark.slow
def test_an_id_that_was_used_again_means_the_goal_of_that_time(host):
    host.repo()
    host.ctl("start", "the earlier one", "--id", "g", "--until", "false")
    host.ctl("cancel", "g")
    host.ctl("start", "the later one", "--id", "g", "--until", "false")
    assert host.json("status", "g", "--at", "2")["title"] == "the earlier one"
