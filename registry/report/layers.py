"""The chart of how far each layer's weights moved."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from registry.diff.weights.replaced import is_replaced
from registry.records.diff import GraphDiff
from registry.records.tensor_changes import TensorChange

_MAX_LAYERS = 60


class Layer(NamedTuple):
    name: str
    relative_l2: float | None
    """None if the layer's values are unrelated to the old ones."""
    share: float
    """The length of its bar, as a fraction of the longest."""


def change_by_layer(graph: GraphDiff) -> list[Layer]:
    """Returns the changed layers in graph order. A layer is the tensors whose labels agree up to the first number."""
    changes = sorted(
        (change for change in graph.tensors.changed if change.parameter and change.max_abs),
        key=lambda change: change.position,
    )
    layers: dict[str, list[TensorChange]] = {}
    for change in changes:
        prefix = re.match(r".*?\.\d+\b", change.label) if len(changes) > 16 else None
        layers.setdefault(prefix[0] if prefix else re.sub(r"\.(weight|bias)$", "", change.label), []).append(change)
    moved = {
        name: _mean_relative_l2([change for change in members if not is_replaced(change)])
        for name, members in layers.items()
    }
    longest = max(filter(None, moved.values()), default=1)
    shown = sorted(moved, key=lambda name: -(moved[name] or math.inf))[:_MAX_LAYERS]
    return [
        Layer(name, value, 1 if value is None else value / longest) for name, value in moved.items() if name in shown
    ]


def _mean_relative_l2(changes: Sequence[TensorChange]) -> float | None:
    """Returns the mean relative L2, weighted by size."""
    total = sum(change.elements for change in changes)
    return sum((change.relative_l2 or 0) * change.elements for change in changes) / total if total else None
