"""Reads versions from the index, with their files and graph metadata."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from sys import intern
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, Row, Select, Table, Text, bindparam, cast, select

from registry.index import descriptions, schema
from registry.index.versions import VersionRow, aliases_of, labels_of, lineage, previous_numbers, protected_aliases
from registry.model.classical import OUTDATED, WEIGHTS
from registry.records.graph import (
    ClassLabels,
    Contents,
    File,
    Fingerprint,
    Forest,
    Function,
    Graph,
    Header,
    LargeTensor,
    Notice,
    Op,
    PackedWeights,
    Property,
    Requirement,
    RequirementUse,
    Tensor,
    Totals,
    Value,
    op_label,
    op_order,
    weights_of,
)
from registry.records.limits import PAYLOAD_MIN
from registry.records.log import Entry
from registry.records.refs import Ref, pick_graph
from registry.records.versions import Version

_Record = TypeVar("_Record", bound=msgspec.Struct)
_decode_requirement = msgspec.json.Decoder(Requirement).decode
_decode_shape = msgspec.json.Decoder(list[int]).decode


def version(connection: Connection, version_row: VersionRow, *, tensors: bool) -> Version:
    row = connection.execute(select(schema.versions).where(schema.versions.c.id == version_row.id)).one()
    entry = connection.execute(select(schema.log.c.entry).where(schema.log.c.seq == version_row.id)).scalar_one()
    (version_contents,) = contents(connection, [version_row], tensors=tensors, needs=True)
    labels = labels_of(connection, version_row)
    ancestors, children = lineage(connection, version_row)
    about = descriptions.read(connection, row.model_id)
    return Version(
        digest=version_row.digest,
        files=version_contents.files,
        graphs=version_contents.graphs,
        name=version_row.name,
        version=version_row.number,
        aliases=aliases_of(connection, [version_row.id])[version_row.id],
        tags=labels.tags,
        metrics=labels.metrics,
        provenance=msgspec.json.decode(entry, type=Entry).provenance,
        message=row.message,
        pushed_at=row.pushed_at,
        pushed_by=row.pushed_by,
        parent=row.parent,
        ancestors=ancestors,
        children=children,
        previous=previous_numbers(connection, [version_row.id]).get(version_row.id),
        protected=protected_aliases(connection, version_row.name),
        yanked=version_row.yanked,
        description=about["description"] or None,
        owner=about["owner"] or None,
    )


def contents(
    connection: Connection, versions: Sequence[VersionRow], *, tensors: bool = False, needs: bool = False
) -> list[Contents]:
    """The files and graphs of each version. The number of queries does not grow with the number of versions."""
    files, graphs = _files(connection, versions), _graphs(connection, versions, tensors, needs)
    return [Contents(version.digest, files[version.id], graphs[version.id]) for version in versions]


def graph_position(connection: Connection, version_row: VersionRow, ref: Ref) -> int | None:
    """The `graph` column of the graph that the reference names after `#`, or None if it names none."""
    if not ref.graph:
        return None
    files = _files(connection, [version_row])[version_row.id]
    return [file.path for file in files if file.role == "graph"].index(pick_graph(ref, files))


def tensor_digests(connection: Connection, version_row: VersionRow) -> set[str]:
    return set(connection.scalars(select(schema.tensors.c.digest).where(schema.tensors.c.version_id == version_row.id)))


def large_tensors(connection: Connection, version: VersionRow) -> list[LargeTensor]:
    """The tensors that have chunks of their own."""
    table = schema.tensors.c
    query = select(table.name, table.dtype, table.shape, table.file, table.offset, table.bytes)
    query = query.where(table.version_id == version.id, table.offset.is_not(None), table.bytes >= PAYLOAD_MIN)
    return [
        LargeTensor(name, (dtype, tuple(shape)), file, offset, size)
        for name, dtype, shape, file, offset, size in connection.execute(query.order_by(table.graph, table.position))
    ]


def _files(connection: Connection, versions: Sequence[VersionRow]) -> dict[int, list[File]]:
    table, files = schema.files.c, defaultdict(list)
    query = select(table.version_id, table.path, table.role, table.size, table.sha256)
    for version_id, *file in sorted(
        map(tuple, connection.execute(query.where(table.version_id.in_([version.id for version in versions]))))
    ):
        files[version_id].append(File(*file))
    return files


def _graphs(
    connection: Connection, versions: Sequence[VersionRow], tensors: bool, needs: bool
) -> dict[int, list[Graph]]:
    owners = {
        "version_id": [version.id for version in versions],
        "architecture_id": list({version.architecture_id for version in versions}),
    }

    def rows_of(table: Table, joined: Table | None = None) -> dict[tuple[int | None, int], list[Row[Any]]]:
        """The table's rows, grouped by (version or architecture id, graph index)."""
        rows = defaultdict(list)
        for row in connection.execute(_query(table, joined), {"owners": owners[table.c[0].name]}).all():
            rows[row[0], row.graph].append(row)
        return rows

    version_graphs, metadata, warnings = (
        rows_of(schema.version_graphs),
        rows_of(schema.metadata),
        rows_of(schema.warnings),
    )
    headers, opsets, values = rows_of(schema.graphs), rows_of(schema.opsets), rows_of(schema.signatures)
    ops, functions = rows_of(schema.ops, schema.operators), rows_of(schema.functions)
    weights, traits = rows_of(schema.weights), rows_of(schema.traits)
    tensor_rows = _tensors(connection, versions) if tensors else None
    requirement_rows = rows_of(schema.graph_needs, schema.needs) if needs else None
    architectures, graphs = {version.id: version.architecture_id for version in versions}, defaultdict(list)
    classical = []
    for version_key, (row,) in version_graphs.items():
        architecture_key = architectures[row.version_id], row.graph
        (header,) = headers[architecture_key]
        model_version = int(header.model_version) if header.model_version.isdigit() else header.model_version
        graph = Graph(
            path=header.path,
            header=Header(
                header.ir_version,
                header.producer_name,
                header.producer_version,
                header.domain,
                model_version,
                row.doc_string,
                header.graph_name,
                _records(Property, metadata[version_key]),
            ),
            opsets=dict(sorted((opset.domain, opset.version) for opset in opsets[architecture_key])),
            ops=sorted(
                (
                    Op(op.domain, op.op_type, op.since_version or None, op._mapping["count"])
                    for op in ops[architecture_key]
                ),
                key=op_order,
            ),
            inputs=_records(Value, [value for value in values[architecture_key] if value.direction == "input"]),
            outputs=_records(Value, [value for value in values[architecture_key] if value.direction == "output"]),
            functions=_records(Function, functions[architecture_key]),
            weights=weights_of(
                {
                    total.dtype: Totals(total.tensors, total.parameters, total.bytes)
                    for total in weights[architecture_key]
                }
            ),
            traits=sorted(trait_row.trait for trait_row in traits[architecture_key]),
            warnings=_records(Notice, warnings[version_key]),
            fingerprint=Fingerprint(row.structure, row.values_digest, row.computation),
            contexts=row.contexts,
            labels=msgspec.convert(header.labels, list[ClassLabels]),
            forest=header.forest and Forest(**header.forest),
            packed=msgspec.convert(header.packed, list[PackedWeights]),
            format=header.format,
        )
        if any(op_label(op.domain, op.op_type) in WEIGHTS for op in graph.ops):
            classical.append((row.version_id, graph))
        if tensor_rows is not None:
            graph.tensors = tensor_rows[version_key]
        if requirement_rows is not None:
            graph.needs = [
                RequirementUse(_decode_requirement(use.need), use._mapping["count"], use.example)
                for use in requirement_rows[architecture_key]
            ]
        graphs[row.version_id].append(graph)
    if classical:
        table = schema.versions.c
        outdated = {*connection.scalars(select(table.id).where(table.id.in_(architectures), table.indexer == 1))}
        for version_id, graph in classical:
            graph.warnings += [OUTDATED] if version_id in outdated else []
    return graphs


