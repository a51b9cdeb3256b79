"""Makes text safe to store and display, and formats numbers and lists in sentences."""

import re
import unicodedata
from collections.abc import Iterable

from registry.records.limits import INDEXED_NAME_CHARS

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAYBE_MARKS = re.compile(r"([^\w\0-\x7f]{256})")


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


def number_text(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def metric_text(value: float | None, beside: Iterable[float | None] = ()) -> str:
    """Format a metric, so that different values do not look alike.

    On its own it has up to 15 digits, which keep any number that was typed and drop the noise of arithmetic, as in
    0.27999999999999997. If the values shown `beside` it are given, it has as many as tell it from each of them, and
    a long fraction is rounded to as few as six.
    """
    if value is None:
        return "none"
    if value % 1 == 0 and abs(value) <= 2**53:
        return str(int(value))
    shown = set(beside) - {None}
    can_round = shown and abs(value) < 1e5 and f"{value:.10g}" != f"{value:.15g}"
    for digits in range(6 if can_round else 15, 16):
        text = f"{value:.{digits}g}"
        if all(other == value or f"{other:.{digits}g}" != text for other in shown):
            return text
    return repr(value)


def percent_text(share: float) -> str:
    """Format a share as a percentage, without ever rounding it to 0% or 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{100 * share:,.1f}".removesuffix(".0") + "%"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Iterable[str], most: int = 3) -> str:
    """List the first few names, as in `a, b, c and 4 more`."""
    all_names = list(names)
    return ", ".join(all_names[:most]) + (f" and {len(all_names) - most:,} more" if len(all_names) > most else "")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a "Did you mean" sentence with the closest known word, or "" if none is close."""
    from difflib import get_close_matches

    by_fold = {fold(name): name for name in known}
    nearest = get_close_matches(fold(word), by_fold, n=1)
    return f" Did you mean {by_fold[nearest[0]]}?" if nearest else ""


def clipped(text: str, max_length: int = 80) -> str:
    """Return the start of a text's first line, with an ellipsis if there is more."""
    first = text.strip().split("\n")[0].rstrip()
    return first if len(first) <= max_length and first == text.strip() else first[: max_length - 1] + "…"
