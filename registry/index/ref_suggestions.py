"""Suggests references for what has been typed of one."""

from sqlalchemy import Connection, String, cast, select

from registry.index.schema import aliases, models, versions
from registry.index.versions import LIVE, find_front
from registry.records.text import fold, storable

_MOST = 30


def suggest(connection: Connection, typed: str) -> list[str]:
    """The aliases and newest versions of the model that is named, then the models whose names contain the text."""
    name, colon, start = fold(storable(typed.strip())).partition(":")
    refs: list[str] = []
    if model := find_front(connection, name):
        alias_names = select(aliases.c.name).where(
            aliases.c.model_id == model.model_id, aliases.c.name.startswith(start, autoescape=True)
        )
        numbers = select(versions.c.number).where(
            versions.c.model_id == model.model_id,
            LIVE,
            cast(versions.c.number, String).startswith(start, autoescape=True),
        )
        for query in (alias_names.order_by(aliases.c.name), numbers.order_by(versions.c.number.desc())):
            refs += [f"{model.name}:{suffix}" for suffix in connection.scalars(query.limit(_MOST))]
    if not colon:
        has_versions = select(versions.c.id).where(versions.c.model_id == models.c.id, LIVE).exists()
        names = select(models.c.name).where(models.c.name_folded.contains(name, autoescape=True), has_versions)
        prefixes_first = models.c.name_folded.startswith(name, autoescape=True).desc()
        refs += connection.scalars(names.order_by(prefixes_first, models.c.name_folded).limit(_MOST))
    return refs
