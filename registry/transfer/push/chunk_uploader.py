"""Sends the chunks that a registry lacks, while later ones are still being cut."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from registry.protocol.requests import Backend, FindMissing, Lease, SendChunks
from registry.reader.disk import changed
from registry.records.concurrency import WORKERS, batches
from registry.records.errors import BadInput
from registry.records.limits import BATCH_BYTES, KIB, REQUEST_HASHES
from registry.records.recipes import Chunk
from registry.records.text import some
from registry.store.chunker import PendingChunk

_LEAST_COST = 384 * KIB  # a small chunk still waits for a sync or a round trip, so many are shared among the threads


class _Chunks:
    def __init__(self, cuts: list[PendingChunk]) -> None:
        self._cuts = cuts

    def __iter__(self) -> Iterator[Chunk]:
        return (Chunk(cut.chunk_ref.hash, cut.width, cut.read(), cut.base) for cut in self._cuts)


class ChunkUploader:
    """One upload. In a dry run it only finds out what is missing."""

    def __init__(self, backend: Backend, advance: Callable[[int], None], *, dry_run: bool) -> None:
        self.upload: str | None = None
        self.sent: set[str] = set()
        self._backend = backend
        self._advance = advance
        self._dry_run = dry_run
        self._offered: set[str] = set()
        self._pool = ThreadPoolExecutor(min(WORKERS, 4))
        self._running: deque[Future[None]] = deque()

    def offer(self, cuts: list[PendingChunk]) -> None:
        """Any number of chunks. Offering none starts the upload."""
        step = REQUEST_HASHES // 2  # each may bring the hash of its base
        for start in range(0, max(1, len(cuts)), step):
            self._offer(cuts[start : start + step])

    def _offer(self, cuts: list[PendingChunk]) -> None:
        fresh = {cut.chunk_ref.hash: cut for cut in cuts if cut.chunk_ref.hash not in self._offered}
        self._offered.update(fresh)
        if self._dry_run:
            missing = self._backend.call(FindMissing(list(fresh)))
        else:
            bases = [cut.base for cut in fresh.values() if cut.base]  # or gc could free one while it is being used
            upload = self._backend.call(Lease([*fresh, *bases], self.upload))
            self.upload, missing = upload.id, [one for one in upload.missing if one in fresh]
        self.sent.update(missing)
        to_send = [] if self._dry_run else [fresh[one] for one in missing]
        self._advance(sum(cut.chunk_ref.size for cut in cuts) - sum(cut.chunk_ref.size for cut in to_send))
        for batch in batches(to_send, lambda cut: max(cut.chunk_ref.size, _LEAST_COST), BATCH_BYTES):
            self._running.append(self._pool.submit(self._send, batch))
        while self._running and self._running[0].done():
            self._running.popleft().result()

    def wait(self) -> None:
        while self._running:
            self._running.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _send(self, cuts: list[PendingChunk]) -> None:
        assert self.upload
        try:
            self._backend.call(SendChunks(self.upload, _Chunks(cuts)))
        except BadInput as error:
            if error.code == "wrong-digest":  # they had that hash when they were first read
                raise changed(
                    some(dict.fromkeys(str(getattr(cut.source, "path", "A file")) for cut in cuts))
                ) from error
            raise
        self._advance(sum(cut.chunk_ref.size for cut in cuts))
