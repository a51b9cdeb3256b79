import re
from itertools import combinations

import pytest
from onnx.helper import make_node

from registry.report.html import to_html
from registry.report.region_layout import BOX_HEIGHT, MAX_DRAWINGS, MAX_NODES, draw_region
from tests.support.models import make_model, mlp, save, value
from tests.support.rewrites import Builder, normalised, scrambled


@pytest.fixture
def diff(registry, tmp_path):
    return lambda old, new: registry.diff(save(old, tmp_path / "old.onnx"), save(new, tmp_path / "new.onnx"))


def bounds_of_segments(path):
    """Yields the left, top, right and bottom of each segment. A curve stays within its control points."""
    x = y = None
    for command, text in re.findall(r"([MVC])([^MVC]+)", path):
        numbers = list(map(int, text.split()))
        xs, ys = ([x], numbers) if command == "V" else (numbers[::2], numbers[1::2])
        if command != "M":
            yield min(x, *xs), min(y, *ys), max(x, *xs), max(y, *ys)
        x, y = xs[-1], ys[-1]


def overlap(first, second):
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


@pytest.mark.parametrize("seed", range(14))
def test_no_box_covers_an_edge_or_another_box(diff, seed):
    (graph,) = diff(*scrambled(seed)).graphs
    assert graph.regions
    for panel in (panel for region in graph.regions for panel in draw_region(region).values()):
        boxes = [(box.x, box.y, box.x + box.width, box.y + BOX_HEIGHT) for box in panel.boxes]
        assert all(left >= 0 and right <= panel.width and bottom <= panel.height for left, _, right, bottom in boxes)
        assert not any(overlap(*pair) for pair in combinations(boxes, 2))
        segments = [segment for line, _ in panel.edges for segment in bounds_of_segments(line)]
        assert not any(overlap(segment, box) for segment in segments for box in boxes)


def test_old_is_drawn_beside_new_between_the_same_neighbours(diff):
    (region,) = diff(normalised(fused=False), normalised(fused=True)).graphs[0].regions
    old, new = draw_region(region).values()
    assert (len(old.boxes), len(old.edges)) == (11, 12)
    assert [box.label for box in sorted(new.boxes, key=lambda box: box.y)] == [
        "MatMul",
        "+ LayerNormalization",
        "MatMul",
    ]


def chain(ops):
    net, hidden = Builder(), "x"
    for op in ops:
        hidden = net.add(op, hidden, weights=[(16, 16)] * (op == "MatMul"))
    return net.model(hidden)


def test_an_inserted_node_is_drawn_beside_the_edge_that_it_interrupts(diff):
    (region,) = diff(chain(["Relu", "Tanh"]), chain(["Relu", "Neg", "Tanh"])).graphs[0].regions
    assert [(len(panel.boxes), len(panel.edges)) for panel in draw_region(region).values()] == [(2, 1), (3, 2)]


def test_the_page_says_how_many_drawings_it_leaves_out(diff):
    count = MAX_DRAWINGS + 3
    result = diff(*(chain(op for at in range(count) for op in ("MatMul", f"{side}{at}")) for side in ("Old", "New")))
    assert len(result.graphs[0].regions) == count
    assert "Not drawn: 3 more patterns" in to_html(result)


def test_a_rewrite_too_large_to_draw_is_not_cut_into_fragments(diff):
    result = diff(chain(["Relu"] * (MAX_NODES + 1)), chain(["Tanh"]))
    (region,) = result.graphs[0].regions
    assert sum(node.state == "removed" for node in region.nodes) == MAX_NODES + 1
    assert f"Not drawn, since it has more than {MAX_NODES} nodes" in to_html(result)


def test_a_cycle_is_not_drawn(diff):
    nodes = [make_node("Add", ["x", "y"], ["a"]), make_node("Neg", ["a"], ["y"])]
    new = make_model(nodes, [value("x", [1])], [value("y", [1])])
    assert "its nodes form a cycle" in to_html(diff(mlp(width=4, layers=1, activation="Tanh"), new))
