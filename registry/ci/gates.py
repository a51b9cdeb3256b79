"""The gates that a model must pass to be recorded or promoted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from registry.ci.documentation import is_documentation
from registry.records.diff import Diff, GraphDiff
from registry.records.graph import Graph
from registry.records.run import RUN_GATES, Run
from registry.records.targets import Check
from registry.records.text import first_few, percent_text
from registry.records.units import size_text
from registry.report.copies import stale_text


class Failure(NamedTuple):
    """One reason why a gate fails."""

    gate: str
    file: str
    """The path of a graph or an attachment in the version. Empty if the reason concerns the whole version."""
    message: str


def find_failures(
    gates: Sequence[str],
    graphs: Sequence[Graph],
    diff: Diff | None,
    check: Check | None,
    max_growth: float,
    run: Run | None = None,
    unmet: Sequence[str] = (),
) -> dict[str, list[Failure]]:
    """Returns the reasons for each of `gates` that fails.

    `graphs` are the new version's. `diff` is None if it has no baseline. `unmet` describes the unmet requirements.
    """
    failures = [
        *_target_failures(check),
        *(_diff_failures(graphs, diff, max_growth) if diff else _stored_nans(graphs)),
        *_run_failures(diff, run),
        *(Failure("metrics", "", message) for message in unmet),
    ]
    if diff and "runs" not in gates:  # a model that does not work has no outputs or latency that could pass
        failures += [
            failure._replace(gate=gate) for failure in failures if failure.gate == "runs" for gate in RUN_GATES[1:]
        ]
    by_gate = {gate: [failure for failure in failures if failure.gate == gate] for gate in gates}
    return {gate: of_gate for gate, of_gate in by_gate.items() if of_gate}


def gate_message(failures: Sequence[Failure]) -> str:
    """Sums up the failures of one gate."""
    gate, messages = failures[0].gate, list(dict.fromkeys(failure.message for failure in failures))
    if gate in RUN_GATES:
        more = f" And {len(messages) - 2:,} more" if messages[2:] else ""
        return (" ".join(messages[:2]) + more).removesuffix(".")
    return first_few(messages) if gate in ("interface", "breaking", "files") else "; ".join(messages)


def _target_failures(check: Check | None) -> Iterator[Failure]:
    for result in check.targets if check else ():
        if result.verdict == "fails":
            problem = result.problems[0]
            where = f"{problem.graph}: " if len(result.graphs) > 1 else ""
            yield Failure("target", "", f"{result.target}: {where}{problem.message}")


def _run_failures(diff: Diff | None, run: Run | None) -> Iterator[Failure]:
    if diff:
        problems = {graph.path: graph.run.problems for graph in diff.graphs if graph.run}
    else:
        problems = {graph.path: graph.problems for graph in run.graphs} if run else {}
    for path, of_graph in problems.items():
        for problem in of_graph:
            if problem.gate:
                yield Failure(
                    problem.gate, path, f"{path}: {problem.message}" if len(problems) > 1 else problem.message
                )


def _stored_nans(graphs: Sequence[Graph]) -> Iterator[Failure]:
    for graph in graphs:
        yield from (Failure("nan", graph.path, notice.message) for notice in graph.warnings if notice.code == "nan")


def _diff_failures(graphs: Sequence[Graph], diff: Diff, max_growth: float) -> Iterator[Failure]:
    with_nans = {failure.file for failure in _stored_nans(graphs)}
    for graph in diff.graphs:
        yield from _graph_failures(graph)
        if not graph.old and graph.path in with_nans:  # an added graph lists no tensors
            yield Failure("nan", graph.path, f"new NaNs in {graph.path}")
    yield from (Failure("stale", copy.path, stale_text(copy)) for copy in diff.stale)
    grown_bytes = diff.new.size - diff.old.size
    for file in diff.files:
        if is_documentation(file.path):
            grown_bytes -= (file.new_size or 0) - (file.old_size or 0)
        else:
            yield Failure(
                "files", file.path, f"{file.path} {'only formatted differently' if file.same_content else file.change}"
            )
    if (growth := grown_bytes / diff.old.size) > max_growth / 100:
        sizes = f"{size_text(diff.old.size)} → {size_text(diff.old.size + grown_bytes)}"
        yield Failure("size", "", f"it grew by {percent_text(growth)} ({sizes}), and {max_growth:g}% is allowed")


def _graph_failures(graph: GraphDiff) -> Iterator[Failure]:
    for kind in ("metadata", "weights", "graph"):
        if kind in graph.changes:
            yield Failure(kind, graph.path, f"a change of {kind}")
    for change in graph.interface:
        for gate in ("interface", "breaking") if change.breaking else ("interface",):
            yield Failure(gate, graph.path, f"{change.name}: {change.reason}")
    for problem, tensors in graph.tensors.non_finite().items():
        if tensors:
            yield Failure("nan", graph.path, f"{problem} {first_few(dict.fromkeys(label for label, _ in tensors))}")
