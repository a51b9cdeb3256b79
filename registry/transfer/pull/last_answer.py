"""Saves the version that each reference last resolved to (its "answer"), for --offline and --allow-stale.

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
from registry.records.yanks import Yanked
from registry.transfer.pull.cache import Cache, write_atomically


class _Answer(msgspec.Struct):
    name: str
    version: int
    digest: str
    registry: str = ""
    """A hash of the registry's address."""
    yanked: str | None = None
    """That of the answer for the version's number counts, since every pull of the version renews it."""


class Answers:
    def __init__(self, cache: Cache, address: str) -> None:
        self._cache = cache
        self._address = address
        self._registry = _hash(address)

    def remember(self, ref: Ref, manifest: Manifest) -> None:
        """Saves the answer. An unwritable cache is an error only if it would keep an outdated answer."""
        manifest_path = self._manifest_path(manifest.digest)
        with suppress(OSError):
            if self._read_recipes(manifest.digest) is None:
                write_atomically(manifest_path, msgspec.json.encode(manifest.files))
        answer = _Answer(manifest.name, manifest.version, manifest.digest, self._registry, manifest.yanked)
        for path in self._answer_paths(ref, manifest):
            if (earlier := _read_answer(path)) != answer:
                try:
                    write_atomically(path, msgspec.json.encode(answer))
                except OSError:
                    if earlier and earlier.digest != answer.digest:
                        self._remove(path, f"{ref} now names {manifest.name}:{manifest.version}")

    def remember_yank(self, yank: Yanked) -> None:
        """Notes a yank or an undo that was made from this machine. The registry has it, so this must not fail."""
        path = self._answer_path(Ref(yank.name, yank.version))
        if answer := _read_answer(path):
            with suppress(OSError):
                write_atomically(path, msgspec.json.encode(msgspec.structs.replace(answer, yanked=yank.yanked)))

    def forget(self, ref: Ref, refusal: NotFound) -> None:
        """Drops the answers that the registry's refusal shows to be wrong. A proxy's 404 drops none."""
        if refusal.code not in ("no-such-model", "no-such-version", "no-such-alias", "all-yanked"):
            return
        for path in self._cache.root.glob("answers/*.json"):
            if not (answer := _read_answer(path)):
                continue
            same_model = answer.registry == self._registry and fold(answer.name) == fold(ref.name)
            same_version = answer.version == ref.number or (ref.digest and answer.digest.startswith(ref.digest))
            if (path == self._answer_path(ref) and not ref.digest) or (
                same_model and (refusal.code == "no-such-model" or same_version)
            ):
                self._remove(path, f"{ref} is gone from the registry")

    def discard(self, ref: Ref, manifest: Manifest) -> None:
        """Drops a manifest that does not match the registry's own chunks, and its answers."""
        for path in (*self._answer_paths(ref, manifest), self._manifest_path(manifest.digest)):
            with suppress(OSError):
                path.unlink()

    def has_moved(self, ref: Ref, manifest: Manifest) -> bool:
        """True if another pull has since resolved the reference to a different version."""
        answer = _read_answer(self._answer_path(ref))
        return answer is not None and answer.digest != manifest.digest and not ref.digest

    def recall(self, ref: Ref) -> Manifest | None:
        answer = _read_answer(self._answer_path(ref))
        if not answer or not answer.digest.startswith(ref.digest or ""):
            return None
        files = self._read_recipes(answer.digest) or self._cache.recipes(answer.digest)
        by_number = _read_answer(self._answer_path(Ref(answer.name, answer.version))) or answer
        return Manifest(answer.name, answer.version, answer.digest, files, by_number.yanked) if files else None

    def _read_recipes(self, digest: str) -> list[Recipe] | None:
        try:
            files = msgspec.json.decode(self._manifest_path(digest).read_bytes(), type=list[Recipe])
            check_recipes(files)
        except (OSError, msgspec.DecodeError, RegistryError):
            return None
        return files if version_digest(files) == digest else None

    def _remove(self, path: Path, reason: str) -> None:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise RegistryError(
                f"{reason}, but the older answer in {self._cache.root} cannot be replaced ({error.strerror}). "
                "Make that folder writable, or set ONNX_REGISTRY_CACHE to another.",
                "file-error",
            ) from error

    def _answer_paths(self, ref: Ref, manifest: Manifest) -> set[Path]:
        exact = Ref(ref.name, number=manifest.version), Ref(ref.name, digest=manifest.digest)
        return {self._answer_path(ref), *map(self._answer_path, exact)}

    def _answer_path(self, ref: Ref) -> Path:
        short = msgspec.structs.replace(ref, digest=ref.digest and ref.digest[:12])
        return self._cache.root / "answers" / f"{_hash(f'{self._address} {fold(str(short))}')}.json"

    def _manifest_path(self, digest: str) -> Path:
        return self._cache.root / "manifests" / f"{digest}.json"


def _read_answer(path: Path) -> _Answer | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Answer)
    except (OSError, msgspec.DecodeError):
        return None


def _hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
