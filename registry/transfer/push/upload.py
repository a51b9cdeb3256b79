"""Uploads versions: chunks their files, sends the chunks that the registry lacks, and commits."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from queue import SimpleQueue
from typing import NamedTuple

from msgspec.structs import replace

from registry.model.tensor_stats import TensorStats
from registry.protocol.requests import Backend, Commit, CommitLocal, Precheck, Show
from registry.reader.fileset import FileSet
from registry.records.errors import RegistryError, Unauthorized, Unavailable, as_registry_error, from_notice
from registry.records.graph import Graph
from registry.records.limits import BATCH_BYTES, CHUNK_MAX
from registry.records.push import CommitResult, NewVersion, PrecheckResult, Progress, Pushed, PushOptions, alias_refusal
from registry.records.recipes import Bytes, Recipe, contents_of
from registry.store.chunker import PendingChunk, chunk_file
from registry.transfer.push.chunk_uploader import ChunkUploader
from registry.transfer.push.delta_bases import guess_bases

# gc ended the upload, or a chunk that it relied on turned out to be damaged.
_RETRIED_CODES = ("upload-ended", "missing-chunks", "damaged")
_TRIES = 3


class PendingVersion(NamedTuple):
    label: str
    """The path that the user gave."""
    options: PushOptions
    files: FileSet


class _ChunkedVersion(NamedTuple):
    recipes: list[Recipe]
    stats: TensorStats | None


class _ReadyVersion(NamedTuple):
    """A version whose chunks have all been offered."""

    options: PushOptions
    precheck: PrecheckResult
    recipes: list[Recipe]
    graphs: list[Graph]
    """Empty for a server, which analyses the graphs itself."""


def upload_versions(
    backend: Backend, versions: Sequence[PendingVersion], *, dry_run: bool, progress: Progress | None
) -> list[Pushed | RegistryError]:
    """Returns each version's result or error. Raises only if the registry is unavailable or refuses the token."""
    if len(versions) > 1:
        results = _try_upload(backend, versions, dry_run, progress)
        if not isinstance(results, RegistryError):
            return results
        progress = None  # one version may have caused the error, so each is now tried alone
    return [_upload_with_retries(backend, version, dry_run, progress) for version in versions]


def _upload_with_retries(
    backend: Backend, version: PendingVersion, dry_run: bool, progress: Progress | None
) -> Pushed | RegistryError:
    for _ in range(_TRIES):
        results = _try_upload(backend, [version], dry_run, progress)
        if not isinstance(results, RegistryError):
            return results[0]
        if (error := results).code not in _RETRIED_CODES:
            break
    return error


def _try_upload(
    backend: Backend, versions: Sequence[PendingVersion], dry_run: bool, progress: Progress | None
) -> list[Pushed | RegistryError] | RegistryError:
    """One upload with one commit. Returns a single error if the upload failed as a whole."""
    advance = _byte_counter(progress, sum(version.files.size for version in versions))
    try:
        with closing(ChunkUploader(backend, advance, dry_run=dry_run)) as uploader:
            prepared = _send_chunks(backend, uploader, versions, analyse=backend.in_process or dry_run)
            ready = [version for version in prepared if isinstance(version, _ReadyVersion)]
            commits = iter(
                [_predict(backend, version) for version in ready] if dry_run else _commit(backend, uploader, ready)
            )
    except (Unavailable, Unauthorized):
        raise
    except (RegistryError, OSError) as error:
        return as_registry_error(error)
    return [
        _result(version.label, item.recipes, next(commits), uploader.sent) if isinstance(item, _ReadyVersion) else item
        for version, item in zip(versions, prepared, strict=True)
    ]


def _byte_counter(progress: Progress | None, total: int) -> Callable[[int], None]:
    done, lock = 0, threading.Lock()

    def advance(size: int) -> None:
        nonlocal done
        with lock:
            done += size
            if progress:
                progress(done, total)

    return advance


def _send_chunks(
    backend: Backend, uploader: ChunkUploader, versions: Sequence[PendingVersion], *, analyse: bool
) -> list[_ReadyVersion | RegistryError]:
    with closing(_Chunker(versions, analyse)) as chunker:  # it hashes while the registry answers
        if analyse:
            from registry.compat import native

            native.start()
        prechecks = backend.call(Precheck([version.options for version in versions]))
        refused = {index for index, precheck in enumerate(prechecks) if precheck.refusal}
        chunker.skip(refused)
        bases = [
            guess_bases(precheck.base_candidates, version.files.large_tensors())
            for version, precheck in zip(versions, prechecks, strict=True)
        ]
        waiting: list[PendingChunk] = []
        size = 0
        for index, path, chunk in chunker.chunks():
            if index not in refused:
                base = bases[index].get((path, chunk.chunk_ref.offset)) if chunk.width else None
                waiting.append(chunk._replace(base=base))
                size += chunk.chunk_ref.size
            # Each offer is a transaction, so take all the chunks that are ready.
            if size > BATCH_BYTES - CHUNK_MAX and (not chunker.has_more_ready() or len(waiting) >= 1000):
                uploader.offer(waiting)
                waiting, size = [], 0
        chunked = chunker.results()
    if waiting:
        uploader.offer(waiting)
    prepared = list(map(_finish, versions, prechecks, chunked))  # while the last chunks are being written
    uploader.wait()
    return prepared


