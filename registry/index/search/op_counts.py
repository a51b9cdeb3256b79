"""Counts the operators that the matching versions use, and those that a target does not support."""

import re
from collections import Counter, defaultdict
from typing import Any

from sqlalchemy import Connection, Select, Subquery, case, func, literal_column, select

from registry.index.schema import architectures, graph_needs, graphs, needs, operators
from registry.index.search.compiler import Compiled
from registry.index.search.conditions import one_of
from registry.index.search.facet_counts import search_terms
from registry.index.search.filters import IS_ONNX, requirement_in
from registry.index.search.obstacles import Unsupported, unsupported
from registry.index.search.packed_sums import sum_packed
from registry.index.search.parser import quoted
from registry.index.search.results import count_matches, per_architecture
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
    having, nodes = sum_packed(connection, query, architectures.c.packed_ops, with_amounts=True)
    queries, by_name = _op_queries(connection), dict[tuple[str, str], OpUse]()
    known = select(*operators.c["id", "domain", "op_type", "since_version"]).order_by(operators.c.since_version)
    for operator_id, domain, op_type, since in connection.execute(known):
        first, repeated = 2 * operator_id, 2 * operator_id + 1  # as `facets.packed_ops` numbers them
        if having[first] or having[repeated]:
            use = by_name.setdefault(
                (domain, op_type), OpUse(domain, op_type, [], 0, 0, query=queries[domain, op_type])
            )
            use.since_versions += [since] if since else []
            use.versions += having[first]
            use.nodes += nodes[first] + nodes[repeated]
    uses = list(by_name.values())
    uses.sort(key=lambda use: (-use.versions, -use.nodes, use.domain, use.op_type))
    return OpUses(count_matches(connection, query), uses, query.all_versions)


def count_unsupported(connection: Connection, query: Compiled, target: str) -> OpUses:
    unmet = unsupported(connection, target)
    matched = per_architecture(query, architectures.c.id).subquery()
    result = OpUses(count_matches(connection, query), [], query.all_versions)
    with_onnx = matched.c.id.in_(select(graphs.c.architecture_id).where(IS_ONNX))
    result.not_checked = result.total - int(
        connection.scalar(select(func.sum(matched.c.versions)).where(with_onnx)) or 0
    )
    rows = connection.execute(_by_group(matched, unmet)).all() if unmet else []
    counted = [(unmet[requirement_id], int(users), int(nodes)) for requirement_id, users, nodes in rows]
    for row, version_count, nodes in sorted(counted, key=lambda item: (-item[1], item[0].group)):
        term = f"unsupported:{quoted(f'{target}={row.subject}')}"
        if row.op:
            domain, _, op_type = row.op.rpartition(".")
            result.ops.append(OpUse(domain or DEFAULT_DOMAIN, op_type, [], version_count, nodes, row.reason, term))
        else:
            result.limits.append(Limit(row.reason, version_count, term))
    return result


def _by_group(matched: Subquery, unmet: dict[int, Unsupported]) -> "Select[Any, Any, Any]":
    """For each group of requirements, the last that a match has, and the numbers of versions and of nodes."""
    members = defaultdict(list)
    for requirement_id, row in unmet.items():
        members[row.group].append(requirement_id)
    number = case(
        *((one_of(needs.c.id, ids), literal_column(str(index))) for index, ids in enumerate(members.values()))
    )
    # With a limit, the CASE is worked out for each requirement, and not for each use of it.
    groups = select(needs.c.id, number.label("number")).where(one_of(needs.c.id, unmet)).limit(len(unmet)).subquery()
    last, nodes = func.max(groups.c.id).label("last"), func.sum(graph_needs.c["count"]).label("nodes")
    uses = (
        select(groups.c.number, matched.c.versions, last, nodes)
        .join_from(groups, graph_needs, graph_needs.c.need_id == groups.c.id)
        .join(matched, matched.c.id == graph_needs.c.architecture_id)
        .where(requirement_in(unmet))
        .group_by(groups.c.number, matched.c.id, matched.c.versions)
        .subquery()
    )
    totals = select(func.max(uses.c.last), func.sum(uses.c.versions), func.sum(uses.c.versions * uses.c.nodes))
    return totals.group_by(uses.c.number)
