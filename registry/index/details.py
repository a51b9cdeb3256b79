"""Reads back all that is known of one version."""

from collections import defaultdict
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, Row, Table, case, func, select

from registry.index import schema
from registry.index.versions import Found, aliases_of, labels_of, lineage, protected_aliases
from registry.records.facts import (
    Contents,
    File,
    Fingerprint,
    Function,
    Graph,
    Header,
    Need,
    Needed,
    Notice,
    Op,
    Property,
    Tensor,
    Totals,
    Value,
    op_order,
    weights_of,
)
from registry.records.log import Entry
from registry.records.versions import Version

_Record = TypeVar("_Record", bound=msgspec.Struct)
_need = msgspec.json.Decoder(Need).decode


def version(connection: Connection, found: Found, *, tensors: bool) -> Version:
    row = connection.execute(select(schema.versions).where(schema.versions.c.id == found.id)).one()
    entry = connection.execute(select(schema.log.c.entry).where(schema.log.c.seq == found.id)).scalar_one()
    labels = labels_of(connection, found)
    ancestors, children = lineage(connection, found)
    return Version(
        digest=found.digest,
        files=files(connection, found),
        graphs=graphs(connection, found, tensors=tensors, needs=True),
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
        protected=protected_aliases(connection, found.name),
    )


def contents(connection: Connection, found: Found) -> Contents:
    return Contents(found.digest, files(connection, found), graphs(connection, found, tensors=False))


def identical_share(connection: Connection, old: Found, new: Found) -> float:
    """The part of the new version's parameters that is in tensors which the old one has too."""
    ours, theirs = schema.tensors.c, schema.tensors.alias().c
    shared = ours.digest.in_(select(theirs.digest).where(theirs.version_id == old.id))
    sums = select(func.sum(case((shared, ours.elements), else_=0)), func.sum(ours.elements))
    same, total = connection.execute(sums.where(ours.version_id == new.id, ours.kind != "attribute")).one()
    return float(same / total) if total else 1.0


def files(connection: Connection, found: Found) -> list[File]:
    table = schema.files.c
    rows = connection.execute(
        select(table.path, table.role, table.size, table.sha256).where(table.version_id == found.id)
    )
    return sorted((File(*row) for row in rows), key=lambda file: file.path)


def graphs(connection: Connection, found: Found, *, tensors: bool, needs: bool = False) -> list[Graph]:
    def by_graph(table: Table, *joined: Table) -> dict[int, list[Row[Any]]]:
        owner, *order = table.primary_key
        query = select(table, *joined).where(
            owner == (found.id if owner.name == "version_id" else found.architecture_id)
        )
        rows = defaultdict(list)
        for row in connection.execute((query.join_from(table, joined[0]) if joined else query).order_by(*order)):
            rows[row.graph].append(row)
        return rows

    own, metadata, warnings = by_graph(schema.version_graphs), by_graph(schema.metadata), by_graph(schema.warnings)
    opsets, ops, values = by_graph(schema.opsets), by_graph(schema.ops, schema.operators), by_graph(schema.signatures)
    functions, weights, traits = by_graph(schema.functions), by_graph(schema.weights), by_graph(schema.traits)
    stored = by_graph(schema.tensors) if tensors else None
    needed = by_graph(schema.graph_needs, schema.needs) if needs else None
    return [
        Graph(
            path=row.path,
            header=Header(
                row.ir_version,
                row.producer_name,
                row.producer_version,
                row.domain,
                int(row.model_version) if row.model_version.isdigit() else row.model_version,
                own[index][0].doc_string,
                row.graph_name,
                _records(Property, metadata[index]),
            ),
            opsets=dict(sorted((one.domain, one.version) for one in opsets[index])),
            ops=sorted(
                (Op(op.domain, op.op_type, op.since_version or None, op._mapping["count"]) for op in ops[index]),
                key=op_order,
            ),
            inputs=_records(Value, [value for value in values[index] if value.direction == "input"]),
            outputs=_records(Value, [value for value in values[index] if value.direction == "output"]),
            functions=_records(Function, functions[index]),
            weights=weights_of({one.dtype: Totals(one.tensors, one.parameters, one.bytes) for one in weights[index]}),
            traits=sorted(one.trait for one in traits[index]),
            warnings=_records(Notice, warnings[index]),
            fingerprint=Fingerprint(own[index][0].structure, own[index][0].values_digest, own[index][0].computation),
            contexts=own[index][0].contexts,
            tensors=msgspec.UNSET if stored is None else _records(Tensor, stored[index]),
            needs=msgspec.UNSET
            if needed is None
            else [Needed(_need(one.need), one._mapping["count"], one.example) for one in needed[index]],
        )
        for index, (row,) in by_graph(schema.graphs).items()
    ]


def _records(kind: type[_Record], rows: list[Row[Any]]) -> list[_Record]:
    if not rows:
        return []
    columns = [rows[0]._fields.index(field) for field in kind.__struct_fields__]
    return [kind(*[row[column] for column in columns]) for row in rows]
