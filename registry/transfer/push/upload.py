"""One upload: cuts parcels, sends what is missing, and commits."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from queue import SimpleQueue

from msgspec.structs import replace

from registry.diff.summary import summarise
from registry.model.tensor_stats import TensorStats
from registry.protocol.requests import Backend, Commit, CommitLocal, Precheck, Show
from registry.reader.analyse import analyse_graph
from registry.reader.fileset import FileSet
from registry.records.errors import RegistryError, Unauthorized, Unavailable, as_registry_error, from_notice
from registry.records.graph import Graph
from registry.records.limits import BATCH_BYTES, CHUNK_MAX
from registry.records.push import CommitResult, NewVersion, PrecheckResult, Progress, Pushed, PushOptions
from registry.records.recipes import Bytes, Recipe, contents_of
from registry.store.chunker import PendingChunk, chunk_file
from registry.transfer.push.chunk_uploader import ChunkUploader
from registry.transfer.push.delta_bases import Guesses, guess_bases

# gc ended the upload, or a chunk that it relied on turned out damaged.
_PASSING = ("upload-ended", "missing-chunks", "damaged")


@dataclass
class PendingVersion:
    """One version on its way."""

    label: str
    intent: PushOptions
    found: FileSet
    recipes: list[Recipe] = field(default_factory=list)
    meter: TensorStats | None = None
    graphs: list[Graph] = field(default_factory=list)
    bases: Guesses = field(default_factory=dict)
    error: RegistryError | None = None
    pushed: Pushed | None = None


class _Abandoned(Exception):
    """Stops the cutting of a parcel that will not be sent."""


def send(backend: Backend, parcels: list[PendingVersion], *, dry_run: bool, progress: Progress | None) -> None:
    """Sets `pushed` or `error` on each parcel."""
    for tries_left in (2, 1, 0):
        try:
            _ship(backend, parcels, dry_run, progress)
            return
        except (Unavailable, Unauthorized):
            raise
        except (RegistryError, OSError) as raised:
            error, parcels = as_registry_error(raised), [parcel for parcel in parcels if not parcel.error]
        if len(parcels) > 1:  # the fault may be one's alone
            for parcel in parcels:
                send(backend, [parcel], dry_run=dry_run, progress=None)
            return
        if not tries_left or error.code not in _PASSING:
            break
    for parcel in parcels:
        parcel.error = error


def _ship(backend: Backend, parcels: list[PendingVersion], dry_run: bool, progress: Progress | None) -> None:
    total, done, counting = sum(parcel.found.size for parcel in parcels), 0, threading.Lock()

    def advance(size: int) -> None:
        nonlocal done
        with counting:
            done += size
            if progress:
                progress(done, total)

    sender = ChunkUploader(backend, advance, dry_run=dry_run)
    try:
        admissions = _upload(backend, sender, parcels, measure=backend.in_process or dry_run)
        ready = [(parcel, admission) for parcel, admission in zip(parcels, admissions, strict=True) if not parcel.error]
        if dry_run:
            outcomes = [_predict(backend, parcel, admission) for parcel, admission in ready]
        else:
            outcomes = _commit(backend, sender, [parcel for parcel, _ in ready])
        for (parcel, _), outcome in zip(ready, outcomes, strict=True):
            _settle(parcel, outcome, sender.sent)
    finally:
        sender.close()


def _upload(
    backend: Backend, sender: ChunkUploader, parcels: list[PendingVersion], *, measure: bool
) -> list[PrecheckResult]:
    cuts: SimpleQueue[tuple[PendingVersion, str, PendingChunk] | None] = SimpleQueue()
    stop = threading.Event()

    def cut_all() -> None:
        try:
            for parcel in parcels:
                _cut(parcel, cuts.put, stop, measure)
        finally:
            cuts.put(None)

    with ThreadPoolExecutor(1) as thread:
        try:
            cutting = thread.submit(cut_all)
            admissions = backend.call(Precheck([parcel.intent for parcel in parcels]))
            for parcel, admission in zip(parcels, admissions, strict=True):
                if admission.refusal:
                    parcel.error = from_notice(admission.refusal.code, admission.refusal.message)
                elif admission.parent or admission.latest:
                    like = admission.parent or f"{admission.name}:{admission.latest}"
                    parcel.bases = guess_bases(backend, like, parcel.found.placed())
            waiting: list[PendingChunk] = []
            size = 0
            while item := cuts.get():
                parcel, path, cut = item
                if not parcel.error:
                    waiting.append(cut._replace(base=parcel.bases.get((path, cut.piece.offset))) if cut.width else cut)
                    size += cut.piece.size
                # Each offer is a transaction, so take all that is ready.
                if size > BATCH_BYTES - CHUNK_MAX and (cuts.empty() or len(waiting) >= 1000):
                    sender.offer(waiting)
                    waiting, size = [], 0
            cutting.result()
        finally:
            stop.set()
    if waiting and not all(parcel.error for parcel in parcels):
        sender.offer(waiting)
    for parcel in parcels:  # while the last chunks are being written
        _finish(parcel)
    sender.wait()
    return admissions


def _cut(
    parcel: PendingVersion,
    emit: Callable[[tuple[PendingVersion, str, PendingChunk]], None],
    stop: threading.Event,
    measure: bool,
) -> None:
    """One pass gives the SHA-256, the chunks and, for a registry in this process, the statistics."""
    found = parcel.found
    parcel.meter = TensorStats(tensor for model in found.models for tensor in model.tensors) if measure else None

    def note(cut: PendingChunk, data: Bytes | None) -> None:
        if stop.is_set() or parcel.error:
            raise _Abandoned
        emit((parcel, path, cut))
        if parcel.meter and data is not None:
            parcel.meter.observe(path, cut.piece.offset, data, cut.piece.hash)

    try:
        regions, parcel.recipes = found.regions(), []
        for path, (role, source) in found.files.items():
            parcel.recipes.append(chunk_file(path, role, source, regions[path], note))
    except _Abandoned:
        pass
    except (RegistryError, OSError) as error:
        parcel.error = as_registry_error(error)


def _finish(parcel: PendingVersion) -> None:
    if parcel.error:
        return
    try:
        if parcel.meter:
            parcel.graphs = [analyse_graph(model, parcel.meter) for model in parcel.found.models]
        parcel.found.check_unchanged()
    except (RegistryError, OSError) as error:
        parcel.error = as_registry_error(error)


def _predict(backend: Backend, parcel: PendingVersion, admission: PrecheckResult) -> CommitResult:
    new = contents_of(parcel.recipes, parcel.graphs)
    pushed = Pushed.predicted(admission, new.digest, new.files, new.graphs, parcel.intent.aliases)
    if pushed.created and admission.latest:
        old = backend.call(Show(f"{admission.name}:{admission.latest}", tensors=True))
        known = {tensor.digest for graph in old.graphs for tensor in graph.tensors or ()}
        pushed.previous = admission.latest
        pushed.changes, pushed.summary = summarise(old, new, known)
    return CommitResult(pushed)


def _commit(backend: Backend, sender: ChunkUploader, parcels: list[PendingVersion]) -> list[CommitResult]:
    if not parcels:
        return []
    assert sender.upload
    drafts = [NewVersion(parcel.intent, parcel.recipes) for parcel in parcels]
    if not backend.in_process:
        return backend.call(Commit(sender.upload, drafts))
    return backend.call(CommitLocal(sender.upload, drafts, [parcel.graphs for parcel in parcels]))


def _settle(parcel: PendingVersion, outcome: CommitResult, sent: set[str]) -> None:
    """Each chunk that was sent is charged to the first version that has it."""
    if outcome.refusal:
        parcel.error = from_notice(outcome.refusal.code, outcome.refusal.message)
    elif outcome.pushed:
        new = {piece.hash: piece.size for recipe in parcel.recipes for piece in recipe.pieces() if piece.hash in sent}
        sent.difference_update(new)
        parcel.pushed = replace(outcome.pushed, path=parcel.label, new_bytes=sum(new.values()))
