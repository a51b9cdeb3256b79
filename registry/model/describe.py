"""Builds the graph metadata of an open model: header, ops, signature, tensors, warnings and fingerprint."""

from collections.abc import Sequence

from onnx import ModelProto

from registry.model import operators, signature
from registry.model.class_labels import class_labels
from registry.model.classical import SET_MEMBERS, forest_of
from registry.model.collector import collector_paused
from registry.model.dataflow import Flow
from registry.model.fingerprint import fingerprint
from registry.model.node_table import domain_name
from registry.model.open_model import OpenModel
from registry.model.packed_weights import packed_totals
from registry.model.tensor_stats import TensorStats, totals
from registry.model.tensors import StoredTensor
from registry.records.graph import ONNX, Function, Graph, Header, Notice, Op, Property, Tensor, Value
from registry.records.limits import INDEXED_METADATA, INDEXED_TEXT_CHARS
from registry.records.text import first_few, plural, storable

_QUANTISED_WORDS = ("Quant", "Dequant", "QLinear", "QOrdered", "Integer", "NBits", "Bnb4", "FpQ4")
_QUANTISED_OPS = ("QGemm", "QAttention", "QMoE", "QEmbedLayerNormalization")


@collector_paused()
def describe(model: OpenModel, tensor_stats: TensorStats) -> Graph:
    proto, is_onnx = model.proto, model.format == ONNX
    ops = operators.histogram(proto, model.bodies)
    inputs, outputs = signature.inputs(proto.graph), signature.outputs(proto.graph)
    metadata = dict(zip(map(id, model.tensors), tensor_stats.describe_all(model.tensors), strict=True))
    tensors = [metadata[id(tensor)] for tensor in _tensors_to_index(model)]
    flow = Flow(model, lambda tensor: metadata[id(tensor)].digest)
    graph = Graph(
        path=model.path,
        header=_header(proto),
        opsets=dict(sorted(operators.opsets(proto).items())),
        ops=ops,
        inputs=inputs,
        outputs=outputs,
        functions=_functions(proto),
        weights=totals(tensors),
        traits=_traits(model, ops, inputs, outputs),
        warnings=(operators.notices(proto, ops) if is_onnx else model.notices) + _notices(model, tensors),
        fingerprint=fingerprint(flow),
        contexts=_contexts(model) if is_onnx else [],
        tensors=tensors,
        labels=class_labels(flow),
        forest=forest_of((node.op, node.proto) for node in flow.nodes if node.structure),
        packed=packed_totals(model.tensors),
        format=model.format,
    )
    flow.close()
    return graph


def tensor_metadata(model: OpenModel, indexed: Sequence[Tensor]) -> dict[int, Tensor]:
    """Returns each stored tensor's metadata, keyed by its `id`. Only tensors that the index lacks are read."""
    known = {
        id(tensor): metadata
        for tensor, metadata in zip(_tensors_to_index(model), indexed, strict=False)
        if (tensor.name, tensor.indexed_kind, tensor.logical_type)
        == (metadata.name, metadata.kind, (metadata.dtype, metadata.shape))
    }
    return {id(tensor): known.get(id(tensor)) or TensorStats().describe(tensor) for tensor in model.tensors}


def _tensors_to_index(model: OpenModel) -> list[StoredTensor]:
    """Leaves out single values in attributes, such as ConstantOfShape's, which are only settings."""
    return [tensor for tensor in model.tensors if tensor.kind != "attribute" or tensor.elements > 1]


def _contexts(model: OpenModel) -> list[str]:
    return sorted(model.data_files.keys() - {tensor.location.path for tensor in model.stored() if tensor.location})


def _header(proto: ModelProto) -> Header:
    packed = proto.model_version % (1 << 64)
    return Header(
        ir_version=proto.ir_version,
        producer_name=storable(proto.producer_name),
        producer_version=storable(proto.producer_version),
        domain=storable(proto.domain),
        model_version=f"{packed >> 48}.{packed >> 32 & 0xFFFF}.{packed & 0xFFFFFFFF}" if packed >> 32 else packed,
        doc_string=storable(proto.doc_string, INDEXED_TEXT_CHARS),
        graph_name=storable(proto.graph.name),
        metadata=[
            Property(storable(entry.key, 200), storable(entry.value, INDEXED_TEXT_CHARS))
            for entry in proto.metadata_props[:INDEXED_METADATA]
        ],
    )


def _functions(proto: ModelProto) -> list[Function]:
    return [
        Function(
            domain_name(function.domain),
            storable(function.name),
            storable(function.overload),
            [storable(name) for name in function.input],
            [storable(name) for name in function.output],
            len(function.node),
        )
        for function in proto.functions
    ]


def _traits(model: OpenModel, ops: list[Op], inputs: list[Value], outputs: list[Value]) -> list[str]:
    if model.format == ONNX:
        is_custom = bool(operators.undefined_ops(model.proto, ops))
        is_quantised = any(op.op_type in _QUANTISED_OPS or any(map(op.op_type.count, _QUANTISED_WORDS)) for op in ops)
        is_dynamic = any("?" in value.pattern() or "..." in value.pattern() for value in inputs + outputs)
    else:
        is_custom, is_quantised = "custom-ops" in model.traits, "quantization" in model.traits
        # These formats often state no shape, which says nothing about it.
        is_dynamic = "dynamic-shapes" in model.traits or any("?" in value.pattern() for value in inputs)
    traits = {
        "custom-ops": is_custom,
        "dynamic-shapes": is_dynamic,
        "external-data": model.format == ONNX and model.data_files,
        "functions": model.proto.functions,
        "quantization": is_quantised,
        "subgraphs": any(body.nested for body in model.bodies),
    }
    return [trait for trait, present in traits.items() if present]


def _notices(model: OpenModel, tensors: list[Tensor]) -> list[Notice]:
    notices = []
    with_nans = (tensor for tensor in tensors if tensor.nans)
    if names := [
        tensor.name for tensor in with_nans if tensor.kind != "attribute" or not tensor.name.endswith(SET_MEMBERS)
    ]:
        notices.append(Notice("nan", f"NaN in {plural(len(names), 'tensor')}: {first_few(names)}."))
    if names := [tensor.name for tensor in model.tensors if not tensor.dtype.field]:
        notices.append(
            Notice("unknown-dtype", f"No statistics for {first_few(names)}: the data type is not known here.")
        )
    if (count := len(model.proto.metadata_props)) > INDEXED_METADATA:
        notices.append(
            Notice("capped", f"Only the first {INDEXED_METADATA:,} of {count:,} metadata entries are indexed.")
        )
    return notices