class _Skipped(RegistryError):
    """Stops the chunking of a version that will not be sent."""


class _Chunker:
    """Reads each file once, on a thread of its own: for its chunks and, with `analyse`, its SHA-256 and statistics.

    A server computes those two itself.
    """

    def __init__(self, versions: Sequence[PendingVersion], analyse: bool) -> None:
        self._versions = versions
        self._analyse = analyse
        self._skipped: set[int] = set()
        self._queue: SimpleQueue[tuple[int, str, PendingChunk] | None] = SimpleQueue()
        self._thread = ThreadPoolExecutor(1)
        self._results = self._thread.submit(self._chunk_all)

    def chunks(self) -> Iterator[tuple[int, str, PendingChunk]]:
        """Yields each chunk as soon as it is hashed, with its version's index and its file's path."""
        return iter(self._queue.get, None)

    def has_more_ready(self) -> bool:
        return not self._queue.empty()

    def skip(self, indices: set[int]) -> None:
        self._skipped = indices

    def results(self) -> list[_ChunkedVersion | RegistryError]:
        return self._results.result()

    def close(self) -> None:
        self.skip(set(range(len(self._versions))))
        self._thread.shutdown()

    def _chunk_all(self) -> list[_ChunkedVersion | RegistryError]:
        try:
            return [self._chunk(index, version.files) for index, version in enumerate(self._versions)]
        finally:
            self._queue.put(None)

    def _chunk(self, index: int, files: FileSet) -> _ChunkedVersion | RegistryError:
        stats = TensorStats(tensor for model in files.models for tensor in model.tensors) if self._analyse else None

        def on_chunk(chunk: PendingChunk, data: Bytes | None) -> None:
            if index in self._skipped:
                raise _Skipped("The version is not being sent.")
            self._queue.put((index, path, chunk))
            if stats and data is not None:
                stats.observe(path, chunk.chunk_ref.offset, data, chunk.chunk_ref.hash)

        try:
            payloads, recipes = files.payload_ranges(), []
            for path, (role, source) in files.files.items():
                recipes.append(chunk_file(path, role, source, payloads[path], on_chunk, self._analyse))
        except (RegistryError, OSError) as error:
            return as_registry_error(error)
        return _ChunkedVersion(recipes, stats)


def _finish(
    version: PendingVersion, precheck: PrecheckResult, chunked: _ChunkedVersion | RegistryError
) -> _ReadyVersion | RegistryError:
    if precheck.refusal:
        return from_notice(precheck.refusal.code, precheck.refusal.message)
    if isinstance(chunked, RegistryError):
        return chunked
    try:
        graphs = _analyse(version.files, chunked.stats) if chunked.stats else []
        version.files.check_unchanged()
    except (RegistryError, OSError) as error:
        return as_registry_error(error)
    return _ReadyVersion(version.options, precheck, chunked.recipes, graphs)


def _analyse(files: FileSet, stats: TensorStats) -> list[Graph]:
    from registry.reader.analyse import analyse_graph

    return [analyse_graph(model, stats) for model in files.models]


def _predict(backend: Backend, version: _ReadyVersion) -> CommitResult:
    """Returns the result that a commit would have, for a dry run."""
    from registry.diff.summary import summarise

    new, precheck = contents_of(version.recipes, version.graphs), version.precheck
    if refusal := precheck.refusal_of(new.digest):
        return CommitResult(refusal=refusal)
    pushed = Pushed.predicted(precheck, new.digest, new.files, new.graphs, version.options.aliases)
    if refusal := alias_refusal(pushed.aliases, pushed.name, pushed.version):
        return CommitResult(refusal=refusal)
    if pushed.created and precheck.latest:
        old = backend.call(Show(f"{precheck.name}:{precheck.latest}", tensors=True))
        old_digests = {tensor.digest for graph in old.graphs for tensor in graph.tensors or ()}
        pushed.previous = precheck.latest
        pushed.changes, pushed.summary = summarise(old, new, old_digests)
    return CommitResult(pushed)


def _commit(backend: Backend, uploader: ChunkUploader, versions: list[_ReadyVersion]) -> list[CommitResult]:
    if not versions:
        return []
    assert uploader.upload
    new_versions = [NewVersion(version.options, version.recipes) for version in versions]
    if backend.in_process:
        return backend.call(CommitLocal(uploader.upload, new_versions, [version.graphs for version in versions]))
    return backend.call(Commit(uploader.upload, new_versions))


def _result(label: str, recipes: list[Recipe], commit: CommitResult, sent: set[str]) -> Pushed | RegistryError:
    """Takes the version's chunks out of `sent`, so that each counts as new for the first version that has it."""
    if commit.refusal:
        return from_notice(commit.refusal.code, commit.refusal.message)
    assert commit.pushed
    new = {chunk.hash: chunk.size for recipe in recipes for chunk in recipe.chunk_refs() if chunk.hash in sent}
    sent.difference_update(new)
    return replace(commit.pushed, path=label, new_bytes=sum(new.values()))
