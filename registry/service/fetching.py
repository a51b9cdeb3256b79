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

_REPAIR = "Push the same files again, or run `registry verify --repair FILE`."


def fetch(site: Site, request: FetchChunks) -> list[memoryview]:
    return read_chunks(site, request.hashes, BATCH_BYTES)


def read_chunks(site: Site, hashes: list[str], limit: int | None = None) -> list[memoryview]:
    found = _find(site, hashes)
    if limit and sum(chunk.size for chunk in found) > limit:
        raise TooLarge(f"Ask for at most {size_text(limit)} of chunks at a time.")
    site.pulse()
    try:
        return decode_all(site, found)
    except Damaged:
        return [_read(site, chunk) for chunk in found]  # which finds out what is at fault


def decode_stored(site: Site, chunk: chunks.Found, *, strict: bool = False) -> memoryview:
    """Raises Damaged. If `strict`, also for an object that could not be read without the database."""
    return decode_all(site, [chunk], strict=strict)[0]


def decode_all(site: Site, found: list[chunks.Found], *, strict: bool = False) -> list[memoryview]:
    """Each object is read once, though it may be both asked for and another's base."""
    needed = {one.hash: one for chunk in found for one in (chunk.base, chunk) if one}  # a base before its differences

    def get(chunk: chunks.Found) -> bytes | None:
        return site.objects.get(chunk.key) if chunk.key else None

    workers, plain = min(len(needed), site.objects.parallel), dict[str, memoryview]()
    objects = ahead(get, needed.values(), workers) if workers > 1 else map(get, needed.values())
    for chunk, stored in zip(needed.values(), objects, strict=True):
        if stored is None:
            raise Damaged(f"The stored chunk {chunk.hash[:12]} is missing.")
        if strict and chunk.base and codec.base_of(stored) != chunk.base.hash:
            raise Damaged(f"The stored chunk {chunk.hash[:12]} names the wrong base.")
        plain[chunk.hash] = codec.decode(stored, chunk.hash, plain[chunk.base.hash] if chunk.base else None)
    return [plain[chunk.hash] for chunk in found]


def culprit(site: Site, chunk: chunks.Found) -> chunks.Found:
    """Of a chunk that cannot be read and its base, the one at fault."""
    try:
        if chunk.base:
            decode_stored(site, chunk.base)
    except Damaged:
        return chunk.base or chunk
    return chunk


def note_damage(site: Site, chunk: chunks.Found) -> None:
    at_fault = culprit(site, chunk)
    with suppress(Unavailable), site.database.write() as connection:  # a reader may not be allowed to write
        chunks.mark(connection, at_fault, damaged=True)


def _find(site: Site, hashes: list[str]) -> list[chunks.Found]:
    with site.database.read() as connection:
        found = chunks.find(connection, hashes)
    if absent := [one for one in hashes if one not in found]:
        raise NotFound(
            f"The registry does not have the chunk {absent[0][:12]}. Its version may just have been deleted.",
            "no-such-chunk",
        )
    return [found[one] for one in hashes]


def _read(site: Site, chunk: chunks.Found) -> memoryview:
    try:
        return decode_stored(site, chunk)
    except Damaged as error:
        if (current := _find(site, [chunk.hash])[0]) != chunk:  # repaired, or freed and pushed again, since we looked
            return _read(site, current)
        note_damage(site, chunk)
        raise Damaged(f"{error} {_REPAIR}") from None
