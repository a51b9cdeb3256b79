"""Reads back all that is known of one version."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, Row, Select, Table, bindparam, select

from registry.index import schema
from registry.index.versions import VersionRow, aliases_of, labels_of, lineage, previous_numbers, protected_aliases
from registry.records.graph import (
    Contents,
    File,
    Fingerprint,
    Function,
    Graph,
    Header,
    LargeTensor,
    Notice,
    Op,
    Property,
    Requirement,
    RequirementUse,
    Tensor,
    Totals,
    Value,
    op_order,
    weights_of,
)
from registry.records.limits import PAYLOAD_MIN
from registry.records.log import Entry
from registry.records.versions import Version

_Record = TypeVar("_Record", bound=msgspec.Struct)
_need = msgspec.json.Decoder(Requirement).decode


def version(connection: Connection, found: VersionRow, *, tensors: bool) -> Version:
    row = connection.execute(select(schema.versions).where(schema.versions.c.id == found.id)).one()
    entry = connection.execute(select(schema.log.c.entry).where(schema.log.c.seq == found.id)).scalar_one()
    (held,) = contents(connection, [found], tensors=tensors, needs=True)
    labels = labels_of(connection, found)
    ancestors, children = lineage(connection, found)
    return Version(
        digest=found.digest,
        files=held.files,
        graphs=held.graphs,
        name=found.name,
        version=found.number,
        aliases=aliases_of(connection, [found.id])[found.id],
        tags=labels.tags,
        metrics=labels.metrics,
        provenance=msgspec.json.decode(entry, type=Entry).provenance,
        message=row.message,
        pushed_at=row.pushed_at,
        pushed_by=row.pushed_by,
        parent=row.parent,
        ancestors=ancestors,
        children=children,
        previous=previous_numbers(connection, [found.id]).get(found.id),
        protected=protected_aliases(connection, found.name),
    )


def contents(
    connection: Connection, found: Sequence[VersionRow], *, tensors: bool = False, needs: bool = False
) -> list[Contents]:
    """In the same few queries for any number of versions."""
    listed, graphs = _files(connection, found), _graphs(connection, found, tensors, needs)
    return [Contents(one.digest, listed[one.id], graphs[one.id]) for one in found]


def tensor_digests(connection: Connection, found: VersionRow) -> set[str]:
    return set(connection.scalars(select(schema.tensors.c.digest).where(schema.tensors.c.version_id == found.id)))


def large_tensors(connection: Connection, version: VersionRow) -> list[LargeTensor]:
    """The tensors that have chunks of their own."""
    table = schema.tensors.c
    query = select(table.name, table.dtype, table.shape, table.file, table.offset, table.bytes)
    query = query.where(table.version_id == version.id, table.offset.is_not(None), table.bytes >= PAYLOAD_MIN)
    return [
        LargeTensor(name, (dtype, tuple(shape)), file, offset, size)
        for name, dtype, shape, file, offset, size in connection.execute(query.order_by(table.graph, table.position))
    ]


def _files(connection: Connection, found: Sequence[VersionRow]) -> dict[int, list[File]]:
    table, files = schema.files.c, defaultdict(list)
    query = select(table.version_id, table.path, table.role, table.size, table.sha256)
    for version_id, *file in sorted(
        map(tuple, connection.execute(query.where(table.version_id.in_([one.id for one in found]))))
    ):
        files[version_id].append(File(*file))
    return files


def _graphs(connection: Connection, found: Sequence[VersionRow], tensors: bool, needs: bool) -> dict[int, list[Graph]]:
    owners = {"version_id": [one.id for one in found], "architecture_id": list({one.architecture_id for one in found})}

    def rows_of(table: Table, joined: Table | None = None) -> dict[tuple[int | None, int], list[Row[Any]]]:
        """By owner and graph."""
        rows = defaultdict(list)
        for row in connection.execute(_query(table, joined), {"owners": owners[table.c[0].name]}).all():
            rows[row[0], row.graph].append(row)
        return rows

    own, metadata, warnings = rows_of(schema.version_graphs), rows_of(schema.metadata), rows_of(schema.warnings)
    headers, opsets, values = rows_of(schema.graphs), rows_of(schema.opsets), rows_of(schema.signatures)
    ops, functions = rows_of(schema.ops, schema.operators), rows_of(schema.functions)
    weights, traits = rows_of(schema.weights), rows_of(schema.traits)
    stored = rows_of(schema.tensors) if tensors else None
    needed = rows_of(schema.graph_needs, schema.needs) if needs else None
    architectures, graphs = {one.id: one.architecture_id for one in found}, defaultdict(list)
    for mine, (row,) in own.items():
        shared = architectures[row.version_id], row.graph
        (head,) = headers[shared]
        model_version = int(head.model_version) if head.model_version.isdigit() else head.model_version
        graph = Graph(
            path=head.path,
            header=Header(
                head.ir_version,
                head.producer_name,
                head.producer_version,
                head.domain,
                model_version,
                row.doc_string,
                head.graph_name,
                _records(Property, metadata[mine]),
            ),
            opsets=dict(sorted((one.domain, one.version) for one in opsets[shared])),
            ops=sorted(
                (Op(op.domain, op.op_type, op.since_version or None, op._mapping["count"]) for op in ops[shared]),
                key=op_order,
            ),
            inputs=_records(Value, [value for value in values[shared] if value.direction == "input"]),
            outputs=_records(Value, [value for value in values[shared] if value.direction == "output"]),
            functions=_records(Function, functions[shared]),
            weights=weights_of({one.dtype: Totals(one.tensors, one.parameters, one.bytes) for one in weights[shared]}),
            traits=sorted(one.trait for one in traits[shared]),
            warnings=_records(Notice, warnings[mine]),
            fingerprint=Fingerprint(row.structure, row.values_digest, row.computation),
            contexts=row.contexts,
        )
        if stored is not None:
            graph.tensors = _records(Tensor, stored[mine])
        if needed is not None:
            graph.needs = [
                RequirementUse(_need(one.need), one._mapping["count"], one.example) for one in needed[shared]
            ]
        graphs[row.version_id].append(graph)
    return graphs


@cache
def _query(table: Table, joined: Table | None) -> Select[Any]:
    query = select(table) if joined is None else select(table, joined).join_from(table, joined)
    return query.where(table.c[0].in_(bindparam("owners", expanding=True))).order_by(*table.primary_key)


def _records(kind: type[_Record], rows: list[Row[Any]]) -> list[_Record]:
    if not rows:
        return []
    columns = [rows[0]._fields.index(field) for field in kind.__struct_fields__]
    return [kind(*[row[column] for column in columns]) for row in rows]
