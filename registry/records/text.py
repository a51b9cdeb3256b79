"""Text helpers: sanitising for storage and display, and parsing and formatting of numbers and times."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from registry.records.limits import INDEXED_NAME_CHARS

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAYBE_MARKS = re.compile(r"([^\w\0-\x7f]{256})")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {f"{unit}b": factor for unit, factor in _UNITS.items() if unit}
_UNITS |= {"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40}


def storable(value: str | bytes, limit: int = INDEXED_NAME_CHARS) -> str:
    """Return text that every database accepts. Takes bytes too, which protobuf returns for a name that is not UTF-8."""
    if isinstance(value, str):
        if len(value) <= limit and value.isprintable():
            return value
        value = value.encode(errors="backslashreplace")
    text = value.decode(errors="backslashreplace").replace("\0", "\\x00")
    return text if len(text) <= limit else text[: limit - 1] + "…"


def printable(text: str) -> str:
    """Escape control characters, so that the text is one line and cannot control a terminal."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def to_nfc(text: str) -> str:
    """Normalise to NFC. Sorting combining marks is quadratic, so a run longer than any name is normalised in parts."""
    if text.isascii():
        return text
    return "".join(unicodedata.normalize("NFC", part) for part in _MAYBE_MARKS.split(text))


def fold(text: str) -> str:
    """Return the form of the text that is used for case-insensitive comparison."""
    return to_nfc(text.casefold())


def parse_quantity(text: str, b: int = 1) -> float:
    """Parse `100M`, `2GB` or `1.5GiB`. `b` is the value of a bare `B`: 1 for bytes, a billion for parameters."""
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*([a-z]*)", text.strip().lower())
    factor = (_UNITS | {"b": b}).get(match[2]) if match else None
    if not match or not factor:
        raise ValueError(text)
    return float(match[1]) * factor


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


def _scaled(value: float, units: list[str]) -> str:
    step = 0
    while abs(value) >= 999.5 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    return f"{value:.3g}{units[step]}"


def size_text(size: float) -> str:
    return _scaled(size, [" B", " kB", " MB", " GB", " TB"])


def count_text(count: float) -> str:
    return _scaled(count, ["", "K", "M", "B", "T"])


def number_text(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def percent_text(share: float) -> str:
    """Format a share as a percentage, without ever rounding it to 0% or 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{100 * share:,.1f}".removesuffix(".0") + "%"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], most: int = 3) -> str:
    """List the first few names, as in `a, b, c and 4 more`."""
    all_names = list(names)
    return ", ".join(all_names[:most]) + (f" and {len(all_names) - most:,} more" if len(all_names) > most else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a "Did you mean" sentence with the closest known word, or "" if none is close."""
    from difflib import get_close_matches

    by_fold = {fold(name): name for name in known}
    nearest = get_close_matches(fold(word), by_fold, n=1)
    return f" Did you mean {by_fold[nearest[0]]}?" if nearest else ""
