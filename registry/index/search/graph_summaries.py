"""Reads what a list says of each graph of a version."""

from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import BigInteger, Connection, Table, cast, func, select

from registry.index.schema import graphs, opsets, versions, warnings, weights
from registry.index.search.values import Clause
from registry.index.versions import IDS
from registry.records.graph import DEFAULT_DOMAIN
from registry.records.versions import ListedGraph


def of_this_graph(table: Table) -> Clause:
    return (table.c.architecture_id == graphs.c.architecture_id) & (table.c.graph == graphs.c.graph)


_PARAMETERS = select(func.coalesce(func.sum(weights.c.parameters), 0)).where(of_this_graph(weights))
_OPSET = select(opsets.c.version).where(of_this_graph(opsets), opsets.c.domain == DEFAULT_DOMAIN)
_NAN = select(warnings.c.code).where(
    warnings.c.version_id == versions.c.id, warnings.c.graph == graphs.c.graph, warnings.c.code == "nan"
)
_SUMMARIES = (
    select(
        versions.c.id,
        graphs.c.path,
        graphs.c.format,
        cast(_PARAMETERS.scalar_subquery(), BigInteger),
        _OPSET.scalar_subquery(),
        graphs.c.producer_name,
        _NAN.exists(),
    )
    .join_from(versions, graphs, graphs.c.architecture_id == versions.c.architecture_id)
    .where(versions.c.id.in_(IDS))
    .order_by(graphs.c.graph)
)


def graph_summaries(connection: Connection, version_ids: Iterable[int]) -> dict[int, list[ListedGraph]]:
    summaries = defaultdict(list)
    for row in connection.execute(_SUMMARIES, {"ids": list(version_ids)}).all():
        summaries[row[0]].append(ListedGraph(*row[1:]))
    return summaries
