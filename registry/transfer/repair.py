"""Repairs damaged versions from good copies of their files, without making a new version."""

from collections.abc import Sequence
from pathlib import Path

from registry.protocol.requests import Backend, Commit, Lease, Reindex, Resolve, SendChunks, Verify
from registry.records.concurrency import batches
from registry.records.errors import NotFound
from registry.records.limits import BATCH_BYTES
from registry.records.maintenance import Verified, VersionRef
from registry.records.recipes import Chunk
from registry.transfer.pull.local_chunks import LocalChunks

_LIKELY_WIDTH = 4  # bytes per element; a wrong guess only compresses worse


def repair_from(backend: Backend, paths: Sequence[Path]) -> Verified:
    """Each path is a folder with a version's files, or any such file. The files beside a file are used too."""
    if absent := [path for path in paths if not path.exists()]:
        raise NotFound(f"{absent[0]} does not exist.", "no-such-file")
    report, repaired = backend.call(Verify(full=True)), 0
    # A damaged base hides damage in its deltas, which shows only after the base is repaired.
    for _ in range(2):
        if not (repaired_now := _repair_versions(backend, report.damaged, paths)):
            break
        if report.unindexed:
            backend.call(Reindex(outdated=True))
        report, repaired = backend.call(Verify(full=True)), repaired + repaired_now
    report.repaired = repaired
    return report


def _repair_versions(backend: Backend, damaged: list[VersionRef], paths: Sequence[Path]) -> int:
    repaired = 0
    for version in damaged:
        local_chunks, recipes = LocalChunks(), backend.call(Resolve(str(version), trash=True)).files
        for path in paths:
            local_chunks.add(path if path.is_dir() else path.parent, recipes)
            for recipe in recipes:
                if path.is_file() and path.stat().st_size == recipe.size:
                    local_chunks.add_file(path, recipe)
        widths = {
            chunk.hash: 0 if chunk in recipe.filler else _LIKELY_WIDTH
            for recipe in recipes
            for chunk in recipe.chunk_refs()
        }
        upload = None
        for group in batches(widths, lambda _: 1, BATCH_BYTES):
            upload = backend.call(Lease(group, upload.id if upload else None))
            for chunk_hash in upload.missing:
                if data := local_chunks.read(chunk_hash):
                    backend.call(SendChunks(upload.id, [Chunk(chunk_hash, widths[chunk_hash], data)]))
                    repaired += 1
        if upload:
            backend.call(Commit(upload.id, []))
    return repaired
