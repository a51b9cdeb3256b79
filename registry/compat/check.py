"""Checks a whole model against targets, and gives a verdict for each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from registry.compat.findings import at_level
from registry.compat.rules import FALLS_BACK, OUTDATED, domain_of, obstacle
from registry.compat.targets import builtin
from registry.compat.targets.platforms import table_of
from registry.compat.type_names import type_names
from registry.records.graph import (
    DEFAULT_DOMAIN,
    FINDING,
    FORMAT_NAMES,
    ONNX,
    Format,
    Graph,
    Requirement,
    RequirementUse,
)
from registry.records.targets import (
    RUNTIME,
    TABLE,
    Check,
    Checked,
    GraphChecked,
    GraphReleases,
    Problem,
    Target,
    Verdict,
    releases_text,
)
from registry.records.text import first_few

if TYPE_CHECKING:
    from registry.model.open_model import OpenModel


class GraphRequirements(NamedTuple):
    """The part of a graph's metadata that a check uses."""

    path: str
    needs: list[RequirementUse]
    format: Format = ONNX


def _requirements(graphs: Iterable[Graph | GraphRequirements]) -> list[Requirement]:
    return [use.need for graph in graphs for use in graph.needs or ()]


def loads_on(graphs: Sequence[Graph | GraphRequirements]) -> list[str]:
    """Returns the built-in releases that load all the graphs, oldest first."""
    requirements = _requirements(graphs)
    return [
        name
        for name in builtin.names()
        if requirements and all(_meets(name, requirement) for requirement in requirements)
    ]


@lru_cache(16_384)
def _meets(release: str, requirement: Requirement) -> bool:
    return not obstacle(requirement, builtin.target(release))


def for_display(graph: Graph, *, tensors: bool, needs: bool = False) -> Graph:
    """Returns the graph with `runtimes` filled in as text, and without the long lists that were not asked for."""
    if graph.format != ONNX:
        runtimes = f"not checked: {not_onnx_text([graph.format])}"
    elif names := loads_on([graph]):
        runtimes = releases_text(names, builtin.names())
        if unchecked := _unchecked_ops([graph]):
            runtimes += f", as far as checked: {first_few(unchecked)} not validated"
    else:
        newest = _check_target([graph], builtin.target(builtin.names()[-1]))
        prefix = "no" if newest.verdict == "fails" else "perhaps no"
        runtimes = f"{prefix} {RUNTIME} release: {newest.problems[0].message}"
        if newest.problems[0].code == OUTDATED.code:
            runtimes = f"unknown: {OUTDATED.message}; {OUTDATED.advice}"
    return replace(
        graph, runtimes=runtimes, tensors=graph.tensors if tensors else UNSET, needs=graph.needs if needs else UNSET
    )


def check(
    subject: str,
    graphs: Sequence[Graph | GraphRequirements],
    targets: Sequence[Target],
    open_graph: "Callable[[str], OpenModel] | None" = None,
) -> Check:
    """Checks the ONNX graphs on each target. The default is the oldest release that loads them, or else the newest.

    `open_graph` opens a graph by its path. It is called only for a provider, which has no placement without it.
    """
    onnx_graphs = [graph for graph in graphs if graph.format == ONNX]
    loading = loads_on(onnx_graphs)
    targets = targets or [builtin.target(loading[0] if loading else builtin.names()[-1])]
    results = [_check_target(graphs, target) for target in targets]
    if open_graph and needs_graph(targets):
        _add_placements(results, targets, onnx_graphs, open_graph)
    summaries = [
        GraphReleases(graph.path, graph.format, loads_on([graph]) if len(graphs) > 1 else loading) for graph in graphs
    ]
    return Check(subject, results, loading, _unchecked_ops(onnx_graphs), summaries)


def needs_graph(targets: Iterable[Target]) -> bool:
    """True if the index is not enough for these targets."""
    return any(map(table_of, targets))


def _add_placements(
    results: Sequence[Checked],
    targets: Sequence[Target],
    graphs: Sequence[Graph | GraphRequirements],
    open_graph: "Callable[[str], OpenModel]",
) -> None:
    from registry.compat.node_trace import trace
    from registry.compat.placement import place

    for position, graph in enumerate(graphs):
        if Requirement("depth") in _requirements([graph]):  # its functions cannot be followed
            continue
        model = open_graph(graph.path)
        nodes = trace(model.proto, model.tables)
        for result, target in zip(results, targets, strict=True):
            if table := table_of(target):
                result.graphs[position].placement = place(nodes, target, table)


