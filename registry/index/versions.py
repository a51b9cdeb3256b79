"""Finds models and versions."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import zstandard
from sqlalchemy import Connection, bindparam, func, select

from registry.index.schema import aliases, files, metrics, models, protections, tags, versions
from registry.records.errors import Damaged, NotFound
from registry.records.recipes import Recipe
from registry.records.refs import Ref, parse_ref
from registry.records.text import fold, some, suggestion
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


_RELATIVES = 100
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
        named = select(aliases.c.version_id).where(aliases.c.model_id == models.c.id, aliases.c.name == ref.alias)
        query = query.where(versions.c.id == named.scalar_subquery())
    row = connection.execute(query, {"name": fold(ref.name)}).first()
    return VersionRow(*row) if row else None


def resolve(connection: Connection, reference: str | Ref, *, trash: bool = False) -> VersionRow:
    ref = parse_ref(reference) if isinstance(reference, str) else reference
    if found := find(connection, ref, trash=trash):
        return found
    if binned := find(connection, ref, trash=True):
        code = "no-such-model" if ref == Ref(ref.name, graph=ref.graph) else "no-such-version"
        raise NotFound(f"{binned} is in the trash. `registry restore {binned}` brings it back.", code)
    latest = find(connection, Ref(ref.name))
    if not latest:
        names = connection.scalars(select(models.c.name).join(versions).where(versions.c.in_use).limit(5000))
        advice = suggestion(ref.name, names) or " `registry list` shows what there is."
        raise NotFound(f"There is no model named {ref.name}.{advice}", "no-such-model")
    if ref.alias:
        known = sorted(connection.scalars(select(aliases.c.name).where(aliases.c.model_id == latest.model_id)))
        advice = f"It has {some(known, 8)}." if known else "It has none yet."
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


def manifest(connection: Connection, found: VersionRow) -> Manifest:
    packed = connection.scalars(select(files.c.recipe).where(files.c.version_id == found.id))
    try:
        recipes = [msgspec.json.decode(zstandard.decompress(one), type=Recipe) for one in packed]
    except (zstandard.ZstdError, msgspec.DecodeError):
        raise Damaged(f"A recipe of {found} is damaged. Move the database aside and run `registry recover`.") from None
    return Manifest(found.name, found.number, found.digest, sorted(recipes, key=lambda recipe: recipe.path))


def aliases_of(connection: Connection, version_ids: Iterable[int]) -> dict[int, list[str]]:
    found = defaultdict(list)
    query = select(aliases.c.version_id, aliases.c.name).where(aliases.c.version_id.in_(version_ids))
    for version_id, name in sorted(map(tuple, connection.execute(query))):
        found[version_id].append(name)
    return found


def metrics_of(connection: Connection, version_ids: Iterable[int]) -> dict[int, dict[str, float]]:
    found: dict[int, dict[str, float]] = defaultdict(dict)
    query = select(metrics.c.version_id, metrics.c.key, metrics.c.value).where(metrics.c.version_id.in_(version_ids))
    for version_id, key, value in sorted(map(tuple, connection.execute(query))):
        found[version_id][key] = value
    return found


def protected_aliases(connection: Connection, name: str) -> list[str]:
    return sorted(connection.scalars(select(protections.c.alias).join(models).where(_NAMED), {"name": fold(name)}))


def listed_aliases(connection: Connection, model_id: int | None) -> list[ListedAlias]:
    own = [] if model_id is None else [models.c.id == model_id]
    pointed = select(models.c.name, aliases.c.name, versions.c.number).join_from(aliases, versions)
    pointed = pointed.join(models, models.c.id == aliases.c.model_id).where(*own)
    numbers = {(name, alias): number for name, alias, number in connection.execute(pointed)}
    guarded = select(models.c.name, protections.c.alias).join_from(protections, models).where(*own)
    guarded = guarded.where(select(versions.c.id).where(versions.c.model_id == models.c.id, LIVE).exists())
    protected = {(name, alias) for name, alias in connection.execute(guarded)}
    keys = sorted(numbers.keys() | protected, key=lambda key: (fold(key[0]), key[1]))
    return [ListedAlias(*key, numbers.get(key), key in protected) for key in keys]


def lineage(connection: Connection, found: VersionRow) -> tuple[list[str], list[str]]:
    """The ancestors, nearest first, and the children."""
    ancestors: list[str] = []
    current: VersionRow | None = found
    while current and len(ancestors) < _RELATIVES:
        if not (parent := connection.scalar(select(versions.c.parent).where(versions.c.id == current.id))):
            break
        ancestors.append(parent)
        current = find(connection, parse_ref(parent), trash=True)
    children = VERSION_ROWS.where(versions.c.parent == str(found), LIVE).order_by(versions.c.id).limit(_RELATIVES)
    return ancestors, [str(VersionRow(*row)) for row in connection.execute(children)]


def labels_of(connection: Connection, found: VersionRow) -> Labels:
    tagged, measured = (
        dict(
            sorted(
                map(tuple, connection.execute(select(table.c.key, table.c.value).where(table.c.version_id == found.id)))
            )
        )
        for table in (tags, metrics)
    )
    return Labels(found.name, found.number, tagged, measured)
