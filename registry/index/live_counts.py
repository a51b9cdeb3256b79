"""Keeps `architectures.live_versions`, from which a search sums its total without visiting each version."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, bindparam, select, update

from registry.index.schema import architectures, versions
from registry.index.versions import LIVE

_ARCHITECTURE = select(versions.c.architecture_id).where(versions.c.id == bindparam("version"), LIVE)
_ADD = (
    update(architectures)
    .where(architectures.c.id == _ARCHITECTURE.scalar_subquery())
    .values(live_versions=architectures.c.live_versions + bindparam("step"))
)


def add(connection: Connection, version_id: int | None, step: int = 1) -> None:
    """Count the version for its architecture, unless it is in the trash or gone."""
    connection.execute(_ADD, {"version": version_id, "step": step})


@contextmanager
def recounted(connection: Connection, version_id: int | None) -> Iterator[None]:
    """Wrap any statement that deletes, restores or purges the version, or changes its architecture."""
    add(connection, version_id, -1)
    yield
    add(connection, version_id)
