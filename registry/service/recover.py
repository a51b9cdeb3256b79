"""Brings a database and its store back in sync after either was lost, damaged or restored from a backup."""

import os
from collections import defaultdict
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice

from sqlalchemy import delete, insert, select

from registry.index import apply_entry, chunks, gc, log, schema, tokens, webhooks
from registry.index.database import in_groups
from registry.protocol.requests import Recover, Reindex
from registry.records.concurrency import WORKERS, parallel_map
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
from registry.store import codec, journal, layout, webhook_positions

_ENTRIES_AT_ONCE = 500
_NEVER = datetime.max.replace(tzinfo=UTC)


def recover(context: Context, request: Recover) -> Recovered:
    """Safe to interrupt and repeat. Until the last entry is replayed, the two disagree and changes are refused."""
    identity = _store_identity(context, request.salvage)
    with context.database.read() as connection:
        journaled = log.journaled(connection)
    gaps, journal_head = journal.gaps(context.objects, journaled), journal.head(context.objects)
    with context.database.read() as connection:  # read last, or a concurrent write would make it seem behind
        log_head = log.head(connection)
    if not request.salvage and (lost_gap := next((gap for gap in gaps if gap.last > log_head), None)):
        raise Damaged(
            f"The journal in {context.objects.address} lacks {lost_gap}. Restore that from a backup of the store, "
            "or run `registry recover --salvage`, which brings back all the rest and lists what is lost."
        )
    report, positions = Recovered(0, 0, []), _webhook_positions(context)
    if gaps or journal_head > log_head:
        _sync_chunk_rows(context)
        report.rewritten = fill_gaps(context, gaps, log_head)
        _replay(context, log_head, positions, report)
        # The rows of chunks that gc freed after the backup would otherwise count as damaged.
        remove_unneeded_rows(context, scan_chunks(context, now() - IDLE))
    with context.database.write() as connection:
        if not connection.scalar(select(schema.registry.c.identity)):
            connection.execute(insert(schema.registry), {"id": 1, "identity": identity})
        webhooks.advance(connection, positions)
        hooks = webhooks.every(connection)
    for removed in positions.keys() - {hook.id for hook in hooks}:
        webhook_positions.remove(context.objects, removed)
    if report.lost and hooks:
        names = ", ".join(hook.name for hook in hooks)
        report.lost.append(
            Notice("unsure-webhooks", f"Check these webhooks, which a lost change may have removed: {names}.")
        )
    context.update_marker()
    indexed = reindex(context, Reindex(outdated=True))
    report.versions, report.failed = indexed.reindexed, indexed.failed
    with context.database.read() as connection:
        unusable = [chunk.id for chunk in chunks.every(connection) if not chunk.usable]
        for version in gc.users_of(connection, unusable, schema.versions.c.indexer >= INDEXER):
            message = f"{version}: the store has lost some of its chunks. Heal it with `registry verify --repair FILE`"
            report.failed.append(Notice("damaged", f"{message}, or with `registry copy --restore` from a backup."))
        report.tokens = [token for token in tokens.list_tokens(connection) if (token.expires_at or _NEVER) > now()]
    return report


def _store_identity(context: Context, salvage: bool) -> str:
    """Return the store's identity. If it is lost, a salvage into an empty database creates a new one."""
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
        actions = (item.action for item in journal.scan(context.objects) if not isinstance(item, journal.Gap))
        journal.write_marker(context.objects, new := os.urandom(16).hex(), layout.format_for(actions))
        return new
    if identity not in (None, marker.identity):
        raise Conflict(
            f"The database at {context.database.address} is another registry's. Use an empty one.", "wrong-store"
        )
    return marker.identity


def _webhook_positions(context: Context) -> dict[int, int]:
    """How far each webhook had got, by the store's account."""
    positions = webhook_positions.read_all(context.objects)
    with context.database.read() as connection:
        log_head = log.head(connection)
    last = max(log_head, journal.head(context.objects))
    for webhook_id, position in positions.items():
        if position > last:  # the journal is from an older backup, and new entries will reuse these numbers
            positions[webhook_id] = last
            webhook_positions.save(context.objects, webhook_id, last)
    return positions


