"""What takes up the store, and what of it nothing needs."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select

from registry.index.chunks import in_groups
from registry.index.query.values import Clause
from registry.index.schema import architectures, chunks, leases, models, uploads, version_chunks, versions
from registry.index.versions import LIVE
from registry.records.log import now
from registry.records.upkeep import ModelUsage, Named, Usage

_LARGEST_MODELS = 100
_FOREVER = 2**32  # seconds; far more would pass the first date that there is


class Unneeded(NamedTuple):
    id: int
    key: str
    base_id: int | None


def ago(seconds: int) -> datetime:
    return now() - timedelta(seconds=min(seconds, _FOREVER))


def named(connection: Connection, *conditions: Clause) -> list[Named]:
    query = select(models.c.name, versions.c.number, versions.c.size).join_from(versions, models).where(*conditions)
    return [Named(*row) for row in connection.execute(query.order_by(models.c.name_folded, versions.c.number))]


def unneeded_chunks(connection: Connection, idle_since: datetime, going: Clause | None) -> list[Unneeded]:
    """Held by no version that stays and no upload that is alive, and the base of no chunk that is."""

    def held(chunk_id: ColumnElement[Any]) -> Clause:
        used = exists().where(version_chunks.c.chunk_id == chunk_id)
        if going is not None:
            used = used.where(versions.c.id == version_chunks.c.version_id, LIVE | ~going)
        leased = exists().where(
            leases.c.chunk_id == chunk_id, leases.c.upload_id == uploads.c.id, uploads.c.touched_at > idle_since
        )
        return used.correlate_except(version_chunks, versions) | leased.correlate_except(leases, uploads)

    other = chunks.alias()
    base = exists().where(other.c.base_id == chunks.c.id, held(other.c.id))
    query = select(chunks.c.id, chunks.c.key, chunks.c.base_id).where(~held(chunks.c.id), ~base)
    return [Unneeded(*row) for row in connection.execute(query)]


def forget(connection: Connection, idle_since: datetime, unneeded: Sequence[Unneeded]) -> None:
    """Ends the idle uploads and removes the rows. From here on, nothing can come to name those keys."""
    connection.execute(delete(uploads).where(uploads.c.touched_at <= idle_since))
    for group in in_groups(chunk.id for chunk in sorted(unneeded, key=lambda chunk: chunk.base_id is None)):
        connection.execute(delete(chunks).where(chunks.c.id.in_(group)))
    connection.execute(delete(architectures).where(~exists().where(versions.c.architecture_id == architectures.c.id)))


def open_uploads(connection: Connection) -> dict[str, datetime]:
    """When each was last heard of."""
    return {row.id: row.touched_at for row in connection.execute(select(uploads).where(uploads.c.outcome.is_(None)))}


def amount(connection: Connection, where: Clause) -> tuple[int, int]:
    """How many versions, and their bytes as pushed."""
    count, size = connection.execute(select(func.count(), func.sum(versions.c.size)).where(where)).one()
    return count, int(size or 0)


def usage(connection: Connection, *, by_model: bool) -> Usage:
    (kept, pushed), (binned, in_trash) = amount(connection, LIVE), amount(connection, ~LIVE)
    stored = connection.scalar(select(func.sum(chunks.c.stored_size))) or 0
    return Usage(kept, pushed, binned, in_trash, int(stored), _largest(connection) if by_model else [])


def _largest(connection: Connection) -> list[ModelUsage]:
    total = func.sum(versions.c.size)
    sized = (
        select(versions.c.model_id, func.count().label("versions"), total.label("size"))
        .where(LIVE)
        .group_by(versions.c.model_id)
    )
    top = sized.order_by(total.desc(), versions.c.model_id).limit(_LARGEST_MODELS).subquery()
    largest = connection.execute(select(top, models.c.name).join_from(top, models, models.c.id == top.c.model_id)).all()
    used = select(versions.c.model_id, version_chunks.c.chunk_id).join_from(versions, version_chunks)
    own = used.where(LIVE, versions.c.model_id.in_([row.model_id for row in largest])).distinct().subquery()
    by_model = select(own.c.model_id, func.sum(chunks.c.stored_size)).join_from(
        own, chunks, chunks.c.id == own.c.chunk_id
    )
    held = {model_id: int(size) for model_id, size in connection.execute(by_model.group_by(own.c.model_id))}
    listed = [ModelUsage(row.name, row.versions, int(row.size), held.get(row.model_id, 0)) for row in largest]
    return sorted(listed, key=lambda one: (-one.pushed_bytes, one.name))
