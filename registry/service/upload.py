"""Handlers for uploads: leasing chunks and storing them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from registry.index import chunks
from registry.protocol.requests import FindMissing, Lease, SendChunks
from registry.records.errors import BadInput, Damaged
from registry.records.limits import BATCH_CHUNKS, CHUNK_MAX
from registry.records.push import Upload
from registry.records.recipes import Bytes, Chunk
from registry.service.context import Context
from registry.service.read_chunks import decode_all, note_damage
from registry.store import codec, layout

_MAX_MISSES = 3  # after this many bases in a row save no space, the rest of the batch is not delta-encoded
_LARGE_BASES_AT_ONCE = 3

_Base = tuple[str, memoryview]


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

    misses = 0

    def wants_bases() -> bool:
        return misses < _MAX_MISSES

    def encoded() -> Iterator[tuple[str, list[Bytes]]]:
        nonlocal misses
        for chunk, plain, base in _with_bases(context, request.chunks, wants_bases):
            if chunk.hash in written:
                continue
            context.heartbeat()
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
        tags = context.objects.put(encoded())
    except FileNotFoundError:  # gc deletes the half-written files of an upload that it ends
        with context.database.read() as connection:
            chunks.check_upload(connection, request.upload)
        raise
    if context.chunk_cache and tags:
        context.chunk_cache.note_tags(tags)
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
        # An encoding that saves nothing is refused, so that no object is much larger than its chunk.
        is_sound = len(chunk.data) < len(plain) if chunk.is_encoded else codec.chunk_hash(plain) == chunk.hash
        if is_sound and 0 < len(plain) <= CHUNK_MAX:
            return plain
    raise BadInput(f"The bytes sent as chunk {chunk.hash[:12]} do not have that hash.", "wrong-digest")


def _with_bases(
    context: Context, sent: Iterable[Chunk], wants_bases: Callable[[], bool]
) -> Iterator[tuple[Chunk, memoryview, _Base | None]]:
    """Yield each chunk with its plain bytes and its base. Chunks that have a base wait, to read several at once."""
    waiting: list[tuple[Chunk, memoryview]] = []
    enough = CHUNK_MAX * min(context.objects.parallel, _LARGE_BASES_AT_ONCE)
    for chunk in sent:
        plain = _checked(chunk)
        if not (chunk.base and wants_bases()):
            yield chunk, plain, None
            continue
        waiting.append((chunk, plain))
        if sum(len(data) for _, data in waiting) >= enough or len(waiting) == BATCH_CHUNKS:
            yield from _add_bases(context, waiting)
            waiting = []
    if waiting:
        yield from _add_bases(context, waiting)


def _add_bases(
    context: Context, group: list[tuple[Chunk, memoryview]]
) -> Iterator[tuple[Chunk, memoryview, _Base | None]]:
    """Use the base that the client suggested or, if that is a delta, its base. Repairs are never delta-encoded."""
    with context.database.read() as connection:
        rows = chunks.find(connection, [name for chunk, _ in group for name in (chunk.hash, chunk.base) if name])
    chosen: list[chunks.ChunkRow | None] = []
    for chunk, plain in group:
        row = rows.get(chunk.base or "")
        chosen.append(
            (row.base or row) if row and row.usable and row.size == len(plain) and chunk.hash not in rows else None
        )
    intact = _read_intact(context, list({base.hash: base for base in chosen if base}.values()))
    for (chunk, plain), base in zip(group, chosen, strict=True):
        yield chunk, plain, (base.hash, intact[base.hash]) if base and base.hash in intact else None


def _read_intact(context: Context, rows: list[chunks.ChunkRow]) -> dict[str, memoryview]:
    """Read chunks side by side. A damaged one is marked and left out."""
    try:
        return {row.hash: plain for row, plain in zip(rows, decode_all(context, rows), strict=True)}
    except Damaged:
        if len(rows) == 1:
            note_damage(context, rows[0])
            return {}
        return {name: plain for row in rows for name, plain in _read_intact(context, [row]).items()}
