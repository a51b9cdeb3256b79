"""A list of short lists, kept as one flat list: a list for each node of a large graph would take far more memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


@dataclass(slots=True)
class Rows(Generic[_Item]):
    flat: Sequence[_Item]
    starts: Sequence[int]
    """Where each row starts in `flat`, and then where the last one ends."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> Sequence[_Item]:
        return self.flat[self.starts[row] : self.starts[row + 1]]

    def __iter__(self) -> Iterator[Sequence[_Item]]:
        return self._slices(iter(self.starts), islice(self.starts, 1, None))

    def __reversed__(self) -> Iterator[Sequence[_Item]]:
        return self._slices(islice(reversed(self.starts), 1, None), reversed(self.starts))

    def _slices(self, starts: Iterator[int], ends: Iterator[int]) -> Iterator[Sequence[_Item]]:
        flat = self.flat
        for start, end in zip(starts, ends):  # noqa: B905 - one of them has an entry more, and a keyword is slow
            yield flat[start:end]
