"""A stored tensor: where its values are, and how to read them in blocks."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from google.protobuf.message import DecodeError
from onnx import AttributeProto, TensorProto

from registry.model.dtypes import Array, DType, decode, from_typed, typed_entries
from registry.model.wire import TYPED_FIELDS, sized_field, varint
from registry.records.errors import BadModel
from registry.records.graph import TensorKind
from registry.records.limits import CHUNK_MAX
from registry.records.recipes import Bytes
from registry.records.sources import Range, Source

_AS_RAW = ("raw_data", "float_data", "double_data")  # packed floats have raw_data's layout
_VARINT_STEP = 1 << 19


class TensorLocation(NamedTuple):
    """A byte range of a file, encoded like the TensorProto field named `field`."""

    path: str
    source: Source
    offset: int
    length: int
    field: str = "raw_data"
    external: bool = False

    @property
    def is_raw(self) -> bool:
        return self.field in _AS_RAW

    def blocks(self, size: int) -> Iterator[Bytes]:
        for start in range(0, self.length, size):
            yield self.source.read(self.offset + start, min(size, self.length - start))


class Packing(NamedTuple):
    """The values that an op reads from a uint8 tensor."""

    dtype: str
    shape: list[int]
    bits: int
    block_size: int
    codes: DType | None = None
    """The type that decodes the bytes into exactly those values, if there is one."""


class Quantisation(NamedTuple):
    """The initializers that scale a value, in a format that says so on the value and not with an op."""

    scale: str
    zero_point: str = ""
    axis: int = 0
    block: int = 0
    divides: bool = False
    """True if the stored values are divided by the scales. On axis 0, each scale then covers an equal run of them."""


@dataclass(slots=True)
class StoredTensor:
    name: str
    kind: TensorKind
    dtype: DType
    shape: list[int]
    """For a sparse tensor, the dense shape, while `elements` counts the stored values."""
    elements: int
    proto: TensorProto
    graph_path: str
    location: TensorLocation | None = None
    """None if the values are in `proto`."""
    attribute: AttributeProto | None = None
    """The attribute that contains the tensor. None for an initializer."""
    indices: "StoredTensor | None" = None
    packing: Packing | None = None
    """The other fields describe a packed weight as it is stored."""
    is_setting: bool = False
    """True for an initializer that the file has as a property of another tensor, such as its scale."""
    layout: str = ""
    """What else decides where a sparse tensor's values go, besides `indices`."""

    @property
    def indexed_kind(self) -> TensorKind:
        return "attribute" if self.is_setting else self.kind

    @property
    def logical_type(self) -> tuple[str, list[int]]:
        """The data type and shape that the index has: for a packed weight, those of its values."""
        return (self.packing.dtype, self.packing.shape) if self.packing else (self.dtype.name, self.shape)

    @property
    def type(self) -> str:
        return f"{self.dtype.name}[{','.join(map(str, self.shape))}]"

    @property
    def size(self) -> int:
        if self.dtype.bits:
            return self.dtype.byte_size(self.elements)
        if self.dtype.name == "string":
            return sum(map(len, self.proto.string_data))
        return self.location.length if self.location else len(self.inline_bytes())

    @property
    def ranges(self) -> list[Range]:
        """The byte ranges that reading the values will touch."""
        return [(self.location.source, self.location.offset, self.location.length)] if self.location else []

    def check(self) -> None:
        """Raises BadModel if the size of the data does not match the shape."""
        if self.dtype.name == "string":
            self._check_count(len(self.proto.string_data), self.elements, "strings")
        elif not self.dtype.bits:
            if self.shape and self.elements and not self.size:
                raise self._error("no data")
        elif self.location:
            if self.location.is_raw:
                self._check_count(self.location.length, self.size, "bytes")
        elif self.proto.HasField("raw_data"):
            self._check_count(len(self.proto.raw_data), self.size, "bytes")
        else:
            self._check_count(
                len(getattr(self.proto, self.dtype.field)), typed_entries(self.dtype, self.elements), "values"
            )

    def check_varints(self) -> None:
        """Checks that packed varints are well formed and match the shape. Unlike `check`, this reads the payload."""
        if self.location and not self.location.is_raw:
            for _ in self.blocks():
                pass

    def blocks(self, size: int = CHUNK_MAX) -> Iterator[Bytes]:
        """Yields the values in the layout of `raw_data`, whichever field they are in, `size` bytes at a time."""
        if not self.location:
            data = memoryview(self.inline_bytes())
            return (data[start : start + size] for start in range(0, len(data), size))
        if self.location.is_raw or not self.dtype.bits:
            return self.location.blocks(size)
        return _regrouped(self._from_varints(self.location), size)

    def values(self, step: int) -> Iterator[Array]:
        """Yields the values as numbers, `step` at a time. `step` must be a multiple of 4, or cover them all."""
        for index, raw in enumerate(self.blocks(max(1, self.dtype.byte_size(step)))):
            yield decode(self.dtype, raw, min(step, self.elements - index * step))

    def inline_bytes(self) -> bytes:
        if self.dtype.name == "string":
            return b"".join(varint(len(text)) + text for text in self.proto.string_data)
        if self.proto.HasField("raw_data"):
            return self.proto.raw_data
        if self.dtype.bits:
            return from_typed(self.dtype, getattr(self.proto, self.dtype.field))
        return TensorProto(**{field: getattr(self.proto, field) for field in TYPED_FIELDS}).SerializeToString()

    def _from_varints(self, location: TensorLocation) -> Iterator[bytes]:
        """Decodes packed varints with protobuf, in runs that end on a varint boundary."""
        number = TensorProto.DESCRIPTOR.fields_by_name[location.field].number
        leftover: list[int] = []
        unfinished, seen = b"", 0
        for block in location.blocks(_VARINT_STEP):
            run = unfinished + block
            complete = run.rstrip(bytes(range(0x80, 0x100)))
            unfinished = run[len(complete) :]
            try:
                entries = getattr(TensorProto.FromString(sized_field(number, complete)), location.field)
            except DecodeError:
                raise self._error("data that cannot be read") from None
            seen += len(entries)
            if self.dtype.bits == 6:  # packed four at a time
                entries = [*leftover, *entries]
                aligned = len(entries) - len(entries) % 4
                entries, leftover = entries[:aligned], entries[aligned:]
            if seen <= typed_entries(self.dtype, self.elements):
                yield from_typed(self.dtype, entries)
        if unfinished:
            raise self._error("data that cannot be read")
        self._check_count(seen, typed_entries(self.dtype, self.elements), "values")
        yield from_typed(self.dtype, leftover)

    def _check_count(self, actual: int, expected: int, unit: str) -> None:
        if actual != expected:
            raise self._error(f"{actual:,} {unit} of data where it needs {expected:,}" if actual else "no data")

    def _error(self, problem: str) -> BadModel:
        return BadModel(
            f"{self.graph_path}: the tensor '{self.name}' ({self.type}) has {problem}. Export the model again.",
            "bad-tensor",
        )


def element_count(name: str, path: str, dims: list[int]) -> int:
    if len(dims) > 255 or (dims and min(dims) < 0) or (count := math.prod(dims)) >= 1 << 56:
        raise BadModel(f"{path}: the tensor '{name}' has an impossible shape, {dims[:8]}.", "bad-tensor")
    return count


def _regrouped(parts: Iterable[bytes], size: int) -> Iterator[bytes]:
    buffer = bytearray()
    for part in parts:
        buffer += part
        while len(buffer) >= size:
            yield bytes(buffer[:size])
            del buffer[:size]
    if buffer:
        yield bytes(buffer)
