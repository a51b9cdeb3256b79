"""Finds how the graph reads a stored tensor: its scale, its zero point, and whether it is transposed."""

import math
from typing import NamedTuple

from registry.model.dataflow import Node
from registry.model.edges import Slot
from registry.model.stated_scales import Scales
from registry.model.tensors import StoredTensor

_LSTM = "com.microsoft.DynamicQuantizeLSTM"
# op -> {weight input: (scale input, zero point input, axis of a per-channel scale)}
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
    "com.microsoft.QEmbedLayerNormalization": {slot: (slot + 6, slot + 11, -1) for slot in range(2, 7)},
    _LSTM: {1: (8, 9, 0), 2: (10, 11, 0)},
}
# op -> bias input. A bias has no scale of its own: it uses the input's scale times the weight's.
_BIASES = {"QLinearConv": 8, "com.microsoft.QGemm": 6}
# op -> the input that its attribute transB transposes
_TRANS_B = {
    "Gemm": 1,
    "com.microsoft.FusedGemm": 1,
    "com.microsoft.FusedMatMul": 1,
    "com.microsoft.QGemm": 3,
}
_DEQUANTISE = ("DequantizeLinear", "com.microsoft.DequantizeLinear")
_PASS_THROUGH = ("Identity", "Cast", "Transpose", "QuantizeLinear", *_DEQUANTISE, "tflite.DEQUANTIZE", "tflite.DENSIFY")
_MAX_STEPS = 6


class View(NamedTuple):
    """A tensor as the graph reads it."""

    tensor: StoredTensor
    user: Node | None = None
    """The node that computes with it, past any that only convert it."""
    slot: Slot = 0
    """The input of `user` at which it arrives."""
    transposed: bool = False
    """True if the last two axes are stored swapped."""
    scale: StoredTensor | None = None
    zero_point: StoredTensor | None = None
    axis: int = 0
    block: int = 0
    divides: bool = False
    """As in `Quantisation`."""
    bits: int = 0
    """Set if the bytes hold values of this many bits, in rows of `columns` padded to whole blocks."""
    columns: int = 0
    input_scale: StoredTensor | None = None
    """For a bias, the scale of the node's input, which multiplies `scale`."""
    part: tuple[int, int, int] | None = None
    """The axis, start and stop of one of several weights that were packed into the tensor."""
    axes: tuple[int, ...] | None = None
    """Set to read it as a flat list, with its axes longer than 1 in this order. An empty tuple keeps their order."""

    @property
    def shape(self) -> list[int]:
        if self.axes is not None:
            return [math.prod(self._replace(axes=None).shape)]
        shape = [self.tensor.shape[0], self.columns] if self.bits else list(self.tensor.shape)
        if self.part:
            axis, start, stop = self.part
            shape[axis] = stop - start
        return shape


