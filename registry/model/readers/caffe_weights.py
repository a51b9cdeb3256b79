"""Locates the blobs of a .caffemodel. Field names and numbers are those of caffe.proto."""

from collections import defaultdict
from typing import Any

from onnx import TensorProto

from registry.model.caffe_pairs import WEIGHTS, several_weights, weights_candidates
from registry.model.dtypes import dtype_of, from_typed
from registry.model.readers.description import Description
from registry.model.readers.protobuf_files import Parsed, declare, read_binary
from registry.model.tensors import TensorLocation

_MESSAGES = {
    "Net": "bytes name 1, repeated OldLayer layers 2, repeated Layer layer 100",
    "Layer": "bytes name 1, repeated TensorProto blobs 7",
    "OldLayer": "OldestLayer layer 1, bytes name 4, repeated TensorProto blobs 6",
    "OldestLayer": "bytes name 1, repeated TensorProto blobs 50",
    "TensorProto": "int32 num 1, int32 channels 2, int32 height 3, int32 width 4, repeated float data 5, "
    "repeated float diff 6, Shape shape 7, repeated double double_data 8, repeated double double_diff 9, "
    "int32 raw_data_type 10, bytes raw_data 12",
    "Shape": "repeated int64 dim 1",
}
_Net = declare("caffe", _MESSAGES, {})["Net"]
_PAYLOAD_FIELDS = ("data", "diff", "double_data", "double_diff", "raw_data")
_RAW_TYPES = {
    0: TensorProto.DOUBLE,
    1: TensorProto.FLOAT,
    2: TensorProto.FLOAT16,
}  # NVIDIA's fork and OpenCV write them


class Weights:
    """The layers of the graph's .caffemodel that have blobs."""

    def __init__(self, description: Description) -> None:
        self.description = description
        if len(candidates := weights_candidates(description.path, description.beside)) > 1:
            raise several_weights(description.path, candidates)
        self.path, self.source = description.partner(WEIGHTS, *candidates)
        # Small blobs are located too, so that the index names the file that has them.
        self.layers = read_binary(description, self.path, _Net, _PAYLOAD_FIELDS, self._read, lift_small=True)

    def take(self, layer: str) -> list[TensorProto]:
        """Returns the blobs of the next layer that has this name, without names of their own."""
        return self.layers[layer].pop(0) if self.layers.get(layer) else []

    def not_taken(self) -> list[str]:
        return [name for name, layers in self.layers.items() if layers]

    def _read(self, parsed: Parsed) -> dict[str, list[list[TensorProto]]]:
        net, layers = parsed.message, defaultdict(list)
        for layer in (*net.layer, *net.layers, *(old.layer for old in net.layers)):
            if layer.blobs:
                layers[layer.name.decode(errors="replace")].append([self._blob(parsed, blob) for blob in layer.blobs])
        return layers

    def _blob(self, parsed: Parsed, blob: Any) -> TensorProto:
        legacy = [blob.num, blob.channels, blob.height, blob.width]
        shape = legacy if any(legacy) else blob.shape.dim[:]
        types = {
            "double_data": TensorProto.DOUBLE,
            "data": TensorProto.FLOAT,
            "raw_data": _RAW_TYPES.get(blob.raw_data_type, TensorProto.UNDEFINED),
        }
        for field, code in types.items():
            if payload := parsed.payload(blob, field):
                location = TensorLocation(self.path, self.source, payload.offset, payload.length, external=True)
                return self.description.tensor("", code, shape, location)
            if values := getattr(blob, field):
                raw = values if field == "raw_data" else from_typed(dtype_of(code), values)
                return TensorProto(data_type=code, dims=shape, raw_data=raw)
        return TensorProto(data_type=TensorProto.FLOAT, dims=shape)
