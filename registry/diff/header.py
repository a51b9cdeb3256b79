"""Compares the header, opsets and operator counts of two graphs. The index has these, so no file is read."""

from collections import Counter

from msgspec.structs import asdict

from registry.records.diff import OpChange, OpsetChange
from registry.records.field_change import FieldChange
from registry.records.graph import Graph, op_label


def _field_changes(old: dict[str, object], new: dict[str, object]) -> list[FieldChange]:
    return [FieldChange(name, old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)]


def compare_headers(old: Graph, new: Graph) -> list[FieldChange]:
    return _field_changes(_header_fields(old), _header_fields(new))


def _header_fields(graph: Graph) -> dict[str, object]:
    fields, seen = asdict(graph.header), Counter[str]()
    for entry in fields.pop("metadata"):
        seen[entry.key] += 1
        fields[f"metadata.{entry.key}" + (f" ({seen[entry.key]})" if seen[entry.key] > 1 else "")] = entry.value
    return fields


def compare_opsets(old: Graph, new: Graph) -> list[OpsetChange]:
    before, after = ({(op.domain, op.op_type): op.since_version for op in graph.ops} for graph in (old, new))
    redefined = sorted(key for key in before.keys() & after.keys() if before[key] != after[key])
    return [
        OpsetChange(
            domain,
            old.opsets.get(domain),
            new.opsets.get(domain),
            [FieldChange(op_label(*key), before[key], after[key]) for key in redefined if key[0] == domain],
        )
        for domain in old.opsets | new.opsets
        if old.opsets.get(domain) != new.opsets.get(domain)
    ]


def compare_ops(old: Graph, new: Graph) -> list[OpChange]:
    before, after = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for counts, graph in ((before, old), (after, new)):
        for op in graph.ops:
            counts[op.domain, op.op_type] += op.count
    changes = [OpChange(*key, before[key], after[key]) for key in sorted(before | after) if before[key] != after[key]]
    return sorted(changes, key=lambda change: -abs(change.new - change.old))
