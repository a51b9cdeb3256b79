"""Writes changed values and lists of names as text. A long value is shown where it differs, or whole with `detail`."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from registry.records.field_change import FieldChange
from registry.records.text import first_few

_WIDTH = 70  # characters shown of a value


@dataclass
class Shortener:
    """Writes the values of one section, and remembers whether it left anything out."""

    detail: bool
    has_cut: bool = False

    def value(self, value: Any) -> str:
        return self._clipped(whole_text(value))

    def names(self, names: Iterable[str], most: int = 3) -> str:
        listed = list(names)
        if self.detail or len(listed) <= most:
            return ", ".join(listed)
        self.has_cut = True
        return first_few(listed, most)

    def change(self, change: FieldChange, prefix: str = "") -> str:
        name, old, new = prefix + change.name, change.old, change.new
        texts = whole_text(old), whole_text(new)
        if texts[0] == texts[1]:  # such as 2 and "2"
            texts = quoted(old), quoted(new)
        if not (isinstance(old, list) and isinstance(new, list)) or max(map(len, texts)) <= _WIDTH:
            return f"{name}: {self.pair(*texts)}"
        differing = [at for at, (before, after) in enumerate(zip_longest(old, new)) if repr(before) != repr(after)]
        first = differing[0] if differing else 0
        if len(old) == len(new):
            extent = f"{len(differing):,} of {len(old):,} entries differ{'s' if len(differing) == 1 else ''}"
        else:
            extent = f"{len(old):,} → {len(new):,} entries"
        if self.detail:
            return f"{name}: {' → '.join(texts)} ({extent}, from [{first}])"
        if len(old) == len(new) and len(differing) == 1:
            return f"{self.change(FieldChange(f'{name}[{first}]', old[first], new[first]))} ({extent})"
        return f"{name}[{first}:]: {self.pair(quoted(old[first:]), quoted(new[first:]))} ({extent})"

    def pair(self, old: str, new: str) -> str:
        """Returns `old → new`, without a common prefix that would push their first difference out of sight."""
        differing = (at for at, (before, after) in enumerate(zip_longest(old, new)) if before != after)
        start = next(differing, 0) - _WIDTH // 4
        if not self.detail and start > _WIDTH // 4 and max(len(old), len(new)) > _WIDTH:
            old, new, self.has_cut = "…" + old[start:], "…" + new[start:], True
        return f"{self._clipped(old)} → {self._clipped(new)}"

    def _clipped(self, text: str) -> str:
        if self.detail or len(text) <= _WIDTH:
            return text
        self.has_cut = True
        return text[: _WIDTH - 1] + "…"


def quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def whole_text(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) and value and value == value.strip() else quoted(value)
