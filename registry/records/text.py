"""Making a model's or a user's text safe to store and show, and numbers easy to read."""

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
    """Text that every database takes. Protobuf hands back bytes for a name that is not UTF-8."""
    if isinstance(value, str):
        if len(value) <= limit and value.isprintable():
            return value
        value = value.encode(errors="backslashreplace")
    text = value.decode(errors="backslashreplace").replace("\0", "\\x00")
    return text if len(text) <= limit else text[: limit - 1] + "…"


def printable(text: str) -> str:
    """One line that cannot steer a terminal."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def composed(text: str) -> str:
    """NFC. Sorting a run of combining marks takes quadratic time, so one longer than any name is done in parts."""
    if text.isascii():
        return text
    return "".join(unicodedata.normalize("NFC", part) for part in _MAYBE_MARKS.split(text))


def fold(text: str) -> str:
    """The form in which text is compared when case does not matter."""
    return composed(text.casefold())


def parse_quantity(text: str, b: int = 1) -> float:
    """`100M`, `2GB` or `1.5GiB`. A bare `B` is `b`: a byte, or for parameters a billion."""
    found = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*([a-z]*)", text.strip().lower())
    factor = (_UNITS | {"b": b}).get(found[2]) if found else None
    if not found or not factor:
        raise ValueError(text)
    return float(found[1]) * factor


def parse_duration(text: str) -> timedelta:
    """`90d`, `12h`, `4w`."""
    found = re.fullmatch(r"(\d{1,5})\s*(s|min|h|d|w)", text.strip().lower())
    if not found:
        raise ValueError(f"'{storable(text, 40)}' is not a length of time such as 30min, 12h, 90d or 4w.")
    return timedelta(seconds=int(found[1]) * {"s": 1, "min": 60, "h": 3600, "d": 86400, "w": 604800}[found[2]])


def duration_text(length: timedelta) -> str:
    """In the largest unit that it is a whole number of."""
    seconds, units = int(length.total_seconds()), {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
    return next(plural(seconds // size, unit) for unit, size in units.items() if not seconds % size)


class Period(NamedTuple):
    """The time that a date or a time stands for, in UTC. `end` is the first moment after it."""

    start: datetime
    end: datetime
    is_day: bool


def parse_period(text: str, zone: tzinfo | None = None) -> Period:
    """A day, minute, second or microsecond, as far as it is written. With no zone it is in `zone`, or else local."""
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
    """Local unless it has a zone. A date alone means the end of that day."""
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
    """Never rounded to all or nothing unless it is."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{100 * share:,.1f}".removesuffix(".0") + "%"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    from difflib import get_close_matches

    by_fold = {fold(name): name for name in known}
    nearest = get_close_matches(fold(word), by_fold, n=1)
    return f" Did you mean {by_fold[nearest[0]]}?" if nearest else ""
