"""Traverses a model: its graphs, its functions, and the tensors in them.

Here and wherever each node is visited, a repeated field is sliced: that takes half the time of iterating over it.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

from registry.model.classical import WEIGHTS, plain_name
from registry.records.graph import DEFAULT_DOMAIN, TensorKind, op_label
from registry.records.text import storable

_A = AttributeProto
_PRIMITIVE_TYPES = frozenset((_A.FLOAT, _A.INT, _A.STRING, _A.FLOATS, _A.INTS, _A.STRINGS))
# A Constant's other ways to give its value: attribute -> (element type, attribute's field, tensor's field).
_CONSTANT_FORMS = {
    "value_float": (TensorProto.FLOAT, "f", "float_data"),
    "value_floats": (TensorProto.FLOAT, "floats", "float_data"),
    "value_int": (TensorProto.INT64, "i", "int64_data"),
    "value_ints": (TensorProto.INT64, "ints", "int64_data"),
    "value_string": (TensorProto.STRING, "s", "string_data"),
    "value_strings": (TensorProto.STRING, "strings", "string_data"),
}
_CLASSICAL_TYPES = frozenset(op.rpartition(".")[2] for op in WEIGHTS)
_LISTS_AS_TENSORS = _CLASSICAL_TYPES | {"Constant"}


class Body(NamedTuple):
    """A graph, subgraph or function: anything that has a list of nodes."""

    proto: GraphProto | FunctionProto
    function: FunctionProto | None
    """The body itself if it is a function, or else the function that encloses it, if any."""
    nested: bool
    training: bool
    ops: Counter[tuple[str, str]]
    """How many nodes have each (domain, op type)."""
    with_data: list[NodeProto]
    """The nodes that may have a tensor or a subgraph, so that later walks can skip the others."""


class TensorEntry(NamedTuple):
    name: str
    kind: TensorKind
    proto: TensorProto | SparseTensorProto
    attribute: AttributeProto | None = None


def domain_name(domain: str | bytes) -> str:
    return storable(domain, 200) if domain else DEFAULT_DOMAIN


def is_constant(node: NodeProto) -> bool:
    return node.op_type == "Constant" and node.domain in ("", DEFAULT_DOMAIN)


def subgraphs(attribute: AttributeProto) -> list[GraphProto]:
    if attribute.type in _PRIMITIVE_TYPES:
        return []
    return [attribute.g, *attribute.graphs] if attribute.HasField("g") else [*attribute.graphs]


def has_attributes(body: GraphProto | FunctionProto) -> list[bool]:
    """Returns a flag for each node. Ask before keeping the nodes: reading an empty list of one costs it 300 bytes."""
    return [bool(node.attribute) for node in body.node]


def bodies(model: ModelProto) -> list[Body]:
    all_bodies = [_body(model.graph, None)]
    all_bodies += [_body(function, function) for function in model.functions]
    for info in model.training_info:
        all_bodies += [_body(graph, None, training=True) for graph in (info.initialization, info.algorithm)]
    for body in all_bodies:  # grows as subgraphs are discovered
        attributes = [attribute for node in body.with_data for attribute in node.attribute[:]]
        for attribute in (*attributes, *getattr(body.proto, "attribute_proto", ())):
            for graph in subgraphs(attribute):
                all_bodies.append(_body(graph, body.function, nested=True, training=body.training))
    return all_bodies


def _body(
    proto: GraphProto | FunctionProto, function: FunctionProto | None, *, nested: bool = False, training: bool = False
) -> Body:
    ops, with_data = [], []
    for node in proto.node:
        ops.append((node.domain, op_type := node.op_type))
        for attribute in node.attribute[:]:
            if attribute.type not in _PRIMITIVE_TYPES or op_type in _LISTS_AS_TENSORS:
                with_data.append(node)
                break
    return Body(proto, function, nested, training, Counter(ops), with_data)


def tensors_in(body: Body) -> Iterator[TensorEntry]:
    """Yields the tensors of this body, but not those of its subgraphs."""
    if isinstance(proto := body.proto, GraphProto):
        for tensor in proto.initializer:
            yield TensorEntry(storable(tensor.name), "initializer", tensor)
        for sparse in proto.sparse_initializer:
            yield TensorEntry(storable(sparse.values.name), "sparse", sparse)
    else:
        for attribute in proto.attribute_proto:
            yield from _in_attribute(attribute, f"{storable(proto.name)}.{storable(attribute.name)}", "attribute")
    for node in body.with_data:
        for attribute in node.attribute[:]:
            if (op_type := node.op_type) == "Constant" and is_constant(node) and node.output:
                yield from in_constant(attribute, storable(node.output[0]))
            elif op_type in _CLASSICAL_TYPES and (weight := _classical_weight(node, attribute)):
                yield weight
            elif attribute.type not in _PRIMITIVE_TYPES:
                owner = storable(node.name or op_type)
                yield from _in_attribute(attribute, f"{owner}.{storable(attribute.name)}", "attribute")


def _classical_weight(node: NodeProto, attribute: AttributeProto) -> TensorEntry | None:
    name = plain_name(storable(attribute.name))
    if name not in WEIGHTS.get(op_label(domain_name(node.domain), node.op_type), ()) or attribute.ref_attr_name:
        return None
    if attribute.HasField("t"):
        if attribute.HasField("sparse_tensor") or attribute.tensors or attribute.sparse_tensors:
            return None
        tensor = attribute.t
    elif attribute.type in (_A.FLOATS, _A.INTS) and (values := attribute.floats or attribute.ints):
        data_type, layout = (TensorProto.FLOAT, "<f4") if attribute.floats else (TensorProto.INT64, "<i8")
        raw = np.fromiter(values, layout, len(values)).tobytes()  # a forest has millions, so no list is made
        tensor = TensorProto(data_type=data_type, dims=[len(values)], raw_data=raw)
    else:
        return None
    return TensorEntry(f"{storable(node.name or node.op_type)}.{name}", "constant", tensor, attribute)


def _in_attribute(attribute: AttributeProto, name: str, kind: TensorKind) -> Iterator[TensorEntry]:
    if attribute.HasField("t"):
        yield TensorEntry(name, kind, attribute.t, attribute)
    if attribute.HasField("sparse_tensor"):
        yield TensorEntry(name, "sparse" if kind == "constant" else kind, attribute.sparse_tensor, attribute)
    if attribute.tensors or attribute.sparse_tensors:
        tensors: list[TensorProto | SparseTensorProto] = [*attribute.tensors, *attribute.sparse_tensors]
        for index, tensor in enumerate(tensors):
            yield TensorEntry(f"{name}[{index}]", kind, tensor, attribute)


def in_constant(attribute: AttributeProto, name: str) -> Iterator[TensorEntry]:
    if attribute.ref_attr_name or attribute.name not in _CONSTANT_FORMS:
        yield from _in_attribute(attribute, name, "constant")
        return
    data_type, source, target = _CONSTANT_FORMS[attribute.name]
    tensor, value = TensorProto(data_type=data_type), getattr(attribute, source)
    if attribute.name.endswith("s"):
        tensor.dims.append(len(value))
        getattr(tensor, target).extend(value)
    else:
        getattr(tensor, target).append(value)
    yield TensorEntry(name, "constant", tensor, attribute)