def _replay(context: Context, after: int, positions: dict[int, int], report: Recovered) -> None:
    entries, losses = journal.entries(context.objects, after), Losses()
    while batch := list(islice(entries, _ENTRIES_AT_ONCE)):
        context.heartbeat()
        with context.database.write() as connection:
            log_head = log.head(connection)  # another recover may be running
            for entry in (entry for entry in batch if entry.seq > log_head):
                losses.note(connection, entry)
                apply_entry.apply(connection, entry)
                report.entries += 1
            webhooks.advance(connection, positions)  # at once, since a running server sends as soon as the replay ends
    with context.database.read() as connection:
        report.lost = losses.notices(connection)


def _sync_chunk_rows(context: Context) -> None:
    """Update the chunk rows to match the store: chunks were added, repaired and freed after the backup."""
    copies = defaultdict(list)
    for key, _ in context.objects.list(layout.CHUNKS):
        if (parsed := layout.parse_chunk_key(key)) and not key.endswith(layout.PARTIAL):
            copies[parsed.hash].append(key)
    with context.database.write() as connection:
        connection.execute(delete(schema.uploads))  # their objects may be gone
        for chunk in chunks.every(connection):
            if copies.get(chunk.hash) != [chunk.key]:
                chunks.mark(connection, chunk, damaged=True)
        missing = chunks.missing(connection, list(copies))
    for deltas in (False, True):  # bases first
        for group in in_groups(missing):
            candidates = [(chunk_hash, key) for chunk_hash in group for key in copies[chunk_hash]]
            read = parallel_map(
                partial(_verify_object, context, deltas), candidates, max(WORKERS, context.objects.parallel)
            )
            intact = {written.hash: written for written in read if written}
            with context.database.write() as connection:
                chunks.adopt(connection, list(intact.values()))
        with context.database.read() as connection:
            missing = chunks.missing(connection, missing)
    for chunk_hash in missing:
        for key in copies[chunk_hash]:
            _keep_delta_without_base(context, chunk_hash, key)


def _keep_delta_without_base(context: Context, chunk_hash: str, key: str) -> None:
    """Add an unverified row for a delta whose base is lost, so that gc keeps it until the base is repaired."""
    stored = context.objects.get(key) or b""
    base_hash, size = codec.base_of(stored) or "", codec.size_of(stored)
    if not (is_digest(base_hash) and size):
        return
    with context.database.write() as connection:
        rows = chunks.find(connection, [chunk_hash, base_hash])
        if chunk_hash in rows and rows[chunk_hash].key == key:
            return
        if base_hash not in rows:
            chunks.add_lost(connection, {base_hash: size})
        elif not rows[base_hash].damaged:
            return
        chunks.adopt(connection, [chunks.WrittenChunk(chunk_hash, key, size, len(stored), base_hash)])


def _verify_object(context: Context, deltas: bool, candidate: tuple[str, str]) -> chunks.WrittenChunk | None:
    """Decode a stored object. Returns None if it is damaged, or is not of the kind that `deltas` selects."""
    chunk_hash, key = candidate
    context.heartbeat()
    with suppress(Damaged):
        stored = context.objects.get(key) or b""
        if not (base_hash := codec.base_of(stored)):
            if deltas:
                return None
            return chunks.WrittenChunk(chunk_hash, key, len(codec.decode(stored, chunk_hash)), len(stored))
        if deltas:
            with context.database.read() as connection:
                base = chunks.find(connection, [base_hash]).get(base_hash)
            if base and not base.base:
                size = len(codec.decode(stored, chunk_hash, decode_stored(context, base)))
                return chunks.WrittenChunk(chunk_hash, key, size, len(stored), base_hash)
    return None
