"""Geometry for the drawings. The templates turn it into SVG."""

import math
import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from registry.records.diff import GraphDiff, Region, RegionNode, TensorChange
from registry.records.graph import Tensor
from registry.report.weights import is_replaced

BOX_WIDTH, BOX_HEIGHT = 156, 40
_COLUMN, _ROW, _MARGIN = 176, 70, 28
_MOST_LAYERS = 60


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
    """In rows, each node below those that feed it."""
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
            key=lambda index: sum(places.get(one, (0, 0))[0] for one in feeding[index]) / max(1, len(feeding[index]))
        )
        left = (width - len(row) * _COLUMN + _COLUMN - BOX_WIDTH) // 2
        places |= {index: (left + column * _COLUMN, 4 + level * _ROW) for column, index in enumerate(row)}
    edges = [(_path(places[source], places[target]), str(state)) for source, target, state in region.edges]
    boxes = [Box(node, *places[index]) for index, node in enumerate(region.nodes)]
    return Drawing(width, (len(rows) - 1) * _ROW + BOX_HEIGHT + 8, boxes, edges)


def _path(source: tuple[int, int], target: tuple[int, int]) -> str:
    (x1, y1), (x2, y2) = source, target
    if y2 - y1 == _ROW:
        x1, x2, y1 = x1 + BOX_WIDTH // 2, x2 + BOX_WIDTH // 2, y1 + BOX_HEIGHT
        return f"M{x1} {y1}C{x1} {y1 + 16} {x2} {y2 - 16} {x2} {y2}"
    side = -1 if x1 <= x2 else 1  # round the rows between, by the side
    x1, x2, y1, y2 = (
        x1 + BOX_WIDTH * (side > 0),
        x2 + BOX_WIDTH * (side > 0),
        y1 + BOX_HEIGHT // 2,
        y2 + BOX_HEIGHT // 2,
    )
    bend = (max if side > 0 else min)(x1, x2) + side * 44
    return f"M{x1} {y1}C{bend} {y1} {bend} {y2} {x2} {y2}"


class Layer(NamedTuple):
    name: str
    relative_l2: float | None
    """None where its values are new, and not the old ones moved."""
    share: float
    """Of the longest bar."""


def change_by_layer(graph: GraphDiff) -> list[Layer]:
    """In the order of the graph. A layer is the tensors whose labels agree up to the first number."""
    changes = sorted(
        (one for one in graph.tensors.changed if one.parameter and one.max_abs), key=lambda one: one.position
    )
    layers: dict[str, list[TensorChange]] = {}
    for change in changes:
        found = re.match(r".*?\.\d+\b", change.label) if len(changes) > 16 else None
        layers.setdefault(found[0] if found else re.sub(r"\.(weight|bias)$", "", change.label), []).append(change)
    moved = {name: _pooled([one for one in listed if not is_replaced(one)]) for name, listed in layers.items()}
    longest = max(filter(None, moved.values()), default=1)
    shown = sorted(moved, key=lambda name: -(moved[name] or math.inf))[:_MOST_LAYERS]
    return [
        Layer(name, value, 1 if value is None else value / longest) for name, value in moved.items() if name in shown
    ]


def _pooled(changes: Sequence[TensorChange]) -> float | None:
    """The mean relative L2, weighted by size."""
    total = sum(change.elements for change in changes)
    return sum((change.relative_l2 or 0) * change.elements for change in changes) / total if total else None


def trend(
    points: Sequence[tuple[int, float]], width: int, height: int, *, from_zero: bool = False
) -> list[tuple[float, float]]:
    """Where values by version lie in a box."""

    def spread(values: list[float], length: int, *also: float) -> list[float]:
        low, high = min([*values, *also]) / 2, max(values) / 2  # halved, so that their distance cannot overflow
        return [length * ((value / 2 - low) / (high - low) if high > low else 0.5) for value in values]

    across, up = (
        spread([point[0] for point in points], width),
        spread([point[1] for point in points], height, *[0] * from_zero),
    )
    return [(round(x, 1), round(height - y, 1)) for x, y in zip(across, up, strict=True)]


def value_range(tensor: Tensor) -> list[float]:
    """Start and length, out of 100 with zero at 50: of min to max, then of one deviation about the mean."""
    low, high, mean, std = (value or 0 for value in (tensor.min, tensor.max, tensor.mean, tensor.std))
    reach = max(abs(low), abs(high)) or 1
    places = [50 + 49 * (value / reach) for value in (low, high, max(low, mean - std), min(high, mean + std))]
    return [
        round(one, 1) for one in (places[0], max(1, places[1] - places[0]), places[2], max(1, places[3] - places[2]))
    ]
