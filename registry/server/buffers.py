"""Bounds the memory that transfers hold while they wait for their clients.

A few "direct" transfers at a time stream straight from and to their sockets. All others keep their bytes in a temporary
file while they wait. So no transfer waits for another's client, and a stalled transfer costs disk and not memory.
"""

import shutil
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from tempfile import SpooledTemporaryFile, TemporaryFile
from typing import IO

from flask import Response

from registry.records.concurrency import batches
from registry.records.limits import CHUNK_MAX, KIB
from registry.records.recipes import Bytes, Span

SMALL_BYTES = 256 * KIB
"""Any request may keep this much in memory."""
_MAX_DIRECT = 6
_MAX_WORKING = 8


class Buffers:
    def __init__(self) -> None:
        self._direct = threading.Semaphore(_MAX_DIRECT)
        self.working = threading.Semaphore(_MAX_WORKING)
        """Held while chunks are in memory for a transfer that is not direct, and never while waiting for a client."""

    @contextmanager
    def receive(self, body: IO[bytes]) -> Iterator[IO[bytes]]:
        with self._try_direct() as direct:
            if direct:
                yield body
                return
        with SpooledTemporaryFile(SMALL_BYTES) as file:
            shutil.copyfileobj(body, file, SMALL_BYTES)
            file.seek(0)
            with self.working:
                yield file

    def hold(self, response: Response) -> Response:
        """Moves a large response from memory to a temporary file, unless it can be a direct transfer."""
        if response.is_sequence and (response.content_length or 0) > SMALL_BYTES:
            parts = self._buffered(response.iter_encoded())
            next(parts)  # now, while the caller may still hold `working`
            response.response = parts
        return response

    def send_spans(
        self, spans: Sequence[Span], read: Callable[[Sequence[Span]], Iterable[Bytes]]
    ) -> Generator[Bytes, None, None]:
        with self._try_direct() as direct:
            if direct:
                yield from read(spans)
                return
        for batch in batches(spans, lambda span: span.length, CHUNK_MAX):
            with TemporaryFile() as file:
                with self.working:
                    file.writelines(read(batch))
                yield from _read_back(file)

    def _buffered(self, parts: Iterable[bytes]) -> Iterator[bytes]:
        """Yields b"" once the parts have a direct slot or are in a temporary file, and then yields the parts."""
        with self._try_direct() as direct:
            if direct:
                yield b""
                yield from parts
                return
        with TemporaryFile() as file:
            file.writelines(parts)
            del parts
            yield b""
            yield from _read_back(file)

    @contextmanager
    def _try_direct(self) -> Iterator[bool]:
        acquired = self._direct.acquire(blocking=False)
        try:
            yield acquired
        finally:
            if acquired:
                self._direct.release()


def _read_back(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, SMALL_BYTES), b"")
