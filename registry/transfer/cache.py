"""Versions that have been pulled, each in a folder named by its digest.

models/<digest>/            the files, and .stamp, which says what they were like when they were written
answers/<hash>.json         the version that a reference last named at a registry
partial/                    folders that are being filled or removed, or whose pull was interrupted
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from registry.records import settings
from registry.records.names import Ref
from registry.records.recipes import Recipe
from registry.records.text import fold
from registry.records.versions import Cached, Manifest
from registry.transfer.receiving import place_of
from registry.transfer.staging import is_abandoned, staged

_STAMP = ".stamp"


class Answer(msgspec.Struct):
    name: str
    version: int
    digest: str


class _Stamp(msgspec.Struct):
    manifest: Manifest
    modified: dict[str, int]


class Cache:
    def __init__(self, root: Path, limit: int) -> None:
        self.root = root
        self._limit = limit

    @classmethod
    def default(cls) -> "Cache":
        return cls(settings.cache_folder(), settings.cache_limit())

    def folder(self, digest: str) -> Path:
        return self.root / "models" / digest

    def get(self, digest: str) -> Manifest | None:
        """The version's manifest, if its files are here and nobody has touched them."""
        folder = self.folder(digest)
        if not (stamp := self._stamp(folder)):
            return None
        try:
            for file in stamp.manifest.files:
                status = place_of(folder, file.path).stat()
                if (status.st_size, status.st_mtime_ns) != (file.size, stamp.modified[file.path]):
                    return None
        except FileNotFoundError:
            return None
        with suppress(OSError):  # a cache that is baked into an image may be read-only
            os.utime(folder / _STAMP)
        return stamp.manifest

    def fill(self, manifest: Manifest, write: Callable[[Path], None]) -> None:
        folder = self.folder(manifest.digest)
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            with staged(self.root / "partial", manifest.digest) as staging:
                write(staging)
                modified = {file.path: place_of(staging, file.path).stat().st_mtime_ns for file in manifest.files}
                (staging / _STAMP).write_bytes(msgspec.json.encode(_Stamp(manifest, modified)))
                if folder.exists() and not self.get(manifest.digest):
                    self.remove(manifest.digest)
                staging.rename(folder)
        except OSError:
            if not self.get(manifest.digest):  # or else another pull was quicker
                raise
        self._trim()

    def relatives(self, name: str) -> Iterator[tuple[Path, list[Recipe]]]:
        """The model's most recently used versions, which are likely to share chunks with its next."""
        for entry in [entry for entry in self.entries() if fold(entry.name) == fold(name)][:3]:
            if stamp := self._stamp(Path(entry.path)):
                yield Path(entry.path), stamp.manifest.files

    def remove(self, digest: str) -> None:
        """Moved away first, so that nobody finds it half gone."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder(digest).rename(self._partial(digest)), ignore_errors=True)

    def clear(self) -> None:
        for entry in self.entries():
            self.remove(entry.digest)
        shutil.rmtree(self.root / "partial", ignore_errors=True)

    def entries(self) -> list[Cached]:
        """Most recently used first."""
        return sorted(self._entries(), key=lambda entry: entry.used_at, reverse=True)

    def remember(self, address: str, ref: Ref, manifest: Manifest) -> None:
        answer = Answer(manifest.name, manifest.version, manifest.digest)
        exact = (ref, Ref(ref.name, number=manifest.version), Ref(ref.name, digest=manifest.digest))
        for path in {self._answer_path(address, one) for one in exact if self.recall(address, one) != answer}:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._partial("answer")
            draft.write_bytes(msgspec.json.encode(answer))
            os.replace(draft, path)

    def recall(self, address: str, ref: Ref) -> Answer | None:
        try:
            answer = msgspec.json.decode(self._answer_path(address, ref).read_bytes(), type=Answer)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
        return answer if answer.digest.startswith(ref.digest or "") else None

    def _answer_path(self, address: str, ref: Ref) -> Path:
        short = msgspec.structs.replace(ref, digest=ref.digest and ref.digest[:12])
        key = hashlib.sha256(os.fsencode(f"{address} {fold(str(short))}")).hexdigest()
        return self.root / "answers" / f"{key}.json"

    def _partial(self, label: str) -> Path:
        (self.root / "partial").mkdir(parents=True, exist_ok=True)
        return self.root / "partial" / f"{label}-{os.urandom(6).hex()}"

    def _stamp(self, folder: Path) -> _Stamp | None:
        try:
            return msgspec.json.decode((folder / _STAMP).read_bytes(), type=_Stamp)
        except (OSError, msgspec.DecodeError):
            return None

    def _entries(self) -> Iterator[Cached]:
        for folder in self.root.glob("models/*"):
            with suppress(FileNotFoundError):
                if stamp := self._stamp(folder):
                    version, used = stamp.manifest, datetime.fromtimestamp((folder / _STAMP).stat().st_mtime, UTC)
                    size = sum(file.size for file in version.files)
                    yield Cached(version.name, version.version, version.digest, size, used, str(folder))

    def _trim(self) -> None:
        """The newest stays, however large."""
        total = 0
        for index, entry in enumerate(self.entries()):
            total += entry.size
            if index and total > self._limit:
                with suppress(OSError):  # Windows refuses while a runtime has it open
                    self.remove(entry.digest)
        for partial in filter(is_abandoned, self.root.glob("partial/*")):
            shutil.rmtree(partial, ignore_errors=True)
