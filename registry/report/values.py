"""Writes a changed value as text."""

import json
from typing import Any

from registry.diff.attachments import trim_common_prefix
from registry.records.field_change import FieldChange

_WIDTH = 70  # characters shown of a value


def value_text(value: Any) -> str:
    if value is None:
        return "none"
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"


def change_text(change: FieldChange, prefix: str = "") -> str:
    old, new = change.old, change.new
    if isinstance(old, str) and isinstance(new, str):
        old, new = trim_common_prefix(old, new, _WIDTH)
    return f"{prefix}{change.name}: {value_text(old)} → {value_text(new)}"
