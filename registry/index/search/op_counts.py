"""Counts the operators that the matching versions use, and those that a target does not support."""

from collections import Counter, defaultdict

from sqlalchemy import Connection, Subquery, func, select

from registry.compat.rules import FALLS_BACK
from registry.index import targets
from registry.index.schema import (
    graph_needs,
    graphs,
    operators,
    ops,
    versions,
)
from registry.index.search.compiler import Compiled
from registry.index.search.filters import IS_ONNX, requirement_in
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
    per_architecture = (
        select(*name, matched.c.versions, func.sum(ops.c["count"]).label("nodes"))
        .select_from(joined)
        .group_by(*name, matched.c.architecture_id, matched.c.versions)
        .subquery()
    )
    totals = select(
        per_architecture.c.domain,
        per_architecture.c.op_type,
        func.sum(per_architecture.c.versions),
        func.sum(per_architecture.c.versions * per_architecture.c.nodes),
    )
    since: dict[tuple[str, str], list[int]] = defaultdict(list)
    for domain, op_type, version in connection.execute(
        select(*name, operators.c.since_version).select_from(joined).distinct()
    ):
        since[domain, op_type] += [version] if version else []
    uses = [
        OpUse(domain, op_type, sorted(since[domain, op_type]), int(users), int(nodes))
        for domain, op_type, users, nodes in connection.execute(
            totals.group_by(per_architecture.c.domain, per_architecture.c.op_type)
        )
    ]
    uses.sort(key=lambda use: (-use.versions, -use.nodes, use.domain, use.op_type))
    return OpUses(count(connection, query.where), uses, query.all_versions)


def count_unsupported(connection: Connection, query: Compiled, target: str) -> OpUses:
    unmet = {
        requirement_id: (requirement, obstacle)
        for requirement_id, (requirement, obstacle) in targets.unmet(connection, target).items()
        if obstacle.certain or obstacle.code == FALLS_BACK
    }
    matched = _matched(query)
    uses = select(graph_needs.c.need_id, matched.c.architecture_id, matched.c.versions, graph_needs.c["count"])
    uses = uses.join_from(matched, graph_needs, graph_needs.c.architecture_id == matched.c.architecture_id)
    users: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    nodes, reasons = Counter[tuple[str, str]](), {}
    for requirement_id, architecture, version_count, node_count in connection.execute(
        uses.where(requirement_in(unmet)).order_by(graph_needs.c.need_id)
    ):
        requirement, obstacle = unmet[requirement_id]
        key: tuple[str, str] = (requirement.kind, requirement.name if requirement.kind == "op" else obstacle.message)
        users[key][architecture], reasons[key] = version_count, obstacle.message
        nodes[key] += version_count * node_count
    result = OpUses(count(connection, query.where), [], query.all_versions)
    with_onnx = versions.c.architecture_id.in_(select(graphs.c.architecture_id).where(IS_ONNX))
    result.not_checked = result.total - count(connection, query.where & with_onnx)
    for key in sorted(users, key=lambda key: (-sum(users[key].values()), key)):
        kind, name = key
        if kind == "op":
            domain, _, op_type = name.rpartition(".")
            result.ops.append(
                OpUse(domain or DEFAULT_DOMAIN, op_type, [], sum(users[key].values()), nodes[key], reasons[key])
            )
        else:
            result.limits.append(Limit(reasons[key], sum(users[key].values())))
    return result
