"""Lists versions and models, a page at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, func, select

from registry.index import log
from registry.index.cursors import check_limit, decode_cursor, encode_cursor
from registry.index.schema import aliases, architectures, descriptions, models, versions
from registry.index.search import shared_weights
from registry.index.search.compiler import Compiled
from registry.index.search.conditions import probed, unindexed
from registry.index.search.graph_summaries import graph_summaries
from registry.index.search.order import Order, Position, parse_sort, sorted_metric
from registry.index.search.values import Clause
from registry.index.versions import IDS, LIVE, YANKED, aliases_of, front_id, metrics_of
from registry.records.graph import INDEXER
from registry.records.pages import PagePosition
from registry.records.versions import Hit, Hits, Model, Models

_ABOUT = descriptions.c.description, descriptions.c.owner
_SHOWN = ("id", "number", "digest", "size", "parameters", "message", "pushed_at", "deleted_at")
_HITS = (
    select(*versions.c[_SHOWN], models.c.name, YANKED, *_ABOUT)
    .join_from(versions, models)
    .outerjoin(descriptions)
    .where(versions.c.id.in_(IDS))
)
_IN_TRASH = select(versions.c.id).where(~LIVE)
_OUTDATED = select(func.count()).where(versions.c.indexer < INDEXER)
_OUTDATED_LIVE, _OUTDATED_IN_USE = _OUTDATED.where(LIVE), _OUTDATED.where(versions.c.in_use)


def count(connection: Connection, where: Clause) -> int:
    return int(connection.execute(select(func.count()).select_from(versions).where(where)).scalar_one())


def count_matches(connection: Connection, query: Compiled) -> int:
    if (ids := query.version_ids) is not None:  # the trash is far smaller than the rest
        live = ids.where(ids.selected_columns[0].not_in(_IN_TRASH)).distinct()
        return connection.execute(select(func.count()).select_from(live.subquery())).scalar_one()
    if query.whole_architectures is None:
        return count(connection, query.where)
    total = select(func.sum(architectures.c.live_versions)).where(query.whole_architectures)
    with _without_hash_aggregates(connection):
        return int(connection.scalar(total) or 0)


@contextmanager
def _without_hash_aggregates(connection: Connection) -> Iterator[None]:
    """PostgreSQL would hash each term's architectures twice, first to drop duplicates that are hardly ever there."""
    if connection.dialect.name != "postgresql":
        yield
        return
    connection.exec_driver_sql("SET LOCAL enable_hashagg = off")
    yield
    connection.exec_driver_sql("SET LOCAL enable_hashagg TO DEFAULT")  # an error ends the transaction, and so resets it


def per_architecture(query: Compiled, *columns: ColumnElement[Any]) -> "Select[*tuple[Any, ...]]":
    """These columns of each architecture that has matching versions, and last, as `versions`, how many it has."""
    if query.whole_architectures is not None:
        live = architectures.c.live_versions
        return select(*columns, live.label("versions")).where(query.whole_architectures, live > 0)
    counted = select(versions.c.architecture_id, func.count().label("versions")).where(query.where)
    matched = counted.group_by(versions.c.architecture_id).subquery()
    return select(*columns, matched.c.versions).join_from(matched, architectures)


def count_outdated(connection: Connection, query: Compiled) -> int:
    """How many versions in the query's scope an older release indexed, whether or not they match."""
    return connection.execute(_OUTDATED_LIVE if query.all_versions else _OUTDATED_IN_USE).scalar_one()


def search(connection: Connection, query: Compiled, sort: str, limit: int, cursor: str | None) -> Hits:
    check_limit(limit)
    order = parse_sort(sort)
    position = order.position(cursor) if cursor else None
    total = count_matches(connection, query)
    rows = _walk(connection, query, order, position, limit + 1, total)
    if total and len(rows) <= limit:  # only a full page proves that the walk went far enough
        page = select(versions.c.id, order.key).where(query.where, order.after(position))
        if query.condition is not None and order.indexed:  # hide the index, or the planner may walk all of it
            order = order._replace(key=func.coalesce(order.key, order.key))
        rows = connection.execute(page.order_by(*order.columns()).limit(limit + 1)).all()
    page_hits = hits(connection, [row[0] for row in rows[:limit]], query.context.sharing)
    next_cursor = encode_cursor([rows[limit - 1][1], rows[limit - 1][0]]) if len(rows) > limit else None
    metric_keys = dict.fromkeys(filter(None, [sorted_metric(sort), *query.context.metrics]))
    return Hits(total, page_hits, next_cursor, query.all_versions, asked_metrics=list(metric_keys))


def _walk(
    connection: Connection, query: Compiled, order: Order, position: Position | None, wanted: int, total: int
) -> Sequence[Any]:
    """Try the versions in order, which fills a page far sooner than sorting all matches, if those are many.

    It gives up after a few times the steps that it should need, since the matches may all lie at the far end.
    """
    if query.condition is None or total < wanted or not order.indexed:
        return []
    steps = wanted * log.head(connection) // total  # the log's length bounds the number of versions
    if steps > (2 if query.all_versions else 10) * total:  # a step past a version that is not in use costs little
        return []
    key, source = order.indexed
    order = order._replace(key=key)
    ahead = select(key).select_from(source).where(order.after(position))
    last = ahead.order_by(order.columns()[0]).offset(6 * steps).limit(1).correlate(None).scalar_subquery()
    is_match = unindexed(probed(query.condition))
    page = ahead.with_only_columns(versions.c.id, key).where(key >= last if order.descending else key <= last, is_match)
    return connection.execute(page.order_by(*order.columns()).limit(wanted)).all()


def locate(connection: Connection, query: Compiled, sort: str, limit: int, cursor: str) -> PagePosition:
    check_limit(limit)
    order = parse_sort(sort)
    before = query.where & ~order.after(order.position(cursor))
    backwards = order._replace(descending=not order.descending).columns()
    row = connection.execute(
        select(order.key, versions.c.id).where(before).order_by(*backwards).offset(limit).limit(1)
    ).first()
    return PagePosition(count(connection, before), encode_cursor(list(row)) if row else None)


def hits(connection: Connection, ids: Sequence[int], sharing: shared_weights.Reference | None = None) -> list[Hit]:
    if not ids:
        return []
    alias_names, metric_values = aliases_of(connection, ids), metrics_of(connection, ids)
    shares = shared_weights.shares(connection, sharing, ids) if sharing else {}
    summaries, by_id = graph_summaries(connection, ids), {}
    for row in connection.execute(_HITS, {"ids": ids}).all():
        version_id, number, digest, size, parameters, message, pushed_at, deleted_at, name, yanked, about, owner = row
        graphs = summaries[version_id]
        by_id[version_id] = Hit(
            name=name,
            version=number,
            digest=digest,
            aliases=alias_names[version_id],
            size=size,
            parameters=parameters,
            opset=max((graph.opset for graph in graphs if graph.opset is not None), default=None),
            producer=graphs[0].producer if graphs else "",
            message=message,
            pushed_at=pushed_at,
            share=shares.get(version_id),
            metrics=metric_values[version_id],
            has_nan=any(graph.has_nan for graph in graphs),
            deleted_at=deleted_at,
            graphs=graphs,
            yanked=yanked,
            description=about or None,
            owner=owner or None,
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
