"""`registry run`: runs each graph of a version, and compares those that share a signature."""

import os
import platform
from collections.abc import Iterable
from contextlib import closing

from registry.records.errors import BadInput, NotFound
from registry.records.graph import FORMAT_NAMES, ONNX, Graph
from registry.records.run import NOT_ONNX, Agreement, GraphRun, Run, RunProblem, RunSettings
from registry.records.text import first_few
from registry.run.adapt_inputs import adapt_cases, shared_outputs
from registry.run.axes import open_axis_names
from registry.run.execute import Execution, execute
from registry.run.generate import InputGenerator
from registry.run.outputs import compare_output
from registry.run.runnable import Runnable
from registry.run.samples import Case
from registry.run.session import Session


def run_version(subject: Runnable, settings: RunSettings) -> Run:
    graphs = subject.version.contents.graphs
    if not graphs:
        raise NotFound(f"{subject.version.label} is not indexed. Run `registry reindex --outdated`.", "not-indexed")
    results = {graph.path: skipped_run(subject, graph) for graph in graphs if graph.format != ONNX}
    last_session = None
    references: dict[object, tuple[Graph, Execution]] = {}
    onnx_graphs = [graph for graph in graphs if graph.format == ONNX]
    for graph in sorted(onnx_graphs, key=subject.size, reverse=True):  # the largest variant is the most exact
        with closing(subject.start(graph, settings)) as session:
            last_session = session
            reference = references.get(_signature(graph))
            samples = subject.samples(graph, settings)
            if reference:  # each graph reads the samples anew, and outputs are paired by their cases' keys
                keys = {case.label: case.key for case in reference[1].cases}
                for case in samples:
                    case.key = keys.get(case.label, case.key)
            if reference and not samples:
                execution = run_like(reference[1], reference[0], subject, graph, session, settings)
            else:
                execution = run_graph(subject, graph, session, samples, settings)
        if reference and (outputs := shared_outputs(reference[1], execution)):
            comparisons = [compare_output(name, olds, news) for name, (olds, news, _) in outputs.items()]
            execution.result.agreement = Agreement(reference[0].path, comparisons)
        if execution.cases and not reference:
            references[_signature(graph)] = graph, execution
        results[graph.path] = execution.result
    return describe_run(subject.version.label, last_session, [results[graph.path] for graph in graphs])


def skipped_run(subject: Runnable, graph: Graph) -> GraphRun:
    """The result for a graph of another format. It fails no gate."""
    message = f"Running covers ONNX only, and {graph.path} is {FORMAT_NAMES[graph.format]}."
    return GraphRun(graph.path, "unknown", [RunProblem(NOT_ONNX, message)], size=subject.size(graph))


def run_graph(
    subject: Runnable, graph: Graph, session: Session, samples: list[Case], settings: RunSettings
) -> Execution:
    """On the samples, or if there are none on generated inputs."""
    inputs = samples or InputGenerator(subject.version.model(graph.path), settings.dims)
    execution = execute(session, graph, subject.size(graph), inputs, settings)
    execution.result.inputs = "samples" if samples else "generated"
    return execution


def run_like(
    source: Execution, source_graph: Graph, subject: Runnable, graph: Graph, session: Session, settings: RunSettings
) -> Execution:
    """On the cases that `source` ran or, if the graph's signature allows none of them, on generated inputs."""
    if not (cases := adapt_cases(source, source_graph, subject.version.model(graph.path), settings)):
        return run_graph(subject, graph, session, [], settings)
    execution = execute(session, graph, subject.size(graph), cases, settings)
    execution.result.inputs = source.result.inputs
    return execution


def _signature(graph: Graph) -> object:
    """Without types, so that a float16 variant has the signature of its original."""
    return tuple(
        frozenset((value.name, len(value.shape or ())) for value in side) for side in (graph.inputs, graph.outputs)
    )


def describe_run(label: str, session: Session | None, graphs: list[GraphRun]) -> Run:
    """`session` is None if no graph was tried. Those that were tried come first."""
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    runtime, provider = (session.runtime, session.provider) if session else ("none", "none")
    return Run(label, runtime, provider, machine, sorted(graphs, key=lambda graph: graph.is_skipped))


def check_dims(graphs: Iterable[Graph], dims: Iterable[str]) -> None:
    """A mistyped name would be ignored in silence."""
    names = {name for graph in graphs for name in open_axis_names(graph.inputs)}
    if unknown := sorted(set(dims) - names):
        known = f"The dynamic axes are {first_few(sorted(names), 12)}." if names else "No axis is dynamic."
        raise BadInput(f"No input has an axis named {first_few(unknown)}. {known}", "bad-dim")
