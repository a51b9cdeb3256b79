"""TFLite's tensors: their types, their values, and how they are quantised or sparse."""

import math
import struct
from collections.abc import Hashable
from itertools import pairwise
from typing import NamedTuple

from onnx import TensorProto, ValueInfoProto, helper

from registry.model.dtypes import dtype_of
from registry.model.readers.names import UniqueNames
from registry.model.readers.tflite_flatbuffer import Table
from registry.model.tensors import Quantisation, TensorLocation, element_count
from registry.records import limits

# By TFLite's number for the type. ONNX has no type for a resource or a variant, which hold no values in the file.
_TYPE_NAMES = (
    "FLOAT FLOAT16 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 DOUBLE COMPLEX128 UINT64 UNDEFINED UNDEFINED "
    "UINT32 UINT16 INT4 BFLOAT16 INT2 UINT4 FLOAT8E4M3FN FLOAT8E5M2"
)
_TYPES = dict(enumerate(map(TensorProto.DataType.Value, _TYPE_NAMES.split())))
_INDEX_TYPES = {1: TensorProto.INT32, 2: TensorProto.UINT16, 3: TensorProto.UINT8}
_BLOCKWISE = 2


class Tensor(NamedTuple):
    """A weight, or a value that is computed."""

    name: str
    data_type: int
    shape: list[int]
    data: TensorLocation
    table: Table

    @property
    def may_start_empty(self) -> bool:
        """True for a state, such as an LSTM's, and for a constant without elements."""
        return self.table.number(5, "?") or 0 in self.shape

    def value_info(self) -> ValueInfoProto:
        dims = [dim if dim >= 0 else None for dim in self.table.numbers(7) or self.shape]
        return helper.make_tensor_value_info(self.name, self.data_type, dims)


