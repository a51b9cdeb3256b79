"""Compares the attributes of two paired nodes."""

import math
from typing import Any

import numpy as np
from onnx import AttributeProto, helper

from registry.model.dataflow import Flow, Node
from registry.model.node_table import domain_name
from registry.model.operators import schema_of
from registry.model.signature import type_text
from registry.model.tensors import StoredTensor
from registry.records.field_change import FieldChange
from registry.records.text import storable

# The standard gives these defaults only in prose, since their length follows the rank.
_DEFAULT_PER_AXIS = {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0}


def compare_attributes(old: Flow, before: Node, new: Flow, after: Node) -> tuple[list[FieldChange], list[str]]:
    """Returns the attributes that differ, and the names of those where one side only spells out the default."""
    changes, defaults = [], []
    for name in {**before.attributes, **after.attributes}:
        if before.attributes.get(name) == after.attributes.get(name):
            continue
        old_value, new_value = _attribute_value(old, before, name), _attribute_value(new, after, name)
        changes.append(FieldChange(name, *map(_json_value, (old_value, new_value))))
        if (name not in before.attributes and _is_default(after, name, new_value, old, new)) or (
            name not in after.attributes and _is_default(before, name, old_value, new, old)
        ):
            defaults.append(name)
    return changes, defaults


def _is_default(node: Node, name: str, value: Any, omitted_in: Flow, written_in: Flow) -> bool:
    """Defaults change between opsets, so the opset of the graph that omits the attribute decides, if it knows it."""
    if node.proto is None:
        return False
    domain = domain_name(node.proto.domain)
    for flow in (omitted_in, written_in):
        schema = schema_of(domain, storable(node.proto.op_type, 200), flow.opsets.get(domain))
        if schema is None:
            return False
        if attribute := schema.attributes.get(name):
            if attribute.default_value.type:
                return bool(value == helper.get_attribute_value(attribute.default_value))
            return (
                name in _DEFAULT_PER_AXIS
                and isinstance(value, list)
                and value == [_DEFAULT_PER_AXIS[name]] * len(value)
            )
    return False


def _attribute_value(flow: Flow, node: Node, name: str) -> Any:
    protos = node.proto.attribute if node.proto is not None else ()
    attribute = next((proto for proto in protos if storable(proto.name) == name), None)
    if attribute is None:
        value = node.attributes.get(name, (0,) if name == "(outputs)" else None)
        return list(value) if isinstance(value, tuple) else value
    if attribute.ref_attr_name:
        return f"@{storable(attribute.ref_attr_name)}"
    if tensors := flow.tensors_of(attribute):
        texts = [_tensor_text(flow, tensor) for tensor in tensors]
        return texts if texts[1:] else texts[0]
    if attribute.type == AttributeProto.TYPE_PROTO:
        return type_text(attribute.tp)
    return helper.get_attribute_value(attribute) if attribute.type else None


def _tensor_text(flow: Flow, tensor: StoredTensor) -> str:
    if tensor.dtype.bits and 0 < tensor.elements <= 8:
        return f"{tensor.type} {next(tensor.values(8)).tolist()}"
    return f"{tensor.type} #{flow.digest_of(tensor)[:8]}"


def _json_value(value: Any) -> Any:
    """Converts a value to a form that strict JSON can hold."""
    if isinstance(value, list):
        return [_json_value(entry) for entry in value]
    if isinstance(value, float):
        return float(str(np.float32(value))) if math.isfinite(value) else str(value)  # 0.1, not 0.10000000149
    if value is None or isinstance(value, int):
        return value
    return storable(value if isinstance(value, bytes) else str(value))
