"""Looks up models and versions, with their aliases, tags, metrics, manifests and lineage."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import zstandard
from sqlalchemy import BigInteger, ColumnElement, Connection, Table, bindparam, func, select

from registry.index import yanks
from registry.index.database import in_groups
from registry.index.schema import aliases, files, metrics, models, protections, tags, versions
from registry.records.errors import Damaged, NotFound
from registry.records.limits import LISTED_RELATIVES
from registry.records.recipes import Recipe
from registry.records.refs import Ref, model_name, number_meant, parse_ref
from registry.records.text import first_few, fold, suggestion
from registry.records.versions import Labels, ListedAlias, Manifest
from registry.records.yanks import yanked_text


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
    yanked: str | None = None

    def __str__(self) -> str:
        return f"{self.name}:{self.number}"


class Stored(NamedTuple):
    """The state of a version that gc has not freed."""

    is_live: bool
    yanked: str | None


LIVE = versions.c.deleted_at.is_(None)
YANKED = yanks.reason(versions)
GOOD = LIVE & YANKED.is_(None)
VERSION_ROWS = select(
    versions.c.id,
    versions.c.model_id,
    models.c.name,
    versions.c.number,
    versions.c.digest,
    versions.c.architecture_id,
    YANKED.label("yanked"),
).join_from(versions, models)

IDS = bindparam("ids", type_=BigInteger, expanding=True, literal_execute=True)
"""A list for IN. It is written into the statement, which is quicker than a parameter for each id, and has no limit."""

_ALIASES = select(aliases.c.version_id, aliases.c.name).where(aliases.c.version_id.in_(IDS))
_METRICS = select(metrics.c.version_id, metrics.c.key, metrics.c.value).where(metrics.c.version_id.in_(IDS))
_NAMED = models.c.name_folded == bindparam("name")
_MODEL = select(models.c.id, models.c.name, models.c.last_number).where(_NAMED)
_NEWEST_EVER = VERSION_ROWS.where(_NAMED).order_by(versions.c.number.desc()).limit(1)
_NEWEST = _NEWEST_EVER.where(LIVE)


def latest_id(model_id: ColumnElement[int], *, even_yanked: bool = False) -> ColumnElement[int]:
    """The id of a model's latest version: its highest that is neither deleted nor yanked."""
    own = versions.alias()
    query = select(own.c.id).where(own.c.model_id == model_id, own.c.deleted_at.is_(None))
    if not even_yanked:
        query = query.where(yanks.reason(own).is_(None))
    return query.order_by(own.c.number.desc()).limit(1).correlate_except(own).scalar_subquery()


def front_id(model_id: ColumnElement[int]) -> ColumnElement[int]:
    """The id of the version that stands for a model in lists: its latest or, if all are yanked, its highest."""
    return func.coalesce(latest_id(model_id), latest_id(model_id, even_yanked=True))


_FRONT = VERSION_ROWS.where(_NAMED, versions.c.id == front_id(models.c.id))


def find_front(connection: Connection, name: str) -> VersionRow | None:
    row = connection.execute(_FRONT, {"name": fold(name)}).first()
    return VersionRow(*row) if row else None


def resolve_model(connection: Connection, name: str) -> VersionRow:
    """For a request about a model as a whole, which must work even if all its versions are yanked."""
    return find_front(connection, model_name(name)) or resolve(connection, Ref(model_name(name)))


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
    else:
        query = query.where(YANKED.is_(None))
    row = connection.execute(query, {"name": fold(ref.name)}).first()
    return VersionRow(*row) if row else None


def resolve(connection: Connection, reference: str | Ref, *, trash: bool = False) -> VersionRow:
    ref = parse_ref(reference) if isinstance(reference, str) else reference
    if version := find(connection, ref, trash=trash):
        return version
    front, wants_latest = find_front(connection, ref.name), ref == Ref(ref.name, graph=ref.graph)
    if front and front.yanked and wants_latest:
        raise NotFound(
            f"{front.name} has no latest version, since all its versions are yanked. "
            f"{yanked_text(front, front.yanked)} To use one anyway, give its number.",
            "all-yanked",
        )
    if trashed := _newest_ever(connection, ref.name) if wants_latest else find(connection, ref, trash=True):
        code = "no-such-model" if wants_latest else "no-such-version"
        raise NotFound(trashed_text(trashed), code)
    if not front:
        names = connection.scalars(select(models.c.name).join(versions).where(versions.c.in_use).limit(5000))
        advice = suggestion(ref.name, names) or " `registry list` shows what there is."
        raise NotFound(f"There is no model named {ref.name}.{advice}", "no-such-model")
    if ref.alias:
        known = sorted(connection.scalars(select(aliases.c.name).where(aliases.c.model_id == front.model_id)))
        advice = f"It has {first_few(known, 8)}." if known else "It has none yet."
        if (meant := number_meant(ref)) and (numbered := find(connection, meant)):
            advice = f"Did you mean {numbered}?"
        raise NotFound(f"{front.name} has no alias {ref.alias}. {advice}", "no-such-alias")
    advice = f"The highest is {front}, and all are yanked." if front.yanked else f"The latest is {front}."
    raise NotFound(f"There is no version {ref}. {advice}", "no-such-version")


