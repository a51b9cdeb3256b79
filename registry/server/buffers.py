"""Bounds the memory that transfers hold while they wait for their clients.

A few transfers at a time work straight from and to their sockets. Any others wait for their clients with their bytes in
a temporary file. So no transfer waits for another's client, and a stalled one costs disk and not memory.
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
"""Any request may hold this much."""
_DIRECT = 6
_WORKING = 8


class Buffers:
    def __init__(self) -> None:
        self._direct = threading.Semaphore(_DIRECT)
        self.working = threading.Semaphore(_WORKING)
        """Held while chunks are in memory for any other transfer, and never while waiting for a client."""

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
        """Moves a large answer out of memory, unless it can be one of the direct transfers."""
        if response.is_sequence and (response.content_length or 0) > SMALL_BYTES:
            parts = self._held(response.iter_encoded())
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

    def _held(self, parts: Iterable[bytes]) -> Iterator[bytes]:
        """Its first item is empty, and comes once the parts are where they will wait."""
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
