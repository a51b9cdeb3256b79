"""Tells the node that does the work of a rewrite from those that only serve it."""

from registry.model.classical import WEIGHTS
from registry.model.dataflow import Node
from registry.model.tensors import StoredTensor

COMMUTATIVE = frozenset(
    ("Add", "Mul", "Sum", "Mean", "Min", "Max", "Equal", "And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
)
# These change only the type or the layout of a value.
_ADAPTERS = frozenset(
    (
        *("Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"),
        *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "ReorderInput", "ReorderOutput"),
    )
)
_ARITHMETIC = frozenset(("Add", "Sub", "Mul", "Div", "Floor", "Round"))


def is_adapter(node: Node) -> bool:
    return node.op.rpartition(".")[2] in _ADAPTERS


def is_generic(node: Node) -> bool:
    """True for the ops that occur in all sorts of rewrites, so that two of them have little in common."""
    return node.op in _ARITHMETIC or is_adapter(node)


def is_matrix(tensor: StoredTensor) -> bool:
    """True for a matrix or a kernel. A bias or a scale has one long axis at most, and moves between ops too freely."""
    return sum(length > 1 for length in tensor.shape) > 1


def main_node(nodes: list[Node]) -> Node | None:
    """Returns the node that does the work, such as a ConvInteger among casts and scalings, if one stands out."""
    computing = [node for node in nodes if not is_adapter(node)]
    candidates = [node for node in computing if not is_generic(node)] or computing or nodes
    if len(candidates) > 1:
        candidates = [node for node in candidates if _applies_weights(node)]
    return candidates[0] if len(candidates) == 1 else None


def _applies_weights(node: Node) -> bool:
    return node.op in WEIGHTS or any(map(is_matrix, node.constants.values()))
