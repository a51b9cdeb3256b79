"""Pairs the graphs of two versions, either of which may be a bundle."""

from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from registry.diff.group_by_key import groups
from registry.records.diff import Kind
from registry.records.graph import Contents, Graph


def pair_graphs(olds: Sequence[Graph], news: Sequence[Graph]) -> list[tuple[Graph | None, Graph | None]]:
    """Pairs graphs by path, file name and structure, then each side's only one of a format, or only one of all."""
    keys: list[Callable[[Graph], object]] = [
        lambda graph: graph.path,
        lambda graph: (PurePosixPath(graph.path).stem, graph.format),
        lambda graph: graph.fingerprint.structure,
        lambda graph: graph.format if _count(olds, graph) == _count(news, graph) == 1 else None,
        lambda _: True if len(olds) == len(news) == 1 else None,
    ]
    pairs: list[tuple[Graph | None, Graph | None]] = []
    unpaired_old, unpaired_new = list(olds), list(news)
    for key in keys:
        for old_group, new_group in groups(unpaired_old, unpaired_new, key):
            if len(old_group) == len(new_group) == 1:
                pairs.append((old_group[0], new_group[0]))
                unpaired_old.remove(old_group[0])
                unpaired_new.remove(new_group[0])
    return [*pairs, *((graph, None) for graph in unpaired_old), *((None, graph) for graph in unpaired_new)]


def are_bundles(old: Contents, new: Contents, graph: Graph) -> bool:
    """True if callers of both versions must choose this graph by its path among others of its format."""
    return _count(old.graphs, graph) > 1 and _count(new.graphs, graph) > 1


def _count(graphs: Sequence[Graph], like: Graph) -> int:
    return sum(graph.format == like.format for graph in graphs)


def unpaired_graph_kinds(old: Graph | None) -> list[Kind]:
    """Returns the kinds of change for a graph that was removed, or added if `old` is None."""
    return ["weights", "graph", "interface", "breaking"] if old else ["weights", "graph", "interface"]
