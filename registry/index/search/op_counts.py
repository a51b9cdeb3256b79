"""Counts the operators that the matching versions use, and those that a target does not support."""

import re
from collections import Counter, defaultdict

from sqlalchemy import Connection, func, select

from registry.index.schema import (
    graph_needs,
    graphs,
    operators,
    ops,
    versions,
)
from registry.index.search.compiler import Compiled
from registry.index.search.facet_counts import search_terms
from registry.index.search.filters import IS_ONNX, requirement_in
from registry.index.search.obstacles import Unsupported, unsupported
from registry.index.search.parser import quoted
from registry.index.search.results import count, count_matches, per_architecture
from registry.records.graph import DEFAULT_DOMAIN, op_label
from registry.records.text import fold
from registry.records.versions import Limit, OpUse, OpUses


def _op_queries(connection: Connection) -> dict[tuple[str, str], str]:
    """For each op, the shortest term that finds it and no other. `op:Relu` would also find NCNN's ReLU."""
    known = connection.execute(select(operators.c.domain, operators.c.op_type).distinct()).all()
    ops_found = Counter(name for row in known for name in search_terms("op", fold(op_label(*row))))
    queries = {}
    for domain, op_type in known:
        names = (op_label(domain, op_type), f"{domain}.{op_type}")
        plain = (name for name in names if ops_found[fold(name)] == 1 and not re.search("[<>=@*]", name))
        queries[domain, op_type] = f"op:{quoted(next(plain, f'={domain}::{op_type}'))}"
    return queries


def count_ops(connection: Connection, query: Compiled) -> OpUses:
    matched = per_architecture(query)
    joined = matched.join(ops, ops.c.architecture_id == matched.c.architecture_id).join(operators)
    name = (operators.c.domain, operators.c.op_type)
    op_uses = (
        select(*name, matched.c.versions, func.sum(ops.c["count"]).label("nodes"))
        .select_from(joined)
        .group_by(*name, matched.c.architecture_id, matched.c.versions)
        .subquery()
    )
    totals = select(
        op_uses.c.domain,
        op_uses.c.op_type,
        func.sum(op_uses.c.versions),
        func.sum(op_uses.c.versions * op_uses.c.nodes),
    )
    since: dict[tuple[str, str], list[int]] = defaultdict(list)
    for domain, op_type, version in connection.execute(
        select(*name, operators.c.since_version).select_from(joined).distinct()
    ):
        since[domain, op_type] += [version] if version else []
    queries = _op_queries(connection)
    uses = [
        OpUse(domain, op_type, sorted(since[domain, op_type]), int(users), int(nodes), query=queries[domain, op_type])
        for domain, op_type, users, nodes in connection.execute(totals.group_by(op_uses.c.domain, op_uses.c.op_type))
    ]
    uses.sort(key=lambda use: (-use.versions, -use.nodes, use.domain, use.op_type))
    return OpUses(count_matches(connection, query), uses, query.all_versions)


def count_unsupported(connection: Connection, query: Compiled, target: str) -> OpUses:
    unmet = unsupported(connection, target)
    matched = per_architecture(query)
    uses = select(graph_needs.c.need_id, matched.c.architecture_id, matched.c.versions, graph_needs.c["count"])
    uses = uses.join_from(matched, graph_needs, graph_needs.c.architecture_id == matched.c.architecture_id)
    users: dict[str, dict[int, int]] = defaultdict(dict)
    nodes, rows = Counter[str](), dict[str, Unsupported]()
    for requirement_id, architecture, version_count, node_count in connection.execute(
        uses.where(requirement_in(unmet)).order_by(graph_needs.c.need_id)
    ):
        key = unmet[requirement_id].group
        users[key][architecture], rows[key] = version_count, unmet[requirement_id]
        nodes[key] += version_count * node_count
    result = OpUses(count_matches(connection, query), [], query.all_versions)
    with_onnx = versions.c.architecture_id.in_(select(graphs.c.architecture_id).where(IS_ONNX))
    result.not_checked = result.total - count(connection, query.where & with_onnx)
    for key in sorted(users, key=lambda key: (-sum(users[key].values()), key)):
        row, version_count = rows[key], sum(users[key].values())
        term = f"unsupported:{quoted(f'{target}={row.subject}')}"
        if row.op:
            domain, _, op_type = row.op.rpartition(".")
            result.ops.append(OpUse(domain or DEFAULT_DOMAIN, op_type, [], version_count, nodes[key], row.reason, term))
        else:
            result.limits.append(Limit(row.reason, version_count, term))
    return result
