"""Heals damaged versions from good copies of their files, without making a version."""

from collections.abc import Sequence
from pathlib import Path

from registry.protocol.requests import Backend, Commit, Lease, Reindex, Resolve, SendChunks, Verify
from registry.records.concurrency import batches
from registry.records.errors import NotFound
from registry.records.limits import BATCH_BYTES
from registry.records.maintenance import Verified, VersionRef
from registry.records.recipes import Chunk
from registry.transfer.pull.local_chunks import LocalChunks

_LIKELY_WIDTH = 4  # a wrong guess only compresses worse


def repair_from(backend: Backend, paths: Sequence[Path]) -> Verified:
    """A path is any file of a version, with the others beside it or not, or a folder that holds them."""
    if absent := [path for path in paths if not path.exists()]:
        raise NotFound(f"{absent[0]} does not exist.", "no-such-file")
    report, repaired = backend.call(Verify(full=True)), 0
    # A damaged base hides the damage of its differences, so those are seen only after it is healed.
    for _ in range(2):
        if not (healed := _heal(backend, report.damaged, paths)):
            break
        if report.unindexed:
            backend.call(Reindex(outdated=True))
        report, repaired = backend.call(Verify(full=True)), repaired + healed
    report.repaired = repaired
    return report


def _heal(backend: Backend, damaged: list[VersionRef], paths: Sequence[Path]) -> int:
    repaired = 0
    for version in damaged:
        local_chunks, recipes = LocalChunks(), backend.call(Resolve(str(version), trash=True)).files
        for path in paths:
            local_chunks.add(path if path.is_dir() else path.parent, recipes)
            for recipe in recipes:
                if path.is_file() and path.stat().st_size == recipe.size:
                    local_chunks.add_file(path, recipe)
        widths = {
            piece.hash: _LIKELY_WIDTH * (piece not in recipe.filler)
            for recipe in recipes
            for piece in recipe.chunk_refs()
        }
        upload = None
        for group in batches(widths, lambda _: 1, BATCH_BYTES):
            upload = backend.call(Lease(group, upload.id if upload else None))
            for one in upload.missing:
                if data := local_chunks.read(one):
                    backend.call(SendChunks(upload.id, [Chunk(one, widths[one], data)]))
                    repaired += 1
        if upload:
            backend.call(Commit(upload.id, []))
    return repaired
