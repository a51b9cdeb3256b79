"""A graph's inputs and outputs."""

from onnx import GraphProto, TensorShapeProto, TypeProto, ValueInfoProto

from registry.model.dtypes import dtype_of
from registry.model.node_table import initializers
from registry.records.graph import Value
from registry.records.text import storable


def inputs(graph: GraphProto) -> list[Value]:
    """Returns the inputs that a caller must feed. An input that is also an initializer has a default value."""
    defaults = {tensor.name for tensor in initializers(graph)}
    return [value_of(value) for value in graph.input if value.name not in defaults]


def outputs(graph: GraphProto) -> list[Value]:
    return [value_of(value) for value in graph.output]


def value_of(value: ValueInfoProto) -> Value:
    kind, dtype, shape = value.type.WhichOneof("value"), None, None
    if kind in ("tensor_type", "sparse_tensor_type"):
        tensor = getattr(value.type, kind)
        dtype, shape = dtype_of(tensor.elem_type).name, _shape(tensor)
    return Value(storable(value.name), storable(type_text(value.type), 2000), dtype, shape)


def type_text(proto: TypeProto) -> str:
    match proto.WhichOneof("value"):
        case "tensor_type":
            return _tensor_text(proto.tensor_type)
        case "sparse_tensor_type":
            return f"sparse({_tensor_text(proto.sparse_tensor_type)})"
        case "sequence_type":
            return f"sequence({type_text(proto.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({type_text(proto.optional_type.elem_type)})"
        case "map_type":
            return f"map({dtype_of(proto.map_type.key_type).name},{type_text(proto.map_type.value_type)})"
        case "opaque_type":
            return f"opaque({storable(proto.opaque_type.domain)},{storable(proto.opaque_type.name)})"
    return "unknown"


def _tensor_text(tensor: TypeProto.Tensor | TypeProto.SparseTensor) -> str:
    shape = _shape(tensor)
    dims = "..." if shape is None else ",".join("?" if dim is None else str(dim) for dim in shape)
    return f"{dtype_of(tensor.elem_type).name}[{dims}]"


def _shape(tensor: TypeProto.Tensor | TypeProto.SparseTensor) -> list[int | str | None] | None:
    return [_dimension(dim) for dim in tensor.shape.dim] if tensor.HasField("shape") else None


def _dimension(dim: TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return storable(dim.dim_param) or None
