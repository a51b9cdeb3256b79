"""Names from a model's file: making them unique, and quoting them in messages."""

from collections import Counter
from collections.abc import Iterable

from registry.records.text import storable


class UniqueNames:
    """Gives a name that is taken a suffix: `name#2`, `name#3` and so on, unless `first` starts elsewhere."""

    def __init__(self, reserved: Iterable[str] = (), first: int = 2) -> None:
        self._taken = set(reserved)
        self._first = first
        self._suffixes: Counter[str] = Counter()

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}#{self._first + self._suffixes[wanted]}"
            self._suffixes[wanted] += 1
        self._taken.add(name)
        return name


def quoted(name: str) -> str:
    return f"'{storable(name, 200)}'"