def _tensors(connection: Connection, versions: Sequence[VersionRow]) -> dict[tuple[int | None, int], list[Tensor]]:
    """A graph may have a million tensors, so the rows are not all held, and text that repeats is kept once."""
    table, tensors = schema.tensors.c, defaultdict(list)
    columns = [cast(table.shape, Text) if name == "shape" else table[name] for name in Tensor.__struct_fields__]
    query = select(table.version_id, table.graph, *columns).where(
        table.version_id.in_([version.id for version in versions])
    )
    for rows in connection.execute(query.order_by(*schema.tensors.primary_key)).partitions(1000):
        for version_id, graph, name, kind, dtype, shape, *rest in rows:
            tensor = Tensor(name, intern(kind), intern(dtype), _decode_shape(shape), *rest)  # type: ignore[arg-type]
            tensor.file = intern(tensor.file)
            tensors[version_id, graph].append(tensor)
    return tensors


@cache
def _query(table: Table, joined: Table | None) -> Select[Any]:
    query = select(table) if joined is None else select(table, joined).join_from(table, joined)
    return query.where(table.c[0].in_(bindparam("owners", expanding=True))).order_by(*table.primary_key)


def _records(kind: type[_Record], rows: list[Row[Any]]) -> list[_Record]:
    if not rows:
        return []
    columns = [rows[0]._fields.index(field) for field in kind.__struct_fields__]
    return [kind(*[row[column] for column in columns]) for row in rows]
