"""The gates that a model must pass to be recorded or promoted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from registry.records.ci import Gate
from registry.records.diff import KINDS, Diff
from registry.records.graph import Graph
from registry.records.targets import Check
from registry.records.text import percent_text, size_text, some


def failing_gates(
    wanted: Sequence[str], graphs: Sequence[Graph], diff: Diff | None, check: Check | None, max_growth: float
) -> list[Gate]:
    """`graphs` are the new model's. With no `diff` it is the first of its name."""
    found = {gate: message for gate, message in _findings(graphs, diff, check, max_growth) if message}
    return [Gate(gate, found[gate]) for gate in wanted if gate in found]


def _findings(
    graphs: Sequence[Graph], diff: Diff | None, check: Check | None, max_growth: float
) -> Iterator[tuple[str, str]]:
    if check:
        failing = [one for one in check.targets if one.verdict == "fails"]
        yield "target", "; ".join(f"{one.target}: {one.problems[0].message}" for one in failing)
    if not diff:
        yield "nan", "; ".join(notice.message for graph in graphs for notice in graph.warnings if notice.code == "nan")
        return
    yield from ((kind, f"a change of {kind}") for kind in KINDS if kind in diff.changes)
    changes = [change for graph in diff.graphs for change in graph.interface]
    yield "interface", some(f"{change.name}: {change.reason}" for change in changes)
    yield "breaking", some(f"{change.name}: {change.reason}" for change in changes if change.breaking)
    yield "files", some(f"{file.path} {file.change}" for file in diff.files)
    yield "nan", _non_finite(graphs, diff)
    if (growth := (diff.new.size - diff.old.size) / diff.old.size) > max_growth / 100:
        sizes = f"{size_text(diff.old.size)} → {size_text(diff.new.size)}"
        yield "size", f"it grew by {percent_text(growth)} ({sizes}), and {max_growth:g}% is allowed"


def _non_finite(graphs: Sequence[Graph], diff: Diff) -> str:
    places: dict[str, list[str]] = defaultdict(list)
    for graph in diff.graphs:
        for what, tensors in graph.tensors.non_finite().items():
            places[what] += [label for label, _ in tensors]
    added = {graph.new for graph in diff.graphs if not graph.old}
    places["new NaNs in"] += [
        graph.path for graph in graphs if graph.path in added and any(one.code == "nan" for one in graph.warnings)
    ]
    return "; ".join(f"{what} {some(dict.fromkeys(labels))}" for what, labels in places.items() if labels)
