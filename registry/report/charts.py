"""Geometry for the drawings. The templates turn it into SVG."""

import math
import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from registry.diff.weights.replaced import is_replaced
from registry.records.diff import GraphDiff, Region, RegionNode, TensorChange
from registry.records.graph import Tensor

BOX_WIDTH, BOX_HEIGHT = 156, 40
_COLUMN, _ROW, _MARGIN = 176, 70, 28
_MAX_LAYERS = 60


class Box(NamedTuple):
    node: RegionNode
    x: int
    y: int


class Drawing(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    edges: list[tuple[str, str]]
    """An SVG path, and its state."""


def draw_region(region: Region) -> Drawing:
    """Lays the nodes out in rows, each below the nodes that feed it."""
    feeding = {
        index: [source for source, target, _ in region.edges if target == index] for index in range(len(region.nodes))
    }
    try:
        order = list(TopologicalSorter(feeding).static_order())
    except CycleError:  # an old edge and a new one may run opposite ways
        order = list(feeding)
    depth: dict[int, int] = {}
    for index in order:
        depth[index] = 1 + max((depth[source] for source in feeding[index] if source in depth), default=-1)
    for index in (index for index in order if not feeding[index]):  # a source sits just above its first use
        depth[index] = max(
            0, min((depth[target] for source, target, _ in region.edges if source == index), default=1) - 1
        )
    rows = [[index for index in order if depth[index] == level] for level in sorted({*depth.values()})]
    width, places = max(map(len, rows)) * _COLUMN + 2 * _MARGIN, dict[int, tuple[int, int]]()
    for level, row in enumerate(rows):
        row.sort(
            key=lambda index: (
                sum(places.get(source, (0, 0))[0] for source in feeding[index]) / max(1, len(feeding[index]))
            )
        )
        left = (width - len(row) * _COLUMN + _COLUMN - BOX_WIDTH) // 2
        places |= {index: (left + column * _COLUMN, 4 + level * _ROW) for column, index in enumerate(row)}
    edges = [(_edge_path(places[source], places[target]), str(state)) for source, target, state in region.edges]
    boxes = [Box(node, *places[index]) for index, node in enumerate(region.nodes)]
    return Drawing(width, (len(rows) - 1) * _ROW + BOX_HEIGHT + 8, boxes, edges)


def _edge_path(source: tuple[int, int], target: tuple[int, int]) -> str:
    (x1, y1), (x2, y2) = source, target
    if y2 - y1 == _ROW:
        x1, x2, y1 = x1 + BOX_WIDTH // 2, x2 + BOX_WIDTH // 2, y1 + BOX_HEIGHT
        return f"M{x1} {y1}C{x1} {y1 + 16} {x2} {y2 - 16} {x2} {y2}"
    # Curve around the rows in between, on the left or on the right.
    y1, y2 = y1 + BOX_HEIGHT // 2, y2 + BOX_HEIGHT // 2
    if x1 <= x2:
        bend = x1 - 44
    else:
        x1, x2 = x1 + BOX_WIDTH, x2 + BOX_WIDTH
        bend = x1 + 44
    return f"M{x1} {y1}C{bend} {y1} {bend} {y2} {x2} {y2}"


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
