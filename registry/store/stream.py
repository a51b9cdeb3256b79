"""Puts files together again from their chunks."""

from collections.abc import Callable, Generator, Sequence
from itertools import chain

from registry.records.concurrency import batches, parallel_map
from registry.records.errors import Damaged
from registry.records.limits import CHUNK_MAX
from registry.records.recipes import ChunkRef, Span

Fetch = Callable[[list[str]], Sequence[memoryview]]
"""Returns the verified bytes of the chunks with these hashes."""


def stream(
    spans: Sequence[Span], fetch: Fetch, batch_bytes: int = CHUNK_MAX
) -> Generator[tuple[Span, memoryview], None, None]:
    """Yield each span with its bytes. The spans must be in file order."""
    first_use, last_filler = [], None
    for span in spans:
        first_use.append(not span.filler or span.chunk_ref is not last_filler)
        last_filler = span.chunk_ref if span.filler else last_filler
    to_fetch = (span.chunk_ref for span, first in zip(spans, first_use, strict=True) if first)
    groups = batches(to_fetch, lambda ref: ref.size, batch_bytes)
    chunks = chain.from_iterable(parallel_map(lambda refs: fetch_chunks(refs, fetch), groups))
    filler = memoryview(b"")
    for span, first in zip(spans, first_use, strict=True):
        chunk = next(chunks) if first else filler
        filler = chunk if span.filler else filler
        yield span, chunk[span.start : span.start + span.length]


def fetch_chunks(refs: list[ChunkRef], fetch: Fetch) -> Sequence[memoryview]:
    chunks = fetch([ref.hash for ref in refs])
    if [len(chunk) for chunk in chunks] != [ref.size for ref in refs]:
        raise Damaged("A recipe gives the wrong size for one of its chunks.", "bad-recipe")
    return chunks
