"""A server's copies of recent chunk objects, in a temporary folder that its processes share.

An object's key is never used twice, so a copy cannot be out of date. Whoever uses one still checks its hash.
"""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from registry.records.recipes import Bytes

WHOLE = ".whole"
"""Ends the key of a delta that was encoded again without its base."""
_SWEEPS = 16  # each process sweeps after it has written this part of the limit
_REMEMBERED_KEYS = 20_000


class ChunkCache:
    def __init__(self, folder: str, limit: int) -> None:
        self._folder, self._limit = Path(folder), limit
        self._written = 0
        self._asked: set[str] = set()
        self._locks = [threading.Lock() for _ in range(256)]

    def get(self, key: str) -> bytes | None:
        with suppress(OSError):
            return self._path(key).read_bytes()
        return None

    def put(self, key: str, parts: Sequence[Bytes]) -> None:
        """A full disk loses only the copy."""
        partial = self._path(f"{key}.{os.urandom(4).hex()}")
        try:
            with partial.open("wb") as file:
                file.writelines(parts)
            partial.replace(self._path(key))
        except OSError:
            with suppress(OSError):
                partial.unlink()
        self._written += sum(map(len, parts))
        if self._written > self._limit // _SWEEPS:
            self._written = 0
            self._sweep()

    def note_tags(self, tags: Mapping[str, str]) -> None:
        """Notes the tag that the store gave each object when it was written."""
        for key, tag in tags.items():
            self.put(f"{key}.tag", [tag.encode()])

    def get_if_stored(self, key: str, tag_of: Callable[[str], str | None]) -> bytes | None:
        """Returns the copy only if the store still has the object as it was written."""
        noted = self.get(f"{key}.tag")
        return self.get(key) if noted and noted.decode(errors="replace") == tag_of(key) else None

    def drop(self, key: str) -> None:
        for path in (self._path(key), self._path(key + WHOLE)):
            with suppress(OSError):
                path.unlink()

    def get_or_make(self, key: str, make: Callable[[], bytes | None]) -> bytes | None:
        """Keeps a copy from the second request on, so a fleet shares the work and a lone pull does not pay for it."""
        with self._locks[hash(key) % len(self._locks)]:
            if (data := self.get(key)) is None and (data := make()) is not None and key in self._asked:
                self.put(key, [data])
            if len(self._asked) >= _REMEMBERED_KEYS:
                self._asked.clear()
            self._asked.add(key)
        return data

    def _path(self, key: str) -> Path:
        return self._folder / key.rpartition("/")[2]

    def _sweep(self) -> None:
        """Deletes the oldest copies that are past the limit."""
        files = []
        with suppress(OSError), os.scandir(self._folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    files.append((entry.stat(), entry.path))
        room = self._limit - self._limit // _SWEEPS
        for stat, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
            if (room := room - stat.st_size) < 0:
                with suppress(OSError):
                    os.unlink(path)
