"""Looks up models and versions, with their aliases, tags, metrics, manifests and lineage."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import zstandard
from sqlalchemy import Connection, Table, bindparam, func, select

from registry.index.schema import aliases, files, metrics, models, protections, tags, versions
from registry.records.errors import Damaged, NotFound
from registry.records.recipes import Recipe
from registry.records.refs import Ref, number_meant, parse_ref
from registry.records.text import first_few, fold, suggestion
from registry.records.versions import Labels, ListedAlias, Manifest


class ModelRow(NamedTuple):
    id: int
    name: str
    last_number: int


class VersionRow(NamedTuple):
    id: int
    model_id: int
    name: str
    number: int
    digest: str
    architecture_id: int | None

    def __str__(self) -> str:
        return f"{self.name}:{self.number}"


_MAX_RELATIVES = 100
LIVE = versions.c.deleted_at.is_(None)
VERSION_ROWS = select(
    versions.c.id, versions.c.model_id, models.c.name, versions.c.number, versions.c.digest, versions.c.architecture_id
).join_from(versions, models)

_NAMED = models.c.name_folded == bindparam("name")
_MODEL = select(models.c.id, models.c.name, models.c.last_number).where(_NAMED)
_NEWEST_EVER = VERSION_ROWS.where(_NAMED).order_by(versions.c.number.desc()).limit(1)
_NEWEST = _NEWEST_EVER.where(LIVE)


def find_model(connection: Connection, name: str) -> ModelRow | None:
    row = connection.execute(_MODEL, {"name": fold(name)}).first()
    return ModelRow(*row) if row else None


def find(connection: Connection, ref: Ref, *, trash: bool = False) -> VersionRow | None:
    query = _NEWEST_EVER if trash else _NEWEST
    if ref.number is not None:
        query = query.where(versions.c.number == ref.number)
    elif ref.digest:
        query = query.where(versions.c.digest.startswith(ref.digest))
    elif ref.alias:
        alias_target = select(aliases.c.version_id).where(
            aliases.c.model_id == models.c.id, aliases.c.name == ref.alias
        )
        query = query.where(versions.c.id == alias_target.scalar_subquery())
    row = connection.execute(query, {"name": fold(ref.name)}).first()
    return VersionRow(*row) if row else None


def resolve(connection: Connection, reference: str | Ref, *, trash: bool = False) -> VersionRow:
    ref = parse_ref(reference) if isinstance(reference, str) else reference
    if version := find(connection, ref, trash=trash):
        return version
    if trashed := find(connection, ref, trash=True):
        code = "no-such-model" if ref == Ref(ref.name, graph=ref.graph) else "no-such-version"
        raise NotFound(f"{trashed} is in the trash. `registry restore {trashed}` brings it back.", code)
    latest = find(connection, Ref(ref.name))
    if not latest:
        names = connection.scalars(select(models.c.name).join(versions).where(versions.c.in_use).limit(5000))
        advice = suggestion(ref.name, names) or " `registry list` shows what there is."
        raise NotFound(f"There is no model named {ref.name}.{advice}", "no-such-model")
    if ref.alias:
        known = sorted(connection.scalars(select(aliases.c.name).where(aliases.c.model_id == latest.model_id)))
        advice = f"It has {first_few(known, 8)}." if known else "It has none yet."
        if (meant := number_meant(ref)) and (numbered := find(connection, meant)):
            advice = f"Did you mean {numbered}?"
        raise NotFound(f"{latest.name} has no alias {ref.alias}. {advice}", "no-such-alias")
    raise NotFound(f"There is no version {ref}. The latest is {latest}.", "no-such-version")


def previous_numbers(connection: Connection, version_ids: Iterable[int]) -> dict[int, int | None]:
    """Each version's previous one: the nearest lower number of its model that is not deleted."""
    older = versions.alias()
    previous = select(func.max(older.c.number)).where(
        older.c.model_id == versions.c.model_id, older.c.number < versions.c.number, older.c.deleted_at.is_(None)
    )
    query = select(versions.c.id, previous.scalar_subquery()).where(versions.c.id.in_(version_ids))
    return {row[0]: row[1] for row in connection.execute(query)}


