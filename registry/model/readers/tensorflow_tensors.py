"""Turns a GraphDef's tensors into ONNX's, whichever field has their values."""

from hashlib import sha256
from typing import Any

import numpy as np
from onnx import TensorProto

from registry.model.dtypes import DType, dtype_of, from_typed
from registry.model.readers.description import Description
from registry.model.readers.protobuf_files import Parsed
from registry.model.readers.tensorflow_messages import data_type
from registry.model.tensors import TensorLocation, element_count
from registry.model.wire import sized_field
from registry.records.limits import CHUNK_MAX, MIB

_VARINT_FIELDS = ("int_val", "int64_val", "half_val", "bool_val", "uint32_val", "uint64_val")
PAYLOAD_FIELDS = ("tensor_content", "float_val", "double_val", "scomplex_val", "dcomplex_val", *_VARINT_FIELDS)
FILLED_BYTES = 128 * MIB  # for all of a graph's short lists, since a few bytes can declare any shape
_TOO_MUCH_FILL = f"filled from a short list, past {FILLED_BYTES // MIB} MiB of such tensors"
_STRING_OVERHEAD = 64


class Tensors:
    def __init__(self, description: Description, parsed: Parsed) -> None:
        self.description = description
        self.parsed = parsed
        self.filled = 0

    def convert(self, name: str, tensor: Any) -> TensorProto | str:
        """Returns the tensor, or else the reason why its values cannot be indexed."""
        kind, shape = data_type(tensor.dtype), [dim.size for dim in tensor.tensor_shape.dim]
        if not kind.onnx:
            return f"of the type DT_{kind.name}"
        dtype, elements = dtype_of(kind.onnx), element_count(name, self.description.path, shape)
        if kind.name.startswith("Q"):
            self.description.traits.add("quantization")
        result = TensorProto(name=name, data_type=kind.onnx, dims=shape)
        content = self._locate(tensor, "tensor_content", "raw_data")
        if kind.onnx == TensorProto.STRING:
            if content or tensor.tensor_content:
                return "of strings in tensor_content"
            return self._strings(result, tensor.string_val[:], elements)
        if content:
            return self.description.tensor(name, kind.onnx, shape, content)
        if tensor.tensor_content:
            result.raw_data = tensor.tensor_content
            return result
        listed = self._locate(tensor, kind.field, dtype.field)
        if listed and _count(listed, dtype) >= elements:
            return self.description.tensor(name, kind.onnx, shape, listed)
        values = getattr(tensor, kind.field)
        size = dtype.byte_size(elements)
        if (listed or len(values) * dtype.width < size) and not self._may_fill(size):
            return _TOO_MUCH_FILL
        if listed:
            number = tensor.DESCRIPTOR.fields_by_name[kind.field].number
            packed = sized_field(number, listed.source.read(listed.offset, listed.length))
            values = getattr(type(tensor).FromString(packed), kind.field)
        raw = values if isinstance(values, bytes) else from_typed(dtype, values)
        # TensorFlow repeats the last value to fill the shape, and takes no value for zero.
        width = dtype.byte_size(1)
        missing = 0 if len(raw) % width else elements - len(raw) // width
        result.raw_data = raw + (raw[-width:] or bytes(width)) * missing
        return result

    def digest(self, tensor: Any) -> str:
        """Returns a digest of a tensor that is not indexed, so that a diff still sees it change."""
        bare = type(tensor).FromString(tensor.SerializeToString())
        bare.ClearField("payload_labels")
        digest = sha256(bare.SerializeToString())
        for location in filter(None, (self._locate(tensor, field, "raw_data") for field in PAYLOAD_FIELDS)):
            for block in location.blocks(CHUNK_MAX):
                digest.update(block)
        return digest.hexdigest()[:16]

    def _strings(self, result: TensorProto, values: list[bytes], elements: int) -> TensorProto | str:
        last, missing = values[-1] if values else b"", max(0, elements - len(values))
        if not self._may_fill(missing * (len(last) + _STRING_OVERHEAD)):
            return _TOO_MUCH_FILL
        result.string_data.extend(values + [last] * missing)
        return result

    def _may_fill(self, size: int) -> bool:
        if self.filled + size > FILLED_BYTES:
            return False
        self.filled += size
        return True

    def _locate(self, tensor: Any, field: str, encoded_as: str) -> TensorLocation | None:
        if not (payload := self.parsed.payload(tensor, field)):
            return None
        return TensorLocation(
            self.description.path, self.description.source, payload.offset, payload.length, encoded_as
        )


def _count(location: TensorLocation, dtype: DType) -> int:
    """Counts the values of a packed list. Varints must be read for that: each ends with a byte under 0x80."""
    if location.is_raw:
        return location.length // dtype.byte_size(1)
    return sum(int(np.count_nonzero(np.frombuffer(block, np.uint8) < 0x80)) for block in location.blocks(CHUNK_MAX))
