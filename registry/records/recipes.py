"""Recipes: the list of chunks that make up a file."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from registry.records.errors import BadInput, TooLarge
from registry.records.graph import Contents, File, Graph
from registry.records.limits import CHUNK_MAX, FILES_PER_VERSION, VERSION_CHUNKS
from registry.records.paths import checked_path

Bytes = bytes | bytearray | memoryview
Hash = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
is_digest = re.compile("[0-9a-f]{64}").fullmatch


class ChunkRef(Struct, array_like=True, frozen=True):
    """A chunk and its offset: in the file for a payload (tensor data), or among the remaining bytes for filler."""

    hash: str
    size: int
    offset: int


class Span(NamedTuple):
    """The `length` bytes at `offset` in a file, which are the bytes at `start` in the chunk `chunk_ref`."""

    offset: int
    length: int
    chunk_ref: ChunkRef
    start: int
    filler: bool


class Recipe(File):
    """A file as chunks. Payload chunks lie at their offsets, and filler chunks fill the gaps between them in order."""

    payloads: list[ChunkRef]
    filler: list[ChunkRef]

    def chunk_refs(self) -> list[ChunkRef]:
        return self.payloads + self.filler

    def file(self) -> File:
        return File(self.path, self.role, self.size, self.sha256)

    def ranges(self) -> dict[ChunkRef, list[tuple[int, int]]]:
        """Map each chunk to the (offset, length) ranges of the file that it consists of."""
        ranges: dict[ChunkRef, list[tuple[int, int]]] = {}
        for span in self.spans():
            ranges.setdefault(span.chunk_ref, []).append((span.offset, span.length))
        return ranges

    def spans(self) -> Iterator[Span]:
        filler = iter(self.filler)
        current, used, position = ChunkRef("", 0, 0), 0, 0
        for payload in (*self.payloads, None):
            gap_end = payload.offset if payload else self.size
            while position < gap_end:
                if used == current.size:
                    current, used = next(filler), 0
                length = min(gap_end - position, current.size - used)
                yield Span(position, length, current, used, True)
                position, used = position + length, used + length
            if payload:
                yield Span(position, payload.size, payload, 0, False)
                position += payload.size


class Chunk(Struct):
    """A chunk to upload. `width` is the size of its elements, or 0 if it is not tensor data."""

    hash: str
    width: int
    data: memoryview
    base: str | None = None
    """The hash of a stored chunk that is probably similar, suggested as a delta base."""
    is_encoded: bool = False
    """True if `data` is in the form in which a chunk without a base is stored."""


def version_digest(files: Iterable[File]) -> str:
    lines = sorted(f"{file.path}\0{file.role}\0{file.sha256}\n".encode() for file in files)
    return hashlib.sha256(b"".join(lines)).hexdigest()


def contents_of(recipes: Sequence[Recipe], graphs: list[Graph]) -> Contents:
    return Contents(version_digest(recipes), [recipe.file() for recipe in recipes], graphs)


def check_file_count(count: int) -> None:
    if count > FILES_PER_VERSION:
        raise TooLarge(f"A version holds at most {FILES_PER_VERSION:,} files, and this one has {count:,}.")


def check_chunk_count(count: int) -> None:
    if count > VERSION_CHUNKS:
        raise TooLarge(
            f"A version may have at most {VERSION_CHUNKS:,} chunks, which is about 1 TB at best, "
            f"and this one needs at least {count:,}. Split it into several models."
        )


def chunks_in(size: int) -> int:
    return -(-size // CHUNK_MAX)


def check_paths(paths: Sequence[str]) -> None:
    check_file_count(len(paths))
    taken = {str(parent) for path in paths if "/" in checked_path(path) for parent in PurePosixPath(path).parents}
    for path in paths:
        if path in taken:
            raise BadInput(f"Two files of the version would both be at '{path}'. Rename one.", "duplicate-path")
        taken.add(path)


def check_recipes(recipes: Sequence[Recipe], *, sha256_optional: bool = False) -> None:
    """Validate untrusted recipes: their chunks must add up to the files, and their paths must be safe to write."""
    check_paths([recipe.path for recipe in recipes])
    check_chunk_count(sum(len(recipe.payloads) + len(recipe.filler) for recipe in recipes))
    if not any(recipe.role == "graph" for recipe in recipes):
        raise BadInput("A version needs at least one graph.", "bad-recipe")
    for recipe in recipes:
        ends = [0, *(chunk.offset + chunk.size for chunk in recipe.payloads)]
        starts = [*(chunk.offset for chunk in recipe.payloads), recipe.size]
        if not (
            (is_digest(recipe.sha256) or (sha256_optional and not recipe.sha256))
            and all(is_digest(chunk.hash) and 0 < chunk.size <= CHUNK_MAX for chunk in recipe.chunk_refs())
            and all(end <= start for end, start in zip(ends, starts, strict=True))
            and sum(chunk.size for chunk in recipe.chunk_refs()) == recipe.size
        ):
            raise BadInput(f"The recipe of {recipe.path} does not add up to a file of its size.", "bad-recipe")
