"""Compares two JSON documents by key."""

import json
from collections.abc import Iterator
from typing import Any

from registry.records.diff import KeyChange
from registry.records.limits import COMPARED_TEXT_BYTES, LISTED_FILE_CHANGES
from registry.records.text import storable

_ABSENT = object()
_TYPES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}
_TYPES[type(None)] = "null"


def compare_keys(old: str, new: str) -> tuple[list[KeyChange], int]:
    """Returns the changes that are listed, and the number of all. Raises ValueError unless both texts are JSON."""
    documents = [json.loads(text, object_pairs_hook=_unique_keys) for text in (old, new)]
    listed: list[tuple[int, str, Any, Any]] = []
    count = 0
    for change in _walk("", 0, *documents):
        count += 1
        listed.append(change)
        if len(listed) > 2 * LISTED_FILE_CHANGES:
            listed = _first(listed)
    return [
        KeyChange(storable(path), _shown(before), _shown(after), _TYPES.get(type(before)), _TYPES.get(type(after)))
        for _, path, before, after in _first(listed)
    ], count


def _first(changes: list[tuple[int, str, Any, Any]]) -> list[tuple[int, str, Any, Any]]:
    """Keys of small collections come first, so that a large vocabulary does not bury the settings."""
    return sorted(changes, key=lambda change: change[0])[:LISTED_FILE_CHANGES]


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated, and parsers disagree on which value counts")
    return entries


def _walk(path: str, largest: int, old: Any, new: Any) -> Iterator[tuple[int, str, Any, Any]]:
    """Yields each changed key with its sort rank. `largest` is the size of the largest collection around the key."""
    if isinstance(old, dict) and isinstance(new, dict):
        largest = max(largest, len(old), len(new))
        for key in old | new:
            yield from _walk(f"{path}.{key}" if path else key, largest, old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list) and (len(old) == len(new) or max(len(old), len(new)) > 8):
        largest = max(largest, len(old), len(new))
        for index in range(max(len(old), len(new))):
            before, after = (items[index] if index < len(items) else _ABSENT for items in (old, new))
            yield from _walk(f"{path}[{index}]", largest, before, after)
    elif repr(old) != repr(new):  # with ==, 1 would equal 1.0 and True, and NaN would differ from itself
        yield largest if largest > 100 else 0, path, old, new


def _shown(value: Any) -> Any:
    if value is _ABSENT:
        return None
    if isinstance(value, bool) or (isinstance(value, int | float) and abs(value) < 1e18):
        return value
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), COMPARED_TEXT_BYTES)
