"""Cuts a file into chunks, so that a payload gives the same chunks wherever it lies."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from blake3 import blake3

from registry.records.graph import FileRole
from registry.records.limits import CHUNK_MAX, PAYLOAD_MIN
from registry.records.recipes import Bytes, ChunkRef, Recipe
from registry.records.sources import Source


class PayloadRange(NamedTuple):
    """A payload's place in its file, and the size of its elements."""

    offset: int
    length: int
    width: int


class PendingChunk(NamedTuple):
    """A chunk, as the way to read it again: holding its bytes until they are sent would take unbounded memory."""

    chunk_ref: ChunkRef
    width: int
    source: Source
    ranges: list[tuple[int, int]]
    base: str | None = None

    def read(self) -> memoryview:
        parts = [self.source.read(*part) for part in self.ranges]
        return memoryview(parts[0] if len(parts) == 1 else b"".join(parts))


def chunk_file(
    path: str,
    role: FileRole,
    source: Source,
    regions: Iterable[PayloadRange],
    found: Callable[[PendingChunk, Bytes | None], None],
) -> Recipe:
    """Reads the file once. `found` gets each chunk as it is known, with its bytes if it is a payload's."""
    whole, rest = hashlib.sha256(), blake3()
    recipe = Recipe(path, role, source.size, "", [], [])
    ranges: list[tuple[int, int]] = []
    held = 0

    def end_filler() -> None:
        nonlocal rest, ranges, held
        recipe.filler.append(ChunkRef(rest.hexdigest(), held, len(recipe.filler) * CHUNK_MAX))
        found(PendingChunk(recipe.filler[-1], 0, source, ranges), None)
        rest, ranges, held = blake3(), [], 0

    for at, length, width in split_into_ranges(regions, source.size):
        end = at + length
        while at < end:
            data = source.read(at, min(end - at, CHUNK_MAX if width else CHUNK_MAX - held))
            whole.update(data)
            if width:
                recipe.payloads.append(ChunkRef(blake3(data).hexdigest(), len(data), at))
                found(PendingChunk(recipe.payloads[-1], width, source, [(at, len(data))]), data)
            else:
                rest.update(data)
                ranges.append((at, len(data)))
                held += len(data)
                if held == CHUNK_MAX:
                    end_filler()
            at += len(data)
    if held:
        end_filler()
    recipe.sha256 = whole.hexdigest()
    return recipe


def split_into_ranges(regions: Iterable[PayloadRange], size: int) -> Iterator[PayloadRange]:
    """The whole file in order, the gaps with a width of 0. Of payloads that overlap, the first is kept."""
    at = 0
    for region in sorted(regions, key=lambda region: (region.offset, -region.length)):
        if region.length >= PAYLOAD_MIN and region.offset >= at:
            yield PayloadRange(at, region.offset - at, 0)
            yield region
            at = region.offset + region.length
    yield PayloadRange(at, size - at, 0)
