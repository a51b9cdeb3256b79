"""Which chunks the store has, and the leases that keep them while an upload is under way.

A chunk's row exists only once its object is durable. An object's key names its upload, and a row is made only while
that upload is alive. So once gc has ended an upload, whatever it wrote that has no row can never get one.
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

_AMONG = chunks.c.hash.in_(bindparam("hashes", expanding=True))
_base = chunks.alias("base")
_FIELDS = ("id", "hash", "key", "size", "stored_size", "damaged")
_EVERY = select(*(table.c[field] for table in (chunks, _base) for field in _FIELDS)).outerjoin_from(
    chunks, _base, _base.c.id == chunks.c.base_id
)
_FIND = _EVERY.where(_AMONG)
_LIVE = select(chunks.c.hash).where(
    _AMONG,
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


class Written(NamedTuple):
    hash: str
    key: str
    size: int
    stored_size: int
    base: str | None = None


def _found(row: Sequence[Any]) -> ChunkRow:
    own, base = row[: len(_FIELDS)], row[len(_FIELDS) :]
    return ChunkRow(*own, ChunkRow(*base) if base[0] else None)  # type: ignore[call-arg]


def find(connection: Connection, hashes: Iterable[str]) -> dict[str, ChunkRow]:
    groups = in_groups(set(hashes))
    return {row[1]: _found(row) for group in groups for row in connection.execute(_FIND, {"hashes": group})}


def every(connection: Connection) -> list[ChunkRow]:
    return [_found(row) for row in connection.execute(_EVERY.order_by(chunks.c.id))]


def missing(connection: Connection, hashes: Sequence[str]) -> list[str]:
    """A damaged chunk counts as missing, so that the next push of it repairs it."""
    found = find(connection, hashes)
    return [one for one in dict.fromkeys(hashes) if one not in found or not found[one].usable]


def not_live(connection: Connection, hashes: Sequence[str]) -> dict[str, list[str]]:
    """The chunks that no live version uses, each with the models whose versions in the trash do."""
    live = {chunk_hash for group in in_groups(hashes) for chunk_hash in connection.scalars(_LIVE, {"hashes": group})}
    users: dict[str, list[str]] = {chunk_hash: [] for chunk_hash in hashes if chunk_hash not in live}
    for group in in_groups(users):
        query = select(chunks.c.hash, models.c.name).join_from(chunks, version_chunks).join(versions).join(models)
        for chunk_hash, name in connection.execute(query.where(_AMONG).distinct(), {"hashes": group}):
            users[chunk_hash].append(name)
    return users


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


def end_upload(connection: Connection, upload: str, outcome: bytes) -> None:
    """The outcome stays, so that a commit that is sent twice happens once."""
    connection.execute(delete(leases).where(leases.c.upload_id == upload))
    connection.execute(update(uploads).where(uploads.c.id == upload).values(outcome=outcome))


def outcome_of(connection: Connection, upload: str) -> bytes | None:
    return connection.execute(select(uploads.c.outcome).where(uploads.c.id == upload)).scalar()


def lease(connection: Connection, upload: str, hashes: Iterable[str]) -> None:
    held = exists().where(leases.c.upload_id == upload, leases.c.chunk_id == chunks.c.id)
    rows = insert(leases).from_select(
        ["upload_id", "chunk_id"], select(literal(upload), chunks.c.id).where(_AMONG, ~held)
    )
    for group in in_groups(hashes):
        connection.execute(rows, {"hashes": group})


def attach(connection: Connection, written: Sequence[Written]) -> list[Written]:
    """Give durable objects their rows. Where another upload was first, ours is left for gc.

    Gives those that could replace a damaged chunk.
    """
    found = find(connection, (one.hash for one in written))
    adopt(connection, [one for one in written if one.hash not in found])
    return [one for one in written if one.hash in found and not found[one.hash].usable and not one.base]


def adopt(connection: Connection, written: Sequence[Written]) -> None:
    """Make these objects the ones that their chunks' rows name."""
    found = find(connection, (chunk_hash for one in written for chunk_hash in (one.hash, one.base) if chunk_hash))
    new = []
    for one in written:
        base = found.get(one.base or "")
        if one.base and (not base or base.base):  # freed since it was read; the commit will find this one missing
            continue
        row = {"hash": one.hash, "key": one.key, "size": one.size, "stored_size": one.stored_size}
        row |= {"base_id": base.id if base else None, "damaged": False}
        if one.hash in found:
            connection.execute(update(chunks).where(chunks.c.hash == one.hash).values(row))
        else:
            new.append(row)
    if new:
        connection.execute(insert(chunks), new)


def mark(connection: Connection, chunk: ChunkRow, *, damaged: bool) -> None:
    """By key too, so that a repair that came in between stands."""
    connection.execute(
        update(chunks).where(chunks.c.hash == chunk.hash, chunks.c.key == chunk.key).values(damaged=damaged)
    )


def require(connection: Connection, pieces: Sequence[ChunkRef]) -> dict[str, ChunkRow]:
    found = find(connection, (piece.hash for piece in pieces))
    for piece in pieces:
        if piece.hash not in found or not found[piece.hash].usable:
            raise Conflict(f"The registry does not have the chunk {piece.hash[:12]}. Push again.", "missing-chunks")
        if found[piece.hash].size != piece.size:
            raise BadInput(f"A recipe gives the wrong size for the chunk {piece.hash[:12]}.", "bad-recipe")
    return found


def add_lost(connection: Connection, sizes: dict[str, int]) -> None:
    """Rows with no object, which a repair can fill."""
    rows = [{"hash": one, "key": "", "size": size, "stored_size": 0, "damaged": True} for one, size in sizes.items()]
    connection.execute(insert(chunks), rows)


_HOLD = insert(version_chunks)


def hold(connection: Connection, version_id: int, pieces: Sequence[ChunkRef]) -> None:
    found = find(connection, (piece.hash for piece in pieces))
    if lost := {piece.hash: piece.size for piece in pieces if piece.hash not in found}:  # only in a recovery
        add_lost(connection, lost)
        found |= find(connection, lost)
    if found:
        connection.execute(_HOLD, [{"version_id": version_id, "chunk_id": chunk.id} for chunk in found.values()])
