"""Tensors, models and wire bytes that onnx's own helpers will not write."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from registry.compat.check import for_display
from registry.model.tensor_stats import TensorStats
from registry.reader.analyse import analyse_graph
from registry.reader.disk import MemoryFile
from registry.reader.fileset import gather_alone
from tests.support.models import make_model, value

NUMERIC = sorted(set(helper.get_all_tensor_dtypes()) - {TensorProto.STRING})


def gather_bytes(content):
    return gather_alone("model.onnx", MemoryFile(content))


def metadata_of(model):
    (opened,) = gather_bytes(model if isinstance(model, bytes) else model.SerializeToString()).models
    return for_display(analyse_graph(opened, TensorStats()), tensors=True)


def holding(*tensors, nodes=(), **options):
    nodes = [helper.make_node("Identity", ["x"], ["y"]), *nodes]
    return make_model(nodes, [value("x", [1])], [value("y", [1])], tensors, **options)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return path


def external(name, shape, location, dtype=TensorProto.FLOAT, **entries):
    tensor = TensorProto(name=name, dims=shape, data_type=dtype, data_location=TensorProto.EXTERNAL)
    for key, text in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(text))
    return tensor


def sparse(name, values, indices, shape):
    values = numpy_helper.from_array(np.array(values, np.float32), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices, np.int64)), shape)


def any_bits(code, count, seed=0):
    """Returns random values drawn from every bit pattern of a type, including NaN and Inf."""
    dtype, random = helper.tensor_dtype_to_np_dtype(code), np.random.default_rng(seed)
    if code == TensorProto.BOOL:
        return random.random(count) < 0.5
    raw = random.bytes(count * dtype.itemsize)
    if dtype.kind in "fc" and dtype.itemsize > 2:  # a typed field would quieten signalling NaNs
        parts = np.frombuffer(raw, np.zeros(0, dtype).real.dtype).copy()
        parts[np.isnan(parts)] = np.nan
        return parts.view(dtype)
    return numpy_helper.to_array(TensorProto(data_type=code, dims=[count], raw_data=raw))


def typed(name, array):
    """Returns a tensor with the array in its typed field, laid out as onnx.proto says."""
    raw = numpy_helper.from_array(array)
    field = helper.tensor_dtype_to_field(raw.data_type)
    if field in ("float_data", "double_data"):
        entries = np.frombuffer(raw.raw_data, "<f4" if field == "float_data" else "<f8")
    elif array.dtype.kind in "iu":
        entries = array.ravel()
    elif array.dtype.name.startswith("float6"):
        entries = array.ravel().view(np.uint8)
    else:
        entries = np.frombuffer(raw.raw_data, f"<u{array.dtype.itemsize}")
    return TensorProto(name=name, dims=array.shape, data_type=raw.data_type, **{field: entries.tolist()})


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def sized(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


def with_initializer(model, tensor_bytes):
    """Serialises the model and appends a second `graph` field, which protobuf merges into the first."""
    return model.SerializeToString() + sized(7, sized(5, tensor_bytes))
