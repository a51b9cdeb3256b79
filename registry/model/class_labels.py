"""Finds the class labels that each output of a graph gives its callers."""

from collections.abc import Sequence
from hashlib import sha256

from onnx import NodeProto

from registry.model.classical import ML
from registry.model.dataflow import Flow, Link, Node
from registry.model.tensors import StoredTensor
from registry.records.graph import ClassLabels, LabelRole
from registry.records.text import storable

_Labels = Sequence[int | str]
_INDEXED_LABELS = 1000
_CLASSIFIERS = (f"{ML}TreeEnsembleClassifier", f"{ML}LinearClassifier", f"{ML}SVMClassifier")
_LOOKUPS = (f"{ML}ArrayFeatureExtractor", "Gather")
# These change neither a label nor which class a column stands for.
_PASS_THROUGH = frozenset(
    ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Softmax", "LogSoftmax", f"{ML}Normalizer")
)


def class_labels(flow: Flow) -> list[ClassLabels]:
    sources = [(output.name, link) for output in flow.outputs if (link := _source(output, 0))]
    decoded = {link.node: _decoded_labels(flow, link.node) for _, link in sources}
    # A table that is looked up by the best score's position also names the scores' columns.
    columns = {
        (scores.node, scores.output): labels
        for node, labels in decoded.items()
        if labels and node.op in _LOOKUPS and (best := _source(node, 1)) and best.node.op == "ArgMax"
        if (scores := _source(best.node, 0))
    }
    records = []
    for name, link in sources:
        node = link.node
        role: LabelRole
        if node.op in _CLASSIFIERS:
            role, labels = "columns" if link.output else "values", _listed(node.proto, "classlabels_")
        elif node.op == f"{ML}ZipMap":
            role, labels = "keys", _listed(node.proto, "classlabels_")
        elif decoded[node]:
            role, labels = "values", decoded[node]
        else:
            role, labels = "columns", columns.get((node, link.output), ())
        if labels:
            records.append(_record(name, role, labels))
    return records


def _record(output: str, role: LabelRole, labels: _Labels) -> ClassLabels:
    if role != "columns":
        labels = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
    digest = sha256(ascii(list(labels)).encode()).hexdigest()
    first = [storable(label, 200) if isinstance(label, str) else label for label in labels[:_INDEXED_LABELS]]
    return ClassLabels(output, role, len(labels), first, digest)


def _source(node: Node, slot: int) -> Link | None:
    """Returns where an input comes from, past the nodes that only pass it on."""
    link = node.links.get(slot)
    while link and link.node.op in _PASS_THROUGH and link.node.index < node.index:  # the order fails on a cycle
        node, link = link.node, link.node.links.get(0)
    return link


def _decoded_labels(flow: Flow, node: Node) -> _Labels:
    """Returns the labels that a node turns a predicted class into, if that is what it does."""
    source = _source(node, 1 if node.op in _LOOKUPS else 0)
    if not source or source.output or source.node.op not in ("ArgMax", *_CLASSIFIERS) or node.proto is None:
        return ()
    if node.op in _LOOKUPS:
        table = node.constants.get(0)
        return _tensor_labels(table) if table and len(table.shape) == 1 else ()
    if node.op == f"{ML}CategoryMapper":
        gives_numbers = source.node.op in _CLASSIFIERS and _listed(source.node.proto, "classlabels_strings")
        return _listed(node.proto, "cats_int64s" if gives_numbers else "cats_strings")
    if node.op != f"{ML}LabelEncoder":
        return ()
    for attribute in node.proto.attribute:
        if attribute.name == "values_tensor" and (tensors := flow.tensors_of(attribute)):
            return _tensor_labels(tensors[0])
    return _listed(node.proto, "values_") or _listed(node.proto, "classes_strings")


def _listed(node: NodeProto | None, prefix: str) -> _Labels:
    for attribute in node.attribute if node is not None else ():
        if storable(attribute.name).startswith(prefix) and (attribute.strings or attribute.ints):
            return [*map(_text, attribute.strings)] or attribute.ints[:]
    return ()


def _tensor_labels(tensor: StoredTensor) -> _Labels:
    """A table of floats is not labels, but values that training changes."""
    if tensor.dtype.name == "string":
        return [*map(_text, tensor.proto.string_data)]
    if tensor.dtype.numpy.kind not in "iu":
        return ()
    return [label for block in tensor.values(1 << 16) for label in block.tolist()]


def _text(label: bytes) -> str:
    return label.decode(errors="backslashreplace")
