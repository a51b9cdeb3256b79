"""Byte sources for a file on disk and for a model in memory."""

import os
import stat
from pathlib import Path

from registry.model.detect_format import detect_format
from registry.records.errors import BadInput, Conflict, RegistryError
from registry.records.graph import ONNX, Format
from registry.records.recipes import Bytes

_PEEK = 16 << 10


def _state(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class DiskFile:
    """Opens the file for each read, since a model may have more data files than a process may hold open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadInput(f"{path} is not a regular file.", "not-a-file")
        self.size = status.st_size
        self._state = _state(status)

    def read(self, offset: int, length: int) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(offset)
            data = file.read(length)
        if len(data) != length:
            raise changed(self.path)
        return data

    def peek(self, offset: int) -> bytes:
        return self.read(offset, min(_PEEK, self.size - offset))

    def check_unchanged(self) -> None:
        if _state(self.path.stat()) != self._state:
            raise changed(self.path)


class MemoryFile:
    def __init__(self, data: Bytes) -> None:
        self._data = memoryview(data)
        self.size = len(data)

    def read(self, offset: int, length: int) -> memoryview:
        return self._data[offset : offset + length]

    def peek(self, offset: int) -> memoryview:
        return self._data[offset:]

    def check_unchanged(self) -> None:
        """Does nothing, since no other process can change these bytes."""


def format_on_disk(file: Path) -> Format:
    try:
        return detect_format(file.name, DiskFile(file))
    except (RegistryError, OSError):  # whatever reads the file next reports that
        return ONNX


def changed(path: Path | str) -> Conflict:
    return Conflict(f"{path} changed while it was being read. Wait until it is written, and try again.", "file-changed")
