"""Writes a changed value as text. A long value is shown where it differs, or whole with `detail`."""

import json
from itertools import zip_longest
from typing import Any

from registry.records.field_change import FieldChange

_WIDTH = 70  # characters shown of a value


def value_text(value: Any, *, detail: bool = False) -> str:
    text = _whole_text(value)
    return text if detail or len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"


def change_text(change: FieldChange, prefix: str = "", *, detail: bool = False) -> str:
    name, old, new = prefix + change.name, change.old, change.new
    texts = _whole_text(old), _whole_text(new)
    if texts[0] == texts[1]:  # such as 2 and "2"
        texts = quoted(old), quoted(new)
    if not (isinstance(old, list) and isinstance(new, list)) or max(map(len, texts)) <= _WIDTH:
        return f"{name}: {pair_text(*texts, detail=detail)}"
    differing = [at for at, (before, after) in enumerate(zip_longest(old, new)) if repr(before) != repr(after)]
    first = differing[0] if differing else 0
    if len(old) == len(new):
        extent = f"{len(differing):,} of {len(old):,} entries differ{'s' if len(differing) == 1 else ''}"
    else:
        extent = f"{len(old):,} → {len(new):,} entries"
    if detail:
        return f"{name}: {' → '.join(texts)} ({extent}, from [{first}])"
    if len(old) == len(new) and len(differing) == 1:
        return f"{change_text(FieldChange(f'{name}[{first}]', old[first], new[first]))} ({extent})"
    return f"{name}[{first}:]: {pair_text(quoted(old[first:]), quoted(new[first:]))} ({extent})"


def pair_text(old: str, new: str, *, detail: bool = False) -> str:
    """Returns `old → new`, without a common prefix that would push their first difference out of sight."""
    differing = (at for at, (before, after) in enumerate(zip_longest(old, new)) if before != after)
    start = next(differing, 0) - _WIDTH // 4
    if not detail and start > _WIDTH // 4 and max(len(old), len(new)) > _WIDTH:
        old, new = "…" + old[start:], "…" + new[start:]
    return " → ".join(text if detail or len(text) <= _WIDTH else text[: _WIDTH - 1] + "…" for text in (old, new))


def quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _whole_text(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) and value and value == value.strip() else quoted(value)
