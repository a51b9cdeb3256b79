"""What a report is made of. All its text is plain, and each renderer escapes it."""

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
    """A heading that starts with `>` is of a column of numbers."""
    rows: list[list[str]] = field(default_factory=list)
    hidden: int = 0

    def first(self, items: Sequence[_Item], most: int | None) -> Sequence[_Item]:
        """As many as there is room for. The rest are counted."""
        if most is None or len(items) <= most + 1:
            return items
        self.hidden += len(items) - most
        return items[:most]


@dataclass
class Part:
    title: str
    """Empty when the story has only one."""
    sections: list[Section]


@dataclass
class Report:
    title: str
    summary: str
    parts: list[Part]
