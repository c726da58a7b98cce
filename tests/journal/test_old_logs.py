"""A log of each format opens, whole. The daemon wrote these with scripted agents, and they are never edited."""

import shutil
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["format-1"])
def test_a_stored_log_gives_the_same_answers(host, name):
    stored = shutil.copytree(Path(__file__).with_name("logs") / name, host.home / "log")
    lines = sum(len(segment.read_bytes().splitlines()) for segment in stored.iterdir())
    listed = host.json("status", "--all")["goals"]
    assert {each["id"]: (each["status"], each["reason"], each["rounds"]) for each in listed} == {
        "proved": ("done", None, 2),
        "stalled": ("needs-decision", "stalled", 3),
        "signed": ("done", None, 0),
        "night": ("cancelled", None, 2),
        "a": ("done", None, 1),
        "b": ("cancelled", None, 1),
        "main-wave-1": ("done", None, 1),
    }
    signed = host.status("signed")
    assert (signed["generation"], [criterion["by"] for criterion in signed["criteria"]]) == (2, ["host", "owner"])
    assert host.json("signal", "show", "helper", "--goal", "signed")["ack"]["version"] == 1
    assert "Keep the API" in host.ctl("checkpoint", "signed").stdout
    assert host.json("daemon", "status")["events"] == lines
