"""Tells a diff, leading with what a person wants to know. Without `detail` it fits one screen."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from registry.diff.attachments import where_they_differ
from registry.model.dtypes import dtype_of
from registry.records.diff import Diff, FieldChange, FileChange, GraphDiff, NodeChange, NodeRef
from registry.records.graph import op_label
from registry.records.text import plural, size_text, some
from registry.report.document import Item, Part, Report, Section
from registry.report.weights import weights_section

_WIDTH = 70  # of a value


def diff_report(diff: Diff, *, detail: bool = False) -> Report:
    sizes = dict.fromkeys((size_text(diff.old.size), size_text(diff.new.size)))
    if diff.changes:
        summary = f"Changed: {', '.join(diff.changes)}. Size {' → '.join(sizes)}."
    else:
        summary = "Identical." if diff.old.digest == diff.new.digest else "The same model, stored differently."
    story = Report(f"{diff.old.label} → {diff.new.label}", summary, [])
    for graph in diff.graphs if diff.changes else ():
        title = " → ".join(dict.fromkeys(filter(None, (graph.old, graph.new)))) if len(diff.graphs) > 1 else ""
        sections = [Section("Graph", "Unchanged.", "good")]
        if graph.changes or len(diff.graphs) == 1:
            sections = [_callers(graph, detail)]
            if graph.old and graph.new:
                sections += filter(
                    None, (weights_section(graph, detail), _graph(graph, detail), _header(graph, detail))
                )
        story.parts.append(Part(title, sections))
    if diff.files:
        story.parts.append(Part("", [_files(diff.files, detail)]))
    return story


def _value(value: Any) -> str:
    text = (
        "none"
        if value is None
        else value
        if isinstance(value, str) and value
        else json.dumps(value, ensure_ascii=False)
    )
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"


def _change(change: FieldChange, prefix: str = "") -> str:
    old, new = change.old, change.new
    if isinstance(old, str) and isinstance(new, str):
        old, new = where_they_differ(old, new, _WIDTH)
    return f"{prefix}{change.name}: {_value(old)} → {_value(new)}"


def _callers(graph: GraphDiff, detail: bool) -> Section:
    if breaking := sum(change.breaking for change in graph.interface):
        section = Section("Callers", f"Breaks callers: {plural(breaking, 'change')}.", "bad")
    else:
        how = "the interface changed compatibly" if graph.interface else "the same inputs and outputs"
        section = Section("Callers", f"No caller breaks: {how}.", "good")
    for change in section.first(graph.interface, None if detail else 8):
        side, _, what = change.kind.partition("-")
        told = (
            f"{what} ({change.old or change.new})" if what in ("added", "removed") else f"{change.old} → {change.new}"
        )
        told = f"renamed to {change.new}" if what == "renamed" else what if side == "graph" else told
        name = change.name if what == "order" else f"{side} {change.name}"
        section.items.append(Item("!" if change.breaking else "~", f"{name} {told}: {change.reason}"))
    return section


def _graph(graph: GraphDiff, detail: bool) -> Section:
    nodes = graph.nodes
    counts = {"added": len(nodes.added), "removed": len(nodes.removed), "changed": len(nodes.changed)}
    told = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    headline = (
        f"Nodes: {told}, {nodes.unchanged:,} unchanged." if nodes else f"The same {plural(nodes.unchanged, 'node')}."
    )
    section = Section("Graph", headline, "warn" if "graph" in graph.changes else "good")
    for opset in (opset for opset in graph.opsets if detail or (opset.old and opset.new)):
        redefined = some((f"{op.name} ({op.old} → {op.new})" for op in opset.redefined), 100 if detail else 4)
        effect = (
            f", which redefines {redefined}"
            if redefined
            else ", which redefines no op that both use" * bool(opset.old and opset.new)
        )
        section.items.append(Item("~", f"opset {opset.domain} {_value(opset.old)} → {_value(opset.new)}{effect}"))
    if detail:
        section.items += [
            Item("~", f"{_place(node.op_type, node.new, node.scope)}: {_how(node)}") for node in nodes.changed
        ]
        for sign, listed in (("-", nodes.removed), ("+", nodes.added)):
            section.items += [Item(sign, _place(node.op_type, node.name, node.scope)) for node in listed]
        section.columns = ["operator", ">old", ">new"]
        section.rows = [[op_label(op.domain, op.op_type), f"{op.old:,}", f"{op.new:,}"] for op in graph.ops]
        return section
    told_already = {"-": Counter[str](), "+": Counter[str]()}
    for swap in nodes.replaced[:4]:
        section.items.append(Item("~", f"{_times(swap.count)}{swap.old} became {swap.new}"))
        told_already["-"][swap.old] += swap.count
        told_already["+"][swap.new] += swap.count
    section.items += section.first(_folded_changes(node for node in nodes.changed if not node.shape_arithmetic), 5)
    for sign, listed in (("-", nodes.removed), ("+", nodes.added)):
        section.items += _folded(sign, [node for node in listed if not node.shape_arithmetic], told_already[sign])
    shapes = {what: [node for node in getattr(nodes, what) if node.shape_arithmetic] for what in counts}
    if sum(map(len, shapes.values())) > 2:
        section.items.append(
            Item(
                "~",
                "shape arithmetic: "
                + ", ".join(f"{len(listed):,} {what}" for what, listed in shapes.items() if listed),
            )
        )
    else:
        section.items += (
            _folded_changes(shapes["changed"])
            + _folded("-", shapes["removed"], Counter())
            + _folded("+", shapes["added"], Counter())
        )
    return section


def _times(count: int) -> str:
    return f"{count:,} x " if count > 1 else ""


def _place(op_type: str, name: str, scope: str) -> str:
    return f"{op_type} {name}" + (f" (in {scope})" if scope else "")


def _attributes(node: NodeChange) -> Iterator[str]:
    for change in node.attributes:
        if (node.op_type, change.name) == ("Cast", "to") and {type(change.old), type(change.new)} == {int}:
            change = FieldChange("to", dtype_of(change.old).name, dtype_of(change.new).name)
        yield _change(change)


def _how(node: NodeChange) -> str:
    return "; ".join([*_attributes(node), *(_change(change, "input ") for change in node.inputs)])


def _folded_changes(nodes: Iterable[NodeChange]) -> list[Item]:
    alike: dict[str, list[NodeChange]] = {}
    for node in nodes:
        slots = " and ".join(sorted(change.name for change in node.inputs))
        wiring = "inputs swapped" if slots == "order" else f"input {slots} rewired"
        how = "; ".join([*_attributes(node), *[wiring] * bool(slots)])
        alike.setdefault(f"{node.op_type}: {how}", []).append(node)
    return [
        Item(
            "~",
            _times(len(group)) + told
            if len(group) > 1
            else f"{_place(group[0].op_type, group[0].new, group[0].scope)}: {_how(group[0])}",
        )
        for told, group in sorted(alike.items(), key=lambda item: -len(item[1]))
    ]


def _folded(sign: str, nodes: list[NodeRef], told_already: Counter[str]) -> list[Item]:
    counts = Counter(node.op_type for node in nodes) - told_already
    if counts.total() <= 3 and not told_already.keys() & counts.keys():
        return [Item(sign, _place(node.op_type, node.name, node.scope)) for node in nodes if node.op_type in counts]
    return [Item(sign, some((_times(count) + op for op, count in counts.most_common()), 6))]


def _header(graph: GraphDiff, detail: bool) -> Section | None:
    changes = [_change(change) for change in graph.header]
    if imports := [
        f"{'+' if opset.new else '-'}{opset.domain}" for opset in graph.opsets if not (opset.old and opset.new)
    ]:
        changes += [] if detail else [f"opset imports: {some(imports)}"]
    if not changes:
        return None
    section = Section("Metadata", f"{plural(len(changes), 'change')}.")
    section.items = [Item("~", change) for change in section.first(changes, None if detail else 4)]
    return section


def _files(files: list[FileChange], detail: bool) -> Section:
    counts = Counter(file.change for file in files)
    section = Section("Files", ", ".join(f"{count:,} {change}" for change, count in counts.items()) + ".", "warn")
    for file in section.first(sorted(files, key=lambda file: not file.keys), None if detail else 6):
        sizes = " → ".join(size_text(size) for size in (file.old_size, file.new_size) if size is not None)
        if not file.keys:
            section.items.append(
                Item({"added": "+", "removed": "-", "changed": "~"}[file.change], f"{file.path} ({sizes})")
            )
        keys = section.first(file.keys, None if detail else 4)
        section.hidden += file.changed_keys - len(file.keys)
        section.items += [Item("~", _change(key, f"{file.path}: ")) for key in keys]
    return section