def view_of(tensor: StoredTensor, node: Node, slot: Slot) -> View:
    view = View(tensor, node, slot)
    for _ in range(_MAX_STEPS):
        if node.op in _DEQUANTISE and slot == 0 and tensor.dtype.name not in ("float32", "float16", "bfloat16"):
            axis = _int_attribute(node, "axis", 1)
            view = _with_scale(view, node, 1, 2, 1 - axis % 2 if view.transposed else axis)
            view = view._replace(block=_int_attribute(node, "block_size", 0))
        elif node.op == "Transpose" and len(tensor.shape) == 2 and _permutation(node) != [0, 1]:
            view = view._replace(transposed=not view.transposed)
        if node.op not in _PASS_THROUGH or slot != 0 or not node.users:
            break
        node, slot = node.users[0].node, node.users[0].slot
    if node is not view.user or slot != view.slot:
        view = view._replace(user=node, slot=slot)
    if _TRANS_B.get(node.op) == slot and _int_attribute(node, "transB", 0):
        view = view._replace(transposed=not view.transposed)
    if inputs := _QUANTISED_INPUTS.get(node.op, {}).get(slot):
        scale_slot, zero_point_slot, axis = inputs
        view = _with_scale(view, node, scale_slot, zero_point_slot, 0 if view.transposed else axis)
        if node.op == _LSTM and view.scale and len(tensor.shape) == 3:
            # The shape is [directions, inputs, gates]. There is a scale for each direction, or for each gate of each.
            per_gate = view.scale.elements > tensor.shape[0]
            view = view._replace(transposed=True, axis=int(per_gate), block=tensor.shape[1] if per_gate else 0)
        return view
    if _BIASES.get(node.op) == slot and {1, 4} <= node.constants.keys():
        return view._replace(scale=node.constants[4], input_scale=node.constants[1], axis=-1)
    if node.op == "com.microsoft.MatMulNBits" and slot == 1 and tensor.shape and 4 not in node.constants:
        packing = {
            "block": _int_attribute(node, "block_size", 0),
            "bits": _int_attribute(node, "bits", 4),
            "columns": _int_attribute(node, "K", 0),
        }
        return _with_scale(view, node, 2, 3, 1)._replace(transposed=True, **packing)  # type: ignore[arg-type]
    if node.op == "com.microsoft.GatherBlockQuantized" and slot == 0:
        view = _with_scale(view, node, 2, 3, _int_attribute(node, "quantize_axis", 1))
        view = view._replace(block=_int_attribute(node, "block_size", 128))
        if tensor.dtype.name == "uint8" and len(tensor.shape) == 2:
            bits = _int_attribute(node, "bits", 4) or 4
            view = view._replace(bits=bits, columns=tensor.shape[1] * 8 // bits)
        return view
    if node.op == "Gather" and slot == 0:  # an embedding, which is looked up and then scaled
        for use in (use for use in node.users if use.slot == 0):
            if use.node.op in _DEQUANTISE:
                return _with_scale(view, use.node, 1, 2, -1)
            if use.node.op == "MatMulInteger":
                return view._replace(scale=_downstream_scale(use.node, 0), zero_point=use.node.constants.get(2))
    return view


def with_stated_scale(view: View, scales: Scales) -> View:
    return view._replace(
        scale=scales.scale, zero_point=scales.zero_point, axis=scales.axis, block=scales.block, divides=scales.divides
    )


def scale_slots(node: Node) -> list[int]:
    """Returns the inputs of a quantising or quantised node that are constant scales. A zero point follows each."""
    name = node.op.removeprefix("com.microsoft.")
    if name in ("QuantizeLinear", "DequantizeLinear"):
        return [1] if 1 in node.constants else []
    if name.startswith(("QLinear", "QGemm")):  # their data is integer, so every float is a scale
        return [slot for slot, tensor in node.constants.items() if isinstance(slot, int) and tensor.dtype.is_float]
    return []


def _with_scale(view: View, node: Node, scale_slot: int | None, zero_point_slot: int, axis: int) -> View:
    if zero_point_slot in node.links:  # computed at run time
        return view
    scale = _downstream_scale(node, 1) if scale_slot is None else node.constants.get(scale_slot)
    return view._replace(scale=scale, zero_point=node.constants.get(zero_point_slot), axis=axis)


def _downstream_scale(node: Node, operand: int) -> StoredTensor | None:
    """Finds an operand's scale downstream: an integer product is cast, then multiplied by the product of the scales."""
    for _ in range(3):
        if not node.users:
            return None
        node, slot = node.users[0].node, node.users[0].slot
        if node.op == "Mul" and isinstance(slot, int):
            scales = node.links.get(1 - slot)
            constants = scales.node.constants if scales and scales.node.op == "Mul" else {}
            return next(iter(constants.values())) if len(constants) == 1 and operand else constants.get(operand)
    return None


def _int_attribute(node: Node, name: str, default: int) -> int:
    value = node.attributes.get(name, default)
    return value if isinstance(value, int) else default


def _permutation(node: Node) -> list[int]:
    if node.proto is None:
        return []
    return [axis for attribute in node.proto.attribute if attribute.name == "perm" for axis in attribute.ints]
