"""Puts files together again from their chunks."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

from registry.records.errors import Damaged
from registry.records.limits import BATCH_CHUNKS, CHUNK_MAX
from registry.records.recipes import Piece, Span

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


def ahead(work: Callable[[_In], _Out], items: Iterable[_In], workers: int = WORKERS) -> Generator[_Out, None, None]:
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
    chunks = chain.from_iterable(ahead(lambda pieces: fetch_pieces(pieces, fetch), groups))
    filler = memoryview(b"")
    for span, first in zip(spans, first_use, strict=True):
        chunk = next(chunks) if first else filler
        filler = chunk if span.filler else filler
        yield span, chunk[span.start : span.start + span.length]


def fetch_pieces(pieces: list[Piece], fetch: Fetch) -> Sequence[memoryview]:
    chunks = fetch([piece.hash for piece in pieces])
    if [len(chunk) for chunk in chunks] != [piece.size for piece in pieces]:
        raise Damaged("A recipe gives the wrong size for one of its chunks.", "bad-recipe")
    return chunks
