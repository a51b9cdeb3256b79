"""Counts what the versions that match a query use."""

from collections import Counter, defaultdict

from sqlalchemy import Connection, Subquery, func, select

from registry.index import targets
from registry.index.schema import (
    graph_needs,
    operators,
    ops,
    versions,
)
from registry.index.search.compiler import Compiled
from registry.index.search.filters import needing
from registry.index.search.results import count
from registry.records.graph import DEFAULT_DOMAIN
from registry.records.versions import Limit, OpUse, OpUses


def _matched(query: Compiled) -> Subquery:
    """How many matching versions each architecture has."""
    return (
        select(versions.c.architecture_id, func.count().label("versions"))
        .where(query.where)
        .group_by(versions.c.architecture_id)
        .subquery()
    )


def count_ops(connection: Connection, query: Compiled) -> OpUses:
    matched = _matched(query)
    joined = matched.join(ops, ops.c.architecture_id == matched.c.architecture_id).join(operators)
    name = (operators.c.domain, operators.c.op_type)
    each = (
        select(*name, matched.c.versions, func.sum(ops.c["count"]).label("nodes"))
        .select_from(joined)
        .group_by(*name, matched.c.architecture_id, matched.c.versions)
        .subquery()
    )
    totals = select(each.c.domain, each.c.op_type, func.sum(each.c.versions), func.sum(each.c.versions * each.c.nodes))
    since: dict[tuple[str, str], list[int]] = defaultdict(list)
    for domain, op_type, version in connection.execute(
        select(*name, operators.c.since_version).select_from(joined).distinct()
    ):
        since[domain, op_type] += [version] if version else []
    uses = [
        OpUse(domain, op_type, sorted(since[domain, op_type]), int(users), int(nodes))
        for domain, op_type, users, nodes in connection.execute(totals.group_by(each.c.domain, each.c.op_type))
    ]
    uses.sort(key=lambda use: (-use.versions, -use.nodes, use.domain, use.op_type))
    return OpUses(count(connection, query.where), uses, query.all_versions)


def count_unsupported(connection: Connection, query: Compiled, target: str) -> OpUses:
    unmet = {one: found for one, found in targets.unmet(connection, target).items() if found[1].certain}
    matched = _matched(query)
    uses = select(graph_needs.c.need_id, matched.c.architecture_id, matched.c.versions, graph_needs.c["count"])
    uses = uses.join_from(matched, graph_needs, graph_needs.c.architecture_id == matched.c.architecture_id)
    users: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    nodes, reasons = Counter[tuple[str, str]](), {}
    for need_id, architecture, how_many, each in connection.execute(
        uses.where(needing(unmet)).order_by(graph_needs.c.need_id)
    ):
        need, obstacle = unmet[need_id]
        key: tuple[str, str] = (need.kind, need.name if need.kind == "op" else obstacle.message)
        users[key][architecture], reasons[key] = how_many, obstacle.message
        nodes[key] += how_many * each
    found = OpUses(count(connection, query.where), [], query.all_versions)
    for key in sorted(users, key=lambda key: (-sum(users[key].values()), key)):
        domain, _, op_type = key[1].rpartition(".")
        if key[0] == "op":
            found.ops.append(
                OpUse(domain or DEFAULT_DOMAIN, op_type, [], sum(users[key].values()), nodes[key], reasons[key])
            )
        else:
            found.limits.append(Limit(reasons[key], sum(users[key].values())))
    return found
