"""The version that each reference last named at a registry, for pulls that cannot ask it.

answers/<hash>.json         the answer for one reference at one registry
manifests/<digest>.json     a version's files and their checksums, which outlast the cached files
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from registry.records.errors import NotFound, RegistryError
from registry.records.recipes import Recipe, check_recipes, version_digest
from registry.records.refs import Ref
from registry.records.text import fold
from registry.records.versions import Manifest
from registry.transfer.pull.cache import Cache, write_whole


class _Answer(msgspec.Struct):
    name: str
    version: int
    digest: str
    registry: str = ""
    """A hash of its address."""


class Answers:
    def __init__(self, cache: Cache, address: str) -> None:
        self._cache = cache
        self._address = address
        self._registry = _hash(address)

    def remember(self, ref: Ref, manifest: Manifest) -> None:
        """A cache that cannot be written is an error only if it would go on giving an outdated answer."""
        files = self._manifest_path(manifest.digest)
        with suppress(OSError):
            if self._files(manifest.digest) is None:
                write_whole(files, msgspec.json.encode(manifest.files))
        answer = _Answer(manifest.name, manifest.version, manifest.digest, self._registry)
        for path in self._paths(ref, manifest):
            if (earlier := _read(path)) != answer:
                try:
                    write_whole(path, msgspec.json.encode(answer))
                except OSError:
                    if earlier and earlier.digest != answer.digest:
                        self._remove(path, f"{ref} now names {manifest.name}:{manifest.version}")

    def forget(self, ref: Ref, refusal: NotFound) -> None:
        """Drops the answers that the refusal disproves. A proxy's 404 has no such code, and disproves none."""
        if refusal.code not in ("no-such-model", "no-such-version", "no-such-alias"):
            return
        for path in self._cache.root.glob("answers/*.json"):
            if not (answer := _read(path)):
                continue
            same_model = answer.registry == self._registry and fold(answer.name) == fold(ref.name)
            same_version = answer.version == ref.number or (ref.digest and answer.digest.startswith(ref.digest))
            if (path == self._path(ref) and not ref.digest) or (
                same_model and (refusal.code == "no-such-model" or same_version)
            ):
                self._remove(path, f"{ref} is gone from the registry")

    def discard(self, ref: Ref, manifest: Manifest) -> None:
        """For a manifest that the registry's own chunks contradict."""
        for path in (*self._paths(ref, manifest), self._manifest_path(manifest.digest)):
            with suppress(OSError):
                path.unlink()

    def has_moved(self, ref: Ref, manifest: Manifest) -> bool:
        """Whether another pull has since had a different answer."""
        answer = _read(self._path(ref))
        return answer is not None and answer.digest != manifest.digest and not ref.digest

    def recall(self, ref: Ref) -> Manifest | None:
        answer = _read(self._path(ref))
        if not answer or not answer.digest.startswith(ref.digest or ""):
            return None
        files = self._files(answer.digest) or self._cache.recipes(answer.digest)
        return Manifest(answer.name, answer.version, answer.digest, files) if files else None

    def _files(self, digest: str) -> list[Recipe] | None:
        try:
            files = msgspec.json.decode(self._manifest_path(digest).read_bytes(), type=list[Recipe])
            check_recipes(files)
        except (OSError, msgspec.DecodeError, RegistryError):
            return None
        return files if version_digest(files) == digest else None

    def _remove(self, path: Path, news: str) -> None:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise RegistryError(
                f"{news}, but the older answer in {self._cache.root} cannot be replaced ({error.strerror}). "
                "Make that folder writable, or set ONNX_REGISTRY_CACHE to another.",
                "file-error",
            ) from error

    def _paths(self, ref: Ref, manifest: Manifest) -> set[Path]:
        exact = Ref(ref.name, number=manifest.version), Ref(ref.name, digest=manifest.digest)
        return {self._path(ref), *map(self._path, exact)}

    def _path(self, ref: Ref) -> Path:
        short = msgspec.structs.replace(ref, digest=ref.digest and ref.digest[:12])
        return self._cache.root / "answers" / f"{_hash(f'{self._address} {fold(str(short))}')}.json"

    def _manifest_path(self, digest: str) -> Path:
        return self._cache.root / "manifests" / f"{digest}.json"


def _read(path: Path) -> _Answer | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Answer)
    except (OSError, msgspec.DecodeError):
        return None


def _hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
