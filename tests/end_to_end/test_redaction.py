"""However an agent or a check prints a value from the environment, it stays out of the log."""

import json

import pytest

from goald.daemon.effects.redaction import Redactor
from goald.domain.attempts import Handoff
from goald.domain.goals.events import AgentReported, NoteAdded

SECRET = "sk-live-0123456789abcdefghijklmnop"
PEM = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END KEY-----"
ENV = {
    "TERMINAL_API_KEY": SECRET,
    "PEM": PEM,
    "DB_PASSWORD": 'p"a\\ssword-of-some-length',
    "HOME": "/",
    "LANG": "en_GB.UTF-8",
}


@pytest.mark.parametrize(
    ("printed", "recorded"),
    [
        (f"a {SECRET} b", "a $TERMINAL_API_KEY b"),
        (f"a {SECRET[:20]}...", "a $TERMINAL_API_KEY..."),
        (f"...{SECRET[9:]} b", "...$TERMINAL_API_KEY b"),
        (" ".join(PEM.split()), "$PEM $PEM $PEM"),
        (json.dumps({"a": ENV["DB_PASSWORD"]}), '{"a": "$DB_PASSWORD"}'),
        (ENV["DB_PASSWORD"], "$DB_PASSWORD"),
        ("in / with en_GB.UTF-8", "in / with en_GB.UTF-8"),
    ],
)
def test_whole_cut_reflowed_and_escaped_values_are_replaced(printed, recorded):
    assert Redactor(ENV).text(printed) == recorded


def test_every_field_that_an_agent_fills_is_covered():
    note = NoteAdded("edit", SECRET, files=(SECRET,), commands=(SECRET,), evidence=SECRET)
    report = AgentReported(Handoff("blocked", *[SECRET] * 5))
    assert SECRET not in repr([Redactor(ENV).record(event) for event in (note, report)])


def test_no_secret_is_left_in_the_state_folder_or_a_report_once_the_goal_has_ended(host):
    host.repo()
    secrets = {"TERMINAL_API_KEY": SECRET, "DATABASE_URL": "postgres://app:hunter2@db/app"}
    (owners := host.shared / "owners.txt").write_text(SECRET)
    says = 'echo "$TERMINAL_API_KEY $DATABASE_URL"'
    agent = f'{says}; {says} >&2; {says} >"$GOALD_HANDOFF"; ln -s {owners} "$GOALD_HANDOFF.link"; '
    agent += f"echo fixed $({says}) >value.txt"
    expanded = f"""test '{SECRET}' = "$TERMINAL_API_KEY" """  # As the owner's shell leaves it.
    host.run(f"{expanded} || exit; {agent}", until=f"{says}; {expanded} && grep -q fixed value.txt", env=secrets)
    host.ctl("note", "g", "--type", "decision", f"Use {SECRET}", env=secrets)
    host.ctl("report", "g", "--html", page := host.root / "report.html")
    assert "fixed [the value of $TERMINAL_API_KEY] [the value of $DATABASE_URL]" in page.read_text()
    kept = [path for path in (page, *host.home.rglob("*")) if path.is_file() and not path.is_symlink()]
    assert [path for path in kept for value in secrets.values() if value.encode() in path.read_bytes()] == []
    assert owners.read_text() == SECRET
