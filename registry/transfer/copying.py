"""Copies models between registries by replaying their history, so that it can be repeated as a backup."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from registry.records.errors import Conflict, Forbidden, NotFound, RegistryError, Unauthorized, Unavailable
from registry.records.facts import Notice
from registry.records.limits import BATCH_CHUNKS, MIB
from registry.records.log import COPIED_ACTIONS, Entry, refuse_renumbering
from registry.records.paging import all_entries
from registry.records.pushes import Progress
from registry.records.recipes import Recipe, check_recipes
from registry.records.requests import (
    AddTarget,
    Backend,
    FetchChunks,
    GetTarget,
    Import,
    ListTargets,
    Resolve,
    Show,
    WhoAmI,
)
from registry.records.text import fold
from registry.records.upkeep import Copied
from registry.store.assembly import batches
from registry.store.cutting import Cut
from registry.store.files import Chunks, stored_files
from registry.transfer.bases import guess_bases, placed_in
from registry.transfer.sending import Sender

_GROUP_BYTES = 64 * MIB


def copy(
    source: Backend, destination: Backend, patterns: Sequence[str], *, dry_run: bool, progress: Progress | None
) -> Copied:
    destination.call(WhoAmI()).require("admin")
    theirs, ours, report = _histories(source), _histories(destination), Copied()
    for pattern in patterns:
        if not any(fnmatchcase(name, fold(pattern)) for name in theirs):
            raise NotFound(f"{source.address} has no model named {pattern}.", "no-such-model")
    names = [name for name in theirs if any(fnmatchcase(name, fold(pattern)) for pattern in patterns or ["*"])]
    foreseen = set[str]() if dry_run else None
    for done, name in enumerate(names, 1):
        try:
            _copy_model(source, destination, theirs[name], ours[name], report, foreseen)
        except (Unavailable, Unauthorized, Forbidden):
            raise
        except RegistryError as error:
            report.failed.append(Notice(error.code, f"{theirs[name][0].model}: {error}"))
        if progress:
            progress(done, len(names))
    if not patterns and not dry_run:
        _copy_targets(source, destination)
    return report


def _copy_targets(source: Backend, destination: Backend) -> None:
    """One that the destination has already is its own, and stays."""
    known = {target.name for target in destination.call(ListTargets()).targets}
    for target in source.call(ListTargets()).targets:
        if not target.shipped and target.name not in known:
            destination.call(AddTarget(source.call(GetTarget(target.name))))


def _histories(backend: Backend) -> dict[str, list[Entry]]:
    """Each model's, oldest first; models in the order of their first push, so that parents come before children."""
    found = defaultdict(list)
    for entry in reversed(all_entries(backend)):
        if entry.model:
            found[fold(entry.model)].append(entry)
    return found


def _copy_model(
    source: Backend,
    destination: Backend,
    theirs: list[Entry],
    ours: list[Entry],
    report: Copied,
    foreseen: set[str] | None,
) -> None:
    """`foreseen` makes it a dry run, and has the chunks that the destination would have got by now."""
    name, known = theirs[0].model or "", {entry.identity() for entry in ours}
    refuse_renumbering(name, theirs, ours)
    # A purge is not copied: each registry's own gc empties its trash.
    fresh = [entry for entry in theirs if entry.action in COPIED_ACTIONS and entry.identity() not in known]
    present = {entry.version for entry in ours if entry.created}
    needed = {entry.version for entry in fresh if entry.action == "restore" or entry.alias}
    for number in needed & present:
        if not _files(destination, f"{name}:{number}") and _files(source, f"{name}:{number}", trash=False):
            raise Conflict(
                f"version {number} is in use at the source, and gc has freed it here. Copy to a new registry.", "purged"
            )

    def with_files() -> Iterator[Entry]:
        for entry in fresh:
            if entry.created and entry.version not in present:
                entry = replace(entry, files=_files(source, f"{name}:{entry.version}"))
            yield entry

    previous = max(filter(None, present), default=None)
    for group in batches(with_files(), lambda entry: sum(file.size for file in entry.files), _GROUP_BYTES):
        sender = Sender(destination, lambda _: None, dry_run=foreseen is not None)
        try:
            sender.offer([])
            for entry in (entry for entry in group if entry.files):
                cuts = _cuts(source, entry, entry.parent or (f"{name}:{previous}" if previous else None))
                for start in range(0, len(cuts), BATCH_CHUNKS):
                    sender.offer(cuts[start : start + BATCH_CHUNKS])
                sender.wait()  # they may be the next version's bases
                sizes = {cut.piece.hash: cut.piece.size for cut in cuts if cut.piece.hash in sender.sent}
                sender.sent -= sizes.keys()
                if foreseen is not None:
                    sizes = {one: size for one, size in sizes.items() if one not in foreseen}
                    foreseen.update(sizes)
                report.sent_bytes, previous = report.sent_bytes + sum(sizes.values()), entry.version
        finally:
            sender.close()
        report.entries += destination.call(Import(sender.upload, name, group)) if sender.upload else len(group)
        report.versions += sum(bool(entry.files) for entry in group)
    report.models += bool(fresh)


def _files(backend: Backend, ref: str, *, trash: bool = True) -> list[Recipe]:
    """Empty if it was freed. The log cannot tell: a history that was copied afterwards has no purge in it."""
    try:
        files = backend.call(Resolve(ref, trash=trash)).files
    except NotFound as error:
        if error.code not in ("no-such-model", "no-such-version"):
            raise
        return []
    check_recipes(files)
    return files


def _cuts(source: Backend, entry: Entry, like: str | None) -> list[Cut]:
    tensors = placed_in(source.call(Show(f"{entry.model}:{entry.version}", tensors=True, trash=True)).graphs)
    guesses = guess_bases(source, like, tensors) if like else {}
    widths = {(one.path, one.offset): one.size // max(1, math.prod(one.kind[1])) or 1 for one in tensors}
    files, cuts = stored_files(entry.files, Chunks(lambda hashes: source.call(FetchChunks(hashes)))), []
    for recipe in entry.files:
        width = 1
        for piece, ranges in recipe.ranges().items():
            width = min(8, widths.get((recipe.path, piece.offset), width))
            if piece in recipe.filler:
                cuts.append(Cut(piece, 0, files[recipe.path], ranges))
            else:
                cuts.append(Cut(piece, width, files[recipe.path], ranges, guesses.get((recipe.path, piece.offset))))
    return cuts
