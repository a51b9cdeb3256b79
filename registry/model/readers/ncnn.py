"""Reads an NCNN model: the layers of a .param, and the weights that they take in turn from its .bin."""

import math

from onnx import AttributeProto, GraphProto, TensorProto, helper

from registry.model.readers.description import Description
from registry.model.readers.names import UniqueNames
from registry.model.readers.ncnn_layers import PARAMETER_NAMES
from registry.model.readers.ncnn_param import Layer, parse_layers
from registry.model.readers.ncnn_weights import LAYOUTS, Array, Parameters, UnknownLayout, stated_shape
from registry.model.tensors import Quantisation, TensorLocation
from registry.records import limits
from registry.records.errors import BadModel

_CONVERTERS = ("Quantize", "Dequantize", "Requantize")
_FLOAT32 = TensorProto.FLOAT, 4
# The data type and width after each tag. After any other tag come a table of 256 floats, and then indices into it.
_TAGS = {
    0: _FLOAT32,
    0x0002C056: _FLOAT32,
    0x01306B47: (TensorProto.FLOAT16, 2),
    0x01348B83: (TensorProto.BFLOAT16, 2),
    0x000D4B38: (TensorProto.INT8, 1),
}


def read(description: Description) -> None:
    layers, graph = parse_layers(description), description.proto.graph
    description.proto.opset_import.add(domain="ncnn", version=1)
    weights = _Weights(description)
    for layer in layers:
        if layer.type == "Input":
            continue
        if layer.type not in PARAMETER_NAMES:
            description.traits.add("custom-ops")
        if any(layer.parameters.get(term) for term in ("int8_scale_term", "quantize_term")):
            description.traits.add("quantization")
        inputs = layer.inputs + weights.take(layer)
        node = graph.node.add(op_type=layer.type, domain="ncnn", name=layer.name, input=inputs, output=layer.outputs)
        node.attribute.extend(
            helper.make_attribute(name, value, attr_type=AttributeProto.INTS if value == [] else None)
            for name, value in layer.parameters.items()
        )
    weights.finish()
    _add_signature(description, graph, layers)


def _add_signature(description: Description, graph: GraphProto, layers: list[Layer]) -> None:
    """The inputs are the blobs that no layer computes, and the outputs are those that no layer reads.

    A .param states no data types. A blob is float32, unless it is an Embed's indices or a layer converted it.
    """
    readers = {blob: layer for layer in layers for blob in layer.inputs}
    writers = {blob: layer for layer in layers for blob in layer.outputs}
    inputs: dict[str, list[int]] = {}
    for layer in (layer for layer in layers if layer.type == "Input"):
        try:
            inputs |= dict.fromkeys(layer.outputs, stated_shape(Parameters(layer.type, layer.parameters)))
        except UnknownLayout:
            raise description.error(f"{layer} has a size that is no integer") from None
    inputs |= {blob: [] for blob in readers if blob not in writers}
    outputs = [blob for blob in writers if blob not in readers]
    description.budget.spend(limits.VALUE_INFOS, len(inputs) + len(outputs))
    for blob, shape in inputs.items():
        data_type = TensorProto.INT32 if blob in readers and readers[blob].type == "Embed" else TensorProto.FLOAT
        dims = [size if size > 0 else None for size in shape]
        graph.input.append(helper.make_tensor_value_info(blob, data_type, dims or None))
    for blob in outputs:
        value = graph.output.add(name=blob)
        if writers[blob].type not in ("Cast", "Quantize", "Requantize"):
            value.type.tensor_type.elem_type = TensorProto.FLOAT


