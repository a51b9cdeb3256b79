"""Parses and formats dates, times and durations."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from registry.records.text import plural, storable


def parse_duration(text: str) -> timedelta:
    """Parse a duration such as `90d`, `12h` or `4w`."""
    match = re.fullmatch(r"(\d{1,5})\s*(s|min|h|d|w)", text.strip().lower())
    if not match:
        raise ValueError(f"'{storable(text, 40)}' is not a length of time such as 30min, 12h, 90d or 4w.")
    return timedelta(seconds=int(match[1]) * {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 604800}[match[2]])


def duration_text(length: timedelta) -> str:
    """Format a duration in the largest unit that divides it exactly."""
    seconds, units = int(length.total_seconds()), {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
    return next(plural(seconds // size, unit) for unit, size in units.items() if not seconds % size)


class Period(NamedTuple):
    """The interval that a date or a time covers, in UTC. `end` is exclusive."""

    start: datetime
    end: datetime
    is_day: bool


def parse_period(text: str, zone: tzinfo | None = None) -> Period:
    """Parse a date or a time as the day, minute, second or microsecond that it covers.

    Text without a zone is read in `zone`, or else in local time.
    """
    parts = re.fullmatch(
        r"(\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d))(?:[T _]([\d:.,]+))? ?(Z|[-+][\d:]+)?", text.strip().upper()
    )
    try:
        if not parts:
            raise ValueError(text)
        day, clock, offset = parts.groups("")
        start = datetime.fromisoformat(f"{day}T{clock or '00'}{offset}")
        start = start.replace(tzinfo=start.tzinfo or zone)
        if not clock:  # a local day need not have 24 hours
            return Period(_in_utc(start), _in_utc(start + timedelta(days=1)), True)
        digits = sum(map(str.isdigit, clock))
        length = timedelta(minutes=1) if digits <= 4 else timedelta(seconds=1) if digits == 6 else timedelta.resolution
        return Period(_in_utc(start), _in_utc(start) + length, False)
    except (ValueError, OverflowError, OSError):
        raise ValueError(
            f"'{storable(text, 40)}' is not a date or a time such as 2026-12-01 or 2026-12-01T14:00."
        ) from None


def _in_utc(moment: datetime) -> datetime:
    # Python 3.11's astimezone is an hour early for a local time that the clocks skip, which may be midnight.
    seconds = moment.replace(microsecond=0).timestamp()
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds, microseconds=moment.microsecond)


def parse_moment(text: str) -> datetime:
    """Parse a time, which is local unless it has a zone. A date alone means the end of that day."""
    period = parse_period(text)
    return period.end - timedelta.resolution if period.is_day else period.start
