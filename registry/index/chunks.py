"""Which chunks the store has, and the leases that keep them while an upload is under way.

A chunk's row exists only once its object is durable. An object's key names its upload, and a row is made only while
that upload is alive. So once gc has ended an upload, whatever it wrote that has no row can never get one.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection, bindparam, delete, exists, insert, literal, select, update

from registry.index.schema import chunks, leases, uploads, version_chunks
from registry.records.errors import BadInput, Conflict
from registry.records.log import now
from registry.records.recipes import Piece

_Item = TypeVar("_Item")
_AMONG = chunks.c.hash.in_(bindparam("hashes", expanding=True))
_FIND = select(chunks.c.hash, chunks.c.id, chunks.c.key, chunks.c.size, chunks.c.base_id, chunks.c.damaged).where(
    _AMONG
)


class Found(NamedTuple):
    id: int
    key: str
    size: int
    base_id: int | None
    damaged: bool


class Written(NamedTuple):
    hash: str
    key: str
    size: int
    stored_size: int
    base_id: int | None = None


def in_groups(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    """Few enough at a time for one IN list."""
    listed = list(items)
    return (listed[start : start + 2000] for start in range(0, len(listed), 2000))


def find(connection: Connection, hashes: Iterable[str]) -> dict[str, Found]:
    groups = in_groups(set(hashes))
    return {row[0]: Found(*row[1:]) for group in groups for row in connection.execute(_FIND, {"hashes": group})}


def missing(connection: Connection, hashes: Sequence[str]) -> list[str]:
    """A damaged chunk counts as missing, so that the next push of it repairs it."""
    found = find(connection, hashes)
    return [one for one in dict.fromkeys(hashes) if one not in found or found[one].damaged]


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


def attach(connection: Connection, written: Sequence[Written]) -> None:
    """Give durable objects their rows. Where another upload was first, ours is left for gc."""
    found = find(connection, (one.hash for one in written))
    if new := [one._asdict() | {"damaged": False} for one in written if one.hash not in found]:
        connection.execute(insert(chunks), new)
    for one in written:
        if one.hash in found and found[one.hash].damaged and one.base_id is None:
            connection.execute(update(chunks).where(chunks.c.hash == one.hash).values(**one._asdict(), damaged=False))


def mark_damaged(connection: Connection, key: str) -> None:
    """By key, so that a repair that came in between stands."""
    chunk_hash = key.rpartition("/")[2].partition("-")[0]
    connection.execute(update(chunks).where(chunks.c.hash == chunk_hash, chunks.c.key == key).values(damaged=True))


def require(connection: Connection, pieces: Sequence[Piece]) -> dict[str, Found]:
    found = find(connection, (piece.hash for piece in pieces))
    for piece in pieces:
        if piece.hash not in found or found[piece.hash].damaged:
            raise Conflict(f"The registry does not have the chunk {piece.hash[:12]}. Push again.", "missing-chunks")
        if found[piece.hash].size != piece.size:
            raise BadInput(f"A recipe gives the wrong size for the chunk {piece.hash[:12]}.", "bad-recipe")
    return found


_HOLD = insert(version_chunks)


def hold(connection: Connection, version_id: int, chunk_ids: Iterable[int]) -> None:
    if rows := [{"version_id": version_id, "chunk_id": chunk_id} for chunk_id in set(chunk_ids)]:
        connection.execute(_HOLD, rows)
