"""Bytes that can be read at any offset: a file on disk, or one in the store."""

from collections.abc import Callable
from typing import Protocol

from registry.records.recipes import Bytes


class Source(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, offset: int, length: int) -> Bytes:
        """Return exactly `length` bytes from `offset`. Thread-safe."""

    def peek(self, offset: int) -> Bytes:
        """Return at least one byte from `offset`, and as many more as are cheap to get."""


Range = tuple[Source, int, int]
"""An offset and a length in a source."""

Opener = Callable[[str], Source | None]
"""Opens a file of a version by its path. Returns None if there is no such file."""
