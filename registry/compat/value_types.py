"""The type and shape of a value, as a serialised TypeProto, which can be hashed and sent to onnx as it is."""

from functools import lru_cache

from onnx import TypeProto, helper

from registry.compat.type_inference import as_proto, type_string
from registry.compat.type_names import type_names

UNKNOWN = b""
_MAX_RANK = 64  # NumPy's limit. Longer shapes are dropped, so that they cannot grow from node to node.


def _tensor_in(proto: TypeProto) -> TypeProto.Tensor | None:
    match proto.WhichOneof("value"):
        case "tensor_type":
            return proto.tensor_type
        case "sequence_type" | "optional_type" as field:
            return _tensor_in(getattr(proto, field).elem_type)
    return None


@lru_cache(4096)
def cleaned(serialised: bytes) -> bytes:
    """Returns the type with only its fixed sizes. The names of dimensions never make a model fail."""
    proto = TypeProto.FromString(serialised)
    if "?" in type_string(proto):
        return UNKNOWN
    if tensor := _tensor_in(proto):
        if len(tensor.shape.dim) > _MAX_RANK:
            tensor.ClearField("shape")
        for dim in tensor.shape.dim:
            if not dim.HasField("dim_value") or dim.dim_value < 0:
                dim.Clear()
    return proto.SerializeToString()


@lru_cache(4096)
def of_tensor(code: int, dims: tuple[int, ...]) -> bytes:
    return cleaned(helper.make_tensor_type_proto(code, dims).SerializeToString())


@lru_cache(4096)
def of_text(text: str) -> bytes:
    return cleaned(as_proto(text).SerializeToString())


@lru_cache(4096)
def text_of(value_type: bytes) -> str:
    """Returns the type as ONNX's schemas write it, without the shape."""
    return type_string(TypeProto.FromString(value_type))


def name_of(value_type: bytes) -> str:
    return type_names((text_of(value_type),))[0]


def label_of(value_type: bytes) -> str:
    """Returns the type as users know it, with a tensor's shape: `float32[?,64]`."""
    tensor = TypeProto.FromString(value_type).tensor_type
    dims = ",".join(str(dim.dim_value) if dim.HasField("dim_value") else "?" for dim in tensor.shape.dim)
    return name_of(value_type) + (f"[{dims}]" if tensor.HasField("shape") else "")


@lru_cache(4096)
def merged(computed: bytes, declared: bytes) -> bytes | None:
    """Returns what the two shapes of one type say together, or None if they contradict each other."""
    result = TypeProto.FromString(computed)
    ours, theirs = _tensor_in(result), _tensor_in(TypeProto.FromString(declared))
    if not (ours and theirs and theirs.HasField("shape")):
        return computed
    if not ours.HasField("shape"):
        return declared
    if len(ours.shape.dim) != len(theirs.shape.dim):
        return None
    for dim, other in zip(ours.shape.dim, theirs.shape.dim, strict=True):
        if other.HasField("dim_value"):
            if dim.HasField("dim_value") and dim.dim_value != other.dim_value:
                return None
            dim.dim_value = other.dim_value
    return result.SerializeToString()
