"""Sends a model's versions, and records them with the numbers, dates and authors that they had in MLflow."""

from collections.abc import Callable
from contextlib import closing

import msgspec
from msgspec.structs import replace

from registry.protocol.requests import Backend, ImportHistory, Lease, Precheck
from registry.reader.fileset import FileSet
from registry.records.errors import Forbidden, RegistryError, Unauthorized, Unavailable
from registry.records.limits import MIB
from registry.records.log import Entry
from registry.records.push import BaseCandidate, PushOptions, base_candidates
from registry.records.recipes import Recipe, version_digest
from registry.store.chunker import PendingChunk, chunk_file
from registry.transfer.push.chunk_uploader import ChunkUploader
from registry.transfer.push.delta_bases import guess_bases

FATAL = (Unavailable, Unauthorized, Forbidden)
"""The errors that every other version would meet too."""
# Small versions share a commit. An import that is interrupted repeats at most one such group.
_GROUP_BYTES = 32 * MIB
_GROUP_ENTRIES = 50


class Recorder:
    def __init__(self, backend: Backend, name: str, on_result: Callable[[Entry, RegistryError | None], None]) -> None:
        self._backend = backend
        self._name = name
        self._on_result = on_result
        self._upload: str | None = None
        self._waiting: list[Entry] = []
        self._waiting_bytes = 0
        self._bases: list[BaseCandidate] | None = None

    def with_files(self, entry: Entry, files: FileSet) -> Entry:
        """Sends the files, and returns the entry with their recipes."""
        if self._bases is None:
            self._bases = self._backend.call(Precheck([PushOptions(name=self._name)]))[0].base_candidates
        bases, payloads = guess_bases(self._bases, files.large_tensors()), files.payload_ranges()
        recipes: list[Recipe] = []
        chunks: list[PendingChunk] = []

        def on_chunk(chunk: PendingChunk, _: object) -> None:
            chunks.append(chunk._replace(base=bases.get((path, chunk.chunk_ref.offset)) if chunk.width else None))

        for path, (role, source) in files.files.items():
            recipes.append(chunk_file(path, role, source, payloads[path], on_chunk))
        with closing(ChunkUploader(self._backend, lambda _: None, dry_run=False)) as uploader:
            uploader.upload = self._upload
            uploader.offer(chunks)
            self._upload = uploader.upload
            uploader.wait()
        self._bases = base_candidates(files.large_tensors(), recipes)
        return replace(entry, files=recipes, digest=version_digest(recipes))

    def add(self, entry: Entry) -> None:
        self._waiting.append(entry)
        # The JSON counts three times, so that a group fits in a request however small its files are.
        self._waiting_bytes += sum(file.size for file in entry.files) + 3 * len(msgspec.json.encode(entry))
        if self._waiting_bytes >= _GROUP_BYTES or len(self._waiting) >= _GROUP_ENTRIES:
            self.flush()

    def flush(self) -> None:
        entries, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if entries:
            self._record(entries)

    def _record(self, entries: list[Entry]) -> None:
        upload, self._upload = self._upload or self._backend.call(Lease([])).id, None
        try:
            self._backend.call(ImportHistory(upload, self._name, entries))
        except FATAL:
            raise
        except RegistryError as error:
            if len(entries) == 1:
                self._on_result(entries[0], error)
            else:  # one entry may have caused the error, so each is now tried alone
                for entry in entries:
                    self._record([entry])
        else:
            for entry in entries:
                self._on_result(entry, None)
