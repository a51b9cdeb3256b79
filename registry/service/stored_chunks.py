"""Hands on chunks as they are stored. The client decodes and checks them."""

from collections.abc import Callable
from functools import partial

from registry.index import chunks
from registry.protocol.requests import FetchStored
from registry.records.concurrency import parallel_map
from registry.records.limits import MIB
from registry.service.context import Context
from registry.service.read_chunks import read_rows, readable_rows
from registry.store import codec
from registry.store.chunk_cache import WHOLE

_MIN_DIRECT_BYTES = MIB // 4  # a smaller chunk is quicker to send with its neighbours than to fetch by itself


def fetch(context: Context, request: FetchStored) -> list[memoryview | str]:
    rows = readable_rows(context, request.hashes)
    held: set[int] = set()
    if request.have and (bases := [row.base.id for row in rows if row.base]):
        # Only in versions that are not deleted: a delta and its result would give away the base.
        with context.database.read() as connection:
            held = chunks.in_live_versions(connection, bases, request.have)

    def answer(row: chunks.ChunkRow) -> memoryview | str:
        as_stored = row.key and not row.damaged and (not row.base or row.base.id in held)
        may_redirect = request.direct and context.direct_downloads and row.stored_size >= _MIN_DIRECT_BYTES
        if as_stored and may_redirect and (address := context.objects.presign(row.key)):
            return address
        if as_stored and (stored := _stored(context, row)):
            return memoryview(stored)
        return memoryview(_shared(context, row, WHOLE, partial(_without_base, context, row)) or b"")

    workers = min(len(rows), context.objects.parallel)
    return list(parallel_map(answer, rows, workers) if workers > 2 else map(answer, rows))


def _stored(context: Context, row: chunks.ChunkRow) -> bytes | None:
    read = partial(context.objects.get, row.key)
    return _shared(context, row, "", read) if context.objects.is_remote else read()


def _shared(context: Context, row: chunks.ChunkRow, suffix: str, make: Callable[[], bytes | None]) -> bytes | None:
    cache = context.chunk_cache
    return cache.get_or_make(row.key + suffix, make) if cache and row.key and row.usable else make()


def _without_base(context: Context, row: chunks.ChunkRow) -> bytes:
    """Reading it also reports a chunk that is lost or damaged."""
    (plain,) = read_rows(context, [row])
    return b"".join(codec.encode(plain, codec.likely_width(plain)))
