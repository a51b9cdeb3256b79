"""Sums up the change of each layer: the relative L2 over all its weights, the unchanged ones too."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from registry.diff.weights.any_order import norm
from registry.diff.weights.distance import Distance, distance
from registry.diff.weights.graph_tensors import GraphTensors
from registry.diff.weights.labels import label, layer_name
from registry.diff.weights.quantisation import View
from registry.diff.weights.values import NotComparable
from registry.records.tensor_changes import LayerChange, TensorChange

_FEW_WEIGHTS = 16  # up to this many, each module is a layer of its own


class Measured(NamedTuple):
    change: TensorChange
    new: View
    figures: Distance


@dataclass
class _Layer:
    measured: list[Measured] = field(default_factory=list)
    same: list[View] = field(default_factory=list)
    left_out: int = 0


def change_by_layer(
    new: GraphTensors, changed: list[Measured], same: list[View], added: list[View]
) -> list[LayerChange]:
    """Returns the layers that changed, in the order of the graph."""
    numbered = len(changed) + len(same) + len(added) > _FEW_WEIGHTS
    layers: dict[str, _Layer] = defaultdict(_Layer)
    for item in sorted(changed, key=lambda item: item.change.position):
        layer = layers[layer_name(item.change.label, numbered=numbered)]
        if item.change.max_abs is None:
            layer.left_out += 1
        elif item.change.max_abs:
            layer.measured.append(item)
        else:
            layer.same.append(item.new)
    for view in added:
        layers[layer_name(label(view), numbered=numbered)].left_out += 1
    layers = {name: layer for name, layer in layers.items() if layer.measured or layer.left_out}
    for view in same if layers else ():
        if (name := layer_name(label(view), numbered=numbered)) in layers:
            layers[name].same.append(view)
    return [
        LayerChange(
            name,
            _relative_l2(new, layer),
            sum(item.change.outcome != "moved" for item in layer.measured),
            layer.left_out,
        )
        for name, layer in layers.items()
    ]


def _relative_l2(new: GraphTensors, layer: _Layer) -> float | None:
    if not layer.measured:
        return None
    old_norm = math.hypot(
        *(item.figures.old_norm for item in layer.measured), *(_norm(new, view) for view in layer.same)
    )
    delta_norm = math.hypot(*(item.figures.delta_norm for item in layer.measured))
    return delta_norm / old_norm if old_norm and math.isfinite(delta_norm / old_norm + old_norm) else None


def _norm(tensors: GraphTensors, view: View) -> float:
    """The index has the statistics of whole tensors as they are stored, so only others are read."""
    if not view.scale and not view.part:
        return norm(tensors.metadata(view))
    try:
        return distance(view, view).old_norm
    except NotComparable:
        return 0
