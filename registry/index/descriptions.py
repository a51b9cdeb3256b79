"""Each model's description, owner and card."""

from collections.abc import Mapping

from sqlalchemy import Connection, delete, insert, select

from registry.index.schema import descriptions
from registry.records.about import AboutField
from registry.records.text import fold

_FIELDS: tuple[AboutField, ...] = ("description", "owner", "card")


def read(connection: Connection, model_id: int) -> dict[AboutField, str]:
    query = select(*(descriptions.c[field] for field in _FIELDS)).where(descriptions.c.model_id == model_id)
    return dict(zip(_FIELDS, connection.execute(query).first() or ("", "", ""), strict=True))


def change(connection: Connection, model_id: int, changes: Mapping[AboutField, str]) -> None:
    fields = {**read(connection, model_id), **changes}
    connection.execute(delete(descriptions).where(descriptions.c.model_id == model_id))
    folded = {"owner_folded": fold(fields["owner"]), "text_folded": fold("\n".join(fields.values()))}
    connection.execute(
        insert(descriptions), {"model_id": model_id} | {str(field): text for field, text in fields.items()} | folded
    )
