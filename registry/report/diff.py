"""The report of a diff, with the most important changes first. Without `detail` it fits one screen."""

from collections import Counter

from registry.records.diff import Diff, FileChange, GraphDiff
from registry.records.text import first_few, plural
from registry.records.units import size_text
from registry.report.document import Item, Part, Report, Section
from registry.report.graph import (
    graph_section,
)
from registry.report.metrics import metrics_section
from registry.report.run import comparison_section
from registry.report.values import change_text
from registry.report.weights import weights_section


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
                    (weights_section(graph, detail), graph_section(graph, detail), _metadata_section(graph, detail)),
                )
        if graph.run:
            sections.insert(1, comparison_section(graph.run, detail))
        if sections:
            report.parts.append(Part(title, sections))
    if diff.files:
        report.parts.append(Part("", [_files_section(diff.files, detail)]))
    return report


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


def _metadata_section(graph: GraphDiff, detail: bool) -> Section | None:
    changes = [change_text(change) for change in graph.header]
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
        section.items += [Item("~", change_text(key, f"{file.path}: ")) for key in keys]
    return section
