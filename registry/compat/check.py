"""Checks a whole model against targets, and gives a verdict for each."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from registry.compat.findings import at_level
from registry.compat.rules import OUTDATED, obstacle, type_names
from registry.compat.targets import builtin
from registry.records.graph import FINDING, Graph, Requirement, RequirementUse
from registry.records.targets import RUNTIME, Check, Checked, Problem, Target, Verdict, releases_text
from registry.records.text import first_few


class GraphRequirements(NamedTuple):
    """The part of a graph's metadata that a check uses."""

    path: str
    needs: list[RequirementUse]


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
    if names := loads_on([graph]):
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


def check(subject: str, graphs: Sequence[Graph | GraphRequirements], targets: Sequence[Target]) -> Check:
    """Checks each target. The default is the oldest release that loads the model or, if none does, the newest."""
    loading = loads_on(graphs)
    targets = targets or [builtin.target(loading[0] if loading else builtin.names()[-1])]
    return Check(subject, [_check_target(graphs, target) for target in targets], loading, _unchecked_ops(graphs))


def _unchecked_ops(graphs: Sequence[Graph | GraphRequirements]) -> list[str]:
    return list(dict.fromkeys(use.need.name for graph in graphs for use in at_level(graph.needs or (), "unchecked")))


def _check_target(graphs: Sequence[Graph | GraphRequirements], target: Target) -> Checked:
    by_message: dict[tuple[str, str], Problem] = {}
    upgrades = _upgrades(_requirements(graphs), target)
    for graph in graphs:
        for use in graph.needs or ():
            if problem := _problem(use, graph, target, upgrades):
                first = by_message.setdefault((problem.graph, problem.message), problem)
                if first is not problem:
                    first.count += problem.count
    problems = list(by_message.values())
    if not _requirements(graphs):
        problems.append(
            Problem("not-indexed", "it has not been indexed by this release", "run `registry reindex`", False)
        )
    verdict: Verdict = "loads"
    if problems:
        verdict = "fails" if any(problem.certain for problem in problems) else "unknown"
    return Checked(
        target.name,
        verdict,
        sorted(problems, key=lambda problem: (not problem.certain, bool(problem.op))),
        target.basis,
    )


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
    if not (blocker := obstacle(requirement, target)):
        return None
    upgrade = next((name for name in upgrades if _meets(name, requirement)), None)
    advice = f"use {upgrade.replace('@', ' ')}, or {blocker.advice}" if upgrade else blocker.advice
    problem = Problem(
        blocker.code, blocker.message, advice, blocker.certain, node=use.example or None, graph=graph.path
    )
    if requirement.kind == "op":
        problem.op, problem.opset = requirement.name, requirement.version
        problem.types, problem.count = type_names(requirement.inputs), use.count
    elif requirement.kind == FINDING and requirement.settings:
        problem.count = use.count
    return problem
