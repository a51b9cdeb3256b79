"""Finds in the graph what a stored tensor stands for: its scale, its zero point, and whether it is transposed."""

from typing import NamedTuple

from registry.model.dataflow import Node, Slot
from registry.model.tensors import StoredTensor

# op -> {the weight's input: (its scale's, its zero point's, the axis of a scale for each channel)}
_QUANTISED_INPUTS: dict[str, dict[Slot, tuple[int | None, int, int]]] = {
    "MatMulInteger": {1: (None, 3, -1)},
    "ConvInteger": {1: (None, 3, 0)},
    "QLinearMatMul": {0: (1, 2, -2), 3: (4, 5, -1)},
    "QLinearConv": {3: (4, 5, 0)},
    "com.microsoft.QGemm": {3: (4, 5, -1)},
    "com.microsoft.QLinearAdd": {0: (1, 2, 0), 3: (4, 5, 0)},
    "com.microsoft.QLinearMul": {0: (1, 2, 0), 3: (4, 5, 0)},
    "com.microsoft.DynamicQuantizeMatMul": {1: (2, 3, -1)},
    "com.microsoft.MatMulIntegerToFloat": {1: (3, 5, -1)},
    "com.microsoft.QAttention": {1: (4, 7, -1)},
}
# op -> its bias's input. A bias has no scale of its own, but the product of the input's and the weight's.
_BIASES = {"QLinearConv": 8, "com.microsoft.QGemm": 6}
_DEQUANTISE = ("DequantizeLinear", "com.microsoft.DequantizeLinear")
_PASS_ON = ("Identity", "Cast", "Transpose", "QuantizeLinear", *_DEQUANTISE)
_STEPS = 6


class View(NamedTuple):
    """A tensor as the graph reads it."""

    tensor: StoredTensor
    user: Node | None = None
    """The node that computes with it, past any that only convert it."""
    transposed: bool = False
    scale: StoredTensor | None = None
    zero_point: StoredTensor | None = None
    axis: int = 0
    block: int = 0
    bits: int = 0
    """Set for MatMulNBits, whose bytes hold values of this many bits, in rows of `columns` padded to whole blocks."""
    columns: int = 0
    input_scale: StoredTensor | None = None
    """A second factor, for a bias."""

    @property
    def shape(self) -> list[int]:
        return [self.tensor.shape[0], self.columns] if self.bits else self.tensor.shape


def view_of(tensor: StoredTensor, node: Node, slot: Slot) -> View:
    view = View(tensor, node)
    for _ in range(_STEPS):
        if node.op in _DEQUANTISE and slot == 0 and tensor.dtype.name not in ("float32", "float16", "bfloat16"):
            axis = _number(node, "axis", 1)
            view = _scaled(view, node, 1, 2, 1 - axis % 2 if view.transposed else axis)
            view = view._replace(block=_number(node, "block_size", 0))
        elif node.op == "Transpose" and len(tensor.shape) == 2 and _permutation(node) != [0, 1]:
            view = view._replace(transposed=not view.transposed)
        if node.op not in _PASS_ON or slot != 0 or not node.users:
            break
        node, slot = node.users[0].node, node.users[0].slot
    view = view._replace(user=node)
    if (
        node.op in ("Gemm", "com.microsoft.QGemm")
        and slot == (1 if node.op == "Gemm" else 3)
        and _number(node, "transB", 0)
    ):
        view = view._replace(transposed=not view.transposed)
    if place := _QUANTISED_INPUTS.get(node.op, {}).get(slot):
        return _scaled(view, node, place[0], place[1], 0 if view.transposed else place[2])
    if _BIASES.get(node.op) == slot and {1, 4} <= node.constants.keys():
        return view._replace(scale=node.constants[4], input_scale=node.constants[1], axis=-1)
    if node.op == "com.microsoft.MatMulNBits" and slot == 1 and tensor.shape and 4 not in node.constants:
        packing = {
            "block": _number(node, "block_size", 0),
            "bits": _number(node, "bits", 4),
            "columns": _number(node, "K", 0),
        }
        return _scaled(view, node, 2, 3, 1)._replace(transposed=True, **packing)  # type: ignore[arg-type]
    if node.op == "Gather" and slot == 0 and node.users and (after := node.users[0]).node.op in _DEQUANTISE:
        return (
            _scaled(view, after.node, 1, 2, -1) if after.slot == 0 else view
        )  # an embedding, looked up and then scaled
    return view


def _scaled(view: View, node: Node, scale: int | None, zero_point: int, axis: int) -> View:
    if zero_point in node.links:  # computed at run time
        return view
    found = _later_scale(node) if scale is None else node.constants.get(scale)
    return view._replace(scale=found, zero_point=node.constants.get(zero_point), axis=axis)


def _later_scale(node: Node) -> StoredTensor | None:
    """An integer product is cast, then multiplied by the product of its input's scale and its weight's."""
    for _ in range(3):
        if not node.users:
            return None
        node, slot = node.users[0].node, node.users[0].slot
        if node.op == "Mul" and isinstance(slot, int):
            scales = node.links.get(1 - slot)
            constants = list(scales.node.constants.values()) if scales and scales.node.op == "Mul" else []
            return constants[0] if len(constants) == 1 else None
    return None


def _number(node: Node, name: str, default: int) -> int:
    value = node.attributes.get(name, default)
    return value if isinstance(value, int) else default


def _permutation(node: Node) -> list[int]:
    return (
        [axis for one in node.proto.attribute if one.name == "perm" for axis in one.ints]
        if node.proto is not None
        else []
    )
