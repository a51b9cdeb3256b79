"""The scales and zero points that a file states on its values, where ONNX has them as inputs of nodes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from registry.model.open_model import OpenModel
from registry.model.tensors import StoredTensor

if TYPE_CHECKING:
    from registry.model.dataflow import Node


class Scales(NamedTuple):
    weight: StoredTensor | None
    """None for a value that is computed."""
    scale: StoredTensor
    zero_point: StoredTensor | None
    axis: int
    block: int
    divides: bool


def stated_scales(model: OpenModel) -> dict[str, Scales]:
    """Returns the scales by the name of the value that they apply to."""
    if not model.quantised:
        return {}
    tensors = {tensor.proto.name: tensor for tensor in model.tensors if tensor.kind != "attribute"}
    return {
        name: Scales(tensors.get(name), tensors[scale], tensors.get(zero_point), axis, block, divides)
        for name, (scale, zero_point, axis, block, divides) in model.quantised.items()
        if scale in tensors
    }


def attach_scales(model: OpenModel, nodes: Iterable["Node"]) -> None:
    """Makes each scale a constant of the node that makes its value or, for a weight or an input, that reads it.

    Scales are then paired through the graph, whatever their names.
    """
    stated = stated_scales(model)
    for node in nodes if stated else ():
        if node.proto is None:
            continue
        values = {f"output {slot}": name for slot, name in enumerate(node.proto.output)}
        for slot, name in enumerate(node.proto.input):
            if slot not in node.links or node.links[slot].node.is_port:
                values[f"input {slot}"] = name
        for place, name in values.items():
            if scales := stated.get(name):
                node.add_constant(f"scale of {place}", scales.scale)
                if scales.zero_point:
                    node.add_constant(f"zero point of {place}", scales.zero_point)