def trashed_text(version: Ref | VersionRow) -> str:
    return f"{version} is in the trash. `registry restore {version}` brings it back."


def stored(connection: Connection, name: str, numbers: Iterable[int]) -> dict[int, Stored]:
    """Those of a model's versions with these numbers that are live or in the trash."""
    query = select(versions.c.number, LIVE, YANKED).join_from(versions, models).where(_NAMED)
    return {
        number: Stored(bool(is_live), yanked)
        for group in in_groups(set(numbers))
        for number, is_live, yanked in connection.execute(
            query.where(versions.c.number.in_(group)), {"name": fold(name)}
        )
    }


def _newest_ever(connection: Connection, name: str) -> VersionRow | None:
    row = connection.execute(_NEWEST_EVER, {"name": fold(name)}).first()
    return VersionRow(*row) if row else None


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
    return Manifest(
        version.name, version.number, version.digest, sorted(recipes, key=lambda recipe: recipe.path), version.yanked
    )


def graph_paths(connection: Connection, version: VersionRow) -> list[str]:
    return list(
        connection.scalars(select(files.c.path).where(files.c.version_id == version.id, files.c.role == "graph"))
    )


def aliases_of(connection: Connection, version_ids: Iterable[int]) -> dict[int, list[str]]:
    names = defaultdict(list)
    for version_id, name in sorted(map(tuple, connection.execute(_ALIASES, {"ids": list(version_ids)}))):
        names[version_id].append(name)
    return names


def metrics_of(connection: Connection, version_ids: Iterable[int]) -> dict[int, dict[str, float]]:
    values: dict[int, dict[str, float]] = defaultdict(dict)
    for version_id, key, value in sorted(map(tuple, connection.execute(_METRICS, {"ids": list(version_ids)}))):
        values[version_id][key] = value
    return values


def metric_keys(connection: Connection, model_id: int) -> list[str]:
    """The keys of a model's metrics. Keys that differ only in case are one metric, and are listed once."""
    query = select(func.max(metrics.c.key)).join_from(metrics, versions).where(versions.c.model_id == model_id, LIVE)
    return sorted(connection.scalars(query.group_by(metrics.c.key_folded)), key=fold)


def protected_aliases(connection: Connection, name: str) -> list[str]:
    return sorted(connection.scalars(select(protections.c.alias).join(models).where(_NAMED), {"name": fold(name)}))


def listed_aliases(connection: Connection, model_id: int | None) -> list[ListedAlias]:
    of_model = [] if model_id is None else [models.c.id == model_id]
    alias_query = select(models.c.name, aliases.c.name, versions.c.number, YANKED).join_from(aliases, versions)
    alias_query = alias_query.join(models, models.c.id == aliases.c.model_id).where(*of_model)
    rows = connection.execute(alias_query).all()
    numbers = {(name, alias): number for name, alias, number, _ in rows}
    reasons = {(name, alias): reason for name, alias, _, reason in rows}
    protection_query = select(models.c.name, protections.c.alias).join_from(protections, models).where(*of_model)
    protection_query = protection_query.where(
        select(versions.c.id).where(versions.c.model_id == models.c.id, LIVE).exists()
    )
    protected = {(name, alias) for name, alias in connection.execute(protection_query)}
    keys = sorted(numbers.keys() | protected, key=lambda key: (fold(key[0]), key[1]))
    return [ListedAlias(*key, numbers.get(key), key in protected, reasons.get(key)) for key in keys]


def lineage(
    connection: Connection, version: VersionRow, limit: int | None = LISTED_RELATIVES
) -> tuple[list[str], list[str]]:
    """The ancestors, nearest first, and the children: up to `limit` of each."""
    ancestors: list[str] = []
    current: VersionRow | None = version
    while current and len(ancestors) != limit:
        parent = connection.scalar(select(versions.c.parent).where(versions.c.id == current.id))
        if not parent or parent in ancestors:  # parents are names, which copies between registries could make circular
            break
        ancestors.append(parent)
        current = find(connection, parse_ref(parent), trash=True)
    children = VERSION_ROWS.where(versions.c.parent == str(version), LIVE).order_by(versions.c.id).limit(limit)
    return ancestors, [str(VersionRow(*row)) for row in connection.execute(children)]


def labels_of(connection: Connection, version: VersionRow) -> Labels:
    def read(table: Table) -> dict[str, Any]:
        query = select(table.c.key, table.c.value).where(table.c.version_id == version.id)
        return dict(sorted(map(tuple, connection.execute(query))))

    return Labels(version.name, version.number, read(tags), read(metrics))
