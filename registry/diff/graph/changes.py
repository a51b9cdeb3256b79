"""Lists the nodes that were added, removed, changed or rewired."""

from collections import Counter
from collections.abc import Iterable

from registry.diff.graph.attributes import compare_attributes
from registry.diff.graph.node_hashes import kind_of
from registry.diff.graph.node_pairs import Pairing
from registry.diff.graph.op_roles import COMMUTATIVE
from registry.diff.graph.regions import changed_regions
from registry.diff.graph.rewrites import anchors_by_order, count_replacements, find_edits, group_by_pattern
from registry.diff.graph.shape_arithmetic import shape_arithmetic
from registry.model.dataflow import Flow, Node
from registry.model.edges import Slot
from registry.records.field_change import FieldChange
from registry.records.node_changes import NodeChange, NodeChanges, NodeRef, Region

_SCALE_SLOTS = {"scales": "scale of ", "zero points": "zero point of "}  # as `attach_scales` names them


def compare_nodes(
    old: Flow, new: Flow, pairs: Pairing, same_weight: Iterable[tuple[Node, Node]]
) -> tuple[NodeChanges, list[Region]]:
    """`same_weight` has the (old, new) nodes that use the same matrix or kernel, and so do the same job."""
    removed, added = (
        [node for node in flow.nodes if node not in paired and not node.is_port]
        for flow, paired in ((old, pairs.new_of), (new, pairs.old_of))
    )
    changes = NodeChanges()
    changed: dict[Node, NodeChange] = {}
    shapes = shape_arithmetic(old) | shape_arithmetic(new) if removed or added or pairs.changed() else set()
    for before, after in sorted(pairs.changed().items(), key=lambda pair: pair[1].index):
        changed[after] = _node_change(old, before, new, after, pairs, after in shapes)
    changes.unchanged = sum(not node.is_port and node not in changed for node in pairs.old_of)
    if not (removed or added or changed):
        changes.added, changes.removed = _extra_ports(new, old), _extra_ports(old, new)
        return changes, []

    # Shape arithmetic and equivalent spellings would bury the rest, so they are drawn only if they are all there is.
    notable = {node: change for node, change in changed.items() if not (change.equivalent or node in shapes)}
    if not notable and shapes.issuperset(removed + added):
        notable, ignored = changed, set[Node]()
    else:
        ignored = shapes
    anchors = [pair for pair in same_weight if all(map(pairs.is_free, pair))]
    edits = find_edits(removed, added, pairs, anchors, ignored)
    if more := anchors_by_order(edits, anchors):
        anchors += more
        edits = find_edits(removed, added, pairs, anchors, ignored)
    patterns = group_by_pattern(edits)
    rewrites = [(rewrite, group) for rewrite, group in patterns if rewrite.old and rewrite.new]
    positions = {node: at for at, (_, group) in enumerate(rewrites) for edit in group for node in edit.old + edit.new}
    changes.removed, changes.added = (
        [NodeRef(node.name, node.op, node.scope, node in shapes, positions.get(node)) for node in nodes]
        for nodes in (removed, added)
    )
    changes.changed = list(changed.values())
    changes.rewrites = [rewrite for rewrite, _ in rewrites]
    changes.replaced = count_replacements(edits, anchors)
    return changes, changed_regions(pairs, patterns, notable, ignored)


def _node_change(old: Flow, before: Node, new: Flow, after: Node, pairs: Pairing, is_shape: bool) -> NodeChange:
    attributes, defaults = compare_attributes(old, before, new, after)
    attributes += _scale_changes(before, after)
    inputs = _input_changes(before, after, pairs)
    same_inputs = all(change.name == "order" and after.op in COMMUTATIVE for change in inputs)
    equivalent = same_inputs and len(defaults) == len(attributes)
    return NodeChange(
        before.name, after.name, after.op, attributes, inputs, after.scope, is_shape, defaults, equivalent
    )


def _scale_changes(old: Node, new: Node) -> list[FieldChange]:
    """Lists the values that have a scale as one change, since the file has no such inputs."""
    for name, prefix in _SCALE_SLOTS.items():
        before, after = (
            ", ".join(sorted(str(slot).removeprefix(prefix) for slot in node.constants if str(slot).startswith(prefix)))
            for node in (old, new)
        )
        if before != after:
            return [FieldChange(name, before or None, after or None)]
    return []


def _input_changes(old: Node, new: Node, pairs: Pairing) -> list[FieldChange]:
    slots = [slot for slot in pairs.rewired(old, new) if not str(slot).startswith((*_SCALE_SLOTS.values(),))]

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
    ports, others = ([node for node in graph.nodes if node.scope and node.is_port] for graph in (flow, other))
    extra = Counter(map(kind_of, ports)) - Counter(map(kind_of, others))
    return [NodeRef(node.name, node.op, node.scope) for node in ports if kind_of(node) in extra]


def _source_name(node: Node, slot: Slot) -> str | None:
    if link := node.links.get(slot):
        return link.node.name + (f":{link.output}" if link.output else "")
    return node.constants[slot].name if slot in node.constants else None
