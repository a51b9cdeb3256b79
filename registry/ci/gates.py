"""The gates that a model must pass to be recorded or promoted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from registry.records.ci import Gate
from registry.records.diff import KINDS, Diff
from registry.records.graph import Graph
from registry.records.run import RUN_GATES, Run
from registry.records.targets import Check
from registry.records.text import first_few, percent_text
from registry.records.units import size_text


def failing_gates(
    gates: Sequence[str],
    graphs: Sequence[Graph],
    diff: Diff | None,
    check: Check | None,
    max_growth: float,
    run: Run | None = None,
) -> list[Gate]:
    """Returns those of `gates` that fail. `graphs` are the new version's. `diff` is None if it has no baseline."""
    messages = (*_gate_messages(graphs, diff, check, max_growth), *_run_messages(diff, run))
    failures = {gate: message for gate, message in messages if message}
    return [Gate(gate, failures[gate]) for gate in gates if gate in failures]


def _run_messages(diff: Diff | None, run: Run | None) -> Iterator[tuple[str, str]]:
    if diff:
        problems = {graph.new: graph.run.problems for graph in diff.graphs if graph.run}
    else:
        problems = {graph.path: graph.problems for graph in run.graphs} if run else {}
    for gate in RUN_GATES:
        messages = [
            f"{path}: {problem.message}" if len(problems) > 1 else problem.message
            for path, of_graph in problems.items()
            for problem in of_graph
            if problem.gate == gate
        ]
        more = f" And {len(messages) - 2:,} more" if messages[2:] else ""
        yield gate, (" ".join(messages[:2]) + more).removesuffix(".")


def _gate_messages(
    graphs: Sequence[Graph], diff: Diff | None, check: Check | None, max_growth: float
) -> Iterator[tuple[str, str]]:
    if check:
        failing = [result for result in check.targets if result.verdict == "fails"]
        yield "target", "; ".join(f"{result.target}: {result.problems[0].message}" for result in failing)
    if not diff:
        yield "nan", "; ".join(notice.message for graph in graphs for notice in graph.warnings if notice.code == "nan")
        return
    yield from ((kind, f"a change of {kind}") for kind in KINDS if kind in diff.changes)
    changes = [change for graph in diff.graphs for change in graph.interface]
    yield "interface", first_few(f"{change.name}: {change.reason}" for change in changes)
    yield "breaking", first_few(f"{change.name}: {change.reason}" for change in changes if change.breaking)
    yield "files", first_few(f"{file.path} {file.change}" for file in diff.files)
    yield "nan", _non_finite(graphs, diff)
    if (growth := (diff.new.size - diff.old.size) / diff.old.size) > max_growth / 100:
        sizes = f"{size_text(diff.old.size)} → {size_text(diff.new.size)}"
        yield "size", f"it grew by {percent_text(growth)} ({sizes}), and {max_growth:g}% is allowed"


def _non_finite(graphs: Sequence[Graph], diff: Diff) -> str:
    labels_by_problem: dict[str, list[str]] = defaultdict(list)
    for graph in diff.graphs:
        for problem, tensors in graph.tensors.non_finite().items():
            labels_by_problem[problem] += [label for label, _ in tensors]
    added = {graph.new for graph in diff.graphs if not graph.old}
    labels_by_problem["new NaNs in"] += [
        graph.path for graph in graphs if graph.path in added and any(notice.code == "nan" for notice in graph.warnings)
    ]
    return "; ".join(
        f"{problem} {first_few(dict.fromkeys(labels))}" for problem, labels in labels_by_problem.items() if labels
    )
