"""Queries for gc and for usage figures: what takes up space in the store, and what is unused."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, delete, exists, func, select

from registry.index.database import in_groups
from registry.index.schema import architectures, chunks, leases, models, uploads, version_chunks, versions
from registry.index.search.values import Clause
from registry.index.versions import LIVE
from registry.records.log import now
from registry.records.maintenance import ModelUsage, Usage, VersionRef

_LARGEST_MODELS = 100
_CHUNKS_PER_PAGE = 10_000
_UNUSED_ARCHITECTURE = ~exists().where(versions.c.architecture_id == architectures.c.id)
_FOREVER = 2**32  # seconds; a much longer period would reach back before datetime.min


class ChunkUse(NamedTuple):
    id: int
    key: str
    stored_size: int
    base_id: int | None
    held: bool
    """True if a version that is not being purged uses the chunk, or an active upload has a lease on it."""


def ago(seconds: int) -> datetime:
    return now() - timedelta(seconds=min(seconds, _FOREVER))


def version_refs(connection: Connection, *conditions: Clause) -> list[VersionRef]:
    query = select(models.c.name, versions.c.number, versions.c.size).join_from(versions, models).where(*conditions)
    return [VersionRef(*row) for row in connection.execute(query.order_by(models.c.name_folded, versions.c.number))]


def chunk_uses(connection: Connection, after_id: int, idle_since: datetime, purging: Clause | None) -> list[ChunkUse]:
    """The next page of chunks. `purging` selects versions to count as purged already."""
    used = exists().where(version_chunks.c.chunk_id == chunks.c.id)
    if purging is not None:
        used = used.where(versions.c.id == version_chunks.c.version_id, LIVE | ~purging)
    leased = exists().where(
        leases.c.chunk_id == chunks.c.id, leases.c.upload_id == uploads.c.id, uploads.c.touched_at > idle_since
    )
    query = select(chunks.c.id, chunks.c.key, chunks.c.stored_size, chunks.c.base_id, used | leased)
    page = query.where(chunks.c.id > after_id).order_by(chunks.c.id).limit(_CHUNKS_PER_PAGE)
    return [ChunkUse(*row) for row in connection.execute(page)]


def remove_unused_chunks(connection: Connection, ids: Sequence[int]) -> list[str]:
    """Delete the rows of the chunks that are still unused, and return their keys, which are never used again."""
    delta = chunks.alias()
    unused = select(chunks.c.id, chunks.c.key).where(
        chunks.c.id.in_(ids),
        ~exists().where(version_chunks.c.chunk_id == chunks.c.id),
        ~exists().where(leases.c.chunk_id == chunks.c.id),
        ~exists().where(delta.c.base_id == chunks.c.id),
    )
    rows = connection.execute(unused).all()
    connection.execute(delete(chunks).where(chunks.c.id.in_([row.id for row in rows])))
    return [row.key for row in rows]


def end_idle_uploads(connection: Connection, idle_since: datetime) -> None:
    connection.execute(delete(uploads).where(uploads.c.touched_at <= idle_since))


def unused_architectures(connection: Connection) -> list[int]:
    return list(connection.scalars(select(architectures.c.id).where(_UNUSED_ARCHITECTURE)))


def remove_unused_architectures(connection: Connection, ids: Sequence[int]) -> None:
    connection.execute(delete(architectures).where(architectures.c.id.in_(ids), _UNUSED_ARCHITECTURE))


def users_of(connection: Connection, chunk_ids: Iterable[int], *conditions: Clause) -> list[VersionRef]:
    """The versions that have one of these chunks."""
    users: dict[str, VersionRef] = {}
    for group in in_groups(chunk_ids):
        holders = select(version_chunks.c.version_id).where(version_chunks.c.chunk_id.in_(group))
        users |= {
            str(version): version for version in version_refs(connection, versions.c.id.in_(holders), *conditions)
        }
    return sorted(users.values(), key=lambda version: (version.name, version.version))


def open_uploads(connection: Connection) -> dict[str, datetime]:
    """Map each open upload to the time of its last activity."""
    return {row.id: row.touched_at for row in connection.execute(select(uploads).where(uploads.c.outcome.is_(None)))}


def count_and_size(connection: Connection, where: Clause) -> tuple[int, int]:
    """The number of matching versions, and their total size as pushed."""
    count, size = connection.execute(select(func.count(), func.sum(versions.c.size)).where(where)).one()
    return count, int(size or 0)


def usage(connection: Connection, *, by_model: bool) -> Usage:
    (live_count, live_bytes), (trash_count, trash_bytes) = (
        count_and_size(connection, LIVE),
        count_and_size(connection, ~LIVE),
    )
    stored = connection.scalar(select(func.sum(chunks.c.stored_size))) or 0
    return Usage(
        live_count, live_bytes, trash_count, trash_bytes, int(stored), _largest_models(connection) if by_model else []
    )


def _largest_models(connection: Connection) -> list[ModelUsage]:
    total = func.sum(versions.c.size)
    sized = (
        select(versions.c.model_id, func.count().label("versions"), total.label("size"))
        .where(LIVE)
        .group_by(versions.c.model_id)
    )
    top = sized.order_by(total.desc(), versions.c.model_id).limit(_LARGEST_MODELS).subquery()
    largest = connection.execute(select(top, models.c.name).join_from(top, models, models.c.id == top.c.model_id)).all()
    used = select(versions.c.model_id, version_chunks.c.chunk_id).join_from(versions, version_chunks)
    model_chunks = used.where(LIVE, versions.c.model_id.in_([row.model_id for row in largest])).distinct().subquery()
    by_model = select(model_chunks.c.model_id, func.sum(chunks.c.stored_size)).join_from(
        model_chunks, chunks, chunks.c.id == model_chunks.c.chunk_id
    )
    stored_bytes = {
        model_id: int(size) for model_id, size in connection.execute(by_model.group_by(model_chunks.c.model_id))
    }
    usages = [ModelUsage(row.name, row.versions, int(row.size), stored_bytes.get(row.model_id, 0)) for row in largest]
    return sorted(usages, key=lambda model: (-model.pushed_bytes, model.name))
