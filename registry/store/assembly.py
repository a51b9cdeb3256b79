"""Puts files together again from their chunks."""

import os
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, lru_cache
from itertools import chain
from typing import TypeVar

from registry.records.errors import Damaged
from registry.records.limits import BATCH_CHUNKS, CHUNK_MAX
from registry.records.recipes import Bytes, Piece, Recipe, Span

Fetch = Callable[[list[str]], Sequence[memoryview]]
"""Gives the checked bytes of the chunks with these hashes."""

WORKERS = min(6, (os.cpu_count() or 1) + 1)

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def batches(items: Iterable[_In], size_of: Callable[[_In], int], limit: int) -> Iterator[list[_In]]:
    """Runs of at most `limit` bytes, or of one item."""
    batch: list[_In] = []
    size = 0
    for item in items:
        if batch and (size + size_of(item) > limit or len(batch) == BATCH_CHUNKS):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    if batch:
        yield batch


def ahead(work: Callable[[_In], _Out], items: Iterable[_In], workers: int = WORKERS) -> Iterator[_Out]:
    """`map` on threads, in order, and never far ahead of its reader, so that memory stays bounded."""
    pool = ThreadPoolExecutor(workers)
    running: deque[Future[_Out]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def stream(spans: Sequence[Span], fetch: Fetch) -> Generator[tuple[Span, memoryview], None, None]:
    """The bytes of spans that are in the order of their files."""
    first_use, last_filler = [], None
    for span in spans:
        first_use.append(not span.filler or span.piece is not last_filler)
        last_filler = span.piece if span.filler else last_filler
    wanted = (span.piece for span, first in zip(spans, first_use, strict=True) if first)
    groups = batches(wanted, lambda piece: piece.size, CHUNK_MAX)
    chunks = chain.from_iterable(ahead(lambda pieces: _fetched(pieces, fetch), groups))
    filler = memoryview(b"")
    for span, first in zip(spans, first_use, strict=True):
        chunk = next(chunks) if first else filler
        filler = chunk if span.filler else filler
        yield span, chunk[span.start : span.start + span.length]


def _fetched(pieces: list[Piece], fetch: Fetch) -> Sequence[memoryview]:
    chunks = fetch([piece.hash for piece in pieces])
    if [len(chunk) for chunk in chunks] != [piece.size for piece in pieces]:
        raise Damaged("A recipe gives the wrong size for one of its chunks.", "bad-recipe")
    return chunks


class StoredFiles:
    """The files of a version, readable at any offset. Only the chunks that are touched are fetched."""

    def __init__(self, recipes: Iterable[Recipe], fetch: Fetch) -> None:
        # Apart, so that reading payloads does not push out the filler, which is read over and over.
        filler, payload = (lru_cache(size)(lambda piece: _fetched([piece], fetch)[0]) for size in (2, 2))
        self._files = {
            recipe.path: StoredFile(recipe, lambda span: (filler if span.filler else payload)(span.piece))
            for recipe in recipes
        }

    def __getitem__(self, path: str) -> "StoredFile":
        return self._files[path]

    def get(self, path: str) -> "StoredFile | None":
        return self._files.get(path)


class StoredFile:
    def __init__(self, recipe: Recipe, chunk_of: Callable[[Span], memoryview]) -> None:
        self.size = recipe.size
        self._recipe = recipe
        self._chunk_of = chunk_of

    @cached_property
    def _spans(self) -> list[Span]:
        return list(self._recipe.spans())

    def peek(self, offset: int) -> memoryview:
        span = self._spans[bisect_right(self._spans, offset, key=lambda span: span.offset) - 1]
        return self._chunk_of(span)[span.start + offset - span.offset : span.start + span.length]

    def read(self, offset: int, length: int) -> Bytes:
        if offset + length > self.size:
            raise Damaged(f"{self._recipe.path} ends before byte {offset + length:,}.")
        parts = []
        while length:
            parts.append(self.peek(offset)[:length])
            offset, length = offset + len(parts[-1]), length - len(parts[-1])
        return parts[0] if len(parts) == 1 else b"".join(parts)
