"""A stored tensor: where its values lie, and reading them in blocks."""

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
    """Bytes of a file, encoded as in `field`."""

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
    holder: AttributeProto | None = None
    indices: "StoredTensor | None" = None

    @property
    def type(self) -> str:
        return f"{self.dtype.name}[{','.join(map(str, self.shape))}]"

    @property
    def size(self) -> int:
        if self.dtype.bits:
            return self.dtype.byte_size(self.elements)
        if self.dtype.name == "string":
            return sum(map(len, self.proto.string_data))
        return self.location.length if self.location else len(self._inline())

    @property
    def ranges(self) -> list[Range]:
        """What reading its values will read."""
        return [(self.location.source, self.location.offset, self.location.length)] if self.location else []

    def check(self) -> None:
        """Refuse data that is not the size that the shape calls for."""
        if self.dtype.name == "string":
            self._expect(len(self.proto.string_data), self.elements, "strings")
        elif not self.dtype.bits:
            if self.shape and self.elements and not self.size:
                raise self._refusal("no data")
        elif self.location:
            if self.location.is_raw:
                self._expect(self.location.length, self.size, "bytes")
        elif self.proto.HasField("raw_data"):
            self._expect(len(self.proto.raw_data), self.size, "bytes")
        else:
            self._expect(len(getattr(self.proto, self.dtype.field)), typed_entries(self.dtype, self.elements), "values")

    def check_varints(self) -> None:
        """What `check` cannot tell without reading a payload: whether packed varints are whole, and how many."""
        if self.location and not self.location.is_raw:
            for _ in self.blocks():
                pass

    def blocks(self, size: int = CHUNK_MAX) -> Iterator[Bytes]:
        """The values laid out as `raw_data`, whatever field held them, `size` bytes at a time."""
        if not self.location:
            data = memoryview(self._inline())
            return (data[start : start + size] for start in range(0, len(data), size))
        if self.location.is_raw or not self.dtype.bits:
            return self.location.blocks(size)
        return _regrouped(self._from_varints(self.location), size)

    def values(self, step: int) -> Iterator[Array]:
        """The values as numbers, `step` at a time. `step` is a multiple of 4, or covers them all."""
        for index, raw in enumerate(self.blocks(max(1, self.dtype.byte_size(step)))):
            yield decode(self.dtype, raw, min(step, self.elements - index * step))

    def _inline(self) -> bytes:
        if self.dtype.name == "string":
            return b"".join(varint(len(text)) + text for text in self.proto.string_data)
        if self.proto.HasField("raw_data"):
            return self.proto.raw_data
        if self.dtype.bits:
            return from_typed(self.dtype, getattr(self.proto, self.dtype.field))
        return TensorProto(**{field: getattr(self.proto, field) for field in TYPED_FIELDS}).SerializeToString()

    def _from_varints(self, location: TensorLocation) -> Iterator[bytes]:
        """Protobuf decodes the packed varints, in runs that are cut where one ends."""
        number = TensorProto.DESCRIPTOR.fields_by_name[location.field].number
        spare: list[int] = []
        unfinished, seen = b"", 0
        for block in location.blocks(_VARINT_STEP):
            run = unfinished + block
            whole = run.rstrip(bytes(range(0x80, 0x100)))
            unfinished = run[len(whole) :]
            try:
                entries = getattr(TensorProto.FromString(sized_field(number, whole)), location.field)
            except DecodeError:
                raise self._refusal("data that cannot be read") from None
            seen += len(entries)
            if self.dtype.bits == 6:  # packed four at a time
                entries = [*spare, *entries]
                cut = len(entries) - len(entries) % 4
                entries, spare = entries[:cut], entries[cut:]
            if seen <= typed_entries(self.dtype, self.elements):
                yield from_typed(self.dtype, entries)
        if unfinished:
            raise self._refusal("data that cannot be read")
        self._expect(seen, typed_entries(self.dtype, self.elements), "values")
        yield from_typed(self.dtype, spare)

    def _expect(self, found: int, needed: int, unit: str) -> None:
        if found != needed:
            raise self._refusal(f"{found:,} {unit} of data where it needs {needed:,}" if found else "no data")

    def _refusal(self, what: str) -> BadModel:
        return BadModel(
            f"{self.graph_path}: the tensor '{self.name}' ({self.type}) has {what}. Export the model again.",
            "bad-tensor",
        )


def element_count(name: str, path: str, dims: list[int]) -> int:
    if len(dims) > 255 or any(dim < 0 for dim in dims) or math.prod(dims) >= 1 << 56:
        raise BadModel(f"{path}: the tensor '{name}' has an impossible shape, {dims[:8]}.", "bad-tensor")
    return math.prod(dims)


def _regrouped(parts: Iterable[bytes], size: int) -> Iterator[bytes]:
    held = bytearray()
    for part in parts:
        held += part
        while len(held) >= size:
            yield bytes(held[:size])
            del held[:size]
    if held:
        yield bytes(held)
