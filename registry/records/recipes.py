"""How a file is put together from chunks."""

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
    """A chunk and where it starts: in the file for a payload, in the stream of other bytes for filler."""

    hash: str
    size: int
    offset: int


class Span(NamedTuple):
    """`length` bytes at `offset` of a file are those at `start` of `piece`."""

    offset: int
    length: int
    chunk_ref: ChunkRef
    start: int
    filler: bool


class Recipe(File):
    """Payload chunks lie at their offsets, and the filler chunks, in order, fill every gap between them."""

    payloads: list[ChunkRef]
    filler: list[ChunkRef]

    def chunk_refs(self) -> list[ChunkRef]:
        return self.payloads + self.filler

    def file(self) -> File:
        return File(self.path, self.role, self.size, self.sha256)

    def ranges(self) -> dict[ChunkRef, list[tuple[int, int]]]:
        """Each chunk, as the offsets and lengths of the file that make it up."""
        found: dict[ChunkRef, list[tuple[int, int]]] = {}
        for span in self.spans():
            found.setdefault(span.chunk_ref, []).append((span.offset, span.length))
        return found

    def spans(self) -> Iterator[Span]:
        filler = iter(self.filler)
        current, used, at = ChunkRef("", 0, 0), 0, 0
        for payload in (*self.payloads, None):
            gap_end = payload.offset if payload else self.size
            while at < gap_end:
                if used == current.size:
                    current, used = next(filler), 0
                length = min(gap_end - at, current.size - used)
                yield Span(at, length, current, used, True)
                at, used = at + length, used + length
            if payload:
                yield Span(at, payload.size, payload, 0, False)
                at += payload.size


class Chunk(Struct):
    """Plain bytes on their way in. `width` is the size of their elements, or 0 if they are no tensor's."""

    hash: str
    width: int
    data: memoryview
    base: str | None = None
    """A stored chunk that may be much like it."""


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


def check_recipes(recipes: Sequence[Recipe]) -> None:
    """Refuse recipes from elsewhere unless `spans` can follow them and their paths are safe to write."""
    check_paths([recipe.path for recipe in recipes])
    check_chunk_count(sum(len(recipe.payloads) + len(recipe.filler) for recipe in recipes))
    if not any(recipe.role == "graph" for recipe in recipes):
        raise BadInput("A version needs at least one graph.", "bad-recipe")
    for recipe in recipes:
        ends = [0, *(piece.offset + piece.size for piece in recipe.payloads)]
        starts = [*(piece.offset for piece in recipe.payloads), recipe.size]
        if not (
            is_digest(recipe.sha256)
            and all(is_digest(piece.hash) and 0 < piece.size <= CHUNK_MAX for piece in recipe.chunk_refs())
            and all(end <= start for end, start in zip(ends, starts, strict=True))
            and sum(piece.size for piece in recipe.chunk_refs()) == recipe.size
        ):
            raise BadInput(f"The recipe of {recipe.path} does not add up to a file of its size.", "bad-recipe")
