"""The parts of a report. All text is unescaped, and each renderer escapes it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from registry.records.diff import Compared

DETAIL_HINT = "--detail lists them"
Tone = Literal["plain", "good", "warn", "bad"]
_Item = TypeVar("_Item")


@dataclass
class Item:
    sign: str
    """`+`, `-`, `~`, `!` or nothing."""
    text: str


@dataclass
class Section:
    title: str
    headline: str
    tone: Tone = "plain"
    items: list[Item] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    """A heading that starts with `>` marks a column of numbers, which is aligned right."""
    rows: list[list[str]] = field(default_factory=list)
    hidden: int = 0
    shortened: bool = False
    """True if an item shows only a part of a value or of a list."""

    def truncate(self, items: Sequence[_Item], limit: int | None) -> Sequence[_Item]:
        """Returns the items that there is room for, and adds the number of the rest to `hidden`."""
        if limit is None or len(items) <= limit + 1:
            return items
        self.hidden += len(items) - limit
        return items[:limit]

    def rest_text(self, hint: str) -> str:
        """Says what was cut, followed by the `hint` on where to find it. Empty if nothing was cut."""
        if self.hidden:
            return f"and {self.hidden:,} more; {hint}"
        return f"some values are shortened; {hint}" if self.shortened else ""

    def items_per_sign(self, limit: int | None) -> tuple[list[Item], Counter[str]]:
        """Returns up to `limit` items of each sign, so that no kind of change is lost, and counts the rest."""
        counts, items = Counter[str](), []
        for item in self.items:
            counts[item.sign] += 1
            if limit is None or counts[item.sign] <= limit:
                items.append(item)
        return items, counts - Counter(item.sign for item in items)


@dataclass
class Part:
    title: str
    """Empty if the part needs no heading."""
    sections: list[Section]


@dataclass
class Report:
    title: str
    summary: str
    parts: list[Part]
    sides: list[Compared] = field(default_factory=list)
    """For a diff, the old side and the new."""
    detail: bool = False
    """True if the report lists everything. The terminal then leaves its lines whole."""
    hint: str = DETAIL_HINT
    """Where to find what a section leaves out."""