class _Weights:
    """Walks the .bin, reading only its tags."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._path, self._source = description.partner(".bin")
        self._offset = 0
        self._names = UniqueNames()  # layers may share a name
        self._has_tables = False
        self._stopped_at = ""
        """The first layer whose size is unknown, and why. No offset after it is known."""
        self._least_after = 0
        """The fewest bytes that the known layers after that one can take."""

    def take(self, layer: Layer) -> list[str]:
        """Adds the layer's tensors to the graph, and returns the names of those that are inputs of its node."""
        try:
            if layer.type not in PARAMETER_NAMES:
                raise UnknownLayout("is a custom layer")
            layout = LAYOUTS.get(layer.type)
            arrays = list(layout(Parameters(layer.type, layer.parameters))) if layout else []
        except UnknownLayout as reason:
            self._stopped_at = self._stopped_at or f"{layer} {reason}"
            return []
        if empty := next((array for array in arrays if min(array.shape) <= 0), None):
            raise self._description.error(f"{layer} gives its {empty.name} the shape {empty.shape}")
        if self._stopped_at:
            self._least_after += sum(math.prod(array.shape) * (1 if array.tagged else 4) for array in arrays)
            return []
        inputs, int8_weights = [], dict[str | None, tuple[str, int]]()
        for array in arrays:
            is_scale = bool(array.scaled) or (layer.type in _CONVERTERS and array.name != "bias")
            for tensor in self._array(layer, array, is_scale):
                self._description.proto.graph.initializer.append(tensor)
                if tensor.data_type == TensorProto.INT8:
                    int8_weights[array.name] = tensor.name, array.scale_axis
                if array.scaled in int8_weights:
                    weight, axis = int8_weights[array.scaled]
                    self._description.quantised[weight] = Quantisation(tensor.name, axis=axis, divides=True)
                    continue
                if is_scale:  # of a value inside the layer, which has no name. A blob's two layers may each scale it
                    self._description.quantised[f"scaled by {tensor.name}"] = Quantisation(tensor.name, divides=True)
                inputs.append(tensor.name)
        return inputs

    def finish(self) -> None:
        left = self._source.size - self._offset
        if left < self._least_after:
            raise self._too_short("its layers need", self._offset + self._least_after)
        if left and self._stopped_at:
            self._description.not_indexed(
                f"The last {left:,} of the {self._source.size:,} bytes of {self._path} are stored but not indexed: "
                f"{self._stopped_at}, so the weights from there on cannot be located."
            )
        elif left and self._has_tables:  # any four bytes pass for a table's tag, so nothing confirms the offsets
            raise self._description.error(
                f"{self._path} has {left:,} bytes more than the layers take, so it belongs to another .param"
            )
        elif left:  # NCNN loads this, and it is what deleting a model's last layers by hand leaves
            self._description.not_indexed(
                f"The last {left:,} of the {self._source.size:,} bytes of {self._path} are stored but not indexed: "
                "no layer takes them. Check that the .bin belongs to this .param."
            )

    def _array(self, layer: Layer, array: Array, is_scale: bool) -> list[TensorProto]:
        tag = int.from_bytes(self._source.read(self._advance(layer, 4), 4), "little") if array.tagged else 0
        if tag not in _TAGS or _TAGS[tag][0] == TensorProto.INT8:
            self._description.traits.add("quantization")
        if tag in _TAGS:
            return [self._tensor(layer, array.name, array.shape, *_TAGS[tag], is_scale=is_scale)]
        self._has_tables = True
        table = self._tensor(layer, f"{array.name}_table", [256], *_FLOAT32)
        return [self._tensor(layer, array.name, array.shape, TensorProto.UINT8, 1), table]

    def _tensor(
        self, layer: Layer, role: str, shape: list[int], data_type: int, width: int, *, is_scale: bool = False
    ) -> TensorProto:
        self._description.budget.spend(limits.TENSORS, 1)
        length = math.prod(shape) * width
        location = TensorLocation(self._path, self._source, self._advance(layer, length), length)
        name = self._names.unique(f"{layer.name}.{role}")
        return self._description.tensor(name, data_type, shape, location, is_setting=is_scale)

    def _advance(self, layer: Layer, length: int) -> int:
        """Returns the offset of the next `length` bytes, and moves past them and their padding to a multiple of 4."""
        start = self._offset
        self._offset += length + -length % 4
        if self._offset > self._source.size:
            raise self._too_short(f"{layer} needs", self._offset)
        return start

    def _too_short(self, subject: str, needed: int) -> BadModel:
        return self._description.error(
            f"{self._path} has {self._source.size:,} bytes, and {subject} at least {needed:,}. "
            "It is truncated, or belongs to another .param",
            "truncated",
        )
