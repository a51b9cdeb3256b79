"""Stored files, readable at any offset. Only the chunks that are touched are fetched."""

from bisect import bisect_right
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache

from registry.records.concurrency import ahead, batches
from registry.records.errors import Damaged
from registry.records.limits import CHUNK_MAX
from registry.records.recipes import Bytes, ChunkRef, Recipe, Span
from registry.records.sources import Range
from registry.store.stream import Fetch, fetch_pieces

_FETCHERS = 2
_KEPT_BATCHES = 2


class Chunks:
    """Where stored files get their bytes. Those that share one can have their chunks fetched together."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._awaited: set[ChunkRef] = set()
        self._coming: Iterator[dict[ChunkRef, memoryview]] = iter(())
        self._arrived = ChainMap[ChunkRef, memoryview]()

    def get(self, piece: ChunkRef) -> memoryview:
        while piece in self._awaited and (batch := next(self._coming, None)):
            self._arrived = ChainMap(batch, *self._arrived.maps[: _KEPT_BATCHES - 1])
            self._awaited.difference_update(batch)
        return self._arrived.get(piece) or fetch_pieces([piece], self._fetch)[0]

    @contextmanager
    def expecting(self, steps: Iterable[Sequence[ChunkRef]]) -> Iterator[None]:
        """The pieces of one step stay in one batch, so that a chunk and the base of its difference are read once."""
        fresh = []
        for step in steps:
            fresh.append([piece for piece in dict.fromkeys(step) if piece not in self._awaited])
            self._awaited.update(step)
        runs = batches(filter(None, fresh), lambda step: sum(piece.size for piece in step), 2 * CHUNK_MAX)
        self._coming = coming = ahead(
            self._batch, ([piece for step in run for piece in step] for run in runs), _FETCHERS
        )
        try:
            yield
        finally:
            coming.close()
            self._awaited, self._arrived = set(), ChainMap()

    def _batch(self, pieces: list[ChunkRef]) -> dict[ChunkRef, memoryview]:
        return dict(zip(pieces, fetch_pieces(pieces, self._fetch), strict=True))


class StoredFile:
    def __init__(self, recipe: Recipe, chunks: Chunks, chunk_of: Callable[[Span], memoryview]) -> None:
        self.size = recipe.size
        self.chunks = chunks
        self._recipe = recipe
        self._chunk_of = chunk_of

    def peek(self, offset: int) -> memoryview:
        span = self._spans[self._index(offset)]
        return self._chunk_of(span)[span.start + offset - span.offset : span.start + span.length]

    def read(self, offset: int, length: int) -> Bytes:
        if offset + length > self.size:
            raise Damaged(f"{self._recipe.path} ends before byte {offset + length:,}.")
        parts = []
        while length:
            parts.append(self.peek(offset)[:length])
            offset, length = offset + len(parts[-1]), length - len(parts[-1])
        return parts[0] if len(parts) == 1 else b"".join(parts)

    def chunk_refs(self, offset: int, length: int) -> list[ChunkRef]:
        spans = self._spans[self._index(offset) : self._index(offset + length - 1) + 1] if length else []
        return [span.chunk_ref for span in spans]

    @cached_property
    def _spans(self) -> list[Span]:
        return list(self._recipe.spans())

    def _index(self, offset: int) -> int:
        return bisect_right(self._spans, offset, key=lambda span: span.offset) - 1


def stored_files(recipes: Iterable[Recipe], chunks: Chunks) -> dict[str, StoredFile]:
    # Apart, so that reading payloads does not push out the filler, which is read over and over.
    filler, payload = lru_cache(2)(chunks.get), lru_cache(2)(chunks.get)
    return {
        recipe.path: StoredFile(recipe, chunks, lambda span: (filler if span.filler else payload)(span.chunk_ref))
        for recipe in recipes
    }


@contextmanager
def fetching_ahead(plan: Iterable[Sequence[Range]]) -> Iterator[None]:
    """For one thread that will read these, in this order; the ranges of one entry side by side.

    A wrong plan costs only time. Ranges of files on disk are passed over.
    """
    steps: dict[Chunks, list[list[ChunkRef]]] = {}
    for ranges in plan:
        lanes: dict[Chunks, list[list[ChunkRef]]] = {}
        for source, offset, length in ranges:
            if isinstance(source, StoredFile) and length:
                lanes.setdefault(source.chunks, []).append(source.chunk_refs(offset, length))
        for chunks, pieces in lanes.items():
            count = max(map(len, pieces))  # of two data types, the wider has more chunks for the same values
            steps.setdefault(chunks, []).extend([one[at * len(one) // count] for one in pieces] for at in range(count))
    with ExitStack() as stack:
        for chunks, listed in steps.items():
            stack.enter_context(chunks.expecting(listed))
        yield
