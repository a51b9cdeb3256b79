"""Function bodies that can replace an op: those of the ONNX standard, and a model's own functions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, defs

from registry.compat import type_inference
from registry.compat.native import Native
from registry.model.node_table import domain_name
from registry.model.operators import since_version
from registry.records.text import storable

_SHAPES = (None, (2, 2, 2), (2, 2, 2, 2), (2, 2))


@lru_cache(4096)
def has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def standard_body(
    calls: Native, schema: defs.OpSchema, node: NodeProto, inputs: Sequence[str], opset: int
) -> FunctionProto | None:
    """Returns the newest function body that the standard defines for the op at this opset, or None."""
    native: Any = schema

    def newest_allowed(versions: list[int]) -> int:
        return max((version for version in versions if version <= opset), default=min(versions))

    with suppress(Exception):  # onnx's errors have no common class
        if versions := native.context_dependent_function_opset_versions:
            build = partial(
                calls.call,
                schema,
                "get_context_dependent_function_with_opset_version",
                newest_allowed(versions),
                node.SerializeToString(),
            )
            # Some bodies are built only for known shapes, though their ops are the same for all.
            trials = (
                [type_inference.as_proto(text, shape).SerializeToString() for text in inputs] for shape in _SHAPES
            )
            function = FunctionProto.FromString(next(filter(None, (build(types).value for types in trials))))
        else:
            written_for = newest_allowed(native.function_opset_versions)
            function = FunctionProto.FromString(native.get_function_with_opset_version(written_for))
            # A fixed body is not used once one of its ops has been redefined.
            used = {
                (domain_name(body_node.domain), body_node.op_type)
                for body_node in function.node
                if domain_name(body_node.domain) == domain_name(node.domain)
            }
            if any(since_version(*op, written_for) != since_version(*op, opset) for op in used):
                return None
        function.attribute_proto.extend(
            attribute.default_value for attribute in schema.attributes.values() if attribute.default_value.name
        )
        return function if function.node else None
    return None


def with_arguments(node: NodeProto, arguments: Mapping[str, AttributeProto]) -> NodeProto:
    """Returns the node with its attribute references replaced by the arguments of the function call."""
    bound = NodeProto()
    bound.CopyFrom(node)  # a name that is not UTF-8 can be copied, but not assigned
    del bound.attribute[:]
    for attribute in node.attribute:
        source = arguments.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if source:
            bound.attribute.append(source)
            bound.attribute[-1].name = storable(attribute.name)
    return bound
