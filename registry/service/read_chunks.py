"""Reads chunks from the store, verifies them, and marks the damaged ones."""

from collections.abc import Iterable
from contextlib import suppress

from sqlalchemy import Connection

from registry.index import chunks
from registry.protocol.requests import FetchChunks
from registry.records.concurrency import batches, parallel_map
from registry.records.errors import Damaged, NotFound, TooLarge, Unavailable
from registry.records.limits import BATCH_BYTES, CHUNK_MAX
from registry.records.tokens import Caller
from registry.records.units import size_text
from registry.service.context import Context
from registry.store import codec, layout

_REPAIR = "Push the same files again, or run `registry verify --repair FILE`."


def fetch(context: Context, request: FetchChunks) -> list[memoryview]:
    rows = readable_rows(context, request.hashes)
    if context.chunk_cache:  # a client asks for plain chunks when it could not decode what it got
        for row in (row for row in rows if row.key):
            context.chunk_cache.drop(row.key)
    return read_rows(context, rows)


def readable_rows(context: Context, hashes: list[str]) -> list[chunks.ChunkRow]:
    """Return the rows of chunks that a client asks for, if it may have them in one response."""
    with context.database.read() as connection:
        if not context.caller.has("admin"):
            _refuse_deleted(connection, context.caller, hashes)
        rows = _find_rows(connection, hashes)
    if sum(chunk.size for chunk in rows) > BATCH_BYTES:
        raise TooLarge(f"Ask for at most {size_text(BATCH_BYTES)} of chunks at a time.")
    return rows


def _refuse_deleted(connection: Connection, caller: Caller, hashes: list[str]) -> None:
    """Serve a chunk only if it belongs to a version that is not deleted, or that the caller could restore."""
    for chunk_hash, trashed_models in chunks.not_live(connection, hashes).items():
        if not any(map(caller.may_write, trashed_models)):
            raise _no_such_chunk(chunk_hash)


def mark_damaged(context: Context, hashes: Iterable[str], except_upload: str | None = None) -> None:
    """Read these chunks, and mark each that is missing or damaged. Skips the chunks that `except_upload` wrote."""
    with context.database.read() as connection:
        rows = chunks.find(connection, hashes).values()
    unread = [row for row in rows if (key := layout.parse_chunk_key(row.key)) and key.upload != except_upload]

    def check(batch: list[chunks.ChunkRow]) -> None:
        context.heartbeat()
        try:
            decode_all(context, batch)
        except Damaged:
            for chunk in batch:
                with suppress(Damaged, NotFound):
                    _read_or_mark(context, chunk)

    for _ in parallel_map(check, batches(unread, lambda chunk: chunk.size, CHUNK_MAX)):
        pass


def read_chunks(context: Context, hashes: list[str]) -> list[memoryview]:
    return read_rows(context, _current_rows(context, hashes))


def read_rows(context: Context, rows: list[chunks.ChunkRow], upload: str | None = None) -> list[memoryview]:
    """The chunks that `upload` has just written are read from this server's copies, if the store still has them."""
    context.heartbeat()
    try:
        return decode_all(context, rows, upload=upload)
    except Damaged:
        return [_read_or_mark(context, chunk) for chunk in rows]  # one by one, to find the damaged chunk


def decode_stored(context: Context, chunk: chunks.ChunkRow, *, strict: bool = False) -> memoryview:
    """Read one chunk. Raises Damaged; with `strict`, also if the object could not be decoded without the database."""
    return decode_all(context, [chunk], strict=strict)[0]


def decode_all(
    context: Context, rows: list[chunks.ChunkRow], *, strict: bool = False, upload: str | None = None
) -> list[memoryview]:
    """Read and decode chunks. Each object is read once, even if it is both requested and another chunk's base."""
    needed = {row.hash: row for chunk in rows for row in (chunk.base, chunk) if row}  # each base before its deltas

    def get(chunk: chunks.ChunkRow) -> bytes | None:
        key = layout.parse_chunk_key(chunk.key) if upload else None
        cache = context.chunk_cache if key and key.upload == upload else None
        if cache and (copy := cache.get_if_stored(chunk.key, context.objects.tag)):
            return copy
        return context.objects.get(chunk.key) if chunk.key else None

    workers, plain = min(len(needed), context.objects.parallel), dict[str, memoryview]()
    objects = parallel_map(get, needed.values(), workers) if workers > 1 else map(get, needed.values())
    for chunk, stored in zip(needed.values(), objects, strict=True):
        if stored is None:
            raise Damaged(f"The stored chunk {chunk.hash[:12]} is missing.")
        if strict and chunk.base and codec.base_of(stored) != chunk.base.hash:
            raise Damaged(f"The stored chunk {chunk.hash[:12]} names the wrong base.")
        plain[chunk.hash] = codec.decode(stored, chunk.hash, plain[chunk.base.hash] if chunk.base else None)
    return [plain[chunk.hash] for chunk in rows]


def culprit(context: Context, chunk: chunks.ChunkRow) -> chunks.ChunkRow:
    """For a chunk that cannot be read, return its base if that is damaged, and otherwise the chunk itself."""
    try:
        if chunk.base:
            decode_stored(context, chunk.base)
    except Damaged:
        return chunk.base or chunk
    return chunk


def note_damage(context: Context, chunk: chunks.ChunkRow) -> None:
    at_fault = culprit(context, chunk)
    with suppress(Unavailable), context.database.write() as connection:  # a reader may not be allowed to write
        chunks.mark(connection, at_fault, damaged=True)


def _current_rows(context: Context, hashes: list[str]) -> list[chunks.ChunkRow]:
    with context.database.read() as connection:
        return _find_rows(connection, hashes)


def _find_rows(connection: Connection, hashes: list[str]) -> list[chunks.ChunkRow]:
    rows = chunks.find(connection, hashes)
    if absent := [chunk_hash for chunk_hash in hashes if chunk_hash not in rows]:
        raise _no_such_chunk(absent[0])
    return [rows[chunk_hash] for chunk_hash in hashes]


def _no_such_chunk(chunk_hash: str) -> NotFound:
    return NotFound(
        f"The registry does not have the chunk {chunk_hash[:12]}. Its version may just have been deleted.",
        "no-such-chunk",
    )


def _read_or_mark(context: Context, chunk: chunks.ChunkRow) -> memoryview:
    try:
        return decode_stored(context, chunk)
    except Damaged as error:
        current = _current_rows(context, [chunk.hash])[0]
        if current != chunk:  # it was repaired, or freed and pushed again, after its row was read
            return _read_or_mark(context, current)
        note_damage(context, chunk)
        raise Damaged(f"{error} {_REPAIR}") from None
