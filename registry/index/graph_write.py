"""Writes a version's graph metadata to the index."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple
from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from registry.index import facets, live_counts, schema
from registry.index.database import in_groups
from registry.records.graph import INDEXER, Graph, Op, Requirement, Tensor, signature_digest
from registry.records.text import fold

_Rows = dict[Table, list[dict[str, Any]]]
_PER_VERSION_TABLES = (schema.version_graphs, schema.metadata, schema.warnings, schema.tensors)
_SEARCHED_CHARS = 1000

_INSERT = {table: insert(table) for table in schema.schema.tables.values()}
_ARCHITECTURE = select(schema.architectures.c.id).where(schema.architectures.c.digest == bindparam("digest"))
_REQUIREMENTS = select(schema.needs.c.id, schema.needs.c.digest).where(
    schema.needs.c.digest.in_(bindparam("digests", expanding=True))
)
_OPERATORS = select(schema.operators).where(schema.operators.c.op_type.in_(bindparam("types", expanding=True)))


def add_row(connection: Connection, table: Table, row: dict[str, Any]) -> int:
    """Insert the row and return its primary key."""
    key = connection.execute(_INSERT[table], row).inserted_primary_key
    assert key is not None
    return int(key[0])


def summary(connection: Connection, graphs: Sequence[Graph], message: str) -> dict[str, Any]:
    """The columns of `versions` that come from graph metadata. Adds the architecture if it is new."""
    description = "\n".join([message, *(graph.header.doc_string[:_SEARCHED_CHARS] for graph in graphs)])
    return {
        "architecture_id": _find_or_add_architecture(connection, graphs) if graphs else None,
        "parameters": sum(graph.weights.parameters for graph in graphs),
        "max_parameters": max((graph.weights.parameters for graph in graphs), default=0),
        "indexer": INDEXER if graphs else 0,
        "description_folded": fold(description.strip()),
    }


def add_graph_metadata(connection: Connection, version_id: int, graphs: Sequence[Graph]) -> None:
    rows: _Rows = defaultdict(list)
    for index, graph in enumerate(graphs):
        owner = {"version_id": version_id, "graph": index}
        structure, values, computation = astuple(graph.fingerprint)
        digests = {"structure": structure, "values_digest": values, "computation": computation}
        rows[schema.version_graphs].append(
            owner | digests | {"doc_string": graph.header.doc_string, "contexts": graph.contexts}
        )
        properties = [
            asdict(entry) | {"key_folded": fold(entry.key), "value_folded": fold(entry.value)}
            for entry in graph.header.metadata
        ]
        rows[schema.metadata] += _numbered(owner, properties)
        rows[schema.warnings] += _numbered(owner, [asdict(notice) for notice in graph.warnings])
    _insert(connection, rows)
    _add_tensors(connection, version_id, graphs)


def _add_tensors(connection: Connection, version_id: int, graphs: Sequence[Graph]) -> None:
    """Gives the rows straight to the driver: SQLAlchemy would take longer over each row than the database."""
    columns = ["version_id", "graph", "position", *Tensor.__struct_fields__]
    names = ", ".join(map(connection.dialect.identifier_preparer.quote, columns))
    marks = ", ".join(["?" if connection.dialect.positional else "%s"] * len(columns))
    rows = [
        (version_id, index, position, tensor.name, tensor.kind, tensor.dtype, str(tensor.shape), *astuple(tensor)[4:])
        for index, graph in enumerate(graphs)
        for position, tensor in enumerate(graph.tensors or ())
    ]
    if rows:
        connection.exec_driver_sql(f"INSERT INTO {schema.tensors.name} ({names}) VALUES ({marks})", rows)


def replace_graph_metadata(connection: Connection, version_id: int, graphs: Sequence[Graph]) -> None:
    is_this_version = schema.versions.c.id == version_id
    message = connection.scalar(select(schema.versions.c.message).where(is_this_version))
    if message is None:  # removed while it was being read
        return
    for table in _PER_VERSION_TABLES:
        connection.execute(delete(table).where(table.c.version_id == version_id))
    columns = summary(connection, graphs, message)
    with live_counts.recounted(connection, version_id):
        connection.execute(update(schema.versions).where(is_this_version).values(columns))
    add_graph_metadata(connection, version_id, graphs)


def _find_or_add_architecture(connection: Connection, graphs: Sequence[Graph]) -> int:
    digest = hashlib.sha256(msgspec.json.encode([INDEXER, [_architecture_part(graph) for graph in graphs]])).hexdigest()
    known: int | None = connection.scalar(_ARCHITECTURE, {"digest": digest})
    if known:
        return known
    signature = signature_digest((graph.inputs, graph.outputs) for graph in graphs)
    ops = [list(zip(_operator_ids(connection, graph.ops), graph.ops, strict=True)) for graph in graphs]
    packed = {"facets": facets.packed(connection, graphs), "packed_ops": facets.packed_ops(chain(*ops))}
    architecture_id = add_row(connection, schema.architectures, {"digest": digest, "signature": signature} | packed)
    rows: _Rows = defaultdict(list)
    for index, graph in enumerate(graphs):
        owner = {"architecture_id": architecture_id, "graph": index}
        rows[schema.ops] += [owner | {"operator_id": operator_id, "count": op.count} for operator_id, op in ops[index]]
        _add_graph_rows(connection, rows, owner, graph)
    _insert(connection, rows)
    return architecture_id


def _architecture_part(graph: Graph) -> Graph:
    """The graph without the fields that are stored for each version."""
    header = msgspec.structs.replace(graph.header, doc_string="", metadata=[])
    return msgspec.structs.replace(
        graph, header=header, warnings=[], fingerprint=None, contexts=[], tensors=msgspec.UNSET
    )


def _add_graph_rows(connection: Connection, rows: _Rows, owner: dict[str, Any], graph: Graph) -> None:
    header = asdict(graph.header)
    del header["doc_string"], header["metadata"]
    header["model_version"] = str(header["model_version"])
    producer = fold(f"{graph.header.producer_name} {graph.header.producer_version}".strip())
    details = msgspec.to_builtins({"labels": graph.labels, "packed": graph.packed, "forest": graph.forest})
    rows[schema.graphs].append(
        owner | header | details | {"path": graph.path, "format": graph.format, "producer_folded": producer}
    )
    rows[schema.opsets] += [
        owner | {"domain": domain, "domain_folded": fold(domain), "version": version}
        for domain, version in graph.opsets.items()
    ]
    for direction, values in (("input", graph.inputs), ("output", graph.outputs)):
        value_rows = [
            asdict(value)
            | {"name_folded": fold(value.name), "pattern": fold(value.pattern())}
            | {"direction": direction, "rank": None if value.shape is None else len(value.shape)}
            for value in values
        ]
        rows[schema.signatures] += _numbered(owner, value_rows)
    rows[schema.functions] += _numbered(owner, [asdict(function) for function in graph.functions])
    rows[schema.weights] += [
        owner | asdict(total) | {"dtype": dtype} for dtype, total in graph.weights.by_dtype.items()
    ]
    requirement_uses = graph.needs or []
    ids = _requirement_ids(connection, [use.need for use in requirement_uses])
    uses = [
        {"need_id": need_id, "count": use.count, "example": use.example}
        for need_id, use in zip(ids, requirement_uses, strict=True)
    ]
    rows[schema.graph_needs] += _numbered(owner, uses)
    rows[schema.traits] += [owner | {"trait": trait} for trait in graph.traits]


def _operator_ids(connection: Connection, ops: list[Op]) -> list[int]:
    known = {
        (row.domain, row.op_type, row.since_version): row.id
        for group in in_groups({op.op_type for op in ops})
        for row in connection.execute(_OPERATORS, {"types": group})
    }
    keys = [(op.domain, op.op_type, op.since_version or 0) for op in ops]
    for domain, op_type, since in keys:
        if (domain, op_type, since) not in known:
            row = {"domain": domain, "op_type": op_type, "since_version": since}
            folded = {"domain_folded": fold(domain), "op_type_folded": fold(op_type)}
            known[domain, op_type, since] = add_row(connection, schema.operators, row | folded)
    return [known[key] for key in keys]


def _requirement_ids(connection: Connection, requirements: list[Requirement]) -> list[int]:
    texts = [msgspec.json.encode(requirement) for requirement in requirements]
    digests = [hashlib.sha256(text).hexdigest()[:32] for text in texts]
    known = {
        row.digest: row.id
        for group in in_groups(digests)
        for row in connection.execute(_REQUIREMENTS, {"digests": group})
    }
    for digest, text in zip(digests, texts, strict=True):
        if digest not in known:
            known[digest] = add_row(connection, schema.needs, {"digest": digest, "need": text.decode()})
    return [known[digest] for digest in digests]


def _numbered(owner: dict[str, Any], rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{**owner, **row, "position": position} for position, row in enumerate(rows)]


def _insert(connection: Connection, rows: _Rows) -> None:
    for table, table_rows in rows.items():
        if table_rows:
            connection.execute(_INSERT[table], table_rows)