def _unchecked_ops(graphs: Sequence[Graph | GraphRequirements]) -> list[str]:
    return list(dict.fromkeys(use.need.name for graph in graphs for use in at_level(graph.needs or (), "unchecked")))


def _check_target(graphs: Sequence[Graph | GraphRequirements], target: Target) -> Checked:
    upgrades = _upgrades(_requirements(graphs), target)
    problems, per_graph = [], []
    for graph in (graph for graph in graphs if graph.format == ONNX):
        problems += (own := _problems(graph, target, upgrades))
        per_graph.append(GraphChecked(graph.path, _verdict(own, target)))
    if not graphs:
        problems.append(_not_indexed(""))
    elif not per_graph:
        advice = "try it in the runtime of its own format"
        problems.append(Problem("not-onnx", not_onnx_text(graph.format for graph in graphs), advice, False))
    problems.sort(key=lambda problem: (not problem.certain, bool(problem.op)))
    basis = TABLE if table_of(target) else target.basis
    return Checked(target.name, _verdict(problems, target), problems, basis, per_graph, target.about)


def not_onnx_text(formats: Iterable[Format]) -> str:
    return (
        f"the check covers ONNX only, and this is {' and '.join(FORMAT_NAMES[name] for name in dict.fromkeys(formats))}"
    )


def _not_indexed(path: str) -> Problem:
    return Problem(
        "not-indexed", "it has not been indexed by this release", "run `registry reindex`", False, graph=path
    )


def _verdict(problems: Sequence[Problem], target: Target) -> Verdict:
    if any(problem.certain for problem in problems):
        return "fails"
    return "unknown" if problems or table_of(target) else "loads"


def _problems(graph: Graph | GraphRequirements, target: Target, upgrades: Sequence[str]) -> list[Problem]:
    if not graph.needs:
        return [_not_indexed(graph.path)]
    by_message: dict[str, Problem] = {}
    for use in graph.needs:
        if problem := _problem(use, graph, target, upgrades):
            first = by_message.setdefault(problem.message, problem)
            if first is not problem:
                first.count += problem.count
    return list(by_message.values())


def _upgrades(requirements: Sequence[Requirement], target: Target) -> list[str]:
    """Returns the releases to advise: the first later one that fixes all that is fixable, or else all later ones."""
    later = builtin.names()[builtin.names().index(target.name) + 1 :] if target.name in builtin.names() else []
    if not later or all(_meets(target.name, requirement) for requirement in requirements):
        return []
    fixable = [
        requirement for requirement in requirements if any(_meets(name, requirement) for name in reversed(later))
    ]
    best = next((name for name in later if all(_meets(name, requirement) for requirement in fixable)), None)
    return [best] if best else list(later)


def _problem(
    use: RequirementUse, graph: Graph | GraphRequirements, target: Target, upgrades: Sequence[str]
) -> Problem | None:
    requirement = use.need
    if not (blocker := obstacle(requirement, target)) or blocker.code == FALLS_BACK:
        return None
    upgrade = next((name for name in upgrades if _meets(name, requirement)), None)
    advice = f"use {upgrade.replace('@', ' ')}, or {blocker.advice}" if upgrade else blocker.advice
    if blocker.code.startswith("opset-too-") and requirement.name not in _domains(_requirements([graph])):
        # Constant nodes are no requirement, so the default domain may be in use after all.
        fix = f"import opset {target.opsets[DEFAULT_DOMAIN][1]}" if requirement.name == DEFAULT_DOMAIN else "drop it"
        advice = f"no op uses this import: {fix}"
    problem = Problem(
        blocker.code, blocker.message, advice, blocker.certain, node=use.example or None, graph=graph.path
    )
    if requirement.kind == "op":
        problem.op, problem.opset = requirement.name, requirement.version
        problem.types, problem.count = type_names((*requirement.inputs, blocker.output)), use.count
    elif requirement.kind == FINDING and requirement.settings:
        problem.count = use.count
    return problem


def _domains(requirements: Iterable[Requirement]) -> Iterator[str]:
    for requirement in requirements:
        if requirement.kind == "op":
            yield domain_of(requirement)
            yield from _domains(requirement.body or ())
