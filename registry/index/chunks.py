"""Which chunks the store has, and the leases that keep them while an upload is under way.

A chunk's row exists only once its object is durable. An object's key names its upload, and a row is made only while
that upload is open. So once gc has ended an upload, an object of that upload that has no row can never get one.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, insert, literal, select, update

from registry.index.database import in_groups
from registry.index.schema import chunks, leases, models, uploads, version_chunks, versions
from registry.records.errors import BadInput, Conflict
from registry.records.log import now
from registry.records.recipes import ChunkRef

_HASH_IN = chunks.c.hash.in_(bindparam("hashes", expanding=True))
_base = chunks.alias("base")
_FIELDS = ("id", "hash", "key", "size", "stored_size", "damaged")
_WITH_BASE = select(*(table.c[field] for table in (chunks, _base) for field in _FIELDS)).outerjoin_from(
    chunks, _base, _base.c.id == chunks.c.base_id
)
_FIND = _WITH_BASE.where(_HASH_IN)
_LIVE = select(chunks.c.hash).where(
    _HASH_IN,
    exists().where(
        version_chunks.c.chunk_id == chunks.c.id,
        versions.c.id == version_chunks.c.version_id,
        versions.c.deleted_at.is_(None),
    ),
)


class ChunkRow(NamedTuple):
    id: int
    hash: str
    key: str
    """Empty for a chunk that a recovered version needs and the store has lost."""
    size: int
    stored_size: int
    damaged: bool
    base: "ChunkRow | None" = None

    @property
    def usable(self) -> bool:
        return not (self.damaged or (self.base and self.base.damaged))


class WrittenChunk(NamedTuple):
    """A chunk whose object is in the store, and which may have no row yet."""

    hash: str
    key: str
    size: int
    stored_size: int
    base: str | None = None


def _chunk_row(row: Sequence[Any]) -> ChunkRow:
    own, base = row[: len(_FIELDS)], row[len(_FIELDS) :]
    return ChunkRow(*own, ChunkRow(*base) if base[0] else None)  # type: ignore[call-arg]


def find(connection: Connection, hashes: Iterable[str]) -> dict[str, ChunkRow]:
    groups = in_groups(set(hashes))
    return {row[1]: _chunk_row(row) for group in groups for row in connection.execute(_FIND, {"hashes": group})}


def every(connection: Connection) -> list[ChunkRow]:
    return [_chunk_row(row) for row in connection.execute(_WITH_BASE.order_by(chunks.c.id))]


def missing(connection: Connection, hashes: Sequence[str]) -> list[str]:
    """The hashes that the store lacks. A damaged chunk counts as missing, so that its next push repairs it."""
    existing = find(connection, hashes)
    return [
        chunk_hash
        for chunk_hash in dict.fromkeys(hashes)
        if chunk_hash not in existing or not existing[chunk_hash].usable
    ]


def not_live(connection: Connection, hashes: Sequence[str]) -> dict[str, list[str]]:
    """Map each chunk that no live version uses to the models that have a version in the trash that uses it."""
    live = {chunk_hash for group in in_groups(hashes) for chunk_hash in connection.scalars(_LIVE, {"hashes": group})}
    users: dict[str, list[str]] = {chunk_hash: [] for chunk_hash in hashes if chunk_hash not in live}
    for group in in_groups(users):
        query = select(chunks.c.hash, models.c.name).join_from(chunks, version_chunks).join(versions).join(models)
        for chunk_hash, name in connection.execute(query.where(_HASH_IN).distinct(), {"hashes": group}):
            users[chunk_hash].append(name)
    return users


def in_live_versions(connection: Connection, chunk_ids: Iterable[int], digests: Sequence[str]) -> set[int]:
    """Those of the chunks that belong to a version that has one of these digests and is not deleted."""
    query = select(version_chunks.c.chunk_id).join(versions)
    query = query.where(versions.c.digest.in_(digests), versions.c.deleted_at.is_(None))
    return {
        chunk_id
        for group in in_groups(set(chunk_ids))
        for chunk_id in connection.scalars(query.where(version_chunks.c.chunk_id.in_(group)))
    }


def start_upload(connection: Connection) -> str:
    upload = os.urandom(8).hex()
    connection.execute(insert(uploads), {"id": upload, "touched_at": now()})
    return upload


def check_upload(connection: Connection, upload: str) -> None:
    if not connection.scalar(select(uploads.c.id).where(uploads.c.id == upload, uploads.c.outcome.is_(None))):
        raise Conflict("The upload has ended, or was idle for so long that gc removed it. Push again.", "upload-ended")


def touch_upload(connection: Connection, upload: str) -> None:
    check_upload(connection, upload)
    connection.execute(update(uploads).where(uploads.c.id == upload).values(touched_at=now()))


def end_upload(connection: Connection, upload: str, result: bytes) -> None:
    """Release the upload's leases. Its result is kept, so that a commit that is sent twice happens once."""
    connection.execute(delete(leases).where(leases.c.upload_id == upload))
    connection.execute(update(uploads).where(uploads.c.id == upload).values(outcome=result))


