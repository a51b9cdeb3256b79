"""Counts, for the versions that match a query, how many have each op, opset, producer and so on.

An architecture's facet values are also kept packed in one column. Summing those in NumPy is several times quicker than
joining some thirty rows for each architecture.
"""

import re
import struct
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, bindparam, func, insert, select

from registry.index.chunks import in_groups
from registry.index.query.values import Clause
from registry.index.schema import architectures, facet_values, versions, warnings
from registry.records.browsing import FACETS
from registry.records.facts import DEFAULT_DOMAIN, Graph, op_label
from registry.records.text import fold

_KNOWN = select(facet_values).where(facet_values.c.term.in_(bindparam("terms", expanding=True)))


def packed(connection: Connection, graphs: Sequence[Graph]) -> bytes:
    terms = {term for graph in graphs for term in _terms(graph)}
    ids = _ids(connection, terms)
    if new := sorted(terms - ids.keys()):
        connection.execute(insert(facet_values), [{"term": term} for term in new])
        ids = _ids(connection, terms)
    return struct.pack(f"<{len(ids)}I", *ids.values())


def _ids(connection: Connection, terms: set[str]) -> dict[str, int]:
    return {row.term: row.id for group in in_groups(terms) for row in connection.execute(_KNOWN, {"terms": group})}


def _terms(graph: Graph) -> list[str]:
    return [
        *(f"op:{op_label(op.domain, op.op_type)}" for op in graph.ops),
        *(f"domain:{op.domain}" for op in graph.ops),
        *(
            f"opset:{'' if domain == DEFAULT_DOMAIN else f'{domain}='}{version}"
            for domain, version in graph.opsets.items()
        ),
        *[f"producer:{fold(graph.header.producer_name)}"] * bool(graph.header.producer_name),
        *(f"dtype:{dtype}" for dtype in graph.weights.by_dtype),
        *(f"has:{trait}" for trait in graph.traits),
    ]


def known_values(connection: Connection) -> dict[int, tuple[str, str]]:
    return {
        row.id: (row.term.partition(":")[0], row.term.partition(":")[2])
        for row in connection.execute(select(facet_values))
    }


def _as_searched(found: dict[str, dict[str, int]], known: Iterable[tuple[str, str]]) -> dict[str, dict[str, int]]:
    """Each value such that a search for it finds that many. One that a query cannot name is left out."""
    # `op:Gelu` is that of any domain, so the standard one is named in full once there is another.
    shared = {fold(value.rpartition(".")[2]) for key, value in known if key == "op" and "." in value}
    ops = {
        f"{DEFAULT_DOMAIN}.{op}" if fold(op) in shared else op: number
        for op, number in found["op"].items()
        if not re.search("[<>=@*]", op)
    }
    # Optimisers import many domains that they do not use.
    used = {"", *(domain for domain in found["domain"] if domain[0].isalpha() and not re.search("[<>=*]", domain))}
    opsets = {opset: number for opset, number in found["opset"].items() if opset.rpartition("=")[0] in used}
    producers = dict(found["producer"])
    for name, number in found["producer"].items():  # `producer:pytorch` also finds "pytorch lightning"
        for start in {name[: space.start()] for space in re.finditer(" ", name)} & producers.keys():
            producers[start] += number
    return {"op": ops, "opset": opsets, "producer": producers}


def count(connection: Connection, where: Clause) -> dict[str, dict[str, int]]:
    import numpy as np

    matched = (
        select(versions.c.architecture_id, func.count().label("versions"))
        .where(where)
        .group_by(versions.c.architecture_id)
        .subquery()
    )
    rows = connection.execute(
        select(architectures.c.facets, matched.c.versions).join_from(
            matched, architectures, architectures.c.id == matched.c.architecture_id
        )
    ).all()
    weights = np.repeat(np.array([row[1] for row in rows]), np.array([len(row[0]) // 4 for row in rows], np.int64))
    totals = np.bincount(np.frombuffer(b"".join(row[0] for row in rows), "<u4"), weights)
    found: dict[str, dict[str, int]] = {key: {} for key in FACETS}
    known = known_values(connection)
    for index, (key, value) in known.items():
        if index < len(totals) and totals[index]:
            found[key][value] = int(totals[index])
    found |= _as_searched(found, known.values())
    for trait, conditions in (("warnings", []), ("nan", [warnings.c.code == "nan"])):
        warned = select(warnings.c.version_id).where(*conditions)
        if connection.scalar(warned.limit(1)) and (
            number := connection.scalar(
                select(func.count()).select_from(versions).where(where, versions.c.id.in_(warned))
            )
        ):
            found["has"][trait] = number
    return {key: dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))) for key, counts in found.items()}
