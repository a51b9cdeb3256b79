"""Infers the types of a node's outputs from those of its inputs. Shapes play no part in choosing a kernel.

Types are written as in ONNX's schemas, `tensor(float)`. An empty string is an absent value, and `?` is unknown.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from onnx import NodeProto, TensorProto, TypeProto, defs, helper

from registry.compat.native import Native
from registry.compat.targets.builtin import contrib_signatures
from registry.records.graph import UNKNOWN_TYPE

_NAMES = {code: name.lower() for name, code in TensorProto.DataType.items()}
_CODES = {name: code for code, name in _NAMES.items()}


@lru_cache(256)
def tensor_type(code: int) -> str:
    return f"tensor({_NAMES.get(code, code)})" if code else UNKNOWN_TYPE


def type_string(proto: TypeProto) -> str:
    match proto.WhichOneof("value"):
        case "tensor_type":
            return tensor_type(proto.tensor_type.elem_type)
        case "sparse_tensor_type":
            return f"sparse_{tensor_type(proto.sparse_tensor_type.elem_type)}"
        case "sequence_type":
            text = f"seq({type_string(proto.sequence_type.elem_type)})"
        case "optional_type":
            text = f"optional({type_string(proto.optional_type.elem_type)})"
        case "map_type":
            text = f"map({_NAMES.get(proto.map_type.key_type)},{type_string(proto.map_type.value_type)})"
        case _:
            return UNKNOWN_TYPE
    return UNKNOWN_TYPE if UNKNOWN_TYPE in text else text


@cache
def as_proto(text: str, shape: tuple[int, ...] | None = None) -> TypeProto:
    kind, _, inner = text.removesuffix(")").partition("(")
    if kind == "seq":
        return helper.make_sequence_type_proto(as_proto(inner))
    if kind == "optional":
        return helper.make_optional_type_proto(as_proto(inner))
    if kind == "map":
        key, _, value = inner.partition(",")
        return helper.make_map_type_proto(_CODES.get(key, 0), as_proto(value))
    return helper.make_tensor_type_proto(_CODES[inner], shape) if inner in _CODES else TypeProto()


def formals(schema: Any, type_of: str = "type_str") -> tuple[list[str], list[str]]:
    """Returns the type constraint of each input and each output, or its type if the constraint allows only one.

    `type_of` names the field to read: onnxruntime's schemas call it `typeStr`.
    """
    sole_types = {
        constraint.type_param_str: constraint.allowed_type_strs[0]
        for constraint in schema.type_constraints
        if len(constraint.allowed_type_strs) == 1
    }
    inputs = [getattr(parameter, type_of) for parameter in schema.inputs]
    outputs = [getattr(parameter, type_of) for parameter in schema.outputs]
    return [sole_types.get(name, name) for name in inputs], [sole_types.get(name, name) for name in outputs]


_cached_formals = lru_cache(4096)(formals)


def by_constraints(schema: defs.OpSchema | None, op: str, inputs: Sequence[str], count: int) -> list[str]:
    """Infers output types from the op's signature: an output has the type of an input that shares its constraint."""
    if op == "com.microsoft.QGemm":  # its signature does not tie the output to the output's zero point
        return ["".join(inputs[8:9]) or "tensor(float)"] * count
    formal_inputs, formal_outputs = _cached_formals(schema) if schema else contrib_signatures().get(op, ([], []))
    bound = {
        formal_inputs[min(index, len(formal_inputs) - 1)]: input_type
        for index, input_type in enumerate(inputs)
        if formal_inputs and input_type not in ("", UNKNOWN_TYPE)
    }
    names = [formal_outputs[min(index, len(formal_outputs) - 1)] if formal_outputs else "" for index in range(count)]
    return [normalised(name) if "(" in name else bound.get(name, UNKNOWN_TYPE) for name in names]


def by_inference(native: Native, schema: defs.OpSchema, node: NodeProto, inputs: Sequence[str]) -> list[str]:
    """Infers output types with onnx's own inference, for types that an attribute sets, as in Cast."""
    types = {name: as_proto(text).SerializeToString() for name, text in zip(node.input, inputs, strict=True) if name}
    inferred = native.infer(schema, node, types, {}, {}).value or {}  # a node that it rejects has unknown types
    return [type_string(TypeProto.FromString(inferred.get(name, b""))) for name in node.output]


def subgraph_inputs(op_type: str, inputs: Sequence[str]) -> list[str]:
    """Returns the types that a node with these input types passes to its subgraph."""
    if op_type == "Loop":
        return ["tensor(int64)", "tensor(bool)", *inputs[2:]]
    return [text.removeprefix("seq(").removesuffix(")") if text.startswith("seq(") else text for text in inputs]


@lru_cache(1024)
def normalised(text: str) -> str:
    """Returns a type with a map's value type in `tensor()`, which schemas sometimes leave out."""
    return re.sub(r",(\w+)\)", r",tensor(\1))", text.replace(" ", ""))
