"""Handlers for uploads: leasing chunks and storing them."""

from collections.abc import Iterator
from contextlib import suppress

from registry.index import chunks
from registry.protocol.requests import FindMissing, Lease, SendChunks
from registry.records.errors import BadInput, Damaged
from registry.records.limits import CHUNK_MAX
from registry.records.push import Upload
from registry.records.recipes import Bytes, Chunk
from registry.service.context import Context
from registry.service.read_chunks import decode_stored, note_damage
from registry.store import codec, layout

_MAX_MISSES = 3  # after this many bases in a row save no space, the rest of the batch is not delta-encoded


def find_missing(context: Context, request: FindMissing) -> list[str]:
    with context.database.read() as connection:
        return chunks.missing(connection, request.hashes)


def lease(context: Context, request: Lease) -> Upload:
    with context.database.write() as connection:
        upload = request.upload or chunks.start_upload(connection)
        chunks.touch_upload(connection, upload)
        chunks.lease(connection, upload, request.hashes)
        return Upload(upload, chunks.missing(connection, request.hashes))


def store(context: Context, request: SendChunks) -> None:
    with context.database.read() as connection:
        chunks.check_upload(connection, request.upload)
    written: dict[str, chunks.WrittenChunk] = {}

    def encoded() -> Iterator[tuple[str, list[Bytes]]]:
        misses = 0
        for chunk in request.chunks:
            plain = _checked(chunk)
            if chunk.hash in written:
                continue
            context.heartbeat()
            base = _delta_base(context, chunk, len(plain)) if chunk.base and misses < _MAX_MISSES else None
            parts: list[Bytes] = [chunk.data]
            if base or not chunk.is_encoded:
                parts = codec.encode(plain, chunk.width, base)
            key, base_hash = layout.new_chunk_key(chunk.hash, request.upload), codec.base_of(parts[0])
            if base_hash:
                misses = 0
            elif base:
                misses += 1
            written[chunk.hash] = chunks.WrittenChunk(chunk.hash, key, len(plain), sum(map(len, parts)), base_hash)
            if context.chunk_cache and context.objects.is_remote:  # for the commit, which reads every byte
                context.chunk_cache.put(key, parts)
            yield key, parts

    try:
        context.objects.put(encoded())
    except FileNotFoundError:  # gc deletes the half-written files of an upload that it ends
        with context.database.read() as connection:
            chunks.check_upload(connection, request.upload)
        raise
    with context.database.write() as connection:
        chunks.touch_upload(connection, request.upload)
        repairs = chunks.attach(connection, list(written.values()))
        chunks.lease(connection, request.upload, written)
    if repairs:
        # Logged, so that a restored database that still refers to the old objects is detected as outdated.
        with context.transaction() as transaction:
            chunks.touch_upload(transaction.connection, request.upload)
            chunks.adopt(transaction.connection, repairs)
            transaction.record("repair")


def _checked(chunk: Chunk) -> memoryview:
    """Return the chunk's plain bytes, if they have its hash."""
    with suppress(Damaged):
        plain = codec.decode(chunk.data, chunk.hash) if chunk.is_encoded else chunk.data
        if 0 < len(plain) <= CHUNK_MAX and (chunk.is_encoded or codec.chunk_hash(plain) == chunk.hash):
            return plain
    raise BadInput(f"The bytes sent as chunk {chunk.hash[:12]} do not have that hash.", "wrong-digest")


def _delta_base(context: Context, chunk: Chunk, size: int) -> tuple[str, memoryview] | None:
    """Return the base that the client suggested or, if that is a delta, its base. Repairs are never delta-encoded."""
    assert chunk.base
    with context.database.read() as connection:
        rows = chunks.find(connection, [chunk.hash, chunk.base])
    suggested = rows.get(chunk.base)
    if chunk.hash in rows or not suggested or not suggested.usable or suggested.size != size:
        return None
    base = suggested.base or suggested
    try:
        return base.hash, decode_stored(context, base)
    except Damaged:
        note_damage(context, base)
        return None