def upload_result(connection: Connection, upload: str) -> bytes | None:
    """The result that `end_upload` kept, or None if the upload is open or unknown."""
    return connection.execute(select(uploads.c.outcome).where(uploads.c.id == upload)).scalar()


def lease(connection: Connection, upload: str, hashes: Iterable[str]) -> None:
    already_leased = exists().where(leases.c.upload_id == upload, leases.c.chunk_id == chunks.c.id)
    rows = insert(leases).from_select(
        ["upload_id", "chunk_id"], select(literal(upload), chunks.c.id).where(_HASH_IN, ~already_leased)
    )
    for group in in_groups(hashes):
        connection.execute(rows, {"hashes": group})


def attach(connection: Connection, written: Sequence[WrittenChunk]) -> list[WrittenChunk]:
    """Add rows for durable objects. If another upload stored a chunk first, our copy is left for gc.

    Returns the objects that could replace a damaged chunk.
    """
    existing = find(connection, (chunk.hash for chunk in written))
    adopt(connection, [chunk for chunk in written if chunk.hash not in existing])
    return [chunk for chunk in written if chunk.hash in existing and not existing[chunk.hash].usable and not chunk.base]


def adopt(connection: Connection, written: Sequence[WrittenChunk]) -> None:
    """Point each chunk's row at the written object, and add the row if there is none."""
    existing = find(
        connection, (chunk_hash for chunk in written for chunk_hash in (chunk.hash, chunk.base) if chunk_hash)
    )
    new = []
    for chunk in written:
        base = existing.get(chunk.base or "")
        if chunk.base and (not base or base.base):  # the base was freed; the commit finds this chunk missing
            continue
        row = {"hash": chunk.hash, "key": chunk.key, "size": chunk.size, "stored_size": chunk.stored_size}
        row |= {"base_id": base.id if base else None, "damaged": False}
        if chunk.hash in existing:
            connection.execute(update(chunks).where(chunks.c.hash == chunk.hash).values(row))
        else:
            new.append(row)
    if new:
        connection.execute(insert(chunks), new)


def mark(connection: Connection, chunk: ChunkRow, *, damaged: bool) -> None:
    """Set the damaged flag. The key must match too, so that a chunk that was repaired meanwhile is left alone."""
    connection.execute(
        update(chunks).where(chunks.c.hash == chunk.hash, chunks.c.key == chunk.key).values(damaged=damaged)
    )


def require(connection: Connection, refs: Sequence[ChunkRef]) -> dict[str, ChunkRow]:
    existing = find(connection, (ref.hash for ref in refs))
    for ref in refs:
        if ref.hash not in existing or not existing[ref.hash].usable:
            raise Conflict(f"The registry does not have the chunk {ref.hash[:12]}. Push again.", "missing-chunks")
        if existing[ref.hash].size != ref.size:
            raise BadInput(f"A recipe gives the wrong size for the chunk {ref.hash[:12]}.", "bad-recipe")
    return existing


def add_lost(connection: Connection, sizes: dict[str, int]) -> None:
    """Add rows for chunks that have no object. A repair can supply the objects later."""
    rows = [
        {"hash": chunk_hash, "key": "", "size": size, "stored_size": 0, "damaged": True}
        for chunk_hash, size in sizes.items()
    ]
    connection.execute(insert(chunks), rows)


_HOLD = insert(version_chunks)


def hold(connection: Connection, version_id: int, refs: Sequence[ChunkRef]) -> None:
    """Record that the version uses these chunks, which keeps them from gc."""
    existing = find(connection, (ref.hash for ref in refs))
    if lost := {ref.hash: ref.size for ref in refs if ref.hash not in existing}:  # only in a recovery
        add_lost(connection, lost)
        existing |= find(connection, lost)
    if existing:
        connection.execute(_HOLD, [{"version_id": version_id, "chunk_id": chunk.id} for chunk in existing.values()])
