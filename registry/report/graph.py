"""The graph section of a diff report: which nodes were rewritten, changed, added or removed."""

from collections import Counter
from collections.abc import Iterable, Iterator

from registry.model.dtypes import dtype_of
from registry.records.diff import GraphDiff
from registry.records.field_change import FieldChange
from registry.records.graph import op_label
from registry.records.node_changes import NodeChange, NodeChanges, NodeRef
from registry.records.text import plural
from registry.report.document import Item, Section
from registry.report.rewrites import count_prefix, full_rewrite_text, ops_text, rewrite_lines
from registry.report.values import Shortener, whole_text

_NCHWC = "com.microsoft.nchwc"
_MAX_REWRITES, _MAX_CHANGES, _MAX_FIELDS, _MAX_OP_TYPES = 6, 5, 3, 6  # in a summary


def graph_section(graph: GraphDiff, detail: bool) -> Section:
    nodes, shortener = graph.nodes, Shortener(detail)
    section = Section("Graph", _headline(nodes), "warn" if "graph" in graph.changes else "good")
    if _NCHWC in nodes.new_domains:
        section.items.append(Item("!", f"it now uses {_NCHWC} ops, so it suits only the kind of CPU that made it"))
    for opset in (opset for opset in graph.opsets if detail or (opset.old and opset.new)):
        redefined = shortener.names((f"{op.name} ({op.old} → {op.new})" for op in opset.redefined), 4)
        effect = ""
        if redefined:
            effect = f", which redefines {redefined}"
        elif opset.old and opset.new:
            effect = ", which redefines no op that both use"
        section.items.append(
            Item("~", f"opset {opset.domain} {whole_text(opset.old)} → {whole_text(opset.new)}{effect}")
        )
    if detail:
        section.items += [Item("~", full_rewrite_text(rewrite)) for rewrite in nodes.rewrites]
        section.items += [
            Item("~", f"{_node_text(node.op_type, node.new, node.scope)}: {_node_change_text(node, shortener)}")
            for node in nodes.changed
        ]
        for sign, group in (("-", nodes.removed), ("+", nodes.added)):
            section.items += [Item(sign, _node_text(node.op_type, node.name, node.scope)) for node in group]
        section.columns = ["operator", ">old", ">new"]
        section.rows = [[op_label(op.domain, op.op_type), f"{op.old:,}", f"{op.new:,}"] for op in graph.ops]
        return section
    section.items += [Item("~", line) for line in rewrite_lines(nodes.rewrites, _MAX_REWRITES)]
    rest: dict[str, list[NodeRef]] = {
        "added": [node for node in nodes.added if node.rewrite is None],
        "removed": [node for node in nodes.removed if node.rewrite is None],
    }
    changed = [node for node in nodes.changed if not node.equivalent]
    shapes = {what: sum(node.shape_arithmetic for node in group) for what, group in rest.items()}
    shapes["changed"] = sum(node.shape_arithmetic for node in changed)
    if fold_shapes := sum(shapes.values()) > 2:
        rest = {what: [node for node in group if not node.shape_arithmetic] for what, group in rest.items()}
        changed = [node for node in changed if not node.shape_arithmetic]
    section.items += (
        _grouped_changes(changed, shortener) + _grouped_nodes("-", rest["removed"]) + _grouped_nodes("+", rest["added"])
    )
    if fold_shapes:
        section.items.append(Item("~", f"shape arithmetic: {_counts_text(shapes)}"))
    if equivalent := [node for node in nodes.changed if node.equivalent]:
        section.items.append(Item("~", _equivalent_text(equivalent)))
    section.shortened = shortener.has_cut
    return section


def _headline(nodes: NodeChanges) -> str:
    counts = {"added": len(nodes.added), "removed": len(nodes.removed), "changed": len(nodes.changed)}
    text = f"The same {plural(nodes.unchanged, 'node')}."
    if nodes:
        text = f"Nodes: {_counts_text(counts)}, {nodes.unchanged:,} unchanged."
    if nodes.old_constants or nodes.new_constants:
        constants = " → ".join(f"{count:,}" for count in dict.fromkeys((nodes.old_constants, nodes.new_constants)))
        text += f" Constant nodes ({constants}) count as weights."
    return text


def _counts_text(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)


def _equivalent_text(nodes: list[NodeChange]) -> str:
    reasons = {
        "a default spelled out or left out": any(node.defaults for node in nodes),
        "a commutative op's inputs swapped": any(node.inputs for node in nodes),
    }
    return f"{plural(len(nodes), 'node')} changed to no effect: {', or '.join(filter(reasons.get, reasons))}"


def _node_text(op_type: str, name: str, scope: str) -> str:
    return f"{op_type} {name}" + (f" (in {scope})" if scope else "")


def _attribute_texts(node: NodeChange, shortener: Shortener) -> Iterator[str]:
    for change in node.attributes:
        if change.name in node.defaults:
            if shortener.detail:
                yield f"{shortener.change(change)} (the default)"
        elif (node.op_type, change.name) == ("Cast", "to") and {type(change.old), type(change.new)} == {int}:
            yield shortener.change(FieldChange("to", dtype_of(change.old).name, dtype_of(change.new).name))
        else:
            yield shortener.change(change)


def _node_change_text(node: NodeChange, shortener: Shortener) -> str:
    inputs = (shortener.change(change, "input ") for change in node.inputs)
    return _joined([*_attribute_texts(node, shortener), *inputs], shortener)


def _joined(changes: list[str], shortener: Shortener) -> str:
    if shortener.detail or len(changes) <= _MAX_FIELDS + 1:
        return "; ".join(changes)
    shortener.has_cut = True
    return "; ".join([*changes[:_MAX_FIELDS], f"and {len(changes) - _MAX_FIELDS:,} more changes"])


def _grouped_changes(nodes: Iterable[NodeChange], shortener: Shortener) -> list[Item]:
    by_text: dict[str, list[NodeChange]] = {}
    for node in nodes:
        changes = list(_attribute_texts(node, shortener))
        if slots := " and ".join(sorted(change.name for change in node.inputs)):
            changes.append("inputs swapped" if slots == "order" else f"input {slots} rewired")
        by_text.setdefault(f"{node.op_type}: {_joined(changes, shortener)}", []).append(node)
    groups = sorted(by_text.items(), key=lambda item: -len(item[1]))
    shown = groups if len(groups) <= _MAX_CHANGES + 1 else groups[:_MAX_CHANGES]
    lines = [
        count_prefix(1 + len(alike)) + text
        if alike
        else f"{_node_text(node.op_type, node.new, node.scope)}: {_node_change_text(node, shortener)}"
        for text, (node, *alike) in shown
    ]
    if others := sum(len(group) for _, group in groups[len(shown) :]):
        lines.append(f"{others:,} other nodes changed")
    return [Item("~", line) for line in lines]


def _grouped_nodes(sign: str, nodes: list[NodeRef]) -> list[Item]:
    if len(nodes) <= 3:
        return [Item(sign, _node_text(node.op_type, node.name, node.scope)) for node in nodes]
    counts = Counter(node.op_type for node in nodes)
    shown = dict(counts.most_common(None if len(counts) <= _MAX_OP_TYPES + 1 else _MAX_OP_TYPES))
    others = len(nodes) - sum(shown.values())
    return [Item(sign, ops_text(shown) + (f" and {others:,} nodes of other types" if others else ""))]
