"""Works out the types of a node's outputs from those of its inputs. Shapes play no part in choosing a kernel.

Types are written as in ONNX's schemas, `tensor(float)`. An empty one is an absent value, and `?` is not known.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from onnx import NodeProto, TensorProto, TypeProto, defs, helper, shape_inference

from registry.compat.targets.builtin import contrib_signatures
from registry.records.graph import UNKNOWN_TYPE

_NAMES = {code: name.lower() for name, code in TensorProto.DataType.items()}
_CODES = {name: code for code, name in _NAMES.items()}


def tensor_type(code: int) -> str:
    return f"tensor({_NAMES.get(code, code)})" if code else UNKNOWN_TYPE


def written(proto: TypeProto) -> str:
    match proto.WhichOneof("value"):
        case "tensor_type":
            return tensor_type(proto.tensor_type.elem_type)
        case "sparse_tensor_type":
            return f"sparse_{tensor_type(proto.sparse_tensor_type.elem_type)}"
        case "sequence_type":
            text = f"seq({written(proto.sequence_type.elem_type)})"
        case "optional_type":
            text = f"optional({written(proto.optional_type.elem_type)})"
        case "map_type":
            text = f"map({_NAMES.get(proto.map_type.key_type)},{written(proto.map_type.value_type)})"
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
    """Each parameter's constraint, or its type if it can have only one. onnxruntime's schemas say `typeStr`."""
    only = {
        one.type_param_str: one.allowed_type_strs[0]
        for one in schema.type_constraints
        if len(one.allowed_type_strs) == 1
    }
    names = ([getattr(one, type_of) for one in side] for side in (schema.inputs, schema.outputs))
    inputs, outputs = ([only.get(name, name) for name in side] for side in names)
    return inputs, outputs


_formals = lru_cache(4096)(formals)


def by_constraints(schema: defs.OpSchema | None, op: str, inputs: Sequence[str], count: int) -> list[str]:
    """What the signature alone says: an output has the type of an input that shares its constraint."""
    if op == "com.microsoft.QGemm":  # its signature does not tie the output to the output's zero point
        return ["".join(inputs[8:9]) or "tensor(float)"] * count
    takes, gives = _formals(schema) if schema else contrib_signatures().get(op, ([], []))
    bound = {
        takes[min(index, len(takes) - 1)]: one
        for index, one in enumerate(inputs)
        if takes and one not in ("", UNKNOWN_TYPE)
    }
    names = [gives[min(index, len(gives) - 1)] if gives else "" for index in range(count)]
    return [normalised(name) if "(" in name else bound.get(name, UNKNOWN_TYPE) for name in names]


def by_inference(schema: defs.OpSchema, node: NodeProto, inputs: Sequence[str]) -> list[str]:
    """For outputs whose type an attribute sets, as Cast's does."""
    try:
        given = {name: as_proto(one) for name, one in zip(node.input, inputs, strict=True) if name}
        found = shape_inference.infer_node_outputs(schema, node, given)
    except Exception:  # its errors have no common class, and a node that it dislikes is simply not understood
        found = {}
    return [written(found[name]) if name in found else UNKNOWN_TYPE for name in node.output]


def normalised(text: str) -> str:
    """Schemas write a map's values with or without `tensor()`."""
    return re.sub(r",(\w+)\)", r",tensor(\1))", text.replace(" ", ""))
