"""Copies models between registries by replaying their history, so that a copy can be repeated as a backup."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial

import msgspec
from msgspec.structs import replace

from registry.protocol.pagination import all_entries, all_hits
from registry.protocol.requests import (
    AddTarget,
    Backend,
    FindMissing,
    GetTarget,
    ImportHistory,
    Lease,
    ListTargets,
    ListTrash,
    Resolve,
    Restore,
    Search,
    Show,
    WhoAmI,
)
from registry.reader.fetch import fetch_from
from registry.records.concurrency import batches
from registry.records.errors import (
    BadInput,
    Conflict,
    Damaged,
    Forbidden,
    NotFound,
    RegistryError,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from registry.records.graph import LargeTensor, Notice
from registry.records.limits import BATCH_CHUNKS, CHUNK_MAX, MIB, PAYLOAD_MIN
from registry.records.log import COPIED_ACTIONS, Entry, now, refuse_renumbering
from registry.records.maintenance import Copied
from registry.records.push import BaseCandidate, Progress, base_candidates
from registry.records.recipes import Recipe, check_recipes
from registry.records.text import fold
from registry.store.chunker import PendingChunk
from registry.store.stream import fetch_chunks
from registry.transfer.push.chunk_uploader import ChunkUploader
from registry.transfer.push.delta_bases import guess_bases

_GROUP_BYTES = 64 * MIB
_ALIAS_ACTIONS = ("alias", "rollback")
_GONE_CODES = ("no-such-model", "no-such-version")


def copy(
    source: Backend,
    destination: Backend,
    patterns: Sequence[str],
    *,
    restore: bool,
    dry_run: bool,
    progress: Progress | None,
) -> Copied:
    if destination.address == source.address:
        raise BadInput("The source and the destination are the same registry.")
    destination.call(WhoAmI()).require("admin")
    source_log = all_entries(source)[::-1]
    source_histories = _by_model(source_log)
    destination_histories = _by_model(all_entries(destination)[::-1])
    losses = [entry for entry in source_log if entry.lost]
    for pattern in patterns:
        if not any(fnmatchcase(name, fold(pattern)) for name in source_histories):
            raise NotFound(f"{source.address} has no model named {pattern}.", "no-such-model")
    names = [
        name for name in source_histories if any(fnmatchcase(name, fold(pattern)) for pattern in patterns or ["*"])
    ]
    live = {(fold(hit.name), hit.version) for hit in all_hits(destination, Search(all_versions=True))}
    copier = _Copier(source, destination, live, restore, dry_run)
    for done, name in enumerate(names, 1):
        try:
            copier.copy_model(source_histories[name], destination_histories[name])
            copier.skip_numbers(source_histories[name], losses)
        except (Unavailable, Unauthorized, Forbidden):
            raise
        except RegistryError as error:
            copier.report.failed.append(Notice(error.code, f"{source_histories[name][0].model}: {error}"))
        if progress:
            progress(done, len(names))
    if restore:
        trash = all_hits(source, ListTrash())
        copier.report.in_source_trash = sorted(
            hit.ref for hit in trash if fold(hit.name) in names and (fold(hit.name), hit.version) not in live
        )
    if not patterns and not dry_run:
        _copy_targets(source, destination)
    return copier.report


def _copy_targets(source: Backend, destination: Backend) -> None:
    """Copies the custom targets. A target that the destination already has is not overwritten."""
    known = {target.name for target in destination.call(ListTargets()).targets}
    for target in source.call(ListTargets()).targets:
        if not target.shipped and target.name not in known:
            destination.call(AddTarget(source.call(GetTarget(target.name))))


def _by_model(log: list[Entry]) -> dict[str, list[Entry]]:
    """Groups the log by model, oldest first. Models are in order of first push, so parents come before children."""
    histories = defaultdict(list)
    for entry in log:
        if entry.model:
            histories[fold(entry.model)].append(entry)
    return histories


def _live_numbers(history: Iterable[Entry]) -> set[int | None]:
    live = set()
    for entry in history:
        if entry.created or entry.action == "restore":
            live.add(entry.version)
        elif entry.action in ("delete", "purge"):
            live.discard(entry.version)
    return live


def _new_entries(source_history: list[Entry], destination_history: list[Entry]) -> list[Entry]:
    """Returns the entries to replay. A purge is not copied, since each registry's own gc empties its trash."""
    known = {entry.identity() for entry in destination_history}
    # After a salvage, a lost move of an alias, or a lost yank or undo, must not be replayed over a later one.
    last_known = {_subject(entry): entry.seq for entry in source_history if entry.identity() in known}
    return [
        entry
        for entry in source_history
        if entry.action in COPIED_ACTIONS
        and entry.identity() not in known
        and not (_subject(entry) and entry.seq < last_known.get(_subject(entry), 0))
    ]


