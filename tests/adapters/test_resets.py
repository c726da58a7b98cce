from datetime import UTC, datetime

import pytest

from goald_adapters.agents.resets import reset_time

NOW = datetime(2027, 3, 27, 12, 0, 30, tzinfo=UTC)  # A Saturday. Europe's clocks go forward that night.


@pytest.mark.parametrize(
    ("message", "zone", "expected"),
    [
        ("resets 5pm (Europe/Vilnius)", "Asia/Tokyo", "2027-03-27 15:00:00"),
        ("resets 9am (Europe/Vilnius)", "UTC", "2027-03-28 06:00:00"),
        ("resets 12am (UTC)", "UTC", "2027-03-28 00:00:00"),
        ("resets 12:30pm (UTC)", "UTC", "2027-03-27 12:30:00"),
        ("resets Apr 2, 3pm (America/New_York)", "UTC", "2027-04-02 19:00:00"),
        ("resets Apr 2 at 3:15pm (UTC)", "UTC", "2027-04-02 15:15:00"),
        ("resets Mon 9am", "UTC", "2027-03-29 09:00:00"),
        ("Your limit will reset at 17:00 UTC.", "Asia/Tokyo", "2027-03-27 17:00:00"),
        ("or try again at 11:39 PM.", "Asia/Tokyo", "2027-03-27 14:39:00"),
        ("or try again at 11:39 PM.", ":Asia/Tokyo", "2027-03-27 14:39:00"),
        ("or try again at 2:39 PM.", "", "2027-03-27 14:39:00"),
        ("or try again at Apr 1st, 2027 2:17 PM.", "Europe/Paris", "2027-04-01 12:17:00"),
        ("try again in 1 day 2 hours 3 minutes.", "UTC", "2027-03-28 14:03:30"),
        ("Your quota will reset after 1h2m3s.", "UTC", "2027-03-27 13:02:33"),
        ("resets at 2027-03-27T18:00:00+02:00.", "UTC", "2027-03-27 16:00:00"),
        (f"usage limit reached|{int(NOW.timestamp()) + 30}", "UTC", "2027-03-27 12:01:00"),
        ("or try again at 12:00 PM.", "UTC", "2027-03-27 12:00:00"),  # Within this minute, not tomorrow.
    ],
)
def test_a_reset_time_is_read(message, zone, expected):
    assert reset_time(message, {"TZ": zone}, NOW) == datetime.fromisoformat(f"{expected}Z")


@pytest.mark.parametrize(
    "message",
    [
        *("resets soon", "resets 5", "resets 13pm", "resets 25:00", "resets 5pm (Mars/Olympus)", "resets 5pm (../x)"),
        *("resets 5pm (Europe)", "resets 5pm PDT", "resets Feb 30, 5pm", "try again at Jan 1st, 2020 2:17 PM"),
        *("try again in 999999999 days", "limit reached|9999999999", "try again in 2 months"),
    ],
)
def test_an_unreadable_or_unbelievable_time_is_none(message):
    assert reset_time(message, {"TZ": "UTC"}, NOW) is None
