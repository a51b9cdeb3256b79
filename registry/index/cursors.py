"""Cursors: where the last page ended, in a form that callers need not understand."""

import base64
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec

from registry.records.errors import BadInput, TooLarge
from registry.records.limits import PAGE_SIZE

_Position = TypeVar("_Position")


def check_limit(limit: int) -> None:
    if not 1 <= limit <= PAGE_SIZE:
        raise (TooLarge if limit > 0 else BadInput)(f"A page holds from 1 to {PAGE_SIZE:,} rows.", "bad-limit")


def encode_cursor(position: Any) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(position)).decode().rstrip("=")


def decode_cursor(cursor: str, kind: type[_Position] | Any) -> _Position:
    try:
        decoded = base64.urlsafe_b64decode(cursor + "==")
        if b"\\u0000" in decoded:
            raise ValueError
        position: _Position = msgspec.json.decode(decoded, type=kind)
        for part in position if isinstance(position, tuple) else ():
            if isinstance(part, datetime):
                part.astimezone(UTC)
            elif isinstance(part, int) and abs(part) >= 1 << 63:
                raise OverflowError
    except (ValueError, OverflowError, msgspec.DecodeError):
        raise BadInput("The cursor is not one that this listing gave out.", "bad-cursor") from None
    return position
