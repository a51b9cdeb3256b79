"""Frees space. Safe beside pushes and pulls on any number of servers, because the database decides what goes."""

from datetime import timedelta

from sqlalchemy import select

from registry.index import space
from registry.index.chunks import in_groups
from registry.index.schema import chunks, versions
from registry.records.errors import BadInput
from registry.records.log import now
from registry.records.requests import Collect, MeasureUsage
from registry.records.upkeep import Collected, Usage, check_expected
from registry.service.site import Site
from registry.store import journal, layout

# How long an upload may be silent before it counts as abandoned. One that is under way renews itself far sooner.
IDLE = timedelta(hours=24)
IDLE_WHEN_HURRIED = timedelta(minutes=5)


def collect(site: Site, request: Collect) -> Collected:
    if request.older_than < 0:
        raise BadInput("--older-than cannot be negative.")
    site.check_current()
    due = versions.c.deleted_at <= space.ago(request.older_than)
    idle_since = now() - (IDLE if request.older_than else IDLE_WHEN_HURRIED)
    with site.database.read() as connection:
        purged = space.named(connection, due)
        ids = list(connection.scalars(select(versions.c.id).where(due)))
        waiting = space.amount(connection, ~due)
    check_expected(purged, request.expect)
    if not request.dry_run:
        purged = []
        for group in in_groups(ids):  # a transaction each, so that pushes get their turn
            with site.change() as change:
                purged += (going := space.named(change.connection, due, versions.c.id.in_(group)))
                for one in going:
                    change.record("purge", model=one.name, version=one.version)

    # Listed first: a key that is there now, and that after the claim has neither a row nor a living upload, can never
    # come to be named. One that is written later is not in the list.
    stored = dict(site.objects.list(layout.CHUNKS))
    with site.change() as change:
        uploads = space.open_uploads(change.connection)
        alive = {upload for upload, touched in uploads.items() if touched > idle_since}
        unneeded = space.unneeded_chunks(change.connection, idle_since, due if request.dry_run else None)
        claimed = {chunk.key for chunk in unneeded}
        kept = set(change.connection.scalars(select(chunks.c.key))) - claimed
        garbage = [
            key
            for key in stored.keys() - kept
            if (parsed := layout.parse_chunk_key(key)) and (key in claimed or parsed.upload not in alive)
        ]
        freed = sum(stored[key] for key in garbage)
        if not request.dry_run:
            space.forget(change.connection, idle_since, unneeded)
            if garbage or unneeded:  # in the journal, so that a backup which still has these rows is noticed
                change.record("gc", freed_bytes=freed)
    # No lease tells whether these writers live, and the files are small, so hurry does not shorten the wait.
    unfinished = journal.unfinished(site.objects, now() - IDLE)
    garbage += unfinished
    freed += sum(unfinished.values())
    if not request.dry_run:
        site.objects.delete(garbage)
    return Collected(purged, len(uploads) - len(alive), len(garbage), freed, request.dry_run, *waiting)


def usage(site: Site, request: MeasureUsage) -> Usage:
    with site.database.read() as connection:
        return space.usage(connection, by_model=request.models)
