"""Rebuilds a database that was lost, or brings an old backup up to date, from the store alone."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import islice

from sqlalchemy import delete, insert, select

from registry.index import changes, chunks, log, schema, space
from registry.records.errors import Conflict, Damaged, NotFound
from registry.records.log import now
from registry.records.recipes import is_digest
from registry.records.requests import Recover, Reindex
from registry.records.upkeep import Recovered
from registry.service.collecting import IDLE
from registry.service.fetching import decode_stored
from registry.service.reindexing import reindex
from registry.service.site import Site
from registry.store import codec, journal, layout
from registry.store.assembly import WORKERS, ahead

_ENTRIES_AT_ONCE = 500


def recover(site: Site, _: Recover) -> Recovered:
    """Safe to interrupt and repeat. Until the last entry is in, the database stays behind and refuses changes."""
    marker = journal.read_marker(site.objects)
    if not marker:
        raise NotFound(f"There is no store at {site.objects.address} to recover from.", "no-such-store")
    with site.database.read() as connection:
        identity, known = connection.scalar(select(schema.registry.c.identity)), log.head(connection)
    if identity not in (None, marker.identity):
        raise Conflict(
            f"The database at {site.database.address} is another registry's. Use an empty one.", "wrong-store"
        )
    replayed, stored = 0, journal.head(site.objects, known)
    with site.database.read() as connection:  # beside a writer, it may only have seemed to be behind
        known = log.head(connection)
    if stored > known:
        _find_chunks(site)
        entries = journal.entries(site.objects, known)
        while batch := list(islice(entries, _ENTRIES_AT_ONCE)):
            site.pulse()
            with site.database.write() as connection:
                known = log.head(connection)  # another recover may be running
                for entry in (entry for entry in batch if entry.seq > known):
                    changes.apply(connection, entry)
                    replayed += 1
        with site.database.write() as connection:  # the rows of what was freed since, which would count as damaged
            idle_since = now() - IDLE
            space.forget(connection, idle_since, space.unneeded_chunks(connection, idle_since, None))
    with site.database.write() as connection:
        if not connection.scalar(select(schema.registry.c.identity)):
            connection.execute(insert(schema.registry), {"id": 1, "identity": marker.identity})
    indexed = reindex(site, Reindex(outdated=True))
    return Recovered(replayed, indexed.reindexed, indexed.failed)


def _find_chunks(site: Site) -> None:
    """Makes the rows say what the store has: since the backup, chunks were added, repaired and freed."""
    copies = defaultdict(list)
    for key, _ in site.objects.list(layout.CHUNKS):
        if (parsed := layout.parse_chunk_key(key)) and not key.endswith(layout.PARTIAL):
            copies[parsed.hash].append(key)
    with site.database.write() as connection:
        connection.execute(delete(schema.uploads))  # their objects may be gone
        for chunk in chunks.every(connection):
            if copies.get(chunk.hash) != [chunk.key]:
                chunks.mark(connection, chunk, damaged=True)
        wanted = chunks.missing(connection, list(copies))
    for differences in (False, True):  # bases first
        for group in chunks.in_groups(wanted):
            candidates = [(one, key) for one in group for key in copies[one]]
            read = ahead(partial(_checked, site, differences), candidates, max(WORKERS, site.objects.parallel))
            sound = {written.hash: written for written in read if written}
            with site.database.write() as connection:
                chunks.adopt(connection, list(sound.values()))
        with site.database.read() as connection:
            wanted = chunks.missing(connection, wanted)
    for one in wanted:
        for key in copies[one]:
            _keep_stranded(site, one, key)


def _keep_stranded(site: Site, chunk_hash: str, key: str) -> None:
    """A difference whose base is lost gets its row unchecked, or gc would take what a repair of the base can heal."""
    stored = site.objects.get(key) or b""
    base_hash, size = codec.base_of(stored) or "", codec.size_of(stored)
    if not (is_digest(base_hash) and size):
        return
    with site.database.write() as connection:
        found = chunks.find(connection, [chunk_hash, base_hash])
        if chunk_hash in found and found[chunk_hash].key == key:
            return
        if base_hash not in found:
            chunks.add_lost(connection, {base_hash: size})
        elif not found[base_hash].damaged:
            return
        chunks.adopt(connection, [chunks.Written(chunk_hash, key, size, len(stored), base_hash)])


def _checked(site: Site, difference: bool, candidate: tuple[str, str]) -> chunks.Written | None:
    chunk_hash, key = candidate
    site.pulse()
    with suppress(Damaged):
        stored = site.objects.get(key) or b""
        if not (base_hash := codec.base_of(stored)):
            return (
                None
                if difference
                else chunks.Written(chunk_hash, key, len(codec.decode(stored, chunk_hash)), len(stored))
            )
        if difference:
            with site.database.read() as connection:
                base = chunks.find(connection, [base_hash]).get(base_hash)
            if base and not base.base:
                size = len(codec.decode(stored, chunk_hash, decode_stored(site, base)))
                return chunks.Written(chunk_hash, key, size, len(stored), base_hash)
    return None
