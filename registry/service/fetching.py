"""Handing chunks out, checked."""

from contextlib import suppress

from registry.index import chunks
from registry.records.errors import Damaged, NotFound, TooLarge, Unavailable
from registry.records.limits import BATCH_BYTES
from registry.records.requests import FetchChunks
from registry.records.text import size_text
from registry.service.site import Site
from registry.store import codec
from registry.store.assembly import ahead

_REPAIR = "Push the same files again to repair it."


def fetch(site: Site, request: FetchChunks) -> list[memoryview]:
    return read_chunks(site, request.hashes, BATCH_BYTES)


def read_chunks(site: Site, hashes: list[str], limit: int | None = None) -> list[memoryview]:
    with site.database.read() as connection:
        found = chunks.find(connection, hashes)
    if absent := [one for one in hashes if one not in found]:
        raise NotFound(f"The registry does not have the chunk {absent[0][:12]}.", "no-such-chunk")
    if limit and sum(found[one].size for one in hashes) > limit:
        raise TooLarge(f"Ask for at most {size_text(limit)} of chunks at a time.")
    site.pulse()
    if len(hashes) > 1 and site.objects.parallel > 1:
        return list(ahead(lambda one: _read(site, one, found[one]), hashes, site.objects.parallel))
    return [_read(site, one, found[one]) for one in hashes]


def _read(site: Site, chunk_hash: str, chunk: chunks.Found) -> memoryview:
    try:
        stored = site.objects.get(chunk.key)
        if stored is None:
            raise Damaged(f"The stored chunk {chunk_hash[:12]} is missing.")
        return codec.decode(stored, chunk_hash)
    except Damaged as error:
        with suppress(Unavailable), site.database.write() as connection:  # a reader may not be allowed to write
            chunks.mark_damaged(connection, chunk.key)
        raise Damaged(f"{error} {_REPAIR}") from None
