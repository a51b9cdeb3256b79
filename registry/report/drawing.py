"""Lays out a changed region of a graph. The template turns it into SVG."""

from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from registry.records.node_changes import Region, RegionNode

BOX_WIDTH, BOX_HEIGHT = 156, 40

_COLUMN, _ROW, _MARGIN = 176, 70, 28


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
