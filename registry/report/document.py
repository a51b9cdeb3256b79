"""The parts of a report. All text is unescaped, and each renderer escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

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

    def truncate(self, items: Sequence[_Item], limit: int | None) -> Sequence[_Item]:
        """Returns the items that there is room for, and adds the number of the rest to `hidden`."""
        if limit is None or len(items) <= limit + 1:
            return items
        self.hidden += len(items) - limit
        return items[:limit]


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
