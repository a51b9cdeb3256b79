"""Compares the trees and support vectors of classical models. Their values are compared as tensors."""

from collections.abc import Mapping

from registry.model.classical import STRUCTURE, forest_of
from registry.model.dataflow import Flow, Node
from registry.records.classical_changes import ClassicalChange


def compare_classical(old: Flow, new: Flow, new_of: Mapping[Node, Node]) -> list[ClassicalChange]:
    """`new_of` gives the counterpart of each old node that has one."""
    changes = []
    olds, news = ([node for node in flow.nodes if node.op in STRUCTURE] for flow in (old, new))
    for before in olds:
        after = new_of.get(before)
        if after is None or before.structure == after.structure:
            continue
        names = sorted(before.structure.keys() | after.structure.keys())
        changes.append(
            ClassicalChange(
                after.name,
                after.op,
                forest_of([(before.op, before.proto)]),
                forest_of([(after.op, after.proto)]),
                [name for name in names if before.structure.get(name) != after.structure.get(name)],
                _weights(old, before) == _weights(new, after),
            )
        )
    paired = {node for before in olds if before in new_of for node in (before, new_of[before])}
    for flow, nodes in ((old, olds), (new, news)):
        for node in nodes:
            if node not in paired and (forest := forest_of([(node.op, node.proto)])):
                lost, gained = (forest, None) if flow is old else (None, forest)
                changes.append(ClassicalChange(node.name, node.op, lost, gained, sorted(node.structure), False))
    return changes


def _weights(flow: Flow, node: Node) -> dict[object, object]:
    return {slot: flow.identity(tensor) for slot, tensor in node.constants.items()}
