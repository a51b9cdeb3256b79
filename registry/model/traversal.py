"""Traverses a model: its graphs, its functions, and the tensors in them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

from registry.model.classical import CLASSICAL_TYPES, WEIGHTS, plain_name
from registry.model.node_table import PRIMITIVE_TYPES, NodeTable, NodeTables, domain_name, subgraphs
from registry.records.graph import TensorKind, op_label
from registry.records.text import storable

# A Constant's other ways to give its value: attribute -> (element type, attribute's field, tensor's field).
_CONSTANT_FORMS = {
    "value_float": (TensorProto.FLOAT, "f", "float_data"),
    "value_floats": (TensorProto.FLOAT, "floats", "float_data"),
    "value_int": (TensorProto.INT64, "i", "int64_data"),
    "value_ints": (TensorProto.INT64, "ints", "int64_data"),
    "value_string": (TensorProto.STRING, "s", "string_data"),
    "value_strings": (TensorProto.STRING, "strings", "string_data"),
}


class Body(NamedTuple):
    """A graph, subgraph or function: anything that has a list of nodes."""

    proto: GraphProto | FunctionProto
    table: NodeTable
    function: FunctionProto | None = None
    """The body itself if it is a function, or else the function that encloses it, if any."""
    nested: bool = False
    training: bool = False


class TensorEntry(NamedTuple):
    name: str
    kind: TensorKind
    proto: TensorProto | SparseTensorProto
    attribute: AttributeProto | None = None


def bodies(model: ModelProto, tables: NodeTables | None = None) -> list[Body]:
    read = (tables or NodeTables()).of
    all_bodies = [Body(model.graph, read(model.graph))]
    all_bodies += [Body(function, read(function), function) for function in model.functions]
    for info in model.training_info:
        all_bodies += [Body(graph, read(graph), training=True) for graph in (info.initialization, info.algorithm)]
    for body in all_bodies:  # grows as subgraphs are discovered
        attributes = [attribute for kind in body.table.with_data for attribute in kind.node.attribute[:]]
        for attribute in (*attributes, *getattr(body.proto, "attribute_proto", ())):
            for graph in subgraphs(attribute):
                all_bodies.append(Body(graph, read(graph), body.function, nested=True, training=body.training))
    return all_bodies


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
    for kind in body.table.with_data:
        node, op_type = kind.node, kind.op_type
        for attribute in node.attribute[:]:
            if kind.is_constant and node.output:
                yield from in_constant(attribute, storable(node.output[0]))
            elif op_type in CLASSICAL_TYPES and (weight := _classical_weight(node, attribute)):
                yield weight
            elif attribute.type not in PRIMITIVE_TYPES:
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
    elif attribute.type in (AttributeProto.FLOATS, AttributeProto.INTS) and (
        values := attribute.floats or attribute.ints
    ):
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
