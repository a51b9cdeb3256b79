"""`gc` and `usage`. Gc is safe during pushes and pulls on any server, because the database decides what is removed."""

from datetime import datetime, timedelta

from sqlalchemy import select

from registry.index import gc
from registry.index.database import in_groups
from registry.index.schema import versions
from registry.index.search.values import Clause
from registry.index.versions import LIVE
from registry.protocol.requests import Gc, MeasureUsage
from registry.records.errors import BadInput
from registry.records.log import now
from registry.records.maintenance import GcResult, Usage, VersionRef, check_expected
from registry.service.context import Context
from registry.store import journal, layout

# How long an upload may be idle before it counts as abandoned. An active upload renews itself much sooner.
IDLE = timedelta(hours=24)
SHORT_IDLE = timedelta(minutes=5)
_ROWS_PER_TRANSACTION = 100  # versions or architectures; small, so that pushes are not blocked for long


def run_gc(context: Context, request: Gc) -> GcResult:
    if request.older_than < 0:
        raise BadInput("--older-than cannot be negative.")
    context.check_current()
    with context.freeing_space(dry_run=request.dry_run):
        return _collect(context, request)


def _collect(context: Context, request: Gc) -> GcResult:
    due = versions.c.deleted_at <= gc.ago(request.older_than)
    idle_since = now() - (IDLE if request.older_than else SHORT_IDLE)
    with context.database.read() as connection:
        purged = gc.version_refs(connection, due)
        ids = list(connection.scalars(select(versions.c.id).where(due)))
        waiting = gc.count_and_size(connection, ~due)
    check_expected(purged, request.expect)
    if not request.dry_run:
        purged = _purge(context, ids, due)

    # The order matters: list the objects, end the idle uploads, then scan the rows. A listed object whose upload has
    # ended and that has no row can never be referenced again. An object that is written later is not in the list.
    stored = dict(context.objects.list(layout.CHUNKS))
    with context.database.read() if request.dry_run else context.database.write() as connection:
        uploads = gc.open_uploads(connection)
        if not request.dry_run:
            gc.end_idle_uploads(connection, idle_since)
    active_uploads = {upload for upload, touched in uploads.items() if touched > idle_since}
    uses = scan_chunks(context, idle_since, due if request.dry_run else None)
    removed_keys = (
        {chunk.key for chunk in _unneeded_chunks(uses)} if request.dry_run else remove_unneeded_rows(context, uses)
    )
    kept_keys = {chunk.key for chunk in uses} - removed_keys
    garbage = {
        key: stored[key]
        for key in stored.keys() - kept_keys
        if (parsed := layout.parse_chunk_key(key)) and (key in removed_keys or parsed.upload not in active_uploads)
    }
    retained = sum(garbage.values()) if garbage and context.objects.keeps_deleted() else 0
    if not request.dry_run and (garbage or removed_keys):
        # Logged, so that a restored database that still has these rows is detected as outdated.
        with context.transaction(frees_space=True) as transaction:
            transaction.record("gc", freed_bytes=sum(garbage.values()) - retained)
    # No lease shows whether a journal writer is still running, and the files are small, so always wait the full time.
    garbage |= journal.unfinished(context.objects, now() - IDLE)
    if not request.dry_run:
        context.objects.delete(list(garbage))
    freed = sum(garbage.values()) - retained
    report = GcResult(purged, len(uploads) - len(active_uploads), len(garbage), freed, request.dry_run, *waiting)
    report.retained_bytes = retained
    report.base_bytes, report.base_users = _kept_bases(context, uses, due)
    return report


def _purge(context: Context, ids: list[int], due: Clause) -> list[VersionRef]:
    purged = []
    for group in in_groups(ids, _ROWS_PER_TRANSACTION):
        context.heartbeat()
        with context.transaction(frees_space=True) as transaction:
            batch = gc.version_refs(transaction.connection, due, versions.c.id.in_(group))
            purged += batch
            for version in batch:
                transaction.record("purge", model=version.name, version=version.version)
    return purged


def scan_chunks(context: Context, idle_since: datetime, purging: Clause | None = None) -> list[gc.ChunkUse]:
    """List each chunk and whether it is in use. Takes no write lock, and pages: in SQLite long reads block writers."""
    uses: list[gc.ChunkUse] = []
    while True:
        context.heartbeat()
        with context.database.read() as connection:
            page = gc.chunk_uses(connection, uses[-1].id if uses else 0, idle_since, purging)
        if not page:
            return uses
        uses += page


def _unneeded_chunks(uses: list[gc.ChunkUse]) -> list[gc.ChunkUse]:
    bases = {chunk.base_id for chunk in uses if chunk.held}
    return [chunk for chunk in uses if not chunk.held and chunk.id not in bases]


def remove_unneeded_rows(context: Context, uses: list[gc.ChunkUse]) -> set[str]:
    """Return the keys of the removed chunks. Each is checked again under the lock, as a push may have reused it."""
    unneeded, keys = _unneeded_chunks(uses), set[str]()
    deltas = [chunk.id for chunk in unneeded if chunk.base_id]
    plain = [chunk.id for chunk in unneeded if not chunk.base_id]
    for group in (*in_groups(deltas), *in_groups(plain)):
        context.heartbeat()
        with context.database.write() as connection:
            keys.update(gc.remove_unused_chunks(connection, group))
    with context.database.read() as connection:
        architectures = gc.unused_architectures(connection)
    for group in in_groups(architectures, _ROWS_PER_TRANSACTION):
        with context.database.write() as connection:
            gc.remove_unused_architectures(connection, group)
    return keys


def _kept_bases(context: Context, uses: list[gc.ChunkUse], due: Clause) -> tuple[int, list[VersionRef]]:
    """Return the size of the chunks that are kept only as delta bases, and the versions whose deltas need them."""
    unused_sizes = {chunk.id: chunk.stored_size for chunk in uses if not chunk.held}
    deltas = {chunk.id: chunk.base_id for chunk in uses if chunk.held and chunk.base_id in unused_sizes}
    with context.database.read() as connection:
        users = gc.users_of(connection, deltas, LIVE | ~due)
    return sum(unused_sizes[base] for base in set(deltas.values())), users


def usage(context: Context, request: MeasureUsage) -> Usage:
    with context.database.read() as connection:
        return gc.usage(connection, by_model=request.models)
