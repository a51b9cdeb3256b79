"""The report of a diff, with the most important changes first. Without `detail` it fits one screen."""

from registry.compat.targets import builtin
from registry.records.diff import Diff, GraphDiff, RuntimeLoss
from registry.records.targets import releases_text
from registry.records.text import plural
from registry.records.units import count_text, size_text
from registry.report.copies import conversion_section, stale_section
from registry.report.document import Item, Part, Report, Section
from registry.report.files import files_section
from registry.report.graph import graph_section
from registry.report.metrics import metrics_section
from registry.report.run import comparison_section
from registry.report.values import Shortener
from registry.report.weights import weights_section


def diff_report(diff: Diff, *, detail: bool = False) -> Report:
    sizes = dict.fromkeys((size_text(diff.old.size), size_text(diff.new.size)))
    if diff.changes:
        summary = f"Changed: {', '.join(diff.changes)}. Size {' → '.join(sizes)}."
    else:
        summary = "Identical." if diff.old.digest == diff.new.digest else "The same model, stored differently."
    report = Report(f"{diff.old.label} → {diff.new.label}", summary, [], [diff.old, diff.new], detail)
    if diff.stale:
        report.parts.append(Part("", [stale_section(diff.stale)]))
    if metrics := metrics_section(diff.old.metrics, diff.new.metrics, 8 if diff.changes and not detail else None):
        report.parts.append(Part("", [metrics]))
    for graph in diff.graphs:
        title = " → ".join(dict.fromkeys(filter(None, (graph.old, graph.new)))) if len(diff.graphs) > 1 else ""
        sections = [Section("Graph", "Unchanged.", "good")] if diff.changes else []
        if graph.changes or (diff.changes and len(diff.graphs) == 1):
            sections = [_callers_section(graph, detail)]
            if graph.conversion:
                sections.append(conversion_section(graph.conversion, graph.tensors, detail))
                sections += filter(None, [_weights_section(graph, detail)])
            elif graph.old and graph.new:
                sections += filter(
                    None,
                    (
                        _runtimes_section(graph),
                        _weights_section(graph, detail),
                        graph_section(graph, detail),
                        _metadata_section(graph, detail),
                    ),
                )
        if graph.run:
            sections.insert(1, comparison_section(graph.run, detail))
        if sections:
            report.parts.append(Part(title, sections))
    if diff.files:
        # Without a heading of their own, a bundle's files would seem to belong to its last graph.
        report.parts.append(Part("Other files" if len(diff.graphs) > 1 else "", [files_section(diff.files, detail)]))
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
        elif subject == "graph" and what != "format":
            text = what
        elif what in ("added", "removed"):
            text = f"{what} ({change.old or change.new})"
        else:
            text = f"{change.old} → {change.new}"
        name = change.name if what == "order" else f"{subject} {change.name}"
        section.items.append(Item("!" if change.breaking else "~", f"{name} {text}: {change.reason}"))
    return section


def _weights_section(graph: GraphDiff, detail: bool) -> Section | None:
    """Adds to the weights section what its figures do not cover."""
    section = weights_section(graph, detail)
    if "weights" in graph.changes and not (graph.tensors or graph.classical):
        headline = "The weights file changed outside the indexed tensors, so by how much is not known."
        section = Section("Weights", headline, "warn")
        if indexed := graph.new_weights.parameters:
            section.items.append(Item("", f"the {count_text(indexed)} indexed parameters are identical"))
    if section and "weights" in graph.changes:
        section.items[:0] = [Item("!", f"not compared: {message}") for message in graph.not_indexed]
    return section


def _metadata_section(graph: GraphDiff, detail: bool) -> Section | None:
    shortener = Shortener(detail)
    changes = [*map(shortener.change, graph.header)]
    imports = [f"{'+' if opset.new else '-'}{opset.domain}" for opset in graph.opsets if not (opset.old and opset.new)]
    if imports and not detail:
        changes.append(f"opset imports: {shortener.names(imports)}")
    if not changes:
        return None
    section = Section("Metadata", f"{plural(len(changes), 'change')}.", shortened=shortener.has_cut)
    section.items = [Item("~", change) for change in section.truncate(changes, None if detail else 4)]
    return section


def _runtimes_section(graph: GraphDiff) -> Section | None:
    if not graph.lost_runtimes:
        return None
    clauses = [
        f"{verb} in {_releases_text(losses)}"
        for certain, verb in ((True, "no longer loads"), (False, "may no longer load"))
        if (losses := [loss for loss in graph.lost_runtimes if loss.certain == certain])
    ]
    section = Section("Runtimes", f"It {', and '.join(clauses)}.", "warn")
    # The newest release that is lost has the fewest obstacles, and so names the one to remove first.
    newest = graph.lost_runtimes[-1]
    section.items = [Item("!" if newest.certain else "~", f"{_releases_text([newest])}: {newest.reason}")]
    return section


def _releases_text(losses: list[RuntimeLoss]) -> str:
    names = [loss.target for loss in losses]
    shipped = builtin.names()
    return releases_text(names, shipped + [name for name in names if name not in shipped])  # a server may be newer
