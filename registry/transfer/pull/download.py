"""The Downloader, through which a pull fetches every chunk and writes every stored file."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from registry.protocol.requests import Backend
from registry.reader.fetch import fetch_from
from registry.records.errors import Damaged, RegistryError
from registry.records.limits import CHUNK_MAX, HAVE_VERSIONS, MIB
from registry.records.push import Progress
from registry.records.recipes import Recipe
from registry.store.stream import stream
from registry.transfer.pull.local_chunks import LocalChunks
from registry.transfer.pull.local_files import local_path
from registry.transfer.pull.staging_dir import interrupted

_MIN_ENCODED_BYTES = MIB  # for less, importing the codec takes longer than sending the bytes that it saves


@dataclass
class Downloader:
    backend: Backend
    progress: Progress | None
    local_chunks: LocalChunks = field(default_factory=LocalChunks)
    offline_error: RegistryError | None = None
    """If set, the registry is not asked, and this is raised for a chunk that is not on this machine."""

    @property
    def offline(self) -> bool:
        return self.offline_error is not None

    def fetch(self, hashes: list[str], *, plain: bool = False) -> list[memoryview]:
        """Returns the checked chunks: from local files where possible, and otherwise from the registry."""
        chunks = {chunk_hash: data for chunk_hash in hashes if (data := self.local_chunks.read(chunk_hash))}
        if missing := [chunk_hash for chunk_hash in dict.fromkeys(hashes) if chunk_hash not in chunks]:
            if self.offline_error:
                raise self.offline_error
            have = self.local_chunks.digests[:HAVE_VERSIONS]
            chunks |= zip(
                missing, fetch_from(self.backend, missing, have, self.local_chunks.read, plain=plain), strict=True
            )
        return [chunks[chunk_hash] for chunk_hash in hashes]

    def write_files(self, recipes: Sequence[Recipe], staging: Path) -> None:
        """Writes the files into a staging folder, reusing what interrupted pulls left beside it."""
        for earlier in interrupted(staging):
            self.local_chunks.add(earlier, recipes)
        # Chunks are always checked. Whole files are too, unless their recipes came straight from a local registry.
        check_sha256 = self.offline or not self.backend.in_process
        spans = [list(recipe.spans()) for recipe in recipes]
        total, done = sum(recipe.size for recipe in recipes), 0
        # A request costs a server as much as handing on a chunk does.
        batch_bytes = CHUNK_MAX if self.backend.in_process else 3 * CHUNK_MAX
        fetch = partial(self.fetch, plain=total < _MIN_ENCODED_BYTES)
        with closing(stream([span for file_spans in spans for span in file_spans], fetch, batch_bytes)) as parts:
            for recipe, file_spans in zip(recipes, spans, strict=True):
                path, digest = local_path(staging, recipe.path), hashlib.sha256()
                path.parent.mkdir(parents=True, exist_ok=True)
                # "x": on a case-insensitive file system, two paths of a version may be the same file.
                with open(path, "xb") as file:
                    for _, data in islice(parts, len(file_spans)):
                        file.write(data)
                        if check_sha256:
                            digest.update(data)
                        done += len(data)
                        if self.progress:
                            self.progress(done, total)
                if check_sha256 and digest.hexdigest() != recipe.sha256:
                    raise Damaged(f"{recipe.path} arrived with the wrong SHA-256. Nothing was written.", "wrong-digest")
