"""Commits pushes from another machine. The client is not trusted: every upload is read and analysed here."""

import time
from pathlib import Path

import msgspec
from sqlalchemy import Connection

from registry.index import chunks
from registry.protocol.requests import Commit, CommitLocal, PushFile
from registry.reader.analyse import analyse_stored
from registry.reader.disk import DiskFile
from registry.reader.fileset import gather_alone
from registry.records.errors import Damaged
from registry.records.graph import Graph
from registry.records.push import CommitResult, Pushed
from registry.records.recipes import Recipe, check_recipes
from registry.service.backend import backend_of
from registry.service.context import Context
from registry.service.push import commit_verified
from registry.service.read_chunks import mark_damaged, read_rows
from registry.transfer.push.push import pending_version, push_version

_RENEW_SECONDS = 30


def commit(context: Context, request: Commit) -> list[CommitResult]:
    if earlier := earlier_result(context, request.upload):
        return msgspec.json.decode(earlier, type=list[CommitResult])
    graphs = verify_upload(context, request.upload, [version.files for version in request.drafts], new=True)
    return commit_verified(context, CommitLocal(request.upload, request.drafts, graphs))


def earlier_result(context: Context, upload: str) -> bytes | None:
    """Return the stored result if this upload was already committed.

    Also writes the journal, since the first request may have failed between its commit and the journal.
    """
    with context.database.read() as connection:
        earlier = chunks.upload_result(connection, upload)
    if earlier:
        context.flush(makes_versions=True)
    return earlier


def verify_upload(
    context: Context, upload: str, versions: list[list[Recipe]], *, new: bool = False
) -> list[list[Graph]]:
    for files in versions:
        check_recipes(files, sha256_optional=new)
    with context.database.write() as connection:
        is_open = _touch_if_open(connection, upload)
        rows = chunks.require(connection, [ref for files in versions for file in files for ref in file.chunk_refs()])
        if is_open:
            chunks.lease(connection, upload, rows)
    renewed = time.monotonic()

    def fetch(hashes: list[str]) -> list[memoryview]:
        nonlocal renewed
        if time.monotonic() - renewed > _RENEW_SECONDS:  # or gc would mistake a long analysis for an abandoned upload
            renewed = time.monotonic()
            with context.database.write() as connection:
                _touch_if_open(connection, upload)
        return read_rows(context, [rows[chunk_hash] for chunk_hash in hashes], upload)

    try:
        return [analyse_stored(files, fetch, new=new) for files in versions]
    except Damaged:  # mark every damaged chunk, so that the client's next attempt repairs them all
        mark_damaged(context, rows)
        raise


def _touch_if_open(connection: Connection, upload: str) -> bool:
    """Returns False if a duplicate of this request has just committed the upload."""
    if chunks.upload_result(connection, upload):
        return False
    chunks.touch_upload(connection, upload)
    return True


def push_file(context: Context, request: PushFile) -> Pushed:
    fileset = gather_alone(request.path, DiskFile(Path(request.spooled)))
    return push_version(backend_of(context), pending_version(request.path, fileset, request.intent))
