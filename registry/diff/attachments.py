"""Compares attachments. JSON files are compared by key, since one flipped tokenizer setting ruins a model."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from registry.records.diff import FileChange
from registry.records.field_change import FieldChange
from registry.records.graph import File
from registry.records.limits import COMPARED_JSON_BYTES
from registry.records.sources import Opener
from registry.records.text import storable

_MAX_KEYS = 200
_MAX_CHARS = 200
_ABSENT = object()


def compare_files(
    old: Mapping[str, File], new: Mapping[str, File], open_old: Opener, open_new: Opener
) -> list[FileChange]:
    changes = []
    for path in sorted({*old, *new}):
        before, after = old.get(path), new.get(path)
        if not before or not after:
            old_size, new_size = (file.size if file else None for file in (before, after))
            changes.append(FileChange(path, "removed" if before else "added", old_size, new_size))
        elif before.sha256 != after.sha256:
            changes.append(change := FileChange(path, "changed", before.size, after.size))
            if path.lower().endswith(".json") and max(before.size, after.size) <= COMPARED_JSON_BYTES:
                keys = _changed_keys(path, open_old, open_new)
                # Keys of small collections come first, so that a large vocabulary does not bury the settings.
                keys.sort(key=lambda key: key[0])
                change.keys, change.changed_keys = [key for _, key in keys[:_MAX_KEYS]], len(keys)
    return changes


def _changed_keys(path: str, *openers: Opener) -> list[tuple[int, FieldChange]]:
    sources = [source for opener in openers if (source := opener(path))]
    try:
        old, new = (json.loads(bytes(source.read(0, source.size)), parse_constant=str) for source in sources)
        return list(_walk("", 0, old, new))
    except (ValueError, RecursionError):  # not JSON after all; it is still reported as changed
        return []


def _walk(path: str, largest: int, old: Any, new: Any) -> Iterator[tuple[int, FieldChange]]:
    """Yields each changed key with its sort rank. `largest` is the size of the largest collection around the key."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _walk(
                f"{path}.{key}" if path else key, max(largest, len(new)), old.get(key, _ABSENT), new.get(key, _ABSENT)
            )
    elif isinstance(old, list) and isinstance(new, list) and (len(old) == len(new) or max(len(old), len(new)) > 8):
        for index in range(max(len(old), len(new))):
            before, after = (items[index] if index < len(items) else _ABSENT for items in (old, new))
            yield from _walk(f"{path}[{index}]", max(largest, len(new)), before, after)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):  # True == 1 in Python, but not in JSON
        if isinstance(old, str) and isinstance(new, str):
            old, new = trim_common_prefix(old, new, _MAX_CHARS)
        rank = largest if largest > 100 else 0
        yield rank, FieldChange(storable(path), _display_value(old), _display_value(new))


def trim_common_prefix(old: str, new: str, width: int) -> tuple[str, str]:
    """Returns both strings, without a common prefix that would push their first difference past `width` characters."""
    differing = (at for at, (old_char, new_char) in enumerate(zip(old, new, strict=False)) if old_char != new_char)
    start = next(differing, min(len(old), len(new))) - width // 4
    if start > width // 4 and max(len(old), len(new)) > width:
        return "…" + old[start:], "…" + new[start:]
    return old, new


def _display_value(value: Any) -> Any:
    if value is _ABSENT:
        return None
    if isinstance(value, bool) or (isinstance(value, int | float) and abs(value) < 1e18):
        return value
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _MAX_CHARS)
