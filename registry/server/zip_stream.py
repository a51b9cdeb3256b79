"""Writes a zip as a stream, and tells its length beforehand. Files are not compressed, since weights hardly shrink."""

import io
import stat
import time
from collections.abc import Generator, Iterable, Sequence
from typing import Any
from zipfile import ZipFile, ZipInfo

from registry.records.graph import File
from registry.records.limits import KIB
from registry.records.recipes import Bytes

_LEAST_BYTES = 64 * KIB  # handing a part to the server costs more than copying this much


class _Sink(io.RawIOBase):
    """Keeps what is written until it is taken, and joins small writes. It cannot seek, so zipfile makes one pass."""

    def __init__(self) -> None:
        self.position = 0
        self._parts: list[Bytes] = []
        self._small = bytearray()

    def write(self, data: Any) -> int:
        if len(data) >= _LEAST_BYTES:
            self.end_part()
            self._parts.append(data)
        else:
            self._small += data
            if len(self._small) >= _LEAST_BYTES:
                self.end_part()
        self.position += len(data)
        return len(data)

    def tell(self) -> int:
        return self.position

    def end_part(self) -> None:
        if self._small:
            self._parts.append(bytes(self._small))
            self._small.clear()

    def take(self) -> list[Bytes]:
        parts, self._parts = self._parts, []
        return parts


def zip_stream(files: Sequence[File], contents: Iterable[Bytes]) -> Generator[Bytes, None, None]:
    """Yields a zip of the files. `contents` is their bytes, one file after another, in parts of any size.

    If `contents` raises, the zip's directory is never yielded, so what came before is not a valid zip.
    """
    sink, parts, unread = _Sink(), iter(contents), memoryview(b"")
    with ZipFile(sink, "w") as archive:
        for file in files:
            with archive.open(_entry(file), "w") as member:
                remaining = file.size
                while remaining:
                    unread = unread or memoryview(next(parts))
                    written = member.write(unread[:remaining])
                    unread, remaining = unread[written:], remaining - written
                    yield from sink.take()
    sink.end_part()
    yield from sink.take()


def zip_length(files: Sequence[File]) -> int:
    """Returns the length of `zip_stream`, by writing the zip with the files' bytes skipped."""
    sink = _Sink()
    with ZipFile(sink, "w") as archive:
        for file in files:
            with archive.open(entry := _entry(file), "w"):
                sink.position += file.size
            entry.file_size = entry.compress_size = file.size  # closing it set these to 0
    return sink.position


def _entry(file: File) -> ZipInfo:
    # With a fixed date, rsync would take two versions' files of one size for the same.
    entry = ZipInfo(file.path, time.localtime()[:6])
    entry.file_size = file.size  # zipfile chooses zip64 by it
    entry.external_attr = (stat.S_IFREG | 0o644) << 16
    return entry