class Tensors:
    """Reads the tensors of each subgraph. All weights go into the main graph, so that subgraphs can share them."""

    def __init__(self, model: Table) -> None:
        self._file, self._description = model.file, model.file.description
        self.buffers = [self._buffer(table) for table in model.tables(4)]
        self._has_one_subgraph = model.vector(2, 4).length == 4
        self._names = UniqueNames()
        self._weights: dict[Hashable, str] = {}

    def read(self, subgraph: Table) -> list[Tensor]:
        tables = list(subgraph.tables(0, limits.VALUE_INFOS))
        ports = {*subgraph.numbers(1), *subgraph.numbers(2)}
        tensors, added, weights = {}, [], dict[Hashable, str]()
        # Names need not be unique. Inputs and outputs get the first choice, since callers use theirs.
        for index in sorted(range(len(tables)), key=lambda index: index not in ports):
            tensor = self._tensor(tables[index], index)
            key = self._weight_key(tensor)
            if not (name := self._weights.get(key)):
                name = self._names.unique(tensor.name)
                added.append(index)
            tensors[index] = tensor._replace(name=name)
            if key:
                weights.setdefault(key, name)
        self._weights |= weights
        in_order = [tensors[index] for index in range(len(tables))]
        for index in sorted(added):
            if tensors[index].data.length:
                self._add_weight(tensors[index])
            self._add_quantisation(tensors[index], in_order)
        return in_order

    def _buffer(self, table: Table) -> TensorLocation:
        offset = table.number(1, "Q")  # past the flatbuffer, if it is more than 1
        return self._file.locate(offset, table.number(2, "Q")) if offset > 1 else table.vector(0)

    def _tensor(self, table: Table, index: int) -> Tensor:
        name, number = table.text(3) or f"tensor_{index}", table.number(2, "I")
        data = self._description.item(self.buffers, number, "buffer") if number else self._file.locate(0, 0)
        return Tensor(name, _TYPES.get(table.number(1, "b"), TensorProto.UNDEFINED), table.numbers(0), data, table)

    def _weight_key(self, tensor: Tensor) -> Hashable:
        """Returns what a weight has in common with its copies in other subgraphs, or None if it can have none."""
        if self._has_one_subgraph or not tensor.data.length or tensor.table.table(6):
            return None
        scales = None
        if quantisation := tensor.table.table(4):
            if quantisation.number(4, "B"):
                return None
            scales = (
                self._file.digest(quantisation.vector(2, 4), quantisation.vector(3, 8)),
                quantisation.number(6, "i"),
            )
        return tensor.data.offset, tensor.data.length, tensor.data_type, tuple(tensor.shape), scales

    def _add_weight(self, tensor: Tensor) -> None:
        description, (name, data_type, shape, data, table) = self._description, tensor
        description.budget.spend(limits.TENSORS, 1)
        if sparsity := table.table(6):
            self._add_sparse(tensor, sparsity)
        elif data_type == TensorProto.STRING:
            strings = self._strings(tensor)
            description.proto.graph.initializer.add(name=name, data_type=data_type, dims=shape, string_data=strings)
        else:
            description.proto.graph.initializer.append(description.tensor(name, data_type, shape, data))

    def _strings(self, tensor: Tensor) -> list[bytes]:
        """The buffer has the count, where each string starts, where the last one ends, and then the strings."""
        data = self._file.read(tensor.data.offset, tensor.data.length)
        count = int.from_bytes(data[:4], "little")
        if (start := 4 * (count + 2)) <= len(data):
            self._description.budget.spend(limits.OTHER_PARTS, count)
            bounds = [start, *struct.unpack_from(f"<{count + 1}I", data, 4), len(data)]
            if bounds == sorted(bounds):
                return [data[first:last] for first, last in pairwise(bounds[1:-1])]
        raise self._description.error(f"the strings of '{tensor.name}' are damaged", "bad-tensor")

    def _add_sparse(self, tensor: Tensor, sparsity: Table) -> None:
        """Each dimension is dense, or compressed into segments and indices. The last indices place the values."""
        description, name = self._description, tensor.name
        damaged = description.error(f"the sparse tensor '{name}' has indices that do not fit its shape", "bad-tensor")
        dense_count = element_count(name, description.path, tensor.shape)
        count, layout = 1, [repr((sparsity.numbers(0), sparsity.numbers(1)))]
        index_type, indices, index_count = int(TensorProto.INT32), self._file.locate(0, 0), 0
        for dimension in sparsity.tables(2):
            if dimension.number(0, "b"):
                _, segments, segment_count = self._index_vector(dimension, 2)
                layout.append(self._file.digest(indices, segments))
                index_type, indices, index_count = self._index_vector(dimension, 4)
                if segment_count != count + 1:
                    raise damaged
                count = index_count
            else:
                layout.append(str(size := dimension.number(1, "i")))
                count *= size
            if not 0 <= count <= dense_count:
                raise damaged
        description.proto.graph.sparse_initializer.add(
            dims=tensor.shape,
            values=description.tensor(name, tensor.data_type, [count], tensor.data, layout=" ".join(layout)),
            indices=description.tensor(name, index_type, [index_count], indices),
        )

    def _index_vector(self, dimension: Table, field: int) -> tuple[int, TensorLocation, int]:
        data_type, table = _INDEX_TYPES.get(dimension.number(field, "B")), dimension.table(field + 1)
        if not data_type or not table:
            raise self._description.error("a sparse tensor lacks its indices", "bad-tensor")
        vector = table.vector(0, width := dtype_of(data_type).width)
        return data_type, vector, vector.length // width

    def _add_quantisation(self, tensor: Tensor, tensors: list[Tensor]) -> None:
        description, table = self._description, tensor.table.table(4)
        if not table or dtype_of(tensor.data_type).is_float:
            return
        if kind := table.number(4, "B"):
            description.traits.add("quantization")
            if kind == _BLOCKWISE and (details := table.table(5)) and (block := details.number(2, "i")) > 0:
                scale, zero_point = (
                    description.item(tensors, index, "tensor").name if index >= 0 else ""
                    for index in (details.number(0, "i"), details.number(1, "i"))
                )
                description.quantised[tensor.name] = Quantisation(scale, zero_point, -1, block)
            else:
                description.not_indexed("Some tensors are quantised in a way that is not known here.")
        elif (scales := table.vector(2, 4)).length:
            description.traits.add("quantization")
            count, zero_points = scales.length // 4, table.vector(3, 8)
            axis = table.number(6, "i") if len(tensor.shape) > 1 else 0  # old converters gave a bias its filter's axis
            channels = tensor.shape[axis] if 0 <= axis < len(tensor.shape) else math.nan
            if count not in (1, channels) or zero_points.length // 8 not in (0, 1, count):
                problem = f"the scales or zero points of '{tensor.name}' do not fit its shape, {tensor.shape[:8]}"
                raise description.error(problem, "bad-tensor")
            description.quantised[tensor.name] = Quantisation(
                self._add_setting(f"{tensor.name}.scale", TensorProto.FLOAT, scales),
                self._add_setting(f"{tensor.name}.zero_point", TensorProto.INT64, zero_points),
                axis,
            )

    def _add_setting(self, name: str, data_type: int, data: TensorLocation) -> str:
        if not data.length:
            return ""
        description, name = self._description, self._names.unique(name)
        shape = [data.length // dtype_of(data_type).width]
        description.budget.spend(limits.TENSORS, 1)
        description.proto.graph.initializer.append(description.tensor(name, data_type, shape, data, is_setting=True))
        return name
