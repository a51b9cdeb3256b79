"""Says from a diff what kind of change was made, which decides how closely the outputs must agree."""

import math
from collections.abc import Iterable
from functools import partial

from registry.records.diff import GraphDiff, TensorChange
from registry.records.graph import Graph, Tensor
from registry.records.run import ChangeKind

_CLASSICAL = "ai.onnx.ml."
_ROUNDED_COSINE = 0.7  # int8 takes a real matrix with outliers down to 0.89
_FULL_PRECISION = ("float32", "float64")


def is_low_precision(graph: Graph) -> bool:
    narrow = (dtype for dtype in graph.weights.by_dtype if "float" in dtype and dtype not in _FULL_PRECISION)
    return "quantization" in graph.traits or any(narrow) or any(value.dtype == "float16" for value in graph.inputs)


def change_kind(diff: GraphDiff, old: Graph, new: Graph) -> ChangeKind:
    low_precision = is_low_precision(old) or is_low_precision(new)
    untrained: ChangeKind = "precision" if low_precision else "same-weights"
    if _classical_weights_changed(diff):
        return "fine-tuned"
    changed = [change for change in diff.tensors.changed if change.parameter]
    added, removed = ([ref for ref in refs if ref.parameter] for refs in (diff.tensors.added, diff.tensors.removed))
    # Optimisers transpose, pack and pad weights. That leaves the sums of the values, and of their squares, alone.
    old_sums = _sums(old, {*(change.old for change in changed), *(ref.name for ref in removed)})
    new_sums = _sums(new, {*(change.new for change in changed), *(ref.name for ref in added)})
    has_same_values = all(map(partial(math.isclose, rel_tol=1e-9, abs_tol=1e-9), old_sums, new_sums))
    if has_same_values:
        return untrained
    is_converted = old.weights.by_dtype.keys() != new.weights.by_dtype.keys() and low_precision
    if is_converted and not any(map(_is_trained, changed)):
        return "precision"
    unrelated = sum(change.elements for change in changed if _is_unrelated(change))
    if not is_converted:  # a conversion adds packed tensors that cannot be compared with their originals
        unrelated += sum(ref.elements for ref in added)
    return "retrained" if unrelated > new.weights.parameters / 2 else "fine-tuned"


def _classical_weights_changed(diff: GraphDiff) -> bool:
    """Trees and linear models keep their weights in attributes. Their labels are not weights."""
    nodes = diff.nodes
    return any(node.op_type.startswith(_CLASSICAL) for node in (*nodes.added, *nodes.removed)) or any(
        not attribute.name.startswith(("classlabels", "post_transform"))
        for node in nodes.changed
        if node.op_type.startswith(_CLASSICAL)
        for attribute in node.attributes
    )


def _dtype(tensor_type: str) -> str:
    return tensor_type.partition("[")[0]


def _is_trained(change: TensorChange) -> bool:
    """True if a weight moved by more than a conversion explains."""
    if change.relative_l2 is None or _dtype(change.new_type) == "int32":  # a quantised bias may be rounded to nothing
        return False
    if _dtype(change.old_type) == _dtype(change.new_type) and "float" in change.new_type:
        return change.relative_l2 > 0
    return change.cosine is not None and change.cosine < _ROUNDED_COSINE


def _is_unrelated(change: TensorChange) -> bool:
    return change.relative_l2 is not None and change.relative_l2 > 0.5 and abs(change.cosine or 0) < 0.5


def _sums(graph: Graph, names: set[str]) -> tuple[float, float]:
    tensors: Iterable[Tensor] = {
        tensor.digest: tensor for tensor in graph.tensors or () if tensor.name in names
    }.values()
    moments = [(tensor.elements, tensor.mean or 0, tensor.std or 0) for tensor in tensors]
    return (
        math.fsum(count * mean for count, mean, _ in moments),
        math.fsum(count * (mean * mean + std * std) for count, mean, std in moments),
    )
