"""ONNX's element types: their names, their sizes, and how their bytes become numbers."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from registry.records.recipes import Bytes

Array = NDArray[Any]
_SUB_BYTE_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4": 4, "float6": 6}


class DType(NamedTuple):
    code: int
    name: str
    bits: int
    """0 for strings and for types that this release of onnx does not know."""
    numpy: np.dtype[Any]
    field: str
    """The typed field that may hold the values in place of `raw_data`."""
    zero: int = 0
    """The code that stands for zero, in a type narrower than a byte."""

    def byte_size(self, elements: int) -> int:
        return -(-elements * self.bits // 8)

    @property
    def width(self) -> int:
        """Bytes per number (per component, if complex), and at least 1. Bytes this far apart tend to be similar."""
        return max(1, self.bits // (16 if self.numpy.kind == "c" else 8))

    @property
    def is_float(self) -> bool:
        return "float" in self.name


@cache
def dtype_of(code: int) -> DType:
    if code not in helper.get_all_tensor_dtypes():
        return DType(code, f"unknown({code})" if code else "undefined", 0, np.dtype(object), "")
    numpy, field = helper.tensor_dtype_to_np_dtype(code), helper.tensor_dtype_to_field(code)
    if code == TensorProto.STRING:
        return DType(code, "string", 0, numpy, field)
    return DType(code, numpy.name, _SUB_BYTE_BITS.get(numpy.name.split("_")[0], numpy.itemsize * 8), numpy, field)


@cache
def offset_binary(bits: int) -> DType | None:
    """Returns the type of onnxruntime's packed integers, whose middle code is zero. Whole bytes stay unsigned."""
    for dtype in map(dtype_of, helper.get_all_tensor_dtypes()):
        if dtype.name == f"uint{bits}":
            return dtype._replace(zero=1 << bits - 1) if bits < 8 else dtype
    return None


def _decode_with_onnx(dtype: DType, raw: bytes, count: int) -> Array:
    with np.errstate(invalid="ignore"):  # signalling NaNs
        values = numpy_helper.to_array(TensorProto(data_type=dtype.code, dims=[count], raw_data=raw))
        return values.astype(np.float32)


@cache
def value_table(dtype: DType) -> Array:
    """Returns a lookup table from each possible byte, or pair of bytes, to the values that it encodes."""
    patterns = np.arange(1 << max(dtype.bits, 8), dtype=f"<u{dtype.width}")
    table = _decode_with_onnx(dtype, patterns.tobytes(), patterns.nbytes * 8 // dtype.bits).reshape(len(patterns), -1)
    return table - dtype.zero if dtype.zero else table


def decode(dtype: DType, raw: Bytes, count: int) -> Array:
    """Decodes the first `count` values of `raw_data` bytes into a type that NumPy computes quickly with."""
    if dtype.name == "bool":
        return np.frombuffer(raw, np.uint8, count).astype(np.bool_).view(np.uint8)
    if (
        dtype.name.startswith("complex")
        or dtype.name in ("float32", "float64")
        or (dtype.bits >= 8 and not dtype.is_float)
    ):
        return np.frombuffer(raw, dtype.numpy.newbyteorder("<"), count)
    if dtype.bits == 6:
        return _decode_with_onnx(dtype, bytes(raw), count)
    values: Array = value_table(dtype).take(np.frombuffer(raw, f"<u{dtype.width}"), axis=0, mode="wrap")
    return np.ravel(values)[:count]


def from_typed(dtype: DType, entries: Any) -> bytes:
    """Converts the entries of a typed field to the equivalent `raw_data`."""
    if dtype.field in ("float_data", "double_data"):
        return np.array(entries, "<f4" if dtype.field == "float_data" else "<f8").tobytes()
    # Narrow floats are bit patterns here, and 2- and 4-bit values are packed already.
    values = np.array(entries, np.uint64 if dtype.field == "uint64_data" else np.int64).astype(f"<u{dtype.width}")
    if dtype.bits == 6:
        return numpy_helper.from_array((values & 0x3F).view(dtype.numpy)).raw_data
    return values.tobytes()


def typed_entries(dtype: DType, elements: int) -> int:
    """Returns how many entries a tensor of `elements` values has in its typed field."""
    if dtype.numpy.kind == "c":
        return 2 * elements
    return dtype.byte_size(elements) if dtype.bits in (2, 4) else elements
