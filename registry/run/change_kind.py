"""Says from a diff what kind of change was made, which decides how closely the outputs must agree."""

from registry.diff.weights.any_order import have_same_moments
from registry.model.classical import ML, WEIGHTS
from registry.records.diff import GraphDiff
from registry.records.graph import Graph, Tensor, op_label
from registry.records.run import ChangeKind
from registry.records.tensor_changes import WIDE_FLOATS, TensorChange

# Training changes other attributes too, so a change of these alone is not training.
_NOT_WEIGHTS = ("classlabels", "post_transform", "cats_", "string_vocabulary", "int64_vocabulary")
_SLIPS = ("negated", "swapped", "reordered")  # training does none of these
_ROUNDED_COSINE = 0.7  # int8 takes a real matrix with outliers down to 0.89
_ROUNDED_L2 = 0.02  # bfloat16 rounds by 0.002
_PACKED = {"uint8", "int4", "int3", "int2", "nf4", "fp4"}
_FULL_PRECISION = ("float32", "float64")


def is_low_precision(graph: Graph) -> bool:
    narrow = (dtype for dtype in graph.weights.by_dtype if "float" in dtype and dtype not in _FULL_PRECISION)
    return "quantization" in graph.traits or any(narrow) or any(value.dtype == "float16" for value in graph.inputs)


def change_kind(diff: GraphDiff, old: Graph, new: Graph) -> ChangeKind:
    """Training loosens the gate, so it takes evidence. A weight that was only lost, wiped or rearranged is none."""
    low_precision = is_low_precision(old) or is_low_precision(new)
    untrained: ChangeKind = "precision" if low_precision else "same-weights"
    olds, news = ({tensor.name: tensor for tensor in graph.tensors or ()} for graph in (old, new))
    classical = _classical_suffixes(old) + _classical_suffixes(new)
    if _classical_nodes_changed(diff) or any(
        _is_refitted(olds.get(change.old), news.get(change.new))
        for change in diff.tensors.changed
        if change.new.endswith(classical)
    ):
        return "fine-tuned"
    changed = [
        change
        for change in diff.tensors.changed
        if change.parameter and not (change.old.endswith(classical) or change.new.endswith(classical))
    ]
    added, removed = (
        [tensors[ref.name] for ref in refs if ref.parameter and not ref.name.endswith(classical)]
        for tensors, refs in ((news, diff.tensors.added), (olds, diff.tensors.removed))
    )
    added = [tensor for tensor in added if not _is_wiped(tensor)]
    is_converted = low_precision and old.weights.by_dtype.keys() != new.weights.by_dtype.keys()
    gone, come = [*(olds[change.old] for change in changed), *removed], [news[change.new] for change in changed]
    if have_same_moments(gone, come + added, 2e-3 if is_converted else 1e-9):
        return untrained
    if is_converted:  # which adds packed tensors that cannot be compared with their originals
        added = [tensor for tensor in added if tensor.dtype not in _PACKED]
    changed = [change for change in changed if not _is_wiped(news[change.new]) and change.outcome not in _SLIPS]
    moved = [change for change in changed if _has_moved(change, olds[change.old])]
    if not moved and not added:
        return untrained
    if low_precision and not _is_training(moved, news):
        digests = {tensor.digest for tensor in olds.values()}
        identical = sum(tensor.digest in digests and _is_weight(tensor) for tensor in news.values())
        if len(moved) + len(added) <= len(changed) - len(moved) + identical:
            return "precision"
    unrelated = sum(change.elements for change in moved if _is_unrelated(change))
    unrelated += sum(tensor.elements for tensor in added)
    total = new.weights.parameters
    # A table that grew by a few tokens cannot be compared, and may be most of the model. Then the rest decides.
    resized = sum(change.elements for change in moved if change.relative_l2 is None and change.max_abs is None)
    if total - resized > total / 10:
        unrelated, total = unrelated - resized, total - resized
    return "retrained" if unrelated > total / 2 else "fine-tuned"


def _classical_suffixes(graph: Graph) -> tuple[str, ...]:
    """Returns how the names of the weights in the graph's attributes end."""
    return tuple(f".{name}" for op in graph.ops for name in WEIGHTS.get(op_label(op.domain, op.op_type), ()))


def _is_refitted(old: Tensor | None, new: Tensor | None) -> bool:
    """Trees that were grown again share no values with the old ones, yet should give much the same outputs."""
    if not (old and new):  # the first indexer listed no classical weights
        return True
    return not _is_wiped(new) and not have_same_moments([old], [new], 1e-9 if old.dtype == new.dtype else 1e-6)


def _classical_nodes_changed(diff: GraphDiff) -> bool:
    """Encoders keep what they learned in attributes. Labels are not weights, nor is a lost step training."""
    nodes = diff.nodes
    is_swapped = all(any(node.op_type.startswith(ML) for node in side) for side in (nodes.added, nodes.removed))
    return is_swapped or any(
        not attribute.name.startswith(_NOT_WEIGHTS)
        for node in nodes.changed
        if node.op_type.startswith(ML)
        for attribute in node.attributes
    )


def _is_wiped(tensor: Tensor) -> bool:
    # Bytes of zero unpack to the lowest value.
    return tensor.zeros == tensor.elements or (tensor.dtype, tensor.max) in (("int4", -8), ("int2", -2))


def _is_weight(tensor: Tensor) -> bool:
    """Not a shape or a fill, which any two models may share."""
    return tensor.dtype != "int64" and bool(tensor.std)


def _has_moved(change: TensorChange, old: Tensor) -> bool:
    """True if a weight differs by more than a conversion between its two types explains."""
    dtypes = set(change.dtypes)
    if change.relative_l2 is None:  # it was all zeros, was resized, or is packed
        return len(dtypes) == 1 or bool(change.max_abs) or (old.elements != change.elements and not dtypes & _PACKED)
    if len(dtypes) == 1:
        return change.relative_l2 > (0 if dtypes <= WIDE_FLOATS else 1e-6)
    if dtypes <= WIDE_FLOATS:
        return change.relative_l2 > _ROUNDED_L2
    return change.cosine is not None and change.cosine < _ROUNDED_COSINE


def _is_training(moved: list[TensorChange], news: dict[str, Tensor]) -> bool:
    """A faulty conversion spoils matrices, or rounds biases away. Training moves both, and what was not converted."""
    is_matrix = {len(news[change.new].shape) > 1 for change in moved}
    return len(is_matrix) == 2 or any(
        len(dtypes) == 1 and dtypes <= WIDE_FLOATS for dtypes in (set(change.dtypes) for change in moved)
    )


def _is_unrelated(change: TensorChange) -> bool:
    if change.relative_l2 is None:
        return change.max_abs is None
    return change.outcome == "replaced"
