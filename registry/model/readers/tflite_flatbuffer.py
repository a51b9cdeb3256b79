"""Reads a flatbuffer from a `Source`, one field at a time, and checks every offset.

The flatbuffers library needs the whole file in memory, weights and all.
"""

import struct
from collections.abc import Iterator
from typing import Any

from blake3 import blake3

from registry.model.readers.description import Description
from registry.model.tensors import TensorLocation
from registry.records import limits
from registry.records.errors import TooLarge

_SHARING = 16  # tables may share their parts, but a file that repeats itself more than this is not a model
_PAGE = 16 * limits.KIB  # shorter than a payload, so that none lies between two tables of one page
_KEPT_PAGES = 64
_NUMBERS = {code: struct.Struct(f"<{code}") for code in "?bBhHiIqQfd"}


class Flatbuffer:
    def __init__(self, description: Description) -> None:
        self.description = description
        self._vtables: dict[int, tuple[int, ...]] = {}
        self._bytes_read = self._bytes_kept = 0
        self._most_read = _SHARING * description.source.size
        self._pages: dict[int, tuple[int, bytes]] = {}
        self._first_tables: dict[int, int] = {}

    def root(self) -> "Table":
        return Table(self, self.follow(0))

    def locate(self, offset: int, length: int) -> TensorLocation:
        path, source = self.description.path, self.description.source
        if offset < 0:
            raise self.description.error("it is damaged, since it refers to a place before its start")
        if offset + length > source.size:
            raise self.description.error(
                f"it is truncated or damaged, since it refers to byte {offset + length:,} and has {source.size:,}",
                "truncated",
            )
        return TensorLocation(path, source, offset, length)

    def read(self, offset: int, length: int) -> bytes:
        start, data = self._pages.get(offset // _PAGE, (0, b""))
        if not start <= offset <= start + len(data) - length:
            self.locate(offset, length)
            start, data = self._load(offset, length) if length else (offset, b"")
        self._bytes_read += length
        self.spend(length)
        if self._bytes_read > self._most_read:
            raise self.description.error("it is damaged, since it refers to the same bytes over and over")
        return data[offset - start : offset - start + length]

    def expect_tables(self, offsets: list[int]) -> None:
        """A file is written back to front, so one read from the first table of a page serves the others."""
        for offset in offsets:
            page = offset // _PAGE
            self._first_tables[page] = min(offset, self._first_tables.get(page, offset))

    def _load(self, offset: int, length: int) -> tuple[int, bytes]:
        """Returns a start, and bytes from there that cover the range. A whole page could reach into a weight."""
        source, page = self.description.source, offset // _PAGE
        start = min(offset, self._first_tables.get(page, offset))
        data = bytes(source.peek(start)[:_PAGE])
        if start + len(data) < offset + length:
            return offset, bytes(source.read(offset, length))
        if len(self._pages) >= _KEPT_PAGES:
            self._pages.clear()
        self._pages[page] = start, data
        return start, data

    def spend(self, length: int) -> None:
        """Counts bytes of the graph. The file has each name once, but the graph has it wherever it is used."""
        self._bytes_kept += length
        if self._bytes_kept > limits.SKELETON_BYTES:
            raise TooLarge(f"its graph, without the weights, is over {limits.SKELETON_BYTES // limits.MIB} MiB.")

    def digest(self, *locations: TensorLocation) -> str:
        digest = blake3()
        for location in locations:
            for start in range(0, location.length, limits.CHUNK_MAX):
                digest.update(self.read(location.offset + start, min(limits.CHUNK_MAX, location.length - start)))
        return digest.hexdigest()

    def number(self, offset: int, code: str) -> Any:
        layout = _NUMBERS[code]
        return layout.unpack(self.read(offset, layout.size))[0]

    def follow(self, offset: int) -> int:
        return offset + int(self.number(offset, "I"))

    def vtable(self, offset: int) -> tuple[int, ...]:
        """Returns where each field lies in a table. 0 stands for a field that has its default."""
        if offset not in self._vtables:
            size = self.number(offset, "H")
            if size < 4 or size % 2:
                raise self.description.error(f"it is damaged at byte {offset:,}")
            self._vtables[offset] = struct.unpack(f"<{size // 2 - 2}H", self.read(offset + 4, size - 4))
        return self._vtables[offset]


class Table:
    """Fields are given by their number in the schema, and types by their code in the struct module."""

    def __init__(self, file: Flatbuffer, offset: int) -> None:
        self.file = file
        self._offset = offset
        self._fields = file.vtable(offset - file.number(offset, "i"))

    def number(self, field: int, code: str, default: float = 0) -> Any:
        return self.file.number(at, code) if (at := self._place(field)) else default

    def table(self, field: int) -> "Table | None":
        return Table(self.file, self.file.follow(at)) if (at := self._place(field)) else None

    def vector(self, field: int, width: int = 1) -> TensorLocation:
        """Locates a vector without reading it."""
        if not (at := self._place(field)):
            return self.file.locate(0, 0)
        start = self.file.follow(at)
        return self.file.locate(start + 4, self.file.number(start, "I") * width)

    def numbers(self, field: int, code: str = "i", limit: limits.PartLimit = limits.OTHER_PARTS) -> list[Any]:
        vector = self.vector(field, width := struct.calcsize(code))
        self.file.description.budget.spend(limit, count := vector.length // width)
        return list(struct.unpack(f"<{count}{code}", self.file.read(vector.offset, vector.length)))

    def text(self, field: int) -> str:
        vector = self.vector(field)
        return self.file.read(vector.offset, vector.length).decode(errors="backslashreplace")

    def tables(self, field: int, limit: limits.PartLimit = limits.OTHER_PARTS) -> Iterator["Table"]:
        start = self.vector(field, 4).offset
        offsets = [start + 4 * index + distance for index, distance in enumerate(self.numbers(field, "I", limit))]
        self.file.expect_tables(offsets)
        for offset in offsets:
            yield Table(self.file, offset)

    def _place(self, field: int) -> int:
        return self._offset + self._fields[field] if field < len(self._fields) and self._fields[field] else 0
