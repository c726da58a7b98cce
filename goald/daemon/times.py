"""Times as the owner gives them, in the owner's time zone: a clock time, a date, a delay or a cron expression."""

import contextlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from goald.errors import Invalid
from goald.units import parse_duration

_CRON_NAMES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0"}
_CRON_NAMES |= {"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *"}


def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise Invalid("bad-zone", f"{name!r} is not a time zone.", "Give a name such as Europe/Paris.") from None


def next_time(text: str, zone_name: str, now: datetime) -> datetime:
    """`07:00` and `7am` mean the next such time, `2h` counts from now, and a date with a time is itself."""
    typed, local_now = text.strip(), now.astimezone(zone(zone_name))
    with contextlib.suppress(ValueError, OverflowError):
        return now + timedelta(seconds=parse_duration(re.sub(r"^(\+|in )", "", typed)))
    try:
        if clock := re.fullmatch(r"(\d{1,2})(?::(\d\d)(?::(\d\d))?|(?=\s*[ap]m))\s*([ap]m)?", typed.lower()):
            hour = int(clock[1])
            hour = hour % 12 + 12 * (clock[4] == "pm") if clock[4] and hour <= 12 else hour
            at = time(hour, int(clock[2] or 0), int(clock[3] or 0), tzinfo=local_now.tzinfo)
            days = (datetime.combine(local_now.date() + timedelta(days=ahead), at) for ahead in (0, 1))
            return next(moment.astimezone(UTC) for moment in days if moment.astimezone(UTC) > now)
        moment = datetime.fromisoformat(typed)
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=local_now.tzinfo)).astimezone(UTC)
    except ValueError, OverflowError:
        raise Invalid("bad-time", f"{text!r} is not a time.", "Write 07:00, 2h or 2030-01-31T23:00.") from None
    if moment <= now:
        raise Invalid("bad-time", f"{text} has already passed.", "Give a time in the future.")
    return moment


def cron_times(expression: str, zone_name: str, after: datetime) -> Iterator[datetime]:
    """Each time after this one. As in cron, an hour that a clock change repeats does not fire a daily job twice."""
    try:
        times = CronSim(_CRON_NAMES.get(expression.strip().lower(), expression), after.astimezone(zone(zone_name)))
    except CronSimError as error:
        hint = 'Give minute, hour, day, month and weekday, such as "0 23 * * 1-5".'
        raise Invalid("bad-cron", f"{expression!r} is not a cron expression: {error}.", hint) from None
    return (moment for local in times if (moment := local.astimezone(UTC)) > after)
