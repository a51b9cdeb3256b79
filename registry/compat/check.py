"""The verdict on a whole model."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from registry.compat.rules import obstacle, type_names
from registry.compat.targets import builtin
from registry.records.graph import Graph, Requirement, RequirementUse
from registry.records.targets import RUNTIME, Check, Checked, Problem, Target, Verdict, releases_text


class GraphRequirements(NamedTuple):
    """All of a graph that a check looks at."""

    path: str
    needs: list[RequirementUse]


def _needs(graphs: Iterable[Graph | GraphRequirements]) -> list[Requirement]:
    return [needed.need for graph in graphs for needed in graph.needs or ()]


def loads_on(graphs: Sequence[Graph | GraphRequirements]) -> list[str]:
    """The shipped releases, oldest first."""
    needs = _needs(graphs)
    return [name for name in builtin.names() if needs and all(_has(name, need) for need in needs)]


@lru_cache(16_384)
def _has(release: str, need: Requirement) -> bool:
    return not obstacle(need, builtin.target(release))


def for_display(graph: Graph, *, tensors: bool, needs: bool = False) -> Graph:
    """With the runtimes that load it in words, and without the long lists that were not asked for."""
    if names := loads_on([graph]):
        runtimes = releases_text(names, builtin.names())
    else:
        newest = _judge([graph], builtin.target(builtin.names()[-1]))
        runtimes = (
            f"{'no' if newest.verdict == 'fails' else 'perhaps no'} {RUNTIME} release: {newest.problems[0].message}"
        )
    return replace(
        graph, runtimes=runtimes, tensors=graph.tensors if tensors else UNSET, needs=graph.needs if needs else UNSET
    )


def check(subject: str, graphs: Sequence[Graph | GraphRequirements], targets: Sequence[Target]) -> Check:
    """With no target: on the oldest release that loads it, or if there is none, on the newest."""
    loading = loads_on(graphs)
    targets = targets or [builtin.target(loading[0] if loading else builtin.names()[-1])]
    return Check(subject, [_judge(graphs, target) for target in targets], loading)


def _judge(graphs: Sequence[Graph | GraphRequirements], target: Target) -> Checked:
    alike: dict[tuple[str, str], Problem] = {}
    upgrades = _upgrades(_needs(graphs), target)
    for problem in (
        problem
        for graph in graphs
        for needed in graph.needs or ()
        if (problem := _problem(needed, graph, target, upgrades))
    ):
        if (first := alike.setdefault((problem.graph, problem.message), problem)) is not problem:
            first.count += problem.count
    problems = list(alike.values())
    if not _needs(graphs):
        problems.append(Problem("not-indexed", "it has not been read by this release", "run `registry reindex`", False))
    verdict: Verdict = "fails" if any(problem.certain for problem in problems) else "unknown" if problems else "loads"
    return Checked(
        target.name,
        verdict,
        sorted(problems, key=lambda problem: (not problem.certain, bool(problem.op))),
        target.basis,
    )


def _upgrades(needs: Sequence[Requirement], target: Target) -> list[str]:
    """What to advise: the first later release that cures all that can be cured or, if none does, any later one."""
    later = builtin.names()[builtin.names().index(target.name) + 1 :] if target.name in builtin.names() else []
    if not later or all(_has(target.name, need) for need in needs):
        return []
    curable = [need for need in needs if any(_has(name, need) for name in reversed(later))]
    best = next((name for name in later if all(_has(name, need) for need in curable)), None)
    return [best] if best else list(later)


def _problem(
    needed: RequirementUse, graph: Graph | GraphRequirements, target: Target, upgrades: Sequence[str]
) -> Problem | None:
    need = needed.need
    if not (found := obstacle(need, target)):
        return None
    upgrade = next((name for name in upgrades if _has(name, need)), None)
    advice = f"use {upgrade.replace('@', ' ')}, or {found.way_out}" if upgrade else found.way_out
    problem = Problem(found.code, found.message, advice, found.certain, node=needed.example or None, graph=graph.path)
    if need.kind == "op":
        problem.op, problem.opset, problem.types, problem.count = (
            need.name,
            need.version,
            type_names(need.inputs),
            needed.count,
        )
    return problem
