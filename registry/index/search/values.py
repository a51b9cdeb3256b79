"""The values of terms: patterns, numbers, ranges and dates. Each raises ValueError with advice for the user."""

import operator
import re
from collections.abc import Iterable
from datetime import UTC
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Double, and_, literal, true

from registry.index.search.dates import time_range
from registry.index.search.parser import comparisons
from registry.records.text import fold
from registry.records.units import parse_quantity

Clause = ColumnElement[bool]
_LARGEST = 2**63 - 1


def like(text: str) -> str:
    return re.sub(r"([\\%_])", r"\\\1", fold(text)).replace("*", "%")


def matches(column: ColumnElement[Any], pattern: str) -> Clause:
    """A case-insensitive comparison, in which `*` matches any run of characters."""
    return column.like(like(pattern), escape="\\") if "*" in pattern else column == fold(pattern)


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known value that a mistyped or shortened word most likely stands for."""
    from difflib import get_close_matches

    word, by_fold = fold(word), {fold(value): value for value in known}
    by_fold.pop(word, None)
    nearest = get_close_matches(word, by_fold, n=1, cutoff=0.7)
    nearest = nearest or sorted((value for value in by_fold if len(word) > 2 and word in value), key=len)
    return by_fold[nearest[0]] if nearest else None


def split_comparison(text: str) -> tuple[str, str]:
    """`Conv>=50` gives `Conv` and `>=50`."""
    sign = re.search("[<>=]", text)
    return (text[: sign.start()], text[sign.start() :]) if sign else (text, "")


def compares(column: ColumnElement[Any], text: str, *, bare_b: int = 1, whole: bool = True) -> Clause:
    def bound(sign: str, operand: str) -> Clause:
        try:
            number = parse_quantity(operand, bare_b)
        except ValueError:
            raise ValueError(f"'{operand}' is not a number. Write it like 17, >=17, 13..15 or <100M.") from None
        # A whole number keeps the column's index usable, and 1.1M is 1100000.0000000002.
        exact = whole and abs(number) < _LARGEST and abs(number - round(number)) < 1e-3
        signs = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le, "=": operator.eq}
        clause: Clause = signs[sign](column, literal(round(number), BigInteger) if exact else literal(number, Double))
        return clause

    return and_(true(), *(bound(sign, operand) for sign, operand in comparisons(text)))


def during(column: ColumnElement[Any], text: str) -> Clause:
    """A date with no zone is read as UTC, which the pages and the JSON show, wherever the server runs."""
    start, end = time_range(text, UTC)
    return and_(column >= start if start else true(), column < end if end else true())
