"""Brings a database and its store into agreement again, after either was lost, damaged or restored from a backup."""

import os
from collections import defaultdict
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice

from sqlalchemy import delete, insert, select

from registry.index import apply_entry, chunks, gc, log, schema, tokens
from registry.index.database import in_groups
from registry.protocol.requests import Recover, Reindex
from registry.records.concurrency import WORKERS, ahead
from registry.records.errors import Conflict, Damaged, NotFound
from registry.records.graph import INDEXER, Notice
from registry.records.log import now
from registry.records.maintenance import Recovered
from registry.records.recipes import is_digest
from registry.service.context import Context
from registry.service.gc import IDLE, remove_unneeded_rows, scan_chunks
from registry.service.journal_gaps import Losses, fill_gaps
from registry.service.read_chunks import decode_stored
from registry.service.reindex import reindex
from registry.store import codec, journal, layout

_ENTRIES_AT_ONCE = 500
_NEVER = datetime.max.replace(tzinfo=UTC)


def recover(context: Context, request: Recover) -> Recovered:
    """Safe to interrupt and repeat. Until the last entry is in, the two disagree and changes are refused."""
    identity = _identity(context, request.salvage)
    with context.database.read() as connection:
        journaled = log.journaled(connection)
    gaps, stored = journal.gaps(context.objects, journaled), journal.head(context.objects)
    with context.database.read() as connection:  # last, since beside a writer it would only seem to be behind
        known = log.head(connection)
    if not request.salvage and (beyond := next((gap for gap in gaps if gap.last > known), None)):
        raise Damaged(
            f"The journal in {context.objects.address} lacks {beyond}. Restore that from a backup of the store, or run "
            "`registry recover --salvage`, which brings back all the rest and lists what is lost."
        )
    report = Recovered(0, 0, [])
    if gaps or stored > known:
        _find_chunks(context)
        report.rewritten = fill_gaps(context, gaps, known)
        _replay(context, known, report)
        remove_unneeded_rows(
            context, scan_chunks(context, now() - IDLE)
        )  # of what was freed since: they count as damaged
    with context.database.write() as connection:
        if not connection.scalar(select(schema.registry.c.identity)):
            connection.execute(insert(schema.registry), {"id": 1, "identity": identity})
    indexed = reindex(context, Reindex(outdated=True))
    report.versions, report.failed = indexed.reindexed, indexed.failed
    with context.database.read() as connection:
        unusable = [chunk.id for chunk in chunks.every(connection) if not chunk.usable]
        for version in gc.users_of(connection, unusable, schema.versions.c.indexer >= INDEXER):
            message = f"{version}: the store has lost some of its chunks. Heal it with `registry verify --repair FILE`"
            report.failed.append(Notice("damaged", f"{message}, or with `registry copy --restore` from a backup."))
        report.tokens = [token for token in tokens.listed(connection) if (token.expires_at or _NEVER) > now()]
    return report


def _identity(context: Context, salvage: bool) -> str:
    """The store's, which a salvage into an empty database makes anew if it is lost."""
    with context.database.read() as connection:
        identity = connection.scalar(select(schema.registry.c.identity))
    marker, may_replace = None, salvage and not identity
    with suppress(Damaged) if may_replace else nullcontext():
        marker = journal.read_marker(context.objects)
    if not marker:
        if not may_replace:
            raise NotFound(
                f"There is no store at {context.objects.address} to recover from: it lacks {layout.MARKER}. "
                "If only that is lost, run `registry recover --salvage` with an empty database.",
                "no-such-store",
            )
        journal.write_marker(context.objects, new := os.urandom(16).hex())
        return new
    if identity not in (None, marker.identity):
        raise Conflict(
            f"The database at {context.database.address} is another registry's. Use an empty one.", "wrong-store"
        )
    return marker.identity


def _replay(context: Context, after: int, report: Recovered) -> None:
    entries, losses = journal.entries(context.objects, after), Losses()
    while batch := list(islice(entries, _ENTRIES_AT_ONCE)):
        context.heartbeat()
        with context.database.write() as connection:
            known = log.head(connection)  # another recover may be running
            for entry in (entry for entry in batch if entry.seq > known):
                losses.note(connection, entry)
                apply_entry.apply(connection, entry)
                report.entries += 1
    with context.database.read() as connection:
        report.lost = losses.notices(connection)


def _find_chunks(context: Context) -> None:
    """Makes the rows say what the store has: since the backup, chunks were added, repaired and freed."""
    copies = defaultdict(list)
    for key, _ in context.objects.list(layout.CHUNKS):
        if (parsed := layout.parse_chunk_key(key)) and not key.endswith(layout.PARTIAL):
            copies[parsed.hash].append(key)
    with context.database.write() as connection:
        connection.execute(delete(schema.uploads))  # their objects may be gone
        for chunk in chunks.every(connection):
            if copies.get(chunk.hash) != [chunk.key]:
                chunks.mark(connection, chunk, damaged=True)
        wanted = chunks.missing(connection, list(copies))
    for differences in (False, True):  # bases first
        for group in in_groups(wanted):
            candidates = [(one, key) for one in group for key in copies[one]]
            read = ahead(partial(_checked, context, differences), candidates, max(WORKERS, context.objects.parallel))
            sound = {written.hash: written for written in read if written}
            with context.database.write() as connection:
                chunks.adopt(connection, list(sound.values()))
        with context.database.read() as connection:
            wanted = chunks.missing(connection, wanted)
    for one in wanted:
        for key in copies[one]:
            _keep_stranded(context, one, key)


def _keep_stranded(context: Context, chunk_hash: str, key: str) -> None:
    """A difference whose base is lost gets its row unchecked, or gc would take what a repair of the base can heal."""
    stored = context.objects.get(key) or b""
    base_hash, size = codec.base_of(stored) or "", codec.size_of(stored)
    if not (is_digest(base_hash) and size):
        return
    with context.database.write() as connection:
        found = chunks.find(connection, [chunk_hash, base_hash])
        if chunk_hash in found and found[chunk_hash].key == key:
            return
        if base_hash not in found:
            chunks.add_lost(connection, {base_hash: size})
        elif not found[base_hash].damaged:
            return
        chunks.adopt(connection, [chunks.Written(chunk_hash, key, size, len(stored), base_hash)])


def _checked(context: Context, difference: bool, candidate: tuple[str, str]) -> chunks.Written | None:
    chunk_hash, key = candidate
    context.heartbeat()
    with suppress(Damaged):
        stored = context.objects.get(key) or b""
        if not (base_hash := codec.base_of(stored)):
            return (
                None
                if difference
                else chunks.Written(chunk_hash, key, len(codec.decode(stored, chunk_hash)), len(stored))
            )
        if difference:
            with context.database.read() as connection:
                base = chunks.find(connection, [base_hash]).get(base_hash)
            if base and not base.base:
                size = len(codec.decode(stored, chunk_hash, decode_stored(context, base)))
                return chunks.Written(chunk_hash, key, size, len(stored), base_hash)
    return None
