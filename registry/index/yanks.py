"""The yanks that are in force. They are kept by version number, and so outlast a purge."""

from sqlalchemy import ColumnElement, Connection, FromClause, delete, insert, select

from registry.index import schema
from registry.index.schema import yanks
from registry.records.log import Entry
from registry.records.yanks import YankedFiles

_YANKED = schema.versions.alias()
VERSION_IDS = select(_YANKED.c.id).join_from(
    yanks, _YANKED, (yanks.c.model_id == _YANKED.c.model_id) & (yanks.c.number == _YANKED.c.number)
)
"""For filtering many versions. `reason` would cost a look-up for each."""


def reason(versions: FromClause) -> ColumnElement[str]:
    """Why a row of `versions`, or of an alias of that table, is yanked. Null if it is not."""
    query = select(yanks.c.reason).where(yanks.c.model_id == versions.c.model_id, yanks.c.number == versions.c.number)
    return query.correlate(versions).scalar_subquery()


def of_model(connection: Connection, model_id: int) -> list[YankedFiles]:
    """Newest version first."""
    query = select(yanks.c.number, yanks.c.digest, yanks.c.reason).where(yanks.c.model_id == model_id)
    return [YankedFiles(*row) for row in connection.execute(query.order_by(yanks.c.number.desc()))]


def change(connection: Connection, model_id: int, entry: Entry) -> None:
    connection.execute(delete(yanks).where(yanks.c.model_id == model_id, yanks.c.number == entry.version))
    if entry.action == "yank":
        row = {"model_id": model_id, "number": entry.version, "digest": entry.digest, "reason": entry.message}
        connection.execute(insert(yanks), row)