def _subject(entry: Entry) -> str | int | None:
    """The alias that the entry moves, or the number of the version whose yank it changes."""
    if entry.action in ("yank", "unyank"):
        return entry.version
    return entry.alias if entry.action in _ALIAS_ACTIONS else None


@dataclass
class _Copier:
    source: Backend
    destination: Backend
    live: set[tuple[str, int]]
    """The destination's live versions, by folded name and number."""
    restore: bool
    dry_run: bool
    report: Copied = field(default_factory=Copied)
    _counted: set[str] = field(default_factory=set)
    """In a dry run, the hashes of the chunks that would have been sent so far."""
    _previous: int | None = None
    """The version of the current model that the next one is most likely a fine-tune of."""

    def copy_model(self, source_history: list[Entry], destination_history: list[Entry]) -> None:
        name = source_history[0].model or ""
        refuse_renumbering(name, source_history, destination_history)
        new = _new_entries(source_history, destination_history)
        pushes = {entry.version: entry for entry in destination_history if entry.created}
        self._previous = max(filter(None, pushes), default=None)
        shared = sorted(filter(None, _live_numbers(source_history) & pushes.keys()))
        absent = {number for number in shared if (fold(name), number) not in self.live}
        deleted = sorted(absent - _live_numbers([*destination_history, *new]))
        if deleted and not self.restore:
            self._report_deleted(name, deleted, new)
            absent, deleted = absent.difference(deleted), []
        to_repair = [
            number for number in shared if (number in absent or self.restore) and self._needs_files(name, number)
        ]
        repairs = [
            Entry(seq=0, at=now(), actor="", action="repair", model=name, version=number, digest=pushes[number].digest)
            for number in to_repair
        ]
        purged = {entry.version for entry in source_history if entry.action == "purge"} - _live_numbers(source_history)
        failed = set(to_repair) - self._import(name, repairs, set(to_repair), purged)
        for number in sorted({*deleted, *to_repair} - failed):
            if number in deleted and not self.dry_run:
                self.destination.call(Restore(f"{name}:{number}"))
            self.report.restored.append(f"{name}:{number}")
        self._import(name, new, {entry.version for entry in new if entry.created} - pushes.keys(), purged)
        if new or deleted or to_repair:
            self.report.models += 1

    def skip_numbers(self, history: list[Entry], losses: list[Entry]) -> None:
        """Makes the destination skip the version numbers that the source skips: a lost push may have used them."""
        last = 0
        for entry in sorted([*history, *losses], key=lambda entry: entry.seq):
            last = max(last + entry.lost, entry.version or 0)
        if last > max((entry.version or 0 for entry in history if entry.created), default=last) and not self.dry_run:
            name = history[0].model or ""
            skip = Entry(seq=0, at=now(), actor="", action="repair", model=name, version=last)
            self.destination.call(ImportHistory(self.destination.call(Lease([])).id, name, [skip]))

    def _report_deleted(self, name: str, numbers: list[int], new: list[Entry]) -> None:
        refs = ", ".join(f"{name}:{number}" for number in numbers)
        message = f"The destination has deleted {refs}, which the source still has. Add --restore to bring that back."
        for entry in new:
            if entry.alias and entry.version in numbers:  # replaying this would drop the alias
                code = "in-trash" if _files(self.destination, f"{name}:{entry.version}") else "purged"
                raise Conflict(f"nothing was copied, as {entry.alias} names version {entry.version}. {message}", code)
        self.report.failed.append(Notice("deleted", message))

    def _needs_files(self, name: str, number: int) -> bool:
        """True if the destination does not have the version's files, or knows some of their chunks to be damaged."""
        files = _files(self.destination, f"{name}:{number}")
        groups = batches(
            (chunk_ref.hash for file in files for chunk_ref in file.chunk_refs()), lambda _: 1, BATCH_CHUNKS
        )
        return not files or any(self.destination.call(FindMissing(group)) for group in groups)

    def _import(self, name: str, entries: list[Entry], to_copy: Set[int | None], purged: Set[int | None]) -> set[int]:
        """Replays entries, with the files of the versions in `to_copy`. Returns those whose files were copied."""

        def with_files() -> Iterator[Entry]:
            for entry in entries:
                if entry.version in to_copy and (entry.created or entry.action == "repair"):
                    with self._report_if_unreadable(entry, purged):
                        entry = replace(entry, files=self.source.call(Resolve(_ref(entry), trash=True)).files)
                yield entry

        copied = set()
        for group in batches(with_files(), _batch_cost, _GROUP_BYTES):
            for last_try in (False, True):
                upload, group = self._send(group, purged)
                try:
                    self.report.entries += (
                        self.destination.call(ImportHistory(upload, name, group)) if upload else len(group)
                    )
                    break
                except Damaged:  # chunks that the destination had turned out damaged, and now count as missing
                    if last_try:
                        raise
            copied |= {entry.version for entry in group if entry.files and entry.version}
        self.report.versions += len(copied)
        return copied

    def _send(self, group: list[Entry], purged: Set[int | None]) -> tuple[str | None, list[Entry]]:
        """Sends the group's chunks. Returns the upload's id, and the entries without any unreadable files."""
        upload = None if self.dry_run else self.destination.call(Lease([])).id
        sent = []
        for entry in group:
            ready = replace(entry, files=[])
            if entry.files:
                with self._report_if_unreadable(entry, purged):
                    self._send_version(entry, upload)
                    ready = entry
            if ready.files or ready.action != "repair":
                sent.append(ready)
        return upload, sent

    def _send_version(self, entry: Entry, upload: str | None) -> None:
        check_recipes(entry.files)
        base_ref = entry.parent or (f"{entry.model}:{self._previous}" if self._previous else None)
        chunks = _pending_chunks(self.source, entry, base_ref)
        read = partial(_fetch, self.source)
        with closing(ChunkUploader(self.destination, lambda _: None, dry_run=self.dry_run, read=read)) as uploader:
            uploader.upload = upload
            for start in range(0, len(chunks), BATCH_CHUNKS):
                uploader.offer(chunks[start : start + BATCH_CHUNKS])
            uploader.wait()  # these chunks may be the next version's bases
        sizes = {
            pending.chunk_ref.hash: pending.chunk_ref.size
            for pending in chunks
            if pending.chunk_ref.hash in uploader.sent
        }
        self.report.sent_bytes += sum(size for chunk, size in sizes.items() if chunk not in self._counted)
        if self.dry_run:
            self._counted.update(sizes)
        self._previous = entry.version

    @contextmanager
    def _report_if_unreadable(self, entry: Entry, purged: Set[int | None]) -> Iterator[None]:
        """A version that cannot be read keeps its number at the destination, and gets its files from a later copy."""
        try:
            yield
        except NotFound as error:
            if error.code not in (*_GONE_CODES, "no-such-chunk"):
                raise
            if entry.version in purged:
                return
            if entry.version in _live_numbers(all_entries(self.source, _ref(entry))[::-1]):
                message = f"{_ref(entry)} was not copied: the source has its history, but never got its files."
                self.report.failed.append(Notice("no-files", message))
            else:
                self.report.skipped.append(_ref(entry))
        except (Damaged, TooLarge) as error:
            message = f"{_ref(entry)} was not copied, and an alias that names it is not set there. {error}"
            self.report.failed.append(Notice(error.code, message))


