"""Cursors: where the last page ended, in a form that callers need not understand."""

import base64
from typing import Any, TypeVar

import msgspec

from registry.records.errors import BadInput, TooLarge
from registry.records.limits import PAGE_SIZE

_Place = TypeVar("_Place")


def check_limit(limit: int) -> None:
    if not 1 <= limit <= PAGE_SIZE:
        raise (TooLarge if limit > 0 else BadInput)(f"A page holds from 1 to {PAGE_SIZE:,} rows.", "bad-limit")


def cursor_at(place: Any) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")


def place_of(cursor: str, kind: type[_Place] | Any) -> _Place:
    try:
        written = base64.urlsafe_b64decode(cursor + "==")
        if b"\\u0000" in written:
            raise ValueError
        place: _Place = msgspec.json.decode(written, type=kind)
        msgspec.msgpack.encode(place)  # refuses numbers too large for a database
    except (ValueError, OverflowError, msgspec.DecodeError):
        raise BadInput("The cursor is not one that this listing gave out.", "bad-cursor") from None
    return place