def pack_recipe(recipe: Recipe) -> bytes:
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(msgspec.json.encode(recipe))


def manifest(connection: Connection, version: VersionRow) -> Manifest:
    packed = connection.scalars(select(files.c.recipe).where(files.c.version_id == version.id))
    try:
        recipes = [msgspec.json.decode(zstandard.decompress(recipe), type=Recipe) for recipe in packed]
    except (zstandard.ZstdError, msgspec.DecodeError):
        raise Damaged(
            f"A recipe of {version} is damaged. Move the database aside and run `registry recover`."
        ) from None
    return Manifest(version.name, version.number, version.digest, sorted(recipes, key=lambda recipe: recipe.path))


def graph_paths(connection: Connection, version: VersionRow) -> list[str]:
    return list(
        connection.scalars(select(files.c.path).where(files.c.version_id == version.id, files.c.role == "graph"))
    )


def aliases_of(connection: Connection, version_ids: Iterable[int]) -> dict[int, list[str]]:
    names = defaultdict(list)
    query = select(aliases.c.version_id, aliases.c.name).where(aliases.c.version_id.in_(version_ids))
    for version_id, name in sorted(map(tuple, connection.execute(query))):
        names[version_id].append(name)
    return names


def metrics_of(connection: Connection, version_ids: Iterable[int]) -> dict[int, dict[str, float]]:
    values: dict[int, dict[str, float]] = defaultdict(dict)
    query = select(metrics.c.version_id, metrics.c.key, metrics.c.value).where(metrics.c.version_id.in_(version_ids))
    for version_id, key, value in sorted(map(tuple, connection.execute(query))):
        values[version_id][key] = value
    return values


def protected_aliases(connection: Connection, name: str) -> list[str]:
    return sorted(connection.scalars(select(protections.c.alias).join(models).where(_NAMED), {"name": fold(name)}))


def listed_aliases(connection: Connection, model_id: int | None) -> list[ListedAlias]:
    of_model = [] if model_id is None else [models.c.id == model_id]
    alias_query = select(models.c.name, aliases.c.name, versions.c.number).join_from(aliases, versions)
    alias_query = alias_query.join(models, models.c.id == aliases.c.model_id).where(*of_model)
    numbers = {(name, alias): number for name, alias, number in connection.execute(alias_query)}
    protection_query = select(models.c.name, protections.c.alias).join_from(protections, models).where(*of_model)
    protection_query = protection_query.where(
        select(versions.c.id).where(versions.c.model_id == models.c.id, LIVE).exists()
    )
    protected = {(name, alias) for name, alias in connection.execute(protection_query)}
    keys = sorted(numbers.keys() | protected, key=lambda key: (fold(key[0]), key[1]))
    return [ListedAlias(*key, numbers.get(key), key in protected) for key in keys]


def lineage(connection: Connection, version: VersionRow) -> tuple[list[str], list[str]]:
    """The ancestors, nearest first, and the children."""
    ancestors: list[str] = []
    current: VersionRow | None = version
    while current and len(ancestors) < _MAX_RELATIVES:
        if not (parent := connection.scalar(select(versions.c.parent).where(versions.c.id == current.id))):
            break
        ancestors.append(parent)
        current = find(connection, parse_ref(parent), trash=True)
    children = VERSION_ROWS.where(versions.c.parent == str(version), LIVE).order_by(versions.c.id).limit(_MAX_RELATIVES)
    return ancestors, [str(VersionRow(*row)) for row in connection.execute(children)]


def labels_of(connection: Connection, version: VersionRow) -> Labels:
    def read(table: Table) -> dict[str, Any]:
        query = select(table.c.key, table.c.value).where(table.c.version_id == version.id)
        return dict(sorted(map(tuple, connection.execute(query))))

    return Labels(version.name, version.number, read(tags), read(metrics))