def _ref(entry: Entry) -> str:
    return f"{entry.model}:{entry.version}"


def _batch_cost(entry: Entry) -> int:
    """The entry's JSON counts three times, so that a group fits in a request however small its files are."""
    return sum(file.size for file in entry.files) + 3 * len(msgspec.json.encode(entry))


def _files(backend: Backend, ref: str) -> list[Recipe]:
    """Returns no files if the version was purged. The log may not show that, since purges are not copied."""
    try:
        return backend.call(Resolve(ref, trash=True)).files
    except NotFound as error:
        if error.code not in _GONE_CODES:
            raise
        return []


def _large_tensors(source: Backend, ref: str) -> list[LargeTensor]:
    return [
        LargeTensor(tensor.name, (tensor.dtype, tuple(tensor.shape)), tensor.file, tensor.offset, tensor.bytes)
        for graph in source.call(Show(ref, tensors=True, trash=True)).graphs
        for tensor in graph.tensors or ()
        if tensor.offset is not None and tensor.bytes >= PAYLOAD_MIN
    ]


def _base_candidates(source: Backend, ref: str) -> list[BaseCandidate]:
    """Asks the source, since the destination may not have recorded that version yet."""
    try:
        return base_candidates(_large_tensors(source, ref), source.call(Resolve(ref)).files)
    except (NotFound, Damaged):
        return []


def _pending_chunks(source: Backend, entry: Entry, base_ref: str | None) -> list[PendingChunk]:
    tensors = _large_tensors(source, _ref(entry))
    guesses = guess_bases(_base_candidates(source, base_ref), tensors) if base_ref and tensors else {}
    widths = {(tensor.path, tensor.offset): tensor.size // max(1, math.prod(tensor.kind[1])) or 1 for tensor in tensors}
    chunks = []
    for recipe in entry.files:
        width, filler = 1, set(recipe.filler)
        for chunk_ref in recipe.ranges():
            width = min(8, widths.get(place := (recipe.path, chunk_ref.offset), width))
            is_filler = chunk_ref in filler
            chunks.append(
                PendingChunk(chunk_ref, 0) if is_filler else PendingChunk(chunk_ref, width, base=guesses.get(place))
            )
    return chunks


def _fetch(source: Backend, chunks: list[PendingChunk]) -> Iterator[memoryview]:
    for refs in batches((chunk.chunk_ref for chunk in chunks), lambda ref: ref.size, 2 * CHUNK_MAX):
        yield from fetch_chunks(refs, partial(fetch_from, source))
