"""Lists versions and models, a page at a time."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Row, Subquery, func, literal, select, true, tuple_

from registry.index import log
from registry.index.cursors import check_limit, decode_cursor, encode_cursor
from registry.index.schema import aliases, architectures, descriptions, metrics, models, opsets, versions
from registry.index.search import shared_weights
from registry.index.search.compiler import Compiled
from registry.index.search.graph_summaries import graph_summaries
from registry.index.search.values import Clause
from registry.index.versions import LIVE, YANKED, aliases_of, front_id, metrics_of
from registry.records.errors import BadInput
from registry.records.graph import DEFAULT_DOMAIN, INDEXER
from registry.records.pages import PagePosition
from registry.records.text import fold, storable
from registry.records.versions import Hit, Hits, Model, Models

_OPSET = select(func.max(opsets.c.version)).where(
    opsets.c.architecture_id == versions.c.architecture_id, opsets.c.domain == DEFAULT_DOMAIN
)
_NAME = select(models.c.name_folded).where(models.c.id == versions.c.model_id).correlate(versions)
_ABOUT = descriptions.c.description, descriptions.c.owner
_HITS = (
    select(versions, models.c.name, YANKED.label("yanked"), *_ABOUT).join_from(versions, models).outerjoin(descriptions)
)

# key -> (what is sorted, its type in a cursor, whether the largest comes first)
SORTS: dict[str, tuple[ColumnElement[Any], type, bool]] = {
    "pushed": (versions.c.pushed_at, datetime, True),
    "name": (_NAME.scalar_subquery(), str, False),
    "version": (versions.c.number, int, True),
    "size": (versions.c.size, int, True),
    "params": (versions.c.max_parameters, int, True),
    "opset": (func.coalesce(_OPSET.scalar_subquery(), 0), int, True),
}


def count(connection: Connection, where: Clause) -> int:
    return int(connection.execute(select(func.count()).select_from(versions).where(where)).scalar_one())


def count_matches(connection: Connection, query: Compiled) -> int:
    if query.whole_architectures is None:
        return count(connection, query.where)
    return int(connection.scalar(select(func.sum(per_architecture(query).c.versions))) or 0)


def per_architecture(query: Compiled) -> Subquery:
    """How many matching versions each architecture has, for those that have any."""
    if query.whole_architectures is None:
        counted = select(versions.c.architecture_id, func.count().label("versions")).where(query.where)
        return counted.group_by(versions.c.architecture_id).subquery()
    stored = select(architectures.c.id.label("architecture_id"), architectures.c.live_versions.label("versions"))
    return stored.where(query.whole_architectures, architectures.c.live_versions > 0).subquery()


def count_outdated(connection: Connection, query: Compiled) -> int:
    """How many versions in the query's scope an older release indexed, whether or not they match."""
    scope = LIVE if query.all_versions else versions.c.in_use
    return count(connection, scope & (versions.c.indexer < INDEXER))


def search(connection: Connection, query: Compiled, sort: str, limit: int, cursor: str | None) -> Hits:
    check_limit(limit)
    key, _, descending = _sort_key(sort)
    total = count_matches(connection, query)
    page = select(versions.c.id, key).where(query.where)
    if cursor:
        page = page.where(_after(cursor, sort))
    order = (key.desc(), versions.c.id.desc()) if descending else (key, versions.c.id)
    page, rows = page.order_by(*order).limit(limit + 1), []
    if sort == "pushed" and not cursor and total > 20 * limit:
        rows = list(connection.execute(page.where(_recent(connection, 4 * limit / total))))
    if total and len(rows) <= limit:
        rows = list(connection.execute(page))
    page_hits = hits(connection, [row[0] for row in rows[:limit]], query.context.sharing)
    next_cursor = encode_cursor([rows[limit - 1][1], rows[limit - 1][0]]) if len(rows) > limit else None
    metric_keys = dict.fromkeys(filter(None, [_sorted_metric(sort), *query.context.metrics]))
    return Hits(total, page_hits, next_cursor, query.all_versions, asked_metrics=list(metric_keys))


def locate(connection: Connection, query: Compiled, sort: str, limit: int, cursor: str) -> PagePosition:
    check_limit(limit)
    key, _, descending = _sort_key(sort)
    before = query.where & ~_after(cursor, sort)
    backwards = (key, versions.c.id) if descending else (key.desc(), versions.c.id.desc())
    row = connection.execute(
        select(key, versions.c.id).where(before).order_by(*backwards).offset(limit).limit(1)
    ).first()
    return PagePosition(count(connection, before), encode_cursor(list(row)) if row else None)


def _after(cursor: str, sort: str) -> Clause:
    key, kind, descending = _sort_key(sort)
    last: tuple[Any, int] = decode_cursor(cursor, tuple[kind, int])  # type: ignore[valid-type]
    position = tuple_(key, versions.c.id)
    end = tuple_(literal(last[0], BigInteger() if kind is int else key.type), literal(last[1], versions.c.id.type))
    return position < end if descending else position > end


