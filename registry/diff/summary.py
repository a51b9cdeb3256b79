"""Summarises how two versions differ from their graph metadata alone, without reading any file."""

import posixpath
from collections.abc import Container, Iterable, Sequence

from registry.diff.bundles import are_bundles, pair_graphs, unpaired_graph_kinds
from registry.diff.header import compare_headers
from registry.diff.interface import compare_interface, compare_paths
from registry.model.classical import OUTDATED
from registry.records.diff import Kind, in_order
from registry.records.graph import FORMAT_NAMES, Contents, File, Graph
from registry.records.text import first_few, percent_text


def other_files(contents: Contents) -> dict[str, File]:
    """Returns the attachments and compiled contexts by path: the files that hold neither a graph nor its tensors."""
    compiled = {path for graph in contents.graphs for path in graph.contexts}
    return {file.path: file for file in contents.files if file.role == "attachment" or file.path in compiled}


def unindexed_weights_differ(old: Contents, before: Graph, new: Contents, after: Graph) -> bool:
    """True if a pair's weights file changed and is not all indexed, so that equal tensors prove nothing."""

    def digests(contents: Contents, graph: Graph) -> set[str]:
        stem = posixpath.splitext(graph.path)[0]
        return {f.sha256 for f in contents.files if f.role == "data" and posixpath.splitext(f.path)[0] == stem}

    is_partial = any(notice.code == "not-indexed" for notice in before.warnings + after.warnings)
    return is_partial and digests(old, before) != digests(new, after)


def kinds_between(old: Contents, new: Contents) -> list[Kind]:
    """Returns the kinds of change. The index has no node names, so `metadata` may be missing where a diff has it."""
    old, new = _without_changed_roles(old, new)
    kinds: list[str] = ["files"] if other_files(old) != other_files(new) else []
    for before, after in pair_graphs(old.graphs, new.graphs):
        kinds += (
            _graph_kinds(before, after, are_bundles(old, new, after))
            if before and after
            else unpaired_graph_kinds(before)
        )
        if before and after and unindexed_weights_differ(old, before, new, after):
            kinds.append("weights")
    return in_order(kinds)


def _without_changed_roles(old: Contents, new: Contents) -> tuple[Contents, Contents]:
    """Treats as attachments of both the files that only one side has as a graph or its data."""
    roles = {file.path: file.role for file in old.files}
    paths = {
        file.path
        for file in new.files
        if (file.role == "attachment") != (roles.get(file.path, file.role) == "attachment")
    }
    old, new = (
        Contents(
            side.digest,
            [
                File(file.path, "attachment", file.size, file.sha256) if file.path in paths else file
                for file in side.files
            ],
            [graph for graph in side.graphs if graph.path not in paths],
        )
        for side in (old, new)
    )
    return old, new


def _graph_kinds(old: Graph, new: Graph, bundles: bool) -> Iterable[str]:
    if old.format != new.format:
        return unpaired_graph_kinds(old)
    interface, cosmetic = compare_interface(old, new)
    interface += compare_paths(old, new, bundles)
    before, after = old.fingerprint, new.fingerprint
    # A fingerprint identifies inputs and outputs by position, but callers use their names.
    reordered = any(
        old_value.name != new_value.name and new_value.name in {value.name for value in olds}
        for olds, news in ((old.inputs, new.inputs), (old.outputs, new.outputs))
        for old_value, new_value in zip(olds, news, strict=False)
    )
    same_graph = before.structure == after.structure and not reordered
    evidence = {
        "metadata": cosmetic or compare_headers(old, new) or (same_graph and old.opsets != new.opsets),
        "weights": before.values != after.values or (same_graph and before.computation != after.computation),
        "graph": not same_graph,
        "interface": interface,
        "breaking": any(change.breaking for change in interface),
    }
    return (kind for kind, present in evidence.items() if present)


def _value_fingerprints(contents: Contents) -> list[str]:
    return sorted(graph.fingerprint.values for graph in contents.graphs)


def _files_text(old: dict[str, File], new: dict[str, File]) -> str:
    """Lists the files that differ. Removed files come first, since they are the likeliest mistake."""
    paths = {
        "removed": old.keys() - new.keys(),
        "changed": {path for path in old.keys() & new.keys() if old[path] != new[path]},
        "added": new.keys() - old.keys(),
    }
    return first_few(f"{path} {change}" for change, group in paths.items() for path in sorted(group))


def _identical_share(new: Contents, old_digests: Container[str]) -> float:
    weights = [tensor for graph in new.graphs for tensor in graph.tensors or () if tensor.kind != "attribute"]
    total = sum(tensor.elements for tensor in weights)
    return sum(tensor.elements for tensor in weights if tensor.digest in old_digests) / total if total else 1


def summarise(old: Contents, new: Contents, old_digests: Container[str]) -> tuple[list[Kind], str]:
    """Returns the kinds of change and a one-line summary. `new` must include its tensors."""
    kinds = kinds_between(old, new)
    return kinds, _summary_line(old, new, kinds, _identical_share(new, old_digests))


def _summary_line(old: Contents, new: Contents, kinds: Sequence[Kind], identical: float) -> str:
    old, new = _without_changed_roles(old, new)
    if len(old.graphs) == len(new.graphs) == 1 and old.graphs[0].format != new.graphs[0].format:
        return f"another format ({FORMAT_NAMES[old.graphs[0].format]} to {FORMAT_NAMES[new.graphs[0].format]})"
    parts = []
    if "interface" in kinds:
        pairs = pair_graphs(old.graphs, new.graphs)
        broken = [
            change
            for before, after in pairs
            if before and after
            for change in compare_paths(before, after, are_bundles(old, new, after))
            + compare_interface(before, after)[0]
            if change.breaking
        ]
        why = (
            f"{broken[0].kind.partition('-')[0]} {broken[0].name}: {broken[0].reason}" if broken else "a graph is gone"
        )
        parts.append(f"breaks callers ({why})" if "breaking" in kinds else "interface changed, compatibly")
    # The first indexer mixed a classical model's weights into the fingerprint of its graph.
    is_outdated = "graph" in kinds and any(OUTDATED in graph.warnings for graph in old.graphs)
    if not is_outdated:
        parts.append("another graph" if "graph" in kinds else "same graph")
    if is_outdated:
        parts.append("graph and weights not compared, since that version awaits `registry reindex --outdated`")
    elif "weights" not in kinds:
        parts.append("same weights")
    elif any(a and b and unindexed_weights_differ(old, a, new, b) for a, b in pair_graphs(old.graphs, new.graphs)):
        parts.append("changed weights, not all of which are indexed")
    elif _value_fingerprints(old) == _value_fingerprints(new):
        parts.append("the same weights in other places")
    else:
        parts.append(f"{percent_text(identical)} of the parameters identical" if identical >= 0.001 else "new weights")
    if "files" in kinds:
        parts.append(_files_text(other_files(old), other_files(new)))
    if kinds == ["metadata"]:
        parts.append("metadata changed")
    return ", ".join(parts)
