"""The graph section of a diff report: which nodes were rewritten, changed, added or removed."""

from collections import Counter
from collections.abc import Iterable, Iterator

from registry.model.dtypes import dtype_of
from registry.records.diff import GraphDiff
from registry.records.field_change import FieldChange
from registry.records.graph import op_label
from registry.records.node_changes import NodeChange, NodeRef
from registry.records.text import first_few, plural
from registry.report.document import Item, Section
from registry.report.values import change_text, value_text


def graph_section(graph: GraphDiff, detail: bool) -> Section:
    nodes = graph.nodes
    counts = {"added": len(nodes.added), "removed": len(nodes.removed), "changed": len(nodes.changed)}
    text = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    headline = (
        f"Nodes: {text}, {nodes.unchanged:,} unchanged." if nodes else f"The same {plural(nodes.unchanged, 'node')}."
    )
    section = Section("Graph", headline, "warn" if "graph" in graph.changes else "good")
    for opset in (opset for opset in graph.opsets if detail or (opset.old and opset.new)):
        redefined = first_few((f"{op.name} ({op.old} → {op.new})" for op in opset.redefined), 100 if detail else 4)
        effect = ""
        if redefined:
            effect = f", which redefines {redefined}"
        elif opset.old and opset.new:
            effect = ", which redefines no op that both use"
        section.items.append(
            Item("~", f"opset {opset.domain} {value_text(opset.old)} → {value_text(opset.new)}{effect}")
        )
    if detail:
        section.items += [
            Item("~", f"{_node_text(node.op_type, node.new, node.scope)}: {_node_change_text(node)}")
            for node in nodes.changed
        ]
        for sign, group in (("-", nodes.removed), ("+", nodes.added)):
            section.items += [Item(sign, _node_text(node.op_type, node.name, node.scope)) for node in group]
        section.columns = ["operator", ">old", ">new"]
        section.rows = [[op_label(op.domain, op.op_type), f"{op.old:,}", f"{op.new:,}"] for op in graph.ops]
        return section
    reported = {"-": Counter[str](), "+": Counter[str]()}
    for swap in nodes.replaced[:4]:
        section.items.append(Item("~", f"{_count_prefix(swap.count)}{swap.old} became {swap.new}"))
        reported["-"][swap.old] += swap.count
        reported["+"][swap.new] += swap.count
    section.items += section.truncate(_grouped_changes(node for node in nodes.changed if not node.shape_arithmetic), 5)
    for sign, group in (("-", nodes.removed), ("+", nodes.added)):
        section.items += _grouped_nodes(sign, [node for node in group if not node.shape_arithmetic], reported[sign])
    shapes = {what: [node for node in getattr(nodes, what) if node.shape_arithmetic] for what in counts}
    if sum(map(len, shapes.values())) > 2:
        totals = ", ".join(f"{len(group):,} {what}" for what, group in shapes.items() if group)
        section.items.append(Item("~", f"shape arithmetic: {totals}"))
    else:
        section.items += (
            _grouped_changes(shapes["changed"])
            + _grouped_nodes("-", shapes["removed"], Counter())
            + _grouped_nodes("+", shapes["added"], Counter())
        )
    return section


def _count_prefix(count: int) -> str:
    return f"{count:,} x " if count > 1 else ""


def _node_text(op_type: str, name: str, scope: str) -> str:
    return f"{op_type} {name}" + (f" (in {scope})" if scope else "")


def _attribute_texts(node: NodeChange) -> Iterator[str]:
    for change in node.attributes:
        if (node.op_type, change.name) == ("Cast", "to") and {type(change.old), type(change.new)} == {int}:
            change = FieldChange("to", dtype_of(change.old).name, dtype_of(change.new).name)
        yield change_text(change)


def _node_change_text(node: NodeChange) -> str:
    return "; ".join([*_attribute_texts(node), *(change_text(change, "input ") for change in node.inputs)])


def _grouped_changes(nodes: Iterable[NodeChange]) -> list[Item]:
    by_text: dict[str, list[NodeChange]] = {}
    for node in nodes:
        changes = list(_attribute_texts(node))
        if slots := " and ".join(sorted(change.name for change in node.inputs)):
            changes.append("inputs swapped" if slots == "order" else f"input {slots} rewired")
        by_text.setdefault(f"{node.op_type}: {'; '.join(changes)}", []).append(node)
    return [
        Item(
            "~",
            _count_prefix(len(group)) + text
            if len(group) > 1
            else f"{_node_text(group[0].op_type, group[0].new, group[0].scope)}: {_node_change_text(group[0])}",
        )
        for text, group in sorted(by_text.items(), key=lambda item: -len(item[1]))
    ]


def _grouped_nodes(sign: str, nodes: list[NodeRef], reported: Counter[str]) -> list[Item]:
    counts = Counter(node.op_type for node in nodes) - reported
    if counts.total() <= 3 and not reported.keys() & counts.keys():
        return [Item(sign, _node_text(node.op_type, node.name, node.scope)) for node in nodes if node.op_type in counts]
    return [Item(sign, first_few((_count_prefix(count) + op for op, count in counts.most_common()), 6))]