def _recent(connection: Connection, share: float) -> Clause:
    """About the newest `share` of all versions. A first page is nearly always among them, which saves a sort."""
    newest = select(versions.c.pushed_at).order_by(versions.c.pushed_at.desc())
    since = connection.scalar(newest.offset(int(share * log.head(connection))).limit(1))
    return versions.c.pushed_at >= since if since else true()


def _sorted_metric(sort: str) -> str | None:
    kind, colon, key = fold(storable(sort)).removeprefix("-").partition(":")
    return key if colon and kind == "metric" else None


def _sort_key(sort: str) -> tuple[ColumnElement[Any], type, bool]:
    """The expression to sort by, its type in a cursor, and whether it descends. A leading `-` reverses the order."""
    name, reverse = fold(storable(sort)).removeprefix("-"), sort.startswith("-")
    if (metric := _sorted_metric(sort)) is not None:
        value = select(metrics.c.value).where(metrics.c.version_id == versions.c.id, metrics.c.key_folded == metric)
        missing = 1e308 if reverse else -1e308  # versions without the metric come last
        return func.coalesce(value.scalar_subquery(), missing), float, not reverse
    if name not in SORTS:
        raise BadInput(f"Cannot sort by '{name}'. Use {', '.join(SORTS)} or metric:KEY.", "bad-sort")
    key, kind, descending = SORTS[name]
    return key, kind, descending != reverse


def hits(connection: Connection, ids: Sequence[int], sharing: shared_weights.Reference | None = None) -> list[Hit]:
    if not ids:
        return []
    alias_names, metric_values = aliases_of(connection, ids), metrics_of(connection, ids)
    shares = shared_weights.shares(connection, sharing, ids) if sharing else {}
    summaries, by_id = graph_summaries(connection, ids), {}
    for row in connection.execute(_HITS.where(versions.c.id.in_(ids))):
        graphs = summaries[row.id]
        by_id[row.id] = Hit(
            name=row.name,
            version=row.number,
            digest=row.digest,
            aliases=alias_names[row.id],
            size=row.size,
            parameters=row.parameters,
            opset=max((graph.opset for graph in graphs if graph.opset is not None), default=None),
            producer=graphs[0].producer if graphs else "",
            message=row.message,
            pushed_at=row.pushed_at,
            share=shares.get(row.id),
            metrics=metric_values[row.id],
            has_nan=any(graph.has_nan for graph in graphs),
            deleted_at=row.deleted_at,
            graphs=graphs,
            yanked=row.yanked,
            description=row.description or None,
            owner=row.owner or None,
        )
    return [by_id[version_id] for version_id in ids]


def list_models(connection: Connection, limit: int, cursor: str | None) -> Models:
    check_limit(limit)
    own = versions.alias()
    live = (own.c.model_id == models.c.id, own.c.deleted_at.is_(None))
    version_count = select(func.count()).select_from(own).where(*live).scalar_subquery().label("versions")
    columns = (versions.c.number, version_count, versions.c.size, versions.c.parameters, versions.c.pushed_at)
    page = (
        select(models, versions.c.id.label("version_id"), YANKED.label("yanked"), *columns, *_ABOUT)
        .join_from(models, versions, versions.c.id == front_id(models.c.id))
        .outerjoin(descriptions, descriptions.c.model_id == models.c.id)
        .where(LIVE)
    )
    if cursor:
        page = page.where(models.c.name_folded > decode_cursor(cursor, str))
    rows: Sequence[Row[Any]] = connection.execute(page.order_by(models.c.name_folded).limit(limit + 1)).all()
    alias_numbers: dict[int, dict[str, int]] = defaultdict(dict)
    yanked_aliases: dict[int, list[str]] = defaultdict(list)
    alias_query = (
        select(aliases.c.model_id, aliases.c.name, versions.c.number, YANKED).join(versions).order_by(aliases.c.name)
    )
    for model_id, alias, number, yanked in connection.execute(
        alias_query.where(aliases.c.model_id.in_([row.id for row in rows]))
    ):
        alias_numbers[model_id][alias] = number
        if yanked:
            yanked_aliases[model_id].append(alias)
    summaries = graph_summaries(connection, [row.version_id for row in rows])
    results = [
        Model(
            row.name,
            None if row.yanked else row.number,
            row.versions,
            alias_numbers[row.id],
            row.size,
            row.parameters,
            row.pushed_at,
            summaries[row.version_id],
            row.yanked,
            yanked_aliases[row.id],
            row.description or None,
            row.owner or None,
        )
        for row in rows
    ]
    return Models(results[:limit], encode_cursor(rows[limit - 1].name_folded) if len(rows) > limit else None)
