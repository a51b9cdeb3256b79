"""Splits a file into chunks, so that a payload (a tensor's bytes) gives the same chunks at any offset."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    """A chunk and where to read it again. Holding its bytes until they are sent would take unbounded memory."""

    chunk_ref: ChunkRef
    width: int
    source: Source | None = None
    """None for a chunk that is fetched by its hash."""
    ranges: Sequence[tuple[int, int]] = ()
    base: str | None = None

    def read(self) -> memoryview:
        assert self.source
        parts = [self.source.read(*part) for part in self.ranges]
        return memoryview(parts[0] if len(parts) == 1 else b"".join(parts))


def chunk_file(
    path: str,
    role: FileRole,
    source: Source,
    payloads: Iterable[PayloadRange],
    on_chunk: Callable[[PendingChunk, Bytes | None], None],
    with_sha256: bool = True,
) -> Recipe:
    """Read the file once and return its recipe. `on_chunk` gets each chunk, with its bytes if it is a payload's.

    The bytes outside the payloads form one stream, the filler, which is chunked separately.
    """
    file_hash, filler_hash = hashlib.sha256() if with_sha256 else None, blake3()
    recipe = Recipe(path, role, source.size, "", [], [])
    ranges: list[tuple[int, int]] = []
    filler_size = 0

    def end_filler() -> None:
        nonlocal filler_hash, ranges, filler_size
        recipe.filler.append(ChunkRef(filler_hash.hexdigest(), filler_size, len(recipe.filler) * CHUNK_MAX))
        on_chunk(PendingChunk(recipe.filler[-1], 0, source, ranges), None)
        filler_hash, ranges, filler_size = blake3(), [], 0

    for offset, length, width in split_into_ranges(payloads, source.size):
        end = offset + length
        while offset < end:
            data = source.read(offset, min(end - offset, CHUNK_MAX if width else CHUNK_MAX - filler_size))
            if file_hash:
                file_hash.update(data)
            if width:
                recipe.payloads.append(ChunkRef(blake3(data).hexdigest(), len(data), offset))
                on_chunk(PendingChunk(recipe.payloads[-1], width, source, [(offset, len(data))]), data)
            else:
                filler_hash.update(data)
                ranges.append((offset, len(data)))
                filler_size += len(data)
                if filler_size == CHUNK_MAX:
                    end_filler()
            offset += len(data)
    if filler_size:
        end_filler()
    recipe.sha256 = file_hash.hexdigest() if file_hash else ""
    return recipe


def split_into_ranges(payloads: Iterable[PayloadRange], size: int) -> Iterator[PayloadRange]:
    """Ranges that cover the file in order. Filler has a width of 0. Of payloads that overlap, the first is kept."""
    offset = 0
    for payload in sorted(payloads, key=lambda payload: (payload.offset, -payload.length)):
        if payload.length >= PAYLOAD_MIN and payload.offset >= offset:
            yield PayloadRange(offset, payload.offset - offset, 0)
            yield payload
            offset = payload.offset + payload.length
    yield PayloadRange(offset, size - offset, 0)
