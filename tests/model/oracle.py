"""Computes the expected graph metadata from a loaded proto with plain NumPy. It shares no code with the registry."""

import math
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

_CONSTANT_DTYPES = {"float": np.float32, "int": np.int64, "string": object}


def assert_agrees(graph, model):
    header = graph.header
    assert (header.ir_version, header.producer_name, header.producer_version, header.domain, header.graph_name) == (
        model.ir_version,
        model.producer_name,
        model.producer_version,
        model.domain,
        model.graph.name,
    )
    assert (header.model_version, header.doc_string) == (model.model_version, model.doc_string)
    properties = [(entry.key, entry.value) for entry in model.metadata_props]
    assert [(entry.key, entry.value) for entry in header.metadata] == properties
    assert graph.opsets == _opsets(model)
    assert {(op.domain, op.op_type, op.since_version): op.count for op in graph.ops} == _ops(model)
    defaults = {tensor.name for tensor in model.graph.initializer}
    fed = [value for value in model.graph.input if value.name not in defaults]
    for actual, declared in ((graph.inputs, fed), (graph.outputs, model.graph.output)):
        assert [(value.name, value.type) for value in actual] == [(value.name, _type(value.type)) for value in declared]
    functions = [(function.name, len(function.node)) for function in model.functions]
    assert [(function.name, function.nodes) for function in graph.functions] == functions

    expected = sorted(_weights(model), key=lambda pair: pair[0])
    actual = sorted((tensor for tensor in graph.tensors if tensor.kind != "attribute"), key=lambda tensor: tensor.name)
    assert [tensor.name for tensor in actual] == [name for name, _ in expected]
    for tensor, (_, array) in zip(actual, expected, strict=True):
        assert_tensor_agrees(tensor, array)
    arrays = [array for _, array in expected]
    totals = len(arrays), sum(array.size for array in arrays), sum(map(_bytes, arrays))
    assert (graph.weights.tensors, graph.weights.parameters, graph.weights.bytes) == totals


def assert_tensor_agrees(tensor, array):
    dtype = "string" if array.dtype == object else array.dtype.name
    assert (tensor.dtype, tensor.shape, tensor.elements) == (dtype, list(array.shape), array.size), tensor
    assert tensor.bytes == _bytes(array), tensor
    counts, moments = (tensor.zeros, tensor.nans, tensor.infs), (tensor.min, tensor.max, tensor.mean, tensor.std)
    if dtype == "string":
        assert counts + moments == (None,) * 7, tensor
        return
    with np.errstate(invalid="ignore"):
        values = array.ravel().astype(np.complex128 if array.dtype.kind == "c" else np.float64)
    assert counts == ((values == 0).sum(), np.isnan(values).sum(), np.isinf(values).sum()), tensor
    values = values[np.isfinite(values)]
    if array.dtype.kind == "c" or not values.size:
        assert moments == (None,) * 4, tensor
        return
    assert (tensor.min, tensor.max) == (values.min(), values.max()), tensor
    # Scaled by a power of two, which is exact, so that the squares of any float64 stay in range.
    exponent = math.frexp(np.abs(values).max())[1]
    values = np.ldexp(values, -exponent)
    for actual, expected in ((tensor.mean, values.mean()), (tensor.std, values.std())):
        slack = max(math.ldexp(1e-14, exponent), math.ulp(0))
        assert math.isclose(actual, math.ldexp(expected, exponent), rel_tol=1e-10, abs_tol=slack), tensor


def _bytes(array):
    if array.dtype == object:
        return sum(len(text if isinstance(text, bytes) else text.encode()) for text in array.flat)
    return len(numpy_helper.from_array(array).raw_data)


def _every(message, kind):
    if isinstance(message, kind):
        yield message
    for field, content in message.ListFields():
        if field.message_type and field.message_type.name not in ("TensorProto", "ValueInfoProto"):
            for child in [content] if hasattr(content, "ListFields") else content:
                yield from _every(child, kind)


def _opsets(holder):
    return {entry.domain or "ai.onnx": entry.version for entry in holder.opset_import}


@cache
def _history():
    versions = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        versions[schema.domain or "ai.onnx", schema.name].append(schema.since_version)
    return versions


def _ops(model):
    counts = Counter()
    for root, opsets in [
        (model.graph, _opsets(model)),
        *((function, _opsets(function)) for function in model.functions),
    ]:
        for node in _every(root, onnx.NodeProto):
            domain = node.domain or "ai.onnx"
            known = [version for version in _history()[domain, node.op_type] if version <= opsets.get(domain, 0)]
            counts[domain, node.op_type, max(known, default=None)] += 1
    return counts


def _weights(model):
    yield from _classical_weights(model)
    for graph in _every(model, onnx.GraphProto):
        yield from ((tensor.name, numpy_helper.to_array(tensor)) for tensor in graph.initializer)
    for node in _every(model, onnx.NodeProto):
        if node.op_type == "Constant" and not node.attribute[0].ref_attr_name:
            form, content = node.attribute[0].name, helper.get_attribute_value(node.attribute[0])
            if form == "value":
                yield node.output[0], numpy_helper.to_array(content)
            else:
                yield node.output[0], np.array(content, _CONSTANT_DTYPES[form.removeprefix("value_").removesuffix("s")])


def _classical_weights(model):
    for node in _every(model, onnx.NodeProto):
        if (node.domain == "ai.onnx.ml" and node.op_type != "LabelEncoder") or node.op_type == "TfIdfVectorizer":
            for attribute in node.attribute:
                name = attribute.name.removesuffix("_as_tensor")
                if name in ("nodes_hitrates", "nodes_modes", "membership_values"):
                    continue
                if attribute.floats:
                    yield f"{node.name or node.op_type}.{name}", np.array(attribute.floats, np.float32)
                elif attribute.HasField("t"):
                    yield f"{node.name or node.op_type}.{name}", numpy_helper.to_array(attribute.t)


def _dtype(code):
    return {0: "undefined", 8: "string"}.get(code) or helper.tensor_dtype_to_np_dtype(code).name


def _type(proto):
    kind = proto.WhichOneof("value")
    if kind is None:
        return "unknown"
    inner = getattr(proto, kind)
    if kind == "map_type":
        return f"map({_dtype(inner.key_type)},{_type(inner.value_type)})"
    if kind != "tensor_type":
        return f"{kind.removesuffix('_type')}({_type(inner.elem_type)})"
    dims = [
        str(dim.dim_value) if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in inner.shape.dim
    ]
    return f"{_dtype(inner.elem_type)}[{','.join(dims) if inner.HasField('shape') else '...'}]"
