"""Sends the chunks that a registry lacks, while the rest of the files are still being chunked."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from registry.protocol.requests import Backend, FindMissing, Lease, SendChunks
from registry.reader.disk import changed
from registry.records.concurrency import WORKERS, batches
from registry.records.errors import BadInput
from registry.records.limits import BATCH_BYTES, KIB, REQUEST_HASHES
from registry.records.recipes import Chunk
from registry.records.text import first_few
from registry.store.chunker import PendingChunk

# A small chunk still costs a sync or a round trip. Counting it as this size spreads small chunks over the threads.
_MIN_CHUNK_COST = 384 * KIB


Read = Callable[[list[PendingChunk]], Iterable[memoryview]]
"""Yields the bytes of each chunk, and holds only a few at a time."""


class _LazyChunks:
    def __init__(self, chunks: list[PendingChunk], read: Read) -> None:
        self._chunks = chunks
        self._read = read

    def __iter__(self) -> Iterator[Chunk]:
        for chunk, data in zip(self._chunks, self._read(self._chunks), strict=True):
            yield Chunk(chunk.chunk_ref.hash, chunk.width, data, chunk.base)


def _read_sources(chunks: list[PendingChunk]) -> Iterator[memoryview]:
    return (chunk.read() for chunk in chunks)


class ChunkUploader:
    """Sends the chunks of one upload. In a dry run it only finds out which are missing."""

    def __init__(
        self, backend: Backend, advance: Callable[[int], None], *, dry_run: bool, read: Read = _read_sources
    ) -> None:
        self.upload: str | None = None
        self.sent: set[str] = set()
        self._backend = backend
        self._advance = advance
        self._dry_run = dry_run
        self._read = read
        self._offered: set[str] = set()
        self._pool = ThreadPoolExecutor(min(WORKERS, 4))
        self._running: deque[Future[None]] = deque()

    def offer(self, chunks: list[PendingChunk]) -> None:
        """Leases any number of chunks, and starts to send those that are missing. An empty list starts the upload."""
        step = REQUEST_HASHES // 2  # each chunk may add the hash of its base
        for start in range(0, max(1, len(chunks)), step):
            self._offer(chunks[start : start + step])

    def _offer(self, chunks: list[PendingChunk]) -> None:
        new = {chunk.chunk_ref.hash: chunk for chunk in chunks if chunk.chunk_ref.hash not in self._offered}
        self._offered.update(new)
        if self._dry_run:
            missing = self._backend.call(FindMissing(list(new)))
        else:
            # Bases are leased too, or gc could free a base while it is being used.
            bases = [chunk.base for chunk in new.values() if chunk.base]
            upload = self._backend.call(Lease([*new, *bases], self.upload))
            self.upload, missing = upload.id, [chunk_hash for chunk_hash in upload.missing if chunk_hash in new]
        self.sent.update(missing)
        to_send = [] if self._dry_run else [new[chunk_hash] for chunk_hash in missing]
        self._advance(sum(chunk.chunk_ref.size for chunk in chunks) - sum(chunk.chunk_ref.size for chunk in to_send))
        for batch in batches(to_send, lambda chunk: max(chunk.chunk_ref.size, _MIN_CHUNK_COST), BATCH_BYTES):
            self._running.append(self._pool.submit(self._send, batch))
        while self._running and self._running[0].done():
            self._running.popleft().result()

    def wait(self) -> None:
        while self._running:
            self._running.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _send(self, chunks: list[PendingChunk]) -> None:
        assert self.upload
        try:
            self._backend.call(SendChunks(self.upload, _LazyChunks(chunks, self._read)))
        except BadInput as error:
            if error.code == "wrong-digest":  # the chunks had the right hashes when they were first read
                raise changed(
                    first_few(dict.fromkeys(str(getattr(chunk.source, "path", "A file")) for chunk in chunks))
                ) from error
            raise
        self._advance(sum(chunk.chunk_ref.size for chunk in chunks))
