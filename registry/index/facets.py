"""Keeps an architecture's facet values and its ops packed in a column each, for `facet_counts` and `op_counts`."""

import struct
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, bindparam, insert, select

from registry.index.database import in_groups
from registry.index.schema import facet_values
from registry.records.graph import DEFAULT_DOMAIN, ONNX, Graph, Op, op_label
from registry.records.text import fold

_KNOWN = select(facet_values).where(facet_values.c.term.in_(bindparam("terms", expanding=True)))


def packed(connection: Connection, graphs: Sequence[Graph]) -> bytes:
    """The ids of the graphs' facet values, as 4-byte integers. New values are added to `facet_values`."""
    terms = {term for graph in graphs for term in _terms(graph)}
    ids = _ids(connection, terms)
    if new := sorted(terms - ids.keys()):
        connection.execute(insert(facet_values), [{"term": term} for term in new])
        ids = _ids(connection, terms)
    return struct.pack(f"<{len(ids)}I", *ids.values())


def packed_ops(ops: Iterable[tuple[int, Op]]) -> bytes:
    """For each op, by operator id, two 4-byte integers: twice that id, and the number of nodes.

    The first is one more if the op's name came before, in another graph or version, so that a name is counted once.
    """
    seen, numbers = set(), []
    for operator_id, op in ops:
        numbers += [2 * operator_id + ((op.domain, op.op_type) in seen), op.count]
        seen.add((op.domain, op.op_type))
    return struct.pack(f"<{len(numbers)}I", *numbers)


def _ids(connection: Connection, terms: set[str]) -> dict[str, int]:
    return {row.term: row.id for group in in_groups(terms) for row in connection.execute(_KNOWN, {"terms": group})}


def _terms(graph: Graph) -> list[str]:
    terms = [
        f"format:{graph.format}",
        *(f"op:{op_label(op.domain, op.op_type)}" for op in graph.ops),
        *(f"domain:{op.domain}" for op in graph.ops),
        *(
            f"opset:{'' if domain == DEFAULT_DOMAIN else f'{domain}='}{version}"
            for domain, version in graph.opsets.items()
            if graph.format == ONNX
        ),
        *(f"dtype:{dtype}" for dtype in graph.weights.by_dtype),
        *(f"has:{trait}" for trait in graph.traits),
    ]
    if graph.header.producer_name:
        terms.append(f"producer:{fold(graph.header.producer_name)}")
    return terms


def known_values(connection: Connection) -> dict[int, tuple[str, str]]:
    return {
        row.id: (row.term.partition(":")[0], row.term.partition(":")[2])
        for row in connection.execute(select(facet_values))
    }
