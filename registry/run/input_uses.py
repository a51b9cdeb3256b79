"""Reads from a graph what its inputs are for: an index into a table, a category, a feature with a known range."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from registry.model.dataflow import Node, Use

# These pass their first input's values on, in another shape or type.
_PASS_THROUGH = frozenset(
    (
        "Identity",
        "Cast",
        "Reshape",
        "Flatten",
        "Squeeze",
        "Unsqueeze",
        "Transpose",
        "Expand",
        "Slice",
        "Concat",
        "Gather",
    )
)
_KEEP_AXES = frozenset(("Identity", "Cast", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"))
# op -> {the slot of the indices: the slot of their table}
_LOOKUPS = {
    "Gather": {1: 0},
    "com.microsoft.GatherBlockQuantized": {1: 0},
    "com.microsoft.EmbedLayerNormalization": {0: 2, 1: 4},
    "com.microsoft.QEmbedLayerNormalization": {0: 2, 1: 4},
}
_CATEGORIES = re.compile("(cats|keys|pool|classes)_(strings|int64s)|(string|int64)_vocabulary")
_MOST_STEPS = 6


def _uses(port: Node, through: frozenset[str] | None) -> Iterator[Use]:
    """The uses of an input, the nearest first, and those behind the ops in `through`. None goes through any op."""
    nodes, seen = [port], {port}
    for _ in range(_MOST_STEPS):
        uses = [use for node in nodes for use in node.users]
        yield from uses
        onward = (use.node for use in uses if through is None or (use.node.op in through and use.slot == 0))
        nodes = [node for node in dict.fromkeys(onward) if node not in seen]
        seen.update(nodes)


def _attributes(node: Node) -> dict[str, Any]:
    return {item.name: helper.get_attribute_value(item) for item in node.proto.attribute} if node.proto else {}


def _weight_shape(node: Node, slot: int) -> list[int]:
    """Empty if that input is not a weight."""
    if (link := node.links.get(slot)) and link.node.op in _KEEP_AXES:
        node, slot = link.node, 0
    return node.constants[slot].shape if slot in node.constants else []


def table_length(port: Node) -> int | None:
    """The length of the shortest table that the input indexes."""
    lengths = []
    for use in _uses(port, _PASS_THROUGH):
        slot = _LOOKUPS.get(use.node.op, {}).get(use.slot) if isinstance(use.slot, int) else None
        if slot is not None and (shape := _weight_shape(use.node, slot)):
            lengths.append(shape[_attributes(use.node).get("axis", 0) % len(shape)])
    return min(lengths, default=None)


def categories(port: Node, *, text: bool) -> tuple[list[Any], bool]:
    """The strings or integers that the nearest encoder knows, and whether the input is split into words first."""
    is_split = False
    for use in _uses(port, None if text else _PASS_THROUGH):
        is_split = is_split or use.node.op.endswith(("Tokenizer", "StringSplit"))
        for name, values in _attributes(use.node).items():
            if _CATEGORIES.fullmatch(name) and values and isinstance(values[0], bytes) == text:
                return [value.decode(errors="replace") for value in values] if text else values, is_split
    return [], is_split


def required_size(port: Node, axis: int, rank: int) -> int | None:
    """The size that the first layer's weights demand of an axis that the signature leaves open."""
    for use in (use for use in _uses(port, _KEEP_AXES) if use.slot == 0):
        op, shape = use.node.op, _weight_shape(use.node, 1)
        if op in ("Conv", "ConvInteger") and axis == 1 and shape[1:]:
            return int(shape[1] * _attributes(use.node).get("group", 1))
        if op in ("MatMul", "MatMulInteger", "Gemm") and axis == rank - 1 and len(shape) == 2:
            return shape[1] if _attributes(use.node).get("transB") else shape[0]
    return None


def feature_scales(port: Node, width: int) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """The mean and spread of each feature, by a scaler or by a forest's thresholds. Noise around 0 would miss them."""
    for use in _uses(port, _KEEP_AXES):
        # A data frame's columns are inputs of their own, and are joined before they are scaled.
        is_column = use.node.op == "Concat" and width == 1 and len(use.node.links) > 1
        if is_column and isinstance(use.slot, int) and (joined := feature_scales(use.node, len(use.node.links))):
            return joined[0][[use.slot]], joined[1][[use.slot]]
        attributes = _attributes(use.node) if use.node.op.startswith("ai.onnx.ml.") else {}
        if len(attributes.get("offset", ())) == len(attributes.get("scale", ())) == width:
            scale = np.array(attributes["scale"])
            return np.array(attributes["offset"]), 1 / np.where(scale == 0, 1, scale)
        if "nodes_values" in attributes and "nodes_modes" in attributes:
            is_split = np.array(attributes["nodes_modes"]) != b"LEAF"
            features, thresholds = (
                np.array(attributes[name])[is_split] for name in ("nodes_featureids", "nodes_values")
            )
            usable = np.isfinite(thresholds) & (features >= 0) & (features < width)
            features, thresholds = features[usable], thresholds[usable]
            counts = np.maximum(np.bincount(features, minlength=width), 1)
            mean = np.bincount(features, thresholds, width) / counts
            spread = np.sqrt(np.bincount(features, (thresholds - mean[features]) ** 2, width) / counts)
            return mean, np.where(spread > 0, spread, 1)
    return None
