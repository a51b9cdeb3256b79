"""Opens an ONNX file: loads the graph without its weights, and locates the tensors without reading them."""

from dataclasses import dataclass

from onnx import ModelProto, SparseTensorProto, TensorProto

from registry.model import formats
from registry.model.dtypes import dtype_of
from registry.model.external_data import ExternalFiles
from registry.model.function_expansion import count_expansion
from registry.model.packed_weights import PACKED_OPS, mark_packed
from registry.model.part_limits import Budget
from registry.model.tensors import StoredTensor, TensorLocation, element_count
from registry.model.traversal import Body, TensorEntry, bodies, tensors_in
from registry.model.wire import Payload, Skeleton
from registry.records.errors import TooLarge
from registry.records.sources import Opener, Source


@dataclass
class OpenModel:
    path: str
    source: Source
    proto: ModelProto
    """The parsed model, without the data of its large tensors."""
    bodies: list[Body]
    tensors: list[StoredTensor]
    data_files: dict[str, Source]

    def stored(self) -> list[StoredTensor]:
        """Returns the tensors, followed by the index tensors of the sparse ones."""
        return self.tensors + [tensor.indices for tensor in self.tensors if tensor.indices]


class _SplitField(Exception):
    """A typed field is split into several parts, which only protobuf's own parser can merge in the right order."""


def open_model(path: str, source: Source, opener: Opener, budget: Budget | None = None) -> OpenModel:
    """Raises BadModel for a file that is not a model or has missing data, and TooLarge if it exceeds a limit.

    The graphs of one version share a `budget`, since they are in memory together.
    """
    budget = budget or Budget()
    try:
        model = _Reader(path, source, opener, attempt := budget.copy(), typed=True).read()
    except _SplitField:
        model = _Reader(path, source, opener, attempt := budget.copy(), typed=False).read()
    budget.used = attempt.used
    return model


def full_proto(model: OpenModel) -> ModelProto:
    """Returns the model as `onnx.load` parses it, each tensor in its original field. External data stays external."""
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
        all_bodies = bodies(self.proto)
        try:
            count_expansion(self.proto, all_bodies, self.budget)
        except TooLarge as error:
            raise TooLarge(f"{self.path}: {error}") from None
        tensors = [self._tensor(entry) for body in all_bodies for entry in tensors_in(body.proto)]
        packed_nodes = []
        for body in all_bodies:
            for node in body.proto.node:
                if (op_type := node.op_type) == "EPContext":
                    self.external.note_context(node)
                elif op_type in PACKED_OPS:
                    packed_nodes.append(node)
        model = OpenModel(self.path, self.source, self.proto, all_bodies, tensors, self.external.checked())
        for tensor in model.stored():
            tensor.check()
        if packed_nodes:
            mark_packed(packed_nodes, tensors)
        return model

    def _tensor(self, entry: TensorEntry) -> StoredTensor:
        if not isinstance(entry.proto, SparseTensorProto):
            return self._dense(entry, entry.proto)
        tensor = self._dense(entry, entry.proto.values)
        tensor.shape = entry.proto.dims[:]
        tensor.indices = self._dense(entry, entry.proto.indices)
        return tensor

    def _dense(self, entry: TensorEntry, proto: TensorProto) -> StoredTensor:
        dtype, shape = dtype_of(proto.data_type), proto.dims[:]
        elements = element_count(entry.name, self.path, shape)
        tensor = StoredTensor(
            entry.name, entry.kind, dtype, shape, elements, proto, self.path, attribute=entry.attribute
        )
        payload = _take_payload(proto, dtype.field, self.skeleton) if self.skeleton and self.skeleton.payloads else None
        if proto.data_location == TensorProto.EXTERNAL:
            tensor.location = self.external.locate(entry.name, proto, dtype, elements)
        elif payload:
            tensor.location = TensorLocation(self.path, self.source, payload.offset, payload.length, payload.field)
        return tensor


def _take_payload(proto: TensorProto, field: str, skeleton: Skeleton) -> Payload | None:
    """Removes the skeleton's markers from a tensor, and returns the payload that has its values, if any."""
    marker, typed = skeleton.marker, []
    for index in reversed(range(len(proto.external_data))):
        key = proto.external_data[index].key
        if isinstance(key, str) and key.startswith(marker):
            typed.append(skeleton.payloads[int(key.removeprefix(marker))])
            del proto.external_data[index]
    if typed and (len(typed) > 1 or typed[0].field != field or getattr(proto, field) or proto.HasField("raw_data")):
        raise _SplitField
    if typed:
        return typed[0]
    if (raw := proto.raw_data).startswith(marker.encode()):
        proto.ClearField("raw_data")
        return skeleton.payloads[int(raw[len(marker) :])]
    return None
