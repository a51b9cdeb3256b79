"""Opens one ONNX file: its skeleton in memory, and its tensors located but not read."""

from dataclasses import dataclass

from onnx import ModelProto, SparseTensorProto, TensorProto

from registry.model import formats
from registry.model.dtypes import dtype_of
from registry.model.external_data import ExternalFiles
from registry.model.function_expansion import count_expansion
from registry.model.part_limits import Budget
from registry.model.tensors import StoredTensor, TensorLocation, element_count
from registry.model.traversal import Body, Held, bodies, tensors_in
from registry.model.wire import Payload, Skeleton
from registry.records.errors import TooLarge
from registry.records.sources import Opener, Source


@dataclass
class OpenModel:
    path: str
    source: Source
    proto: ModelProto
    """Its large tensors have no data here."""
    bodies: list[Body]
    tensors: list[StoredTensor]
    data_files: dict[str, Source]

    def stored(self) -> list[StoredTensor]:
        """The tensors, and the indices of the sparse ones."""
        return self.tensors + [tensor.indices for tensor in self.tensors if tensor.indices]


class _Scattered(Exception):
    """A typed field was written in several parts, whose order only protobuf knows."""


def open_model(path: str, source: Source, opener: Opener, budget: Budget | None = None) -> OpenModel:
    """Raises BadModel for a file that is not a model or is not whole, and TooLarge for one past a limit.

    The graphs of one version share a `budget`, since they are in memory together.
    """
    budget = budget or Budget()
    try:
        model = _Reader(path, source, opener, attempt := budget.copy(), typed=True).read()
    except _Scattered:
        model = _Reader(path, source, opener, attempt := budget.copy(), typed=False).read()
    budget.used = attempt.used
    return model


def whole_proto(model: OpenModel) -> ModelProto:
    """The model as `onnx.load` sees it, each tensor in the field that held it. External data stays external."""
    if formats.format_of(model.path) != formats.BINARY:
        return model.proto
    return ModelProto.FromString(bytes(model.source.read(0, model.source.size)))


class _Reader:
    def __init__(self, path: str, source: Source, opener: Opener, budget: Budget, typed: bool) -> None:
        self.path = path
        self.source = source
        self.external = ExternalFiles(path, opener)
        self.budget = budget
        self.proto, self.skeleton = formats.parse(path, source, budget, typed=typed)

    def read(self) -> OpenModel:
        found = bodies(self.proto)
        try:
            count_expansion(self.proto, found, self.budget)
        except TooLarge as error:
            raise TooLarge(f"{self.path}: {error}") from None
        tensors = [self._tensor(held) for body in found for held in tensors_in(body.proto)]
        for body in found:
            for node in body.proto.node:
                if node.op_type == "EPContext":
                    self.external.note_context(node)
        model = OpenModel(self.path, self.source, self.proto, found, tensors, self.external.checked())
        for tensor in model.stored():
            tensor.check()
        return model

    def _tensor(self, held: Held) -> StoredTensor:
        if not isinstance(held.proto, SparseTensorProto):
            return self._dense(held, held.proto)
        tensor = self._dense(held, held.proto.values)
        tensor.shape = held.proto.dims[:]
        tensor.indices = self._dense(held, held.proto.indices)
        return tensor

    def _dense(self, held: Held, proto: TensorProto) -> StoredTensor:
        dtype, shape = dtype_of(proto.data_type), proto.dims[:]
        elements = element_count(held.name, self.path, shape)
        tensor = StoredTensor(held.name, held.kind, dtype, shape, elements, proto, self.path, holder=held.holder)
        payload = _claim(proto, dtype.field, self.skeleton) if self.skeleton and self.skeleton.payloads else None
        if proto.data_location == TensorProto.EXTERNAL:
            tensor.location = self.external.locate(held.name, proto, dtype, elements)
        elif payload:
            tensor.location = TensorLocation(self.path, self.source, payload.offset, payload.length, payload.field)
        return tensor


def _claim(proto: TensorProto, field: str, skeleton: Skeleton) -> Payload | None:
    """Takes the walk's markers out of a tensor, and gives the payload that holds its values."""
    marker, typed = skeleton.marker, []
    for index in reversed(range(len(proto.external_data))):
        key = proto.external_data[index].key
        if isinstance(key, str) and key.startswith(marker):
            typed.append(skeleton.payloads[int(key.removeprefix(marker))])
            del proto.external_data[index]
    if typed and (len(typed) > 1 or typed[0].field != field or getattr(proto, field) or proto.HasField("raw_data")):
        raise _Scattered
    if typed:
        return typed[0]
    if (raw := proto.raw_data).startswith(marker.encode()):
        proto.ClearField("raw_data")
        return skeleton.payloads[int(raw[len(marker) :])]
    return None
