"""Reads the reset time out of a usage-limit message."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

# Messages drop the seconds, so a time that has only just passed does not mean tomorrow.
_JUST_PASSED = timedelta(minutes=5)
_WAIT_MAX = timedelta(days=35)  # No provider's window is longer than a month.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}

_LEAD = r"\b(?:resets?|try again|retry)"
_AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
_EPOCH = re.compile(r"\|(\d{10})\b")
_ISO = re.compile(rf"{_LEAD}(?: at| on)? (\d{{4}}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+)?)", re.I)
_SPAN = re.compile(rf"{_LEAD} (?:in|after) ((?:{_AMOUNT},? ?(?:and )?)+)", re.I)
_CLOCK = re.compile(
    rf"""{_LEAD.replace(" ", "[ ]")}(?:\ at|\ on)?\s
    (?:(?P<weekday>{"|".join(_WEEKDAYS)})[a-z]*,?\s)?
    (?:(?P<month>{"|".join(_MONTHS)})[a-z]*\s(?P<day>\d\d?)(?:st|nd|rd|th)?,?\s(?:(?P<year>\d{{4}}),?\s)?)?
    (?:at\s)?(?P<hour>\d\d?)(?=:\d\d|\s?[ap]m)(?::(?P<minute>\d\d))?(?::(?P<second>\d\d))?(?:\s?(?P<half>[ap])m)?
    (?:\s?\((?P<zone>[^()]+)\)|\s(?P<abbreviation>(?-i:[A-Z]{{3,4}}))\b)?""",
    re.I | re.X,
)


def reset_time(message: str, env: Mapping[str, str], now: datetime) -> datetime | None:
    """None if the message gives no time that can be read and believed."""
    try:
        return if_plausible(_read(message, env, now), now)
    except ValueError, LookupError, OSError, OverflowError:  # No such date, time or zone.
        return None


def if_plausible(moment: datetime | None, now: datetime) -> datetime | None:
    return moment.astimezone(UTC) if moment and now - _JUST_PASSED < moment <= now + _WAIT_MAX else None


def _read(message: str, env: Mapping[str, str], now: datetime) -> datetime | None:
    if found := _EPOCH.search(message):
        return datetime.fromtimestamp(int(found[1]), UTC)
    if found := _ISO.search(message):
        moment = datetime.fromisoformat(found[1].rstrip("."))
        return moment if moment.tzinfo else moment.replace(tzinfo=_local_zone(env))
    if found := _SPAN.search(message):
        amounts = re.findall(_AMOUNT, found[1].lower())
        return now + timedelta(seconds=sum(float(number) * _UNIT_SECONDS[unit[0]] for number, unit in amounts))
    if found := _CLOCK.search(message):
        named = found["zone"] or found["abbreviation"]
        zone = ZoneInfo(named) if named else _local_zone(env)
        clock = _time_of_day(found)
        moments = (datetime.combine(day, clock, zone) for day in _possible_days(found, now.astimezone(zone).date()))
        return next((moment for moment in moments if moment > now - _JUST_PASSED), None)
    return None


def _time_of_day(found: re.Match[str]) -> time:
    hour = int(found["hour"])
    if found["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("not an hour of a 12-hour clock")
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    return time(hour, int(found["minute"] or 0), int(found["second"] or 0))


def _possible_days(found: re.Match[str], today: date) -> list[date]:
    if found["year"]:
        return [date(int(found["year"]), _MONTHS.index(found["month"].lower()) + 1, int(found["day"]))]
    days = [today + timedelta(days=offset) for offset in range(-1, _WAIT_MAX.days + 1)]
    if found["month"]:
        return [day for day in days if (_MONTHS[day.month - 1], day.day) == (found["month"].lower(), int(found["day"]))]
    if found["weekday"]:
        return [day for day in days if _WEEKDAYS[day.weekday()] == found["weekday"].lower()]
    return days


def _local_zone(env: Mapping[str, str]) -> tzinfo:
    """The zone of the agent's process, which need not be the daemon's."""
    name = env.get("TZ", "/etc/localtime").removeprefix(":")
    if not name.startswith("/"):
        return ZoneInfo(name) if name else UTC
    try:
        with open(name, "rb") as file:
            return ZoneInfo.from_file(file)
    except FileNotFoundError:
        return UTC
