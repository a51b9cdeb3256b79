"""Opens a model file: loads the graph without its weights, and locates the tensors without reading them."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from importlib import import_module

from onnx import ModelProto, NodeProto, SparseTensorProto, TensorProto

from registry.model import formats
from registry.model.detect_format import detect_format
from registry.model.dtypes import dtype_of
from registry.model.external_data import ExternalFiles
from registry.model.function_expansion import count_expansion
from registry.model.node_table import NodeTables
from registry.model.packed_weights import PACKED_OPS, mark_packed
from registry.model.part_limits import Budget
from registry.model.readers.description import Description
from registry.model.tensors import Quantisation, StoredTensor, TensorLocation, element_count
from registry.model.traversal import Body, TensorEntry, bodies, tensors_in
from registry.model.wire import Payload, Skeleton, SplitField
from registry.records.errors import TooLarge
from registry.records.graph import ONNX, Format, Notice
from registry.records.sources import Opener, Source


@dataclass
class OpenModel:
    path: str
    source: Source
    proto: ModelProto
    """The parsed model, without the data of its large tensors."""
    tables: NodeTables
    bodies: list[Body]
    tensors: list[StoredTensor]
    data_files: dict[str, Source]
    format: Format = ONNX
    notices: list[Notice] = field(default_factory=list)
    """What the reader of another format has to say. `traits` are those that only it can tell."""
    traits: set[str] = field(default_factory=set)
    quantised: dict[str, Quantisation] = field(default_factory=dict)

    def stored(self) -> list[StoredTensor]:
        """Returns the tensors, followed by the index tensors of the sparse ones."""
        return self.tensors + [tensor.indices for tensor in self.tensors if tensor.indices]


def open_model(
    path: str, source: Source, opener: Opener, budget: Budget | None = None, beside: Iterable[str] = ()
) -> OpenModel:
    """Raises BadModel for a file that is not a model or has missing data, and TooLarge if it exceeds a limit.

    The graphs of one version share a `budget`, since they are in memory together. `beside` has the paths among
    which a Caffe graph finds weights that have another stem.
    """
    budget = budget or Budget()
    if (model_format := detect_format(path, source)) != ONNX:
        model = _open_other(Description(model_format, path, source, opener, attempt := budget.copy(), beside))
    else:
        try:
            model = _open_onnx(path, source, opener, attempt := budget.copy(), typed=True)
        except SplitField:
            model = _open_onnx(path, source, opener, attempt := budget.copy(), typed=False)
    budget.used = attempt.used
    return model


def full_proto(model: OpenModel) -> ModelProto:
    """Returns the model as `onnx.load` parses it, each tensor in its original field. External data stays external."""
    if formats.format_of(model.path) != formats.BINARY:
        return model.proto
    return ModelProto.FromString(bytes(model.source.read(0, model.source.size)))


def _open_onnx(path: str, source: Source, opener: Opener, budget: Budget, *, typed: bool) -> OpenModel:
    external = ExternalFiles(path, opener)
    proto, skeleton = formats.parse(path, source, budget, typed=typed)

    def locate(tensor: StoredTensor) -> TensorLocation | None:
        payload = _take_payload(tensor.proto, tensor.dtype.field, skeleton) if skeleton and skeleton.payloads else None
        if tensor.proto.data_location == TensorProto.EXTERNAL:
            return external.locate(tensor.name, tensor.proto, tensor.dtype, tensor.elements)
        return payload and TensorLocation(path, source, payload.offset, payload.length, payload.field)

    all_bodies = bodies(proto, tables := NodeTables())
    try:
        count_expansion(proto, all_bodies, budget)
    except TooLarge as error:
        raise TooLarge(f"{path}: {error}") from None
    tensors = _stored_tensors(path, all_bodies, locate)
    for node in _nodes_of(all_bodies, ("EPContext",)):
        external.note_context(node)
    model = _checked(OpenModel(path, source, proto, tables, all_bodies, tensors, external.checked()))
    if packed_nodes := _nodes_of(all_bodies, PACKED_OPS):
        mark_packed(packed_nodes, tensors)
    return model


def _nodes_of(all_bodies: list[Body], op_types: Container[str]) -> list[NodeProto]:
    return [
        body.proto.node[row]
        for body in all_bodies
        for row, kind in enumerate(body.table.kinds)
        if kind.op_type in op_types
    ]


def _open_other(description: Description) -> OpenModel:
    path, proto = description.path, description.proto
    try:
        import_module(f"registry.model.readers.{description.format}").read(description)
    except TooLarge as error:
        raise TooLarge(f"{path}: {error}") from None
    all_bodies = bodies(proto, tables := NodeTables())
    tensors = _stored_tensors(path, all_bodies, description.locate)
    model = OpenModel(
        path, description.source, proto, tables, all_bodies, tensors, description.data_files, description.format
    )
    model.notices, model.traits, model.quantised = description.notices, description.traits, description.quantised
    return _checked(model)


def _checked(model: OpenModel) -> OpenModel:
    for tensor in model.stored():
        tensor.check()
    return model


def _stored_tensors(
    path: str, all_bodies: list[Body], locate: Callable[[StoredTensor], TensorLocation | None]
) -> list[StoredTensor]:
    def dense(entry: TensorEntry, proto: TensorProto) -> StoredTensor:
        dtype, shape = dtype_of(proto.data_type), proto.dims[:]
        elements = element_count(entry.name, path, shape)
        tensor = StoredTensor(entry.name, entry.kind, dtype, shape, elements, proto, path, attribute=entry.attribute)
        tensor.location = locate(tensor)
        return tensor

    def stored(entry: TensorEntry) -> StoredTensor:
        if not isinstance(entry.proto, SparseTensorProto):
            return dense(entry, entry.proto)
        tensor = dense(entry, entry.proto.values)
        tensor.shape = entry.proto.dims[:]
        tensor.indices = dense(entry, entry.proto.indices)
        return tensor

    return [stored(entry) for body in all_bodies for entry in tensors_in(body)]


def _take_payload(proto: TensorProto, field: str, skeleton: Skeleton) -> Payload | None:
    """Removes the skeleton's markers from a tensor, and returns the payload that has its values, if any."""
    marker, typed = skeleton.marker, []
    for index in reversed(range(len(proto.external_data))):
        key = proto.external_data[index].key
        if isinstance(key, str) and key.startswith(marker):
            typed.append(skeleton.payloads[int(key.removeprefix(marker))])
            del proto.external_data[index]
    if typed and (len(typed) > 1 or typed[0].field != field or getattr(proto, field) or proto.HasField("raw_data")):
        raise SplitField
    if typed:
        return typed[0]
    if (raw := proto.raw_data).startswith(marker.encode()):
        proto.ClearField("raw_data")
        return skeleton.payloads[int(raw[len(marker) :])]
    return None
