"""The whole diff of two sets of files."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from onnx import StringStringEntryProto

from registry.diff.attachments import compare_files
from registry.diff.graph.changes import compare_nodes
from registry.diff.graph.match import match
from registry.diff.graph.node_pairs import Pairing
from registry.diff.graph.regions import changed_regions
from registry.diff.header import compare_headers, compare_ops, compare_opsets
from registry.diff.interface import compare_interface, compare_paths
from registry.diff.summary import are_bundles, lone_graph_kinds, other_files, pair_graphs
from registry.diff.weights.match import Weighed, compare_tensors
from registry.diff.weights.quantisation import View
from registry.model.dataflow import Flow
from registry.model.describe import tensor_facts
from registry.model.open_model import OpenModel
from registry.records.diff import Compared, Diff, FieldChange, GraphDiff, InterfaceChange, in_order
from registry.records.graph import Contents, Graph, Totals
from registry.records.sources import Opener
from registry.records.text import storable


class OpenVersion(NamedTuple):
    label: str
    contents: Contents
    """With its tensors."""
    opener: Opener
    model: Callable[[str], OpenModel]
    whole: bool = True
    """False if one graph was picked out of it."""


def compare(old: OpenVersion, new: OpenVersion) -> Diff:
    graphs = [
        _graphs(old, one, new, other) if one and other else _lone(one, other)
        for one, other in pair_graphs(old.contents.graphs, new.contents.graphs)
    ]
    files = []
    if old.whole and new.whole:
        files = compare_files(other_files(old.contents), other_files(new.contents), old.opener, new.opener)
    kinds = in_order([kind for graph in graphs for kind in graph.changes] + ["files"] * bool(files))
    before, after = (
        Compared(side.label, side.contents.digest, sum(file.size for file in side.contents.files))
        for side in (old, new)
    )
    return Diff(before, after, kinds, files, graphs)


def _totals(graph: Graph | None) -> Totals:
    return Totals(graph.weights.tensors, graph.weights.parameters, graph.weights.bytes) if graph else Totals()


def _lone(old: Graph | None, new: Graph | None) -> GraphDiff:
    graph = old or new
    assert graph
    reason = "callers that load it fail" if old else "callers can ignore it"
    change = InterfaceChange("graph-removed" if old else "graph-added", graph.path, None, None, bool(old), reason)
    return GraphDiff(
        old.path if old else None,
        new.path if new else None,
        lone_graph_kinds(old),
        _totals(old),
        _totals(new),
        interface=[change],
    )


def _weighed(side: OpenVersion, graph: Graph) -> Weighed:
    model = side.model(graph.path)
    facts = tensor_facts(model, graph.tensors or ())
    return Weighed(Flow(model, lambda tensor: facts[id(tensor)].digest), facts)


def _graphs(old_side: OpenVersion, old: Graph, new_side: OpenVersion, new: Graph) -> GraphDiff:
    before, after = _weighed(old_side, old), _weighed(new_side, new)
    pairs = match(before.flow, after.flow)
    tensors, matched = compare_tensors(before, after, pairs)
    succeeded = {
        (one.user, other.user) for one, other in matched if one.user and other.user and one.tensor.elements > 64
    }
    nodes = compare_nodes(before.flow, after.flow, pairs, succeeded)
    interface, labels = compare_interface(old, new)
    interface = compare_paths(old, new, are_bundles(old_side.contents, new_side.contents)) + interface
    header, opsets = compare_headers(old, new) + labels, compare_opsets(old, new)
    if not nodes:
        header += _cosmetic(before.flow, after.flow, pairs, matched)
    used = before.flow.opsets.keys() & after.flow.opsets.keys()
    found = {
        "metadata": header or any(change.domain not in before.flow.opsets | after.flow.opsets for change in opsets),
        "weights": tensors,
        "graph": nodes or any(change.domain in used for change in opsets),
        "interface": interface,
        "breaking": any(change.breaking for change in interface),
    }
    kinds = in_order(kind for kind, present in found.items() if present)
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
        changed_regions(before.flow, after.flow, pairs) if nodes else [],
    )


def _cosmetic(old: Flow, new: Flow, pairs: Pairing, tensors: list[tuple[View, View]]) -> Iterator[FieldChange]:
    """What differs between two writings of one graph, each with an example."""
    protos = [
        (one.proto, other.proto)
        for one, other in pairs.new_of.items()
        if one.proto is not None and other.proto is not None
    ]
    compared = {
        "node names": ((one.name, other.name) for one, other in protos),
        "value names": (names for one, other in protos for names in zip(one.output, other.output, strict=False)),
        "tensor names": ((one.tensor.name, other.tensor.name) for one, other in tensors),
        "node doc strings": ((one.doc_string, other.doc_string) for one, other in protos),
        "node metadata": (
            (_notes(one.metadata_props), _notes(other.metadata_props))
            for one, other in protos
            if one.metadata_props or other.metadata_props
        ),
        "graph doc string": [(old.model.proto.graph.doc_string, new.model.proto.graph.doc_string)],
        "initializers that are inputs": [(_defaults(old), _defaults(new))],
        "declared value types": [
            (str(len(old.model.proto.graph.value_info)), str(len(new.model.proto.graph.value_info)))
        ],
    }
    for what, values in compared.items():
        if differing := [(one, other) for one, other in values if one != other]:
            count = f" ({len(differing):,})" if len(differing) > 1 else ""
            yield FieldChange(what + count, *(storable(text, 200) for text in differing[0]))
    place = {node: position for position, node in enumerate(new.written)}
    written = [node for node in old.written if node.proto is not None]
    for one, other in pairwise(written):
        if one.scope == other.scope == "" and place[pairs.new_of[one]] > place[pairs.new_of[other]]:
            yield FieldChange("order of nodes", f"{one.name} before {other.name}", "after it")
            return


def _defaults(flow: Flow) -> str:
    graph = flow.model.proto.graph
    if flow.model.proto.ir_version < 4:  # where every initializer has to be listed
        return ""
    names = {value.name for value in graph.input} & {tensor.name for tensor in graph.initializer}
    return ", ".join(sorted(map(storable, names)))


def _notes(entries: Iterable[StringStringEntryProto]) -> str:
    return ", ".join(f"{entry.key}={entry.value}" for entry in entries)
