"""Stored files, readable at any offset. Only the chunks that are touched are fetched."""

from bisect import bisect_right
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache

from registry.records.concurrency import batches, parallel_map
from registry.records.errors import Damaged
from registry.records.limits import CHUNK_MAX
from registry.records.recipes import Bytes, ChunkRef, Recipe, Span
from registry.records.sources import Range
from registry.store.stream import Fetch, fetch_chunks

_FETCHERS = 2
_KEPT_BATCHES = 2


class Chunks:
    """Fetches chunks for stored files. Files that share an instance can have their chunks fetched together."""

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._expected: set[ChunkRef] = set()
        self._incoming: Iterator[dict[ChunkRef, memoryview]] = iter(())
        self._fetched = ChainMap[ChunkRef, memoryview]()

    def get(self, ref: ChunkRef) -> memoryview:
        while ref in self._expected and (batch := next(self._incoming, None)):
            self._fetched = ChainMap(batch, *self._fetched.maps[: _KEPT_BATCHES - 1])
            self._expected.difference_update(batch)
        return self._fetched.get(ref) or fetch_chunks([ref], self._fetch)[0]

    @contextmanager
    def expecting(self, steps: Iterable[Sequence[ChunkRef]]) -> Iterator[None]:
        """Prefetch the steps' chunks in order. A step stays in one batch, so a delta and its base are read once."""
        new_steps = []
        for step in steps:
            new_steps.append([ref for ref in dict.fromkeys(step) if ref not in self._expected])
            self._expected.update(step)
        runs = batches(filter(None, new_steps), lambda step: sum(ref.size for ref in step), 2 * CHUNK_MAX)
        self._incoming = incoming = parallel_map(
            self._fetch_batch, ([ref for step in run for ref in step] for run in runs), _FETCHERS
        )
        try:
            yield
        finally:
            incoming.close()
            self._expected, self._fetched = set(), ChainMap()

    def _fetch_batch(self, refs: list[ChunkRef]) -> dict[ChunkRef, memoryview]:
        return dict(zip(refs, fetch_chunks(refs, self._fetch), strict=True))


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
    # Two caches, so that reading payloads does not push out the filler, which is read over and over.
    filler, payload = lru_cache(2)(chunks.get), lru_cache(2)(chunks.get)
    return {
        recipe.path: StoredFile(recipe, chunks, lambda span: (filler if span.filler else payload)(span.chunk_ref))
        for recipe in recipes
    }


@contextmanager
def fetching_ahead(plan: Iterable[Sequence[Range]]) -> Iterator[None]:
    """Prefetch for one thread that will read the plan's entries in order, and each entry's ranges side by side.

    A wrong plan costs only time. Ranges of files on disk are ignored.
    """
    steps: dict[Chunks, list[list[ChunkRef]]] = {}
    for ranges in plan:
        lanes: dict[Chunks, list[list[ChunkRef]]] = {}
        for source, offset, length in ranges:
            if isinstance(source, StoredFile) and length:
                lanes.setdefault(source.chunks, []).append(source.chunk_refs(offset, length))
        for chunks, chunk_lanes in lanes.items():
            count = max(map(len, chunk_lanes))  # of two data types, the wider has more chunks for the same values
            steps.setdefault(chunks, []).extend(
                [lane[step * len(lane) // count] for lane in chunk_lanes] for step in range(count)
            )
    with ExitStack() as stack:
        for chunks, chunk_steps in steps.items():
            stack.enter_context(chunks.expecting(chunk_steps))
        yield
