"""A time in the past, as a person types it, in their own time zone."""

import argparse
import contextlib
from datetime import datetime, timedelta

from goald.units import parse_duration

_CLOCKS = ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p")
_DAYS_BACK = {"today": 0, "yesterday": 1}


def past_moment(text: str) -> int | datetime:
    """An event's number, or a time."""
    number = text.strip().removeprefix("#").replace(",", "")
    return int(number) if number.isascii() and number.isdigit() and len(number) < 19 else past_time(text)


def moment_params(moment: int | datetime) -> dict[str, int | str]:
    return {"seq": moment} if isinstance(moment, int) else {"time": moment.isoformat()}


def past_time(text: str) -> datetime:
    """`2h` and `2h ago` count back from now, `07:00` is the last such time, and a date with a time is itself."""
    typed, now = text.strip().lower(), datetime.now()
    with contextlib.suppress(ValueError, OverflowError):
        return now.astimezone() - timedelta(seconds=parse_duration(typed.removesuffix("ago")))
    if typed == "now":
        return now.astimezone()
    day, _, clock = typed.partition(" ")
    days_back = _DAYS_BACK.get(day)
    clock = typed if days_back is None else clock or "00:00"
    for pattern in _CLOCKS:
        with contextlib.suppress(ValueError):
            moment = datetime.combine(now, datetime.strptime(clock.replace(" ", ""), pattern).time())
            return (moment - timedelta(days=int(moment > now) if days_back is None else days_back)).astimezone()
    try:
        return datetime.fromisoformat(typed.upper()).astimezone()
    except ValueError, OverflowError:
        message = f"{text!r} is not a time; write 2h, 07:00, 'yesterday 23:00' or 2030-01-31T23:00"
        raise argparse.ArgumentTypeError(message) from None
