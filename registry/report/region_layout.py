"""Lays out a changed region of a graph, old beside new. The template turns it into SVG."""

from collections import Counter
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple
from unicodedata import east_asian_width

from registry.records.node_changes import NodeChanges, Region, RegionNode
from registry.report.rewrites import count_prefix, rewrite_text, side_text

BOX_HEIGHT = 38
MAX_DRAWINGS, MAX_NODES = 40, 80  # of a graph; of one side of a drawing

_ROW, _GAP, _LANE, _PADDING, _ARROW = 66, 14, 4, 8, 6
_OP_CHARACTER, _NAME_CHARACTER = 7.4, 5.9  # pixels, in the monospace sizes of base.css
_OP_COLUMNS, _NAME_COLUMNS = 40, 22
_SIGNS = {"added": "+ ", "removed": "\N{MINUS SIGN} ", "changed": "~ "}


class Box(NamedTuple):
    label: str
    name: str
    title: str
    """The op type and the name in full."""
    state: str
    width: int
    x: int = 0
    y: int = 0


class Panel(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    edges: list[tuple[str, str]]
    """The SVG paths of a line and of its arrowhead."""


def caption(region: Region, nodes: NodeChanges) -> str:
    if region.rewrite is not None:
        return rewrite_text([nodes.rewrites[region.rewrite]])
    members = [node for node in region.nodes if not node.neighbour]
    ops = side_text(Counter(node.op_type for node in members))
    what = f": {', '.join(region.changes)}" if region.changes else ""
    return f"{count_prefix(region.count)}{ops}{what} {members[0].state}"


def draw_region(region: Region) -> dict[str, Panel] | str:
    """Returns the old and the new side, or the reason why the region cannot be drawn."""
    panels = {}
    for side, absent in (("old", "added"), ("new", "removed")):
        edges = [(source, target) for source, target, state in region.edges if state != absent]
        linked = {index for edge in edges for index in edge}
        boxes = {
            index: _box(node, side)
            for index, node in enumerate(region.nodes)
            if node.state != absent and (index in linked or not node.neighbour or not edges)
        }
        if len(boxes) > MAX_NODES:
            return f"it has more than {MAX_NODES} nodes"
        try:
            panels[side] = _lay_out(boxes, edges)
        except CycleError:
            return "its nodes form a cycle"
    return panels


def _box(node: RegionNode, side: str) -> Box:
    state = "same" if node.neighbour else node.state
    full_name = node.old_name if side == "old" and node.old_name is not None else node.name
    label, name = _SIGNS.get(state, "") + _tail(node.op_type, _OP_COLUMNS), _tail(full_name, _NAME_COLUMNS)
    width = max(_columns(label) * _OP_CHARACTER, _columns(name) * _NAME_CHARACTER) + 2 * _PADDING
    return Box(label, name, f"{node.op_type} {full_name}", state, round(width))


def _columns(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def _tail(text: str, columns: int) -> str:
    return text if len(text) <= columns else "…" + text[1 - columns :]


def _levels(nodes: list[int], edges: list[tuple[int, int]]) -> dict[int, int]:
    """Puts each node below those that feed it, and then as close above its first use as it can be."""
    sources = {node: [source for source, target in edges if target == node] for node in nodes}
    levels: dict[int, int] = {}
    for node in TopologicalSorter(sources).static_order():
        levels[node] = 1 + max((levels[source] for source in sources[node]), default=-1)
    for node in reversed(levels):
        levels[node] = min((levels[target] - 1 for source, target in edges if source == node), default=levels[node])
    return levels


def _lay_out(boxes: dict[int, Box], edges: list[tuple[int, int]]) -> Panel:
    """Lays the boxes out in rows. An edge gets a lane of its own in each row that it crosses, so no box hides it."""
    levels, widths = _levels(list(boxes), edges), {node: box.width for node, box in boxes.items()}
    routes = []
    for source, target in edges:
        route = [source]
        for level in range(levels[source] + 1, levels[target]):
            route.append(lane := -len(levels))
            levels[lane], widths[lane] = level, _LANE
        routes.append([*route, target])
    above: dict[int, list[int]] = {item: [] for item in levels}
    for route in routes:
        for upper, lower in pairwise(route):
            above[lower].append(upper)
    rows = [[item for item in levels if levels[item] == level] for level in range(max(levels.values(), default=0) + 1)]
    width = max(sum(widths[item] + _GAP for item in row) for row in rows)
    centres: dict[int, int] = {}
    for row in rows:
        row.sort(key=lambda item: fmean([centres[upper] for upper in above[item]] or [width]))
        left = (width - sum(widths[item] + _GAP for item in row) + _GAP) // 2
        for item in row:
            centres[item] = left + widths[item] // 2
            left += widths[item] + _GAP

    paths = []
    for route in routes:
        # Edges arrive side by side, in the order that they come from, so that each arrowhead shows.
        arrivals, target = sorted(above[route[-1]], key=centres.__getitem__), route[-1]
        offset = round(widths[target] * ((arrivals.index(route[-2]) + 1) / (len(arrivals) + 1) - 0.5))
        paths.append(_edge_paths([*(centres[item] for item in route[:-1]), centres[target] + offset], levels[route[0]]))
    placed = [box._replace(x=centres[node] - box.width // 2, y=levels[node] * _ROW) for node, box in boxes.items()]
    return Panel(width, (len(rows) - 1) * _ROW + BOX_HEIGHT, placed, paths)


def _edge_paths(xs: list[int], first_level: int) -> tuple[str, str]:
    """`xs` has the edge's position in each row. It bends only between rows."""
    line = f"M{xs[0]} {first_level * _ROW + BOX_HEIGHT}"
    for level, (start, end) in enumerate(pairwise(xs), first_level):
        top, bottom = level * _ROW + BOX_HEIGHT, (level + 1) * _ROW - _ARROW
        middle = (top + bottom) // 2
        line += f"V{top}C{start} {middle} {end} {middle} {end} {bottom}"
    return line, f"M{xs[-1] - 4} {bottom}h8l-4 {_ARROW}z"
