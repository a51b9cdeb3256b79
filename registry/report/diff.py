"""The report of a diff, with the most important changes first. Without `detail` it fits one screen."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from registry.diff.attachments import trim_common_prefix
from registry.model.dtypes import dtype_of
from registry.records.diff import Diff, FieldChange, FileChange, GraphDiff, NodeChange, NodeRef
from registry.records.graph import op_label
from registry.records.text import first_few, plural
from registry.records.units import size_text
from registry.report.document import Item, Part, Report, Section
from registry.report.metrics import metrics_section
from registry.report.run import comparison_section
from registry.report.weights import weights_section

_WIDTH = 70  # characters shown of a value


def diff_report(diff: Diff, *, detail: bool = False) -> Report:
    sizes = dict.fromkeys((size_text(diff.old.size), size_text(diff.new.size)))
    if diff.changes:
        summary = f"Changed: {', '.join(diff.changes)}. Size {' → '.join(sizes)}."
    else:
        summary = "Identical." if diff.old.digest == diff.new.digest else "The same model, stored differently."
    report = Report(f"{diff.old.label} → {diff.new.label}", summary, [])
    if metrics := metrics_section(diff.old.metrics, diff.new.metrics, 8 if diff.changes and not detail else None):
        report.parts.append(Part("", [metrics]))
    for graph in diff.graphs:
        title = " → ".join(dict.fromkeys(filter(None, (graph.old, graph.new)))) if len(diff.graphs) > 1 else ""
        sections = [Section("Graph", "Unchanged.", "good")] if diff.changes else []
        if graph.changes or (diff.changes and len(diff.graphs) == 1):
            sections = [_callers_section(graph, detail)]
            if graph.old and graph.new:
                sections += filter(
                    None,
                    (weights_section(graph, detail), _graph_section(graph, detail), _metadata_section(graph, detail)),
                )
        if graph.run:
            sections.insert(1, comparison_section(graph.run, detail))
        if sections:
            report.parts.append(Part(title, sections))
    if diff.files:
        report.parts.append(Part("", [_files_section(diff.files, detail)]))
    return report


def _value_text(value: Any) -> str:
    if value is None:
        return "none"
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"


def _change_text(change: FieldChange, prefix: str = "") -> str:
    old, new = change.old, change.new
    if isinstance(old, str) and isinstance(new, str):
        old, new = trim_common_prefix(old, new, _WIDTH)
    return f"{prefix}{change.name}: {_value_text(old)} → {_value_text(new)}"


def _callers_section(graph: GraphDiff, detail: bool) -> Section:
    if breaking := sum(change.breaking for change in graph.interface):
        section = Section("Callers", f"Breaks callers: {plural(breaking, 'change')}.", "bad")
    else:
        how = "the interface changed compatibly" if graph.interface else "the same inputs and outputs"
        section = Section("Callers", f"No caller breaks: {how}.", "good")
    for change in section.truncate(graph.interface, None if detail else 8):
        subject, _, what = change.kind.partition("-")
        if what == "renamed":
            text = f"renamed to {change.new}"
        elif subject == "graph":
            text = what
        elif what in ("added", "removed"):
            text = f"{what} ({change.old or change.new})"
        else:
            text = f"{change.old} → {change.new}"
        name = change.name if what == "order" else f"{subject} {change.name}"
        section.items.append(Item("!" if change.breaking else "~", f"{name} {text}: {change.reason}"))
    return section


def _graph_section(graph: GraphDiff, detail: bool) -> Section:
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
            Item("~", f"opset {opset.domain} {_value_text(opset.old)} → {_value_text(opset.new)}{effect}")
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
        yield _change_text(change)


def _node_change_text(node: NodeChange) -> str:
    return "; ".join([*_attribute_texts(node), *(_change_text(change, "input ") for change in node.inputs)])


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


def _metadata_section(graph: GraphDiff, detail: bool) -> Section | None:
    changes = [_change_text(change) for change in graph.header]
    imports = [f"{'+' if opset.new else '-'}{opset.domain}" for opset in graph.opsets if not (opset.old and opset.new)]
    if imports and not detail:
        changes.append(f"opset imports: {first_few(imports)}")
    if not changes:
        return None
    section = Section("Metadata", f"{plural(len(changes), 'change')}.")
    section.items = [Item("~", change) for change in section.truncate(changes, None if detail else 4)]
    return section


def _files_section(files: list[FileChange], detail: bool) -> Section:
    counts = Counter(file.change for file in files)
    section = Section("Files", ", ".join(f"{count:,} {change}" for change, count in counts.items()) + ".", "warn")
    for file in section.truncate(sorted(files, key=lambda file: not file.keys), None if detail else 6):
        sizes = " → ".join(size_text(size) for size in (file.old_size, file.new_size) if size is not None)
        if not file.keys:
            section.items.append(
                Item({"added": "+", "removed": "-", "changed": "~"}[file.change], f"{file.path} ({sizes})")
            )
        keys = section.truncate(file.keys, None if detail else 4)
        section.hidden += file.changed_keys - len(file.keys)
        section.items += [Item("~", _change_text(key, f"{file.path}: ")) for key in keys]
    return section
