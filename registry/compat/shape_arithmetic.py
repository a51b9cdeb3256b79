"""Computes the short lists of integers from which a graph builds its shapes, as a runtime does while it loads."""

import math
import operator
from collections.abc import Callable, Sequence

from onnx import NodeProto, TensorProto, TypeProto

from registry.compat.node_faults import Value

_ELEMENTWISE: dict[str, Callable[[int, int], int]] = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_ELEMENTWISE["Div"] = lambda left, right: abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
_UNCHANGED = ("Identity", "Cast", "Squeeze", "Unsqueeze", "Reshape")
FOLDED_OPS = frozenset(("Shape", "Size", "Gather", "Slice", "Concat", "Neg", *_ELEMENTWISE, *_UNCHANGED))
_MAX_ELEMENTS = 64


def folded(op: str, node: NodeProto, inputs: Sequence[Value | None], output: bytes) -> bytes:
    """Returns the node's result as a serialised tensor of the type `output`, or nothing if it is not known."""
    dims = _fixed_dims(output)
    if dims is None or len(dims) > 1 or sum(dims) > _MAX_ELEMENTS:
        return b""
    if TypeProto.FromString(output).tensor_type.elem_type != TensorProto.INT64:
        return b""
    try:
        values = _compute(op, {attribute.name: attribute.i for attribute in node.attribute}, inputs)
        tensor = TensorProto(data_type=TensorProto.INT64, dims=dims, int64_data=values)
    except (ValueError, IndexError, ZeroDivisionError):
        return b""
    return tensor.SerializeToString() if len(values) == math.prod(dims) else b""


def _fixed_dims(value_type: bytes) -> list[int] | None:
    tensor = TypeProto.FromString(value_type).tensor_type
    if tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim):
        return [dim.dim_value for dim in tensor.shape.dim]
    return None


def _integers(value: Value | None) -> list[int]:
    tensor = TensorProto.FromString(value.data if value else b"")
    if tensor.data_type != TensorProto.INT64:
        raise ValueError("not a known list of integers")
    raw = tensor.raw_data
    words = [int.from_bytes(raw[start : start + 8], "little", signed=True) for start in range(0, len(raw), 8)]
    return words or tensor.int64_data[:]


def _compute(op: str, attributes: dict[str, int], inputs: Sequence[Value | None]) -> list[int]:
    if op in ("Shape", "Size"):
        if not inputs[0] or (dims := _fixed_dims(inputs[0].type)) is None:
            raise ValueError("not a fixed shape")
        return dims[attributes.get("start") : attributes.get("end")] if op == "Shape" else [math.prod(dims)]
    first, *others = map(_integers, inputs)
    match op:
        case "Gather":
            return [first[index] for index in others[0]]
        case "Slice":
            if others[3:] not in ([], [[1]]):
                raise ValueError("a step other than 1")
            return first[others[0][0] : others[1][0]]
        case "Concat":
            return [value for values in (first, *others) for value in values]
        case "Neg":
            return [-value for value in first]
        case _ if op in _ELEMENTWISE:
            second, size = others[0], max(len(first), len(others[0]))
            return [_ELEMENTWISE[op](first[index % len(first)], second[index % len(second)]) for index in range(size)]
    return first
