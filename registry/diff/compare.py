"""The full diff of two versions, which reads their graphs and the tensors that differ."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import pairwise

from msgspec.structs import replace
from onnx import StringStringEntryProto

from registry.diff.across_formats import compare_across_formats
from registry.diff.attachments import compare_files
from registry.diff.bundles import are_bundles, pair_graphs, unpaired_graph_kinds
from registry.diff.classical import compare_classical
from registry.diff.graph.changes import compare_nodes
from registry.diff.graph.match import match
from registry.diff.graph.node_pairs import Pairing
from registry.diff.graph.op_roles import is_matrix
from registry.diff.header import compare_headers, compare_ops, compare_opsets
from registry.diff.interface import compare_interface, compare_paths
from registry.diff.open_version import OpenVersion
from registry.diff.runtimes import lost_runtimes
from registry.diff.stale import find_stale
from registry.diff.summary import other_files, unindexed_weights_differ
from registry.diff.weights.changes import compare_tensors
from registry.diff.weights.graph_tensors import LoadedGraph
from registry.diff.weights.quantisation import View
from registry.model.class_labels import class_labels
from registry.model.collector import collector_paused
from registry.model.dataflow import Flow
from registry.records.diff import Compared, Diff, GraphDiff, InterfaceChange, in_order
from registry.records.field_change import FieldChange
from registry.records.graph import Graph, Totals
from registry.records.limits import INDEXED_TEXT_CHARS
from registry.records.text import storable
from registry.records.versions import Version


@collector_paused()
def compare(old: OpenVersion, new: OpenVersion) -> Diff:
    # A model that one side has as a graph and the other as an attachment is the same model.
    old, new = (
        side.with_graphs({graph.path for graph in other.contents.graphs}) for side, other in ((old, new), (new, old))
    )
    graphs = [
        _compare_graphs(old, old_graph, new, new_graph)
        if old_graph and new_graph
        else _added_or_removed_graph(old_graph, new_graph)
        for old_graph, new_graph in pair_graphs(old.contents.graphs, new.contents.graphs)
    ]
    files = []
    if old.all_files and new.all_files:
        files = compare_files(other_files(old.contents), other_files(new.contents), old.opener, new.opener)
    kinds = [kind for graph in graphs for kind in graph.changes]
    if files:
        kinds.append("files")
    return Diff(_compared(old), _compared(new), in_order(kinds), files, graphs, stale=find_stale(old, new, graphs))


def _compared(version: OpenVersion) -> Compared:
    contents = version.contents
    stored = (
        (contents.metrics, contents.aliases, contents.pushed_at, contents.yanked)
        if isinstance(contents, Version)
        else ()
    )
    files = contents.files
    if not version.all_files:
        paths = {path for graph in contents.graphs for path in (graph.path, *version.model(graph.path).data_files)}
        files = [file for file in files if file.path in paths]
    return Compared(version.label, contents.digest, sum(file.size for file in files), *stored)


def _totals(graph: Graph | None) -> Totals:
    return Totals(graph.weights.tensors, graph.weights.parameters, graph.weights.bytes) if graph else Totals()


def _added_or_removed_graph(old: Graph | None, new: Graph | None) -> GraphDiff:
    graph = old or new
    assert graph
    reason = "callers that load it fail" if old else "callers can ignore it"
    change = InterfaceChange("graph-removed" if old else "graph-added", graph.path, None, None, bool(old), reason)
    return GraphDiff(
        old.path if old else None,
        new.path if new else None,
        unpaired_graph_kinds(old),
        _totals(old),
        _totals(new),
        interface=[change],
    )


def _compare_graphs(old_version: OpenVersion, old: Graph, new_version: OpenVersion, new: Graph) -> GraphDiff:
    before, after = old_version.load(old), new_version.load(new)
    with closing(before.flow), closing(after.flow):
        return _compare_loaded(old_version, old, before, new_version, new, after)


def _compare_loaded(
    old_version: OpenVersion, old: Graph, before: LoadedGraph, new_version: OpenVersion, new: Graph, after: LoadedGraph
) -> GraphDiff:
    not_indexed = list(
        dict.fromkeys(notice.message for notice in old.warnings + new.warnings if notice.code == "not-indexed")
    )
    if old.format != new.format:
        diff = GraphDiff(old.path, new.path, [], _totals(old), _totals(new), not_indexed=not_indexed)
        compare_across_formats(diff, old, before, new, after)
        return diff
    pairs = match(before.flow, after.flow)
    tensors, matched = compare_tensors(before, after, pairs)
    same_weight = (
        (old_view.user, new_view.user)
        for old_view, new_view in matched
        if old_view.user and new_view.user and pairs.is_free(old_view.user)
        if is_matrix(old_view.tensor) and is_matrix(new_view.tensor)
    )
    nodes, regions = compare_nodes(before.flow, after.flow, pairs, same_weight)
    nodes.old_constants, nodes.new_constants = _constant_nodes(old, before.flow), _constant_nodes(new, after.flow)
    nodes.new_domains = sorted({op.domain for op in new.ops} - {op.domain for op in old.ops})
    classical = compare_classical(before.flow, after.flow, pairs.new_of)
    # The first indexer stored no class labels.
    old, new = replace(old, labels=class_labels(before.flow)), replace(new, labels=class_labels(after.flow))
    interface, labels = compare_interface(old, new)
    interface = compare_paths(old, new, are_bundles(old_version.contents, new_version.contents, new)) + interface
    header, opsets = compare_headers(old, new) + labels, compare_opsets(old, new)
    if not nodes:
        header += _cosmetic_changes(before.flow, after.flow, pairs, matched)
    used = before.flow.opsets.keys() & after.flow.opsets.keys()
    evidence = {
        "metadata": header or any(change.domain not in before.flow.opsets | after.flow.opsets for change in opsets),
        "weights": tensors
        or classical
        or unindexed_weights_differ(old_version.contents, old, new_version.contents, new),
        "graph": nodes or any(change.domain in used for change in opsets),
        "interface": interface,
        "breaking": any(change.breaking for change in interface),
    }
    kinds = in_order(kind for kind, present in evidence.items() if present)
    return GraphDiff(
        old.path,
        new.path,
        kinds,
        _totals(old),
        _totals(new),
        header,
        opsets,
        compare_ops(old, new),
        interface,
        nodes,
        tensors,
        regions,
        classical=classical,
        not_indexed=not_indexed,
        lost_runtimes=lost_runtimes(old, old_version.model, new, new_version.model),
    )


def _constant_nodes(graph: Graph, flow: Flow) -> int:
    """Counts the nodes that the flow has turned into tensors."""
    return sum(op.count for op in graph.ops) - sum(not node.is_port for node in flow.nodes)


def _cosmetic_changes(old: Flow, new: Flow, pairs: Pairing, tensors: list[tuple[View, View]]) -> Iterator[FieldChange]:
    """Yields the differences that do not affect the computation, such as names, each with an example."""
    protos = [
        (old_proto, new_proto)
        for before, after in pairs.new_of.items()
        if (old_proto := before.proto) is not None and (new_proto := after.proto) is not None and old_proto != new_proto
    ]
    compared = {
        "node names": ((before.name, after.name) for before, after in protos),
        "value names": (
            names for before, after in protos for names in zip(before.output[:], after.output[:], strict=False)
        ),
        "tensor names": ((before.tensor.name, after.tensor.name) for before, after in tensors),
        "node doc strings": ((before.doc_string, after.doc_string) for before, after in protos),
        "node metadata": (
            (_metadata_text(before.metadata_props), _metadata_text(after.metadata_props))
            for before, after in protos
            if before.metadata_props or after.metadata_props
        ),
        "graph doc string": [(old.model.proto.graph.doc_string, new.model.proto.graph.doc_string)],
        "initializers that are inputs": [(_overridable_initializers(old), _overridable_initializers(new))],
        "declared value types": [
            (str(len(old.model.proto.graph.value_info)), str(len(new.model.proto.graph.value_info)))
        ],
    }
    for what, values in compared.items():
        if differing := [(before, after) for before, after in values if before != after]:
            count = f" ({len(differing):,})" if len(differing) > 1 else ""
            yield FieldChange(what + count, *(storable(text, INDEXED_TEXT_CHARS) for text in differing[0]))
    if [*map(pairs.new_of.get, old.in_file_order)] == new.in_file_order:
        return
    new_positions = {node: position for position, node in enumerate(new.in_file_order)}
    written = [node for node in old.in_file_order if not node.is_port]
    for first, second in pairwise(written):
        if (
            first.scope == second.scope == ""
            and new_positions[pairs.new_of[first]] > new_positions[pairs.new_of[second]]
        ):
            yield FieldChange("order of nodes", f"{first.name} before {second.name}", "after it")
            return


def _overridable_initializers(flow: Flow) -> str:
    """Returns the names of the initializers that are also inputs, which a caller may override."""
    graph = flow.model.proto.graph
    if flow.model.proto.ir_version < 4:  # before IR 4, every initializer has to be listed as an input
        return ""
    names = {value.name for value in graph.input} & {tensor.name for tensor in graph.initializer}
    return ", ".join(sorted(map(storable, names)))


def _metadata_text(entries: Iterable[StringStringEntryProto]) -> str:
    return ", ".join(f"{entry.key}={entry.value}" for entry in entries)
