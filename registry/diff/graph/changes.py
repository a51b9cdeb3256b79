"""Tells the nodes that were added, removed, changed and rewired."""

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
from registry.records.diff import FieldChange, NodeChange, NodeChanges, NodeRef, Replacement
from registry.records.text import storable

_SHOWN = 32  # entries of a list
_INDEX_TYPES = ("int64", "int32", "bool")


def compare_nodes(old: Flow, new: Flow, pairs: Pairing, succeeded: set[tuple[Node, Node]]) -> NodeChanges:
    """`succeeded` are nodes known to do the same job, such as those that use one weight."""
    old_shapes, new_shapes = shape_arithmetic(old), shape_arithmetic(new)

    def alone(flow: Flow, shapes: set[Node]) -> list[NodeRef]:
        nodes = (node for node in flow.nodes if node.proto is not None and pairs.is_free(node))
        return [NodeRef(node.name, node.op, node.scope, node in shapes) for node in nodes]

    found = NodeChanges(alone(new, new_shapes), alone(old, old_shapes))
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
            found.changed.append(
                NodeChange(before.name, after.name, after.op, attributes, inputs, after.scope, after in new_shapes)
            )
        elif before and after.proto is not None:
            found.unchanged += 1
    if not found:
        found.added, found.removed = _spare_ports(new, old), _spare_ports(old, new)
    swaps = {pair for pair in succeeded | _in_one_place(pairs) if all(map(pairs.is_free, pair))}
    counts = Counter((before.op, after.op) for before, after in dict(swaps).items() if before.op != after.op)
    found.replaced = [
        Replacement(*ops, count) for ops, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ]
    return found


def _input_changes(old: Node, new: Node, pairs: Pairing) -> list[FieldChange]:
    slots = pairs.rewired(old, new)

    def moved(slot: Slot, to: Slot) -> bool:
        before, after = old.links.get(slot), new.links.get(to)
        if before and after:
            return pairs.new_of.get(before.node) is after.node and before.output == after.output
        return slot in old.constants and to in new.constants

    if {*slots} == {0, 1} and moved(0, 1) and moved(1, 0):
        return [FieldChange("order", *(f"{_source(node, 0)}, {_source(node, 1)}" for node in (old, new)))]
    return [FieldChange(str(slot), _source(old, slot), _source(new, slot)) for slot in slots]


def _spare_ports(flow: Flow, other: Flow) -> list[NodeRef]:
    """The inputs of subgraphs and functions that the other lacks. They are told only when no node tells of them."""
    ports, others = ([node for node in one.nodes if node.proto is None and node.scope] for one in (flow, other))
    spare = Counter(map(kind_of, ports)) - Counter(map(kind_of, others))
    return [NodeRef(node.name, node.op, node.scope) for node in ports if kind_of(node) in spare]


def shape_arithmetic(flow: Flow) -> set[Node]:
    """The nodes that compute with shapes and indices alone, and never see the data."""
    found: set[Node] = set()
    for node in flow.nodes:
        if node.op in ("Shape", "Size") or (
            found.issuperset([link.node for link in node.links.values()])
            and node.proto is not None
            and (node.links or node.constants)
            and all(
                one.elements <= 8 and (node.links or one.dtype.name in _INDEX_TYPES) for one in node.constants.values()
            )
        ):
            found.add(node)
    return found


def _in_one_place(pairs: Pairing) -> set[tuple[Node, Node]]:
    """Unpaired nodes between the same neighbours."""
    found = set()
    for old, new in pairs.new_of.items():
        for slot, link in old.links.items():
            if (other := new.links.get(slot)) and pairs.is_free(link.node):
                before, after = link.node.links.get(0), other.node.links.get(0)
                if before and after and pairs.new_of.get(before.node) is after.node:
                    found.add((link.node, other.node))
    return found


def _source(node: Node, slot: Slot) -> str | None:
    if link := node.links.get(slot):
        return link.node.name + (f":{link.output}" if link.output else "")
    return node.constants[slot].name if slot in node.constants else None


def _attribute_change(name: str, old: Flow, before: Node, new: Flow, after: Node) -> FieldChange:
    values = _attribute(old, before, name), _attribute(new, after, name)
    lists = [value for value in values if isinstance(value, list)]
    # Of a long list, show the stretch where the two first differ.
    first = next((at for at, pair in enumerate(zip(*lists, strict=False)) if len(set(map(repr, pair))) > 1), 0)
    start = first if any(len(one) > _SHOWN for one in lists) else 0
    return FieldChange(name, *(_shown(value, start) for value in values))


def _attribute(flow: Flow, node: Node, name: str) -> Any:
    written = node.proto.attribute if node.proto is not None else ()
    attribute = next((one for one in written if storable(one.name) == name), None)
    if attribute is None:
        meaning = node.attributes.get(name, (0,) if name == "(outputs)" else None)
        return list(meaning) if isinstance(meaning, tuple) else meaning
    if attribute.ref_attr_name:
        return f"@{storable(attribute.ref_attr_name)}"
    if held := flow.held_by(attribute):
        return ", ".join(_tensor(flow, tensor) for tensor in held[:_SHOWN])
    if attribute.type == AttributeProto.TYPE_PROTO:
        return type_text(attribute.tp)
    return helper.get_attribute_value(attribute) if attribute.type else None


def _tensor(flow: Flow, tensor: StoredTensor) -> str:
    if tensor.dtype.bits and 0 < tensor.elements <= 8:
        return f"{tensor.type} {next(tensor.values(8)).tolist()}"
    return f"{tensor.type} #{flow.digest_of(tensor)[:8]}"


def _shown(value: Any, start: int = 0) -> Any:
    """In a form that strict JSON can hold."""
    if isinstance(value, list):
        shown = [_shown(entry) for entry in value[start : start + _SHOWN]]
        return shown if len(value) <= _SHOWN else f"{len(value):,} entries, from [{start}]: {shown[:6]}"
    if isinstance(value, float):
        return float(str(np.float32(value))) if math.isfinite(value) else str(value)  # 0.1, not 0.10000000149
    return (
        value
        if value is None or isinstance(value, int)
        else storable(value if isinstance(value, bytes) else str(value))
    )
