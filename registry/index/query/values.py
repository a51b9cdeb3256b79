"""The values of terms: patterns, numbers, ranges and dates. Each raises ValueError with advice for the user."""

import operator
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Double, and_, literal, true

from registry.records.text import fold, parse_quantity

Clause = ColumnElement[bool]
_COMPARISON = re.compile(r"(>=|<=|>|<|=|)(.*)", re.DOTALL)
_LARGEST = 2**63 - 1


def like(text: str) -> str:
    return re.sub(r"([\\%_])", r"\\\1", fold(text)).replace("*", "%")


def matches(column: ColumnElement[Any], pattern: str) -> Clause:
    """Equal but for case, with `*` for any run of characters."""
    return column.like(like(pattern), escape="\\") if "*" in pattern else column == fold(pattern)


def split_comparison(text: str) -> tuple[str, str]:
    """`Conv>=50` gives `Conv` and `>=50`."""
    found = re.search("[<>=]", text)
    return (text[: found.start()], text[found.start() :]) if found else (text, "")


def _ranged(text: str, bound: Callable[[str, str], Clause]) -> Clause:
    found = _COMPARISON.fullmatch(text)
    assert found
    low, dots, high = found[2].partition("..")
    if not dots or found[1] not in ("", "="):
        return bound(found[1] or "=", found[2])
    return and_(true(), *(bound(sign, end) for sign, end in ((">=", low), ("<=", high)) if end not in ("", "*")))


def compares(column: ColumnElement[Any], text: str, *, b: int = 1, whole: bool = True) -> Clause:
    def bound(sign: str, written: str) -> Clause:
        try:
            number = parse_quantity(written, b)
        except ValueError:
            raise ValueError(f"'{written}' is not a number. Write it like 17, >=17, 13..15 or <100M.") from None
        # A whole number keeps the column's index usable, and 1.1M is 1100000.0000000002.
        exact = whole and abs(number) < _LARGEST and abs(number - round(number)) < 1e-3
        signs = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le, "=": operator.eq}
        clause: Clause = signs[sign](column, literal(round(number), BigInteger) if exact else literal(number, Double))
        return clause

    return _ranged(text, bound)


def during(column: ColumnElement[Any], text: str) -> Clause:
    """A date stands for its whole day, in UTC."""

    def bound(sign: str, written: str) -> Clause:
        try:
            start = datetime.fromisoformat(written.upper())
            start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
            end = start + (timedelta(days=1) if len(written) <= 10 else timedelta(seconds=1))
        except (ValueError, OverflowError):
            raise ValueError(f"'{written}' is not a date. Write it like 2026-12-01 or >2026-12-01T14:00.") from None
        signs = {">": column >= end, ">=": column >= start, "<": column < start, "<=": column < end}
        return signs.get(sign, and_(column >= start, column < end))

    return _ranged(text, bound)
