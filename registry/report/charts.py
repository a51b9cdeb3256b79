"""Geometry for the drawings. The templates turn it into SVG."""

import math
from collections.abc import Sequence

from registry.records.graph import Tensor
from registry.records.tensor_changes import LayerChange

_MAX_LAYERS = 60


def most_changed_layers(layers: list[LayerChange]) -> tuple[list[LayerChange], list[LayerChange], float]:
    """Returns the layers to show first, the rest, and the largest figure. Both lists keep the order of the graph."""
    ranked = sorted(layers, key=lambda layer: -(layer.relative_l2 or math.inf))
    first = {layer.name for layer in ranked[:_MAX_LAYERS]}
    shown, rest = ([layer for layer in layers if (layer.name in first) == is_first] for is_first in (True, False))
    return shown, rest, max((layer.relative_l2 or 0 for layer in layers), default=0) or 1


def trend(
    points: Sequence[tuple[int, float]], width: int, height: int, *, from_zero: bool = False
) -> list[tuple[float, float]]:
    """Scales (version, value) points to coordinates in a box of `width` by `height`."""

    def spread(values: Sequence[float], length: int, *also: float) -> list[float]:
        low, high = min([*values, *also]) / 2, max(values) / 2  # halved, so that their distance cannot overflow
        return [length * ((value / 2 - low) / (high - low) if high > low else 0.5) for value in values]

    versions, values = [point[0] for point in points], [point[1] for point in points]
    across = spread(versions, width)
    up = spread(values, height, 0) if from_zero else spread(values, height)
    return [(round(x, 1), round(height - y, 1)) for x, y in zip(across, up, strict=True)]


def value_range(tensor: Tensor) -> list[float]:
    """Returns the start and length of two bars, min to max and mean ± std, on a scale of 100 with zero at 50."""
    low, high, mean, std = (value or 0 for value in (tensor.min, tensor.max, tensor.mean, tensor.std))
    limit = max(abs(low), abs(high)) or 1
    places = [50 + 49 * (value / limit) for value in (low, high, max(low, mean - std), min(high, mean + std))]
    return [
        round(number, 1)
        for number in (places[0], max(1, places[1] - places[0]), places[2], max(1, places[3] - places[2]))
    ]
