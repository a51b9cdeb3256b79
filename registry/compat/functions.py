"""The bodies that stand in for an op: the standard's own, and a model's functions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, defs

from registry.compat import type_inference
from registry.model.operators import since_version
from registry.model.traversal import domain_name
from registry.records.text import storable

_SHAPES = (None, (2, 2, 2), (2, 2, 2, 2), (2, 2))


@lru_cache(4096)
def has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def standard_body(schema: defs.OpSchema, node: NodeProto, inputs: Sequence[str], opset: int) -> FunctionProto | None:
    """The newest body that the opset allows."""
    native: Any = schema

    def chosen(versions: list[int]) -> int:
        return max((one for one in versions if one <= opset), default=min(versions))

    with suppress(Exception):  # as in `by_inference`
        if versions := native.context_dependent_function_opset_versions:
            build = partial(
                native.get_context_dependent_function_with_opset_version, chosen(versions), node.SerializeToString()
            )
            # Some bodies are built only for known shapes, though their ops are the same for all.
            trials = ([type_inference.as_proto(one, shape).SerializeToString() for one in inputs] for shape in _SHAPES)
            function = FunctionProto.FromString(next(filter(None, map(build, trials))))
        else:
            written_for = chosen(native.function_opset_versions)
            function = FunctionProto.FromString(native.get_function_with_opset_version(written_for))
            # A fixed body is not used once one of its ops has been redefined.
            used = {
                (domain_name(one.domain), one.op_type)
                for one in function.node
                if domain_name(one.domain) == domain_name(node.domain)
            }
            if any(since_version(*op, written_for) != since_version(*op, opset) for op in used):
                return None
        function.attribute_proto.extend(
            one.default_value for one in schema.attributes.values() if one.default_value.name
        )
        return function if function.node else None
    return None


def with_arguments(node: NodeProto, given: Mapping[str, AttributeProto]) -> NodeProto:
    """With the attributes that refer to those of its function's call filled in."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    bound = NodeProto()
    bound.CopyFrom(node)  # a name that is not UTF-8 can be copied, but not assigned
    del bound.attribute[:]
    for attribute in node.attribute:
        if source := given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
            bound.attribute.append(source)
            bound.attribute[-1].name = storable(attribute.name)
    return bound
