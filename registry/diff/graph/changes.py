"""Lists the nodes that were added, removed, changed or rewired."""

import math
from collections import Counter
from typing import Any

import numpy as np
from onnx import AttributeProto, helper

from registry.diff.graph.node_hashes import kind_of
from registry.diff.graph.node_pairs import Pairing
from registry.model.dataflow import Flow, Node, Slot
from registry.model.signature import type_text
from registry.model.tensors import StoredTensor
from registry.records.field_change import FieldChange
from registry.records.node_changes import NodeChange, NodeChanges, NodeRef, Replacement
from registry.records.text import storable

_MAX_ENTRIES = 32  # entries shown of a list
_INDEX_TYPES = ("int64", "int32", "bool")


def compare_nodes(old: Flow, new: Flow, pairs: Pairing, same_role: set[tuple[Node, Node]]) -> NodeChanges:
    """`same_role` has (old, new) nodes known to do the same job, such as two that use the same weight."""
    old_shapes, new_shapes = shape_arithmetic(old), shape_arithmetic(new)

    def unpaired(flow: Flow, shapes: set[Node]) -> list[NodeRef]:
        nodes = (node for node in flow.nodes if node.proto is not None and pairs.is_free(node))
        return [NodeRef(node.name, node.op, node.scope, node in shapes) for node in nodes]

    changes = NodeChanges(unpaired(new, new_shapes), unpaired(old, old_shapes))
    for after in new.nodes:
        before = pairs.old_of.get(after)
        if before and before in pairs.changed():
            names = [
                name
                for name in before.attributes | after.attributes
                if before.attributes.get(name) != after.attributes.get(name)
            ]
            attributes = [_attribute_change(name, old, before, new, after) for name in names]
            inputs = _input_changes(before, after, pairs)
            changes.changed.append(
                NodeChange(before.name, after.name, after.op, attributes, inputs, after.scope, after in new_shapes)
            )
        elif before and after.proto is not None:
            changes.unchanged += 1
    if not changes:
        changes.added, changes.removed = _extra_ports(new, old), _extra_ports(old, new)
    swaps = {pair for pair in same_role | _between_same_neighbours(pairs) if all(map(pairs.is_free, pair))}
    counts = Counter((before.op, after.op) for before, after in dict(swaps).items() if before.op != after.op)
    changes.replaced = [
        Replacement(*ops, count) for ops, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ]
    return changes


def _input_changes(old: Node, new: Node, pairs: Pairing) -> list[FieldChange]:
    slots = pairs.rewired(old, new)

    def moved(slot: Slot, to: Slot) -> bool:
        before, after = old.links.get(slot), new.links.get(to)
        if before and after:
            return pairs.new_of.get(before.node) is after.node and before.output == after.output
        return slot in old.constants and to in new.constants

    if {*slots} == {0, 1} and moved(0, 1) and moved(1, 0):
        return [FieldChange("order", *(f"{_source_name(node, 0)}, {_source_name(node, 1)}" for node in (old, new)))]
    return [FieldChange(str(slot), _source_name(old, slot), _source_name(new, slot)) for slot in slots]


def _extra_ports(flow: Flow, other: Flow) -> list[NodeRef]:
    """Returns the subgraph and function inputs that `other` lacks. They are reported only if no node changed."""
    ports, others = ([node for node in graph.nodes if node.proto is None and node.scope] for graph in (flow, other))
    extra = Counter(map(kind_of, ports)) - Counter(map(kind_of, others))
    return [NodeRef(node.name, node.op, node.scope) for node in ports if kind_of(node) in extra]


def shape_arithmetic(flow: Flow) -> set[Node]:
    """Returns the nodes that compute only with shapes and indices, and never see the data."""
    shape_nodes: set[Node] = set()
    for node in flow.nodes:
        if node.op in ("Shape", "Size") or (
            shape_nodes.issuperset([link.node for link in node.links.values()])
            and node.proto is not None
            and (node.links or node.constants)
            and all(
                tensor.elements <= 8 and (node.links or tensor.dtype.name in _INDEX_TYPES)
                for tensor in node.constants.values()
            )
        ):
            shape_nodes.add(node)
    return shape_nodes


def _between_same_neighbours(pairs: Pairing) -> set[tuple[Node, Node]]:
    """Returns candidate replacements: an unpaired old node and the new node between the same neighbours."""
    candidates = set()
    for old, new in pairs.new_of.items():
        for slot, link in old.links.items():
            if (other := new.links.get(slot)) and pairs.is_free(link.node):
                before, after = link.node.links.get(0), other.node.links.get(0)
                if before and after and pairs.new_of.get(before.node) is after.node:
                    candidates.add((link.node, other.node))
    return candidates


def _source_name(node: Node, slot: Slot) -> str | None:
    if link := node.links.get(slot):
        return link.node.name + (f":{link.output}" if link.output else "")
    return node.constants[slot].name if slot in node.constants else None


def _attribute_change(name: str, old: Flow, before: Node, new: Flow, after: Node) -> FieldChange:
    values = _attribute_value(old, before, name), _attribute_value(new, after, name)
    lists = [value for value in values if isinstance(value, list)]
    # Of a long list, show the stretch where the two first differ.
    first = next((at for at, pair in enumerate(zip(*lists, strict=False)) if len(set(map(repr, pair))) > 1), 0)
    start = first if any(len(entries) > _MAX_ENTRIES for entries in lists) else 0
    return FieldChange(name, *(_display_value(value, start) for value in values))


def _attribute_value(flow: Flow, node: Node, name: str) -> Any:
    protos = node.proto.attribute if node.proto is not None else ()
    attribute = next((proto for proto in protos if storable(proto.name) == name), None)
    if attribute is None:
        value = node.attributes.get(name, (0,) if name == "(outputs)" else None)
        return list(value) if isinstance(value, tuple) else value
    if attribute.ref_attr_name:
        return f"@{storable(attribute.ref_attr_name)}"
    if tensors := flow.tensors_of(attribute):
        return ", ".join(_tensor_text(flow, tensor) for tensor in tensors[:_MAX_ENTRIES])
    if attribute.type == AttributeProto.TYPE_PROTO:
        return type_text(attribute.tp)
    return helper.get_attribute_value(attribute) if attribute.type else None


def _tensor_text(flow: Flow, tensor: StoredTensor) -> str:
    if tensor.dtype.bits and 0 < tensor.elements <= 8:
        return f"{tensor.type} {next(tensor.values(8)).tolist()}"
    return f"{tensor.type} #{flow.digest_of(tensor)[:8]}"


def _display_value(value: Any, start: int = 0) -> Any:
    """Converts a value to a form that strict JSON can hold, and shortens a long list."""
    if isinstance(value, list):
        shown = [_display_value(entry) for entry in value[start : start + _MAX_ENTRIES]]
        return shown if len(value) <= _MAX_ENTRIES else f"{len(value):,} entries, from [{start}]: {shown[:6]}"
    if isinstance(value, float):
        return float(str(np.float32(value))) if math.isfinite(value) else str(value)  # 0.1, not 0.10000000149
    if value is None or isinstance(value, int):
        return value
    return storable(value if isinstance(value, bytes) else str(value))
