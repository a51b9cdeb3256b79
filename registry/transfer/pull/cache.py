"""The cache of pulled versions, each in a folder named by its digest.

models/<digest>/            the files, and .stamp, which has the manifest and their times when they were last checked
selections/<digest>-<hash>/ the same, with only the files that REF#FILE selects
partial/                    folders that are being filled or removed, or whose pull was interrupted
answers/, manifests/        see last_answer.py
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from registry.records import config
from registry.records.recipes import Recipe, version_digest
from registry.records.text import fold
from registry.records.versions import Cached, Manifest
from registry.transfer.pull.local_files import file_matches, local_path
from registry.transfer.pull.location_folders import make_location_folders
from registry.transfer.pull.staging_dir import is_abandoned, staged

if TYPE_CHECKING:
    from registry.transfer.pull.download import Downloader

_STAMP = ".stamp"


class _Stamp(msgspec.Struct):
    manifest: Manifest
    modified: dict[str, int]
    changed: dict[str, int] = {}
    """Each file's ctime, which moves even when a tool such as `cp -p` sets the modification time back."""
    file: str | None = None
    """For a selection, the file that was named. The manifest then lists only the selected files."""


def write_atomically(path: Path, data: bytes) -> None:
    """A reader sees either the old file or the new file, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".draft-{os.urandom(6).hex()}")
    try:
        temporary.write_bytes(data)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _current_stamp(folder: Path, manifest: Manifest, selected: str | None) -> _Stamp:
    statuses = {file.path: local_path(folder, file.path).stat() for file in manifest.files}
    return _Stamp(
        manifest,
        {path: status.st_mtime_ns for path, status in statuses.items()},
        {path: status.st_ctime_ns for path, status in statuses.items()},
        selected,
    )


def _mark_used(folder: Path) -> None:
    with suppress(OSError):  # a cache that is baked into an image may be read-only
        os.utime(folder / _STAMP)


class Cache:
    def __init__(self, root: Path, limit: int) -> None:
        self.root = root
        self._limit = limit

    @classmethod
    def default(cls) -> "Cache":
        return cls(config.cache_folder(), config.cache_limit())

    def folder(self, digest: str, selected: str | None = None) -> Path:
        """Returns the folder of a whole version, or of the files that go with its file `selected`."""
        if selected is None:
            return self.root / "models" / digest
        return self.root / "selections" / f"{digest}-{hashlib.sha256(selected.encode()).hexdigest()[:16]}"

    def folders(self, digest: str) -> list[Path]:
        """Returns the folder of the whole version, which may not exist, and those of its selections."""
        return [self.folder(digest), *self.root.glob(f"selections/{digest}-*")]

    def get(self, digest: str, selected: str | None = None) -> Manifest | None:
        """Returns the manifest if the entry is intact. Hashes only files whose size or times have changed."""
        folder = self.folder(digest, selected)
        if not (stamp := self._read_stamp(folder)):
            return None
        try:
            now = _current_stamp(folder, stamp.manifest, selected)
            for file in stamp.manifest.files:
                path = local_path(folder, file.path)
                recorded = file.size, stamp.modified[file.path], stamp.changed.get(file.path)
                current = path.stat().st_size, now.modified[file.path], now.changed[file.path]
                if current != recorded and not file_matches(path.resolve(), file):
                    return None
        except FileNotFoundError:
            return None
        if now != stamp:
            with suppress(OSError):
                write_atomically(folder / _STAMP, msgspec.json.encode(now))
        _mark_used(folder)
        return stamp.manifest

    def recipes(self, digest: str) -> list[Recipe] | None:
        """Returns the recipes of a cached version, without checking its files."""
        stamp = self._read_stamp(self.folder(digest))
        return stamp.manifest.files if stamp else None

    def use_copies(self, digest: str) -> Iterator[tuple[Path, list[Recipe]]]:
        """Yields each entry that has files of the version, without checking them, and marks it as used."""
        for folder in self.folders(digest):
            if stamp := self._read_stamp(folder):
                _mark_used(folder)
                yield folder, stamp.manifest.files

    def fill(self, manifest: Manifest, downloader: "Downloader", selected: str | None = None) -> None:
        """With `selected`, the manifest lists only the files that go with that one."""
        folder = self.folder(manifest.digest, selected)
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            with staged(self.root / "partial", version_digest(manifest.files)) as staging:
                downloader.write_files(manifest.files, staging)
                make_location_folders(staging, manifest.files)
                (staging / _STAMP).write_bytes(msgspec.json.encode(_current_stamp(staging, manifest, selected)))
                if folder.exists() and not self.get(manifest.digest, selected):
                    self._remove(folder)
                staging.rename(folder)
        except OSError:
            if not self.get(manifest.digest, selected):  # no error if another pull cached the version first
                raise
        self._trim()

    def recent_versions(self, name: str) -> Iterator[tuple[Path, list[Recipe]]]:
        """Yields the model's most recently used versions, which are likely to share chunks with a new version."""
        for entry in [entry for entry in self.entries() if fold(entry.name) == fold(name)][:3]:
            if stamp := self._read_stamp(Path(entry.path)):
                yield Path(entry.path), stamp.manifest.files

    def _remove(self, folder: Path) -> None:
        """Renames the folder first, so that no reader sees it half deleted."""
        with suppress(FileNotFoundError):
            shutil.rmtree(folder.rename(self._new_partial_path(folder.name)), ignore_errors=True)

    def clear(self) -> None:
        for entry in self.entries():
            self._remove(Path(entry.path))
        shutil.rmtree(self.root / "partial", ignore_errors=True)

    def entries(self) -> list[Cached]:
        """Returns the cached versions, most recently used first."""
        return sorted(self._entries(), key=lambda entry: entry.used_at, reverse=True)

    def _new_partial_path(self, label: str) -> Path:
        (self.root / "partial").mkdir(parents=True, exist_ok=True)
        return self.root / "partial" / f"{label}-{os.urandom(6).hex()}"

    def _read_stamp(self, folder: Path) -> _Stamp | None:
        try:
            return msgspec.json.decode((folder / _STAMP).read_bytes(), type=_Stamp)
        except (OSError, msgspec.DecodeError):
            return None

    def _entries(self) -> Iterator[Cached]:
        for folder in chain(self.root.glob("models/*"), self.root.glob("selections/*")):
            with suppress(FileNotFoundError):
                if stamp := self._read_stamp(folder):
                    version, used = stamp.manifest, datetime.fromtimestamp((folder / _STAMP).stat().st_mtime, UTC)
                    size = sum(file.size for file in version.files)
                    yield Cached(version.name, version.version, version.digest, size, used, str(folder), stamp.file)

    def _trim(self) -> None:
        """Evicts the least recently used versions past the size limit. The most recent stays, however large."""
        total = 0
        for index, entry in enumerate(self.entries()):
            total += entry.size
            if index and total > self._limit:
                with suppress(OSError):  # Windows refuses while a runtime has it open
                    self._remove(Path(entry.path))
        for partial in filter(is_abandoned, self.root.glob("partial/*")):
            shutil.rmtree(partial, ignore_errors=True)
