"""How two versions differ, as far as the index alone can tell."""

from collections.abc import Callable, Container, Iterable, Sequence
from pathlib import PurePosixPath

from registry.diff.group_by_key import groups
from registry.diff.header import compare_headers
from registry.diff.interface import compare_interface, compare_paths
from registry.records.diff import Kind, in_order
from registry.records.graph import Contents, File, Graph
from registry.records.text import percent_text, some


def pair_graphs(olds: Sequence[Graph], news: Sequence[Graph]) -> list[tuple[Graph | None, Graph | None]]:
    """By path, by file name, by structure; and two lone graphs whatever they are called."""
    keys: list[Callable[[Graph], object]] = [
        lambda graph: graph.path,
        lambda graph: PurePosixPath(graph.path).stem,
        lambda graph: graph.fingerprint.structure,
        lambda _: True if len(olds) == len(news) == 1 else None,
    ]
    pairs: list[tuple[Graph | None, Graph | None]] = []
    left, right = list(olds), list(news)
    for key in keys:
        for ones, others in groups(left, right, key):
            if len(ones) == len(others) == 1:
                pairs.append((ones[0], others[0]))
                left.remove(ones[0])
                right.remove(others[0])
    return [*pairs, *((graph, None) for graph in left), *((None, graph) for graph in right)]


def are_bundles(old: Contents, new: Contents) -> bool:
    return len(old.graphs) > 1 and len(new.graphs) > 1


def other_files(contents: Contents) -> dict[str, File]:
    """The files that are neither a graph nor where its tensors lie."""
    compiled = {path for graph in contents.graphs for path in graph.contexts}
    return {file.path: file for file in contents.files if file.role == "attachment" or file.path in compiled}


def lone_graph_kinds(old: Graph | None) -> list[Kind]:
    return ["weights", "graph", "interface", "breaking"] if old else ["weights", "graph", "interface"]


def kinds_between(old: Contents, new: Contents) -> list[Kind]:
    """Renamed nodes leave no trace in the index, so `metadata` may be missing where a full diff has it."""
    kinds: list[str] = ["files"] * (other_files(old) != other_files(new))
    for one, other in pair_graphs(old.graphs, new.graphs):
        kinds += _graph_kinds(one, other, are_bundles(old, new)) if one and other else lone_graph_kinds(one)
    return in_order(kinds)


def _graph_kinds(old: Graph, new: Graph, bundles: bool) -> Iterable[str]:
    interface, labels = compare_interface(old, new)
    interface += compare_paths(old, new, bundles)
    before, after = old.fingerprint, new.fingerprint
    # A fingerprint knows inputs and outputs by position, and callers know them by name.
    reordered = any(
        one.name != other.name and other.name in {value.name for value in olds}
        for olds, news in ((old.inputs, new.inputs), (old.outputs, new.outputs))
        for one, other in zip(olds, news, strict=False)
    )
    same_graph = before.structure == after.structure and not reordered
    found = {
        "metadata": labels or compare_headers(old, new) or (same_graph and old.opsets != new.opsets),
        "weights": before.values != after.values or (same_graph and before.computation != after.computation),
        "graph": not same_graph,
        "interface": interface,
        "breaking": any(change.breaking for change in interface),
    }
    return (kind for kind, present in found.items() if present)


def _values(contents: Contents) -> list[str]:
    return sorted(graph.fingerprint.values for graph in contents.graphs)


def _files_text(old: dict[str, File], new: dict[str, File]) -> str:
    """A file that is gone comes first: it is the likeliest mistake."""
    paths = {
        "removed": old.keys() - new.keys(),
        "changed": {path for path in old.keys() & new.keys() if old[path] != new[path]},
        "added": new.keys() - old.keys(),
    }
    return some(f"{path} {change}" for change, listed in paths.items() for path in sorted(listed))


def _identical_share(new: Contents, known: Container[str]) -> float:
    weights = [tensor for graph in new.graphs for tensor in graph.tensors or () if tensor.kind != "attribute"]
    total = sum(tensor.elements for tensor in weights)
    return sum(tensor.elements for tensor in weights if tensor.digest in known) / total if total else 1


def summarise(old: Contents, new: Contents, known: Container[str]) -> tuple[list[Kind], str]:
    """The kinds of change, and a line that tells them. `new` has its tensors; `known` are the digests of the old."""
    kinds = kinds_between(old, new)
    return kinds, _one_line(old, new, kinds, _identical_share(new, known))


def _one_line(old: Contents, new: Contents, kinds: Sequence[Kind], identical: float) -> str:
    parts = []
    if "interface" in kinds:
        pairs = pair_graphs(old.graphs, new.graphs)
        broken = [
            change
            for one, other in pairs
            if one and other
            for change in compare_paths(one, other, are_bundles(old, new)) + compare_interface(one, other)[0]
            if change.breaking
        ]
        why = (
            f"{broken[0].kind.partition('-')[0]} {broken[0].name}: {broken[0].reason}" if broken else "a graph is gone"
        )
        parts.append(f"breaks callers ({why})" if "breaking" in kinds else "interface changed, compatibly")
    parts.append("another graph" if "graph" in kinds else "same graph")
    if "weights" not in kinds:
        parts.append("same weights")
    elif _values(old) == _values(new):
        parts.append("the same weights in other places")
    else:
        parts.append(f"{percent_text(identical)} of the parameters identical" if identical >= 0.001 else "new weights")
    if "files" in kinds:
        parts.append(_files_text(other_files(old), other_files(new)))
    return ", ".join(parts + ["metadata changed"] * (kinds == ["metadata"]))
