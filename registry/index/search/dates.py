"""The values of `pushed:`. A registry reads a date with no zone as UTC, so a client first resolves its own."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TypeVar

from registry.index.search.parser import comparisons, parse, terms
from registry.records.errors import BadInput
from registry.records.times import parse_period

_Result = TypeVar("_Result")


def time_range(text: str, zone: tzinfo | None) -> tuple[datetime | None, datetime | None]:
    """The first moment that matches, and the first that no longer does. None is an open end."""
    start = end = None
    for sign, operand in comparisons(text):
        period = parse_period(operand, zone)
        start = {">": period.end, ">=": period.start, "=": period.start}.get(sign, start)
        end = {"<": period.start, "<=": period.end, "=": period.end}.get(sign, end)
    return start, end


def is_empty_range(text: str, zone: tzinfo | None) -> bool:
    start, end = time_range(text, zone)
    return bool(start and end and start >= end)


def ask_in_local_time(query: str, ask: Callable[[str], _Result]) -> _Result:
    """Calls `ask` with the query's dates read in this machine's zone, and written out in UTC."""
    resolved = query
    for term in reversed(terms(parse(query))):
        if term.key == "pushed" and term.value:
            with suppress(ValueError):  # the registry reports it, with its place in the query
                if is_empty_range(term.value, None) and is_empty_range(term.value, UTC):
                    continue  # the registry's hint quotes it as it was typed
                resolved = f"{resolved[: term.start]}pushed:{_in_utc(term.value)}{resolved[term.end :]}"
    try:
        return ask(resolved)
    except BadInput as error:
        if error.code == "bad-query" and resolved != query:
            ask(query)  # fails in the same way, and quotes the query as it was typed
        raise


def _in_utc(text: str) -> str:
    start, end = time_range(text, None)
    last = ""
    if end and end.microsecond:
        last = (end - timedelta(microseconds=1)).isoformat(timespec="microseconds")
    elif end:
        last = (end - timedelta(seconds=1)).isoformat()
    return f"{start.isoformat() if start else ''}..{last}"
