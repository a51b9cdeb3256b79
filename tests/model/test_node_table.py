from onnx import helper
from onnx.helper import make_node

from registry.model.node_table import ABSENT, NodeTables
from tests.support.models import value


def graph_of(nodes, outputs=(), inputs=()):
    return helper.make_graph(nodes, "g", [value(name, [1]) for name in inputs], [value(name, [1]) for name in outputs])


def test_the_columns_say_what_the_nodes_do():
    graph = graph_of(
        [
            make_node("Clip", ["x", "", "top"], ["a"], "clip"),
            make_node("Source", [], ["", "b"]),
            make_node("Sink", "ab", []),
        ]
    )
    table = (tables := NodeTables()).of(graph)
    assert table.names == ["clip", "", ""]
    assert [kind.op_type for kind in table.kinds] == ["Clip", "Source", "Sink"]
    for rows, field in ((table.inputs, "input"), (table.outputs, "output")):
        assert [[*map(tables.name, row)] for row in rows] == [getattr(node, field)[:] for node in graph.node]
        assert [*reversed(rows)] == [rows[2], rows[1], rows[0]]
    assert table.inputs[0][1] == ABSENT
    assert tables.of(graph) is table


def test_only_equal_nodes_share_a_kind():
    nodes = [
        make_node("Elu", ["x"], ["a"], "first", alpha=0.1),
        make_node("Elu", ["a"], ["b"], "second", alpha=0.1),
        make_node("Elu", ["b"], ["c"], alpha=0.2),
        make_node("Elu", ["c"], ["d"], alpha=0.1, domain="other"),
        make_node("Elu", ["d"], ["e"], alpha=0.1, overload="other"),
        make_node("Elu", ["e"], ["f", ""], alpha=0.1),
        make_node("Elu", ["f"], [""], alpha=0.1),
    ]
    kinds = NodeTables().of(graph_of(nodes)).kinds
    assert kinds[0] is kinds[1]
    assert len({*kinds}) == len({kind.key for kind in kinds}) == 6
    assert NodeTables().of(graph_of(nodes[1:])).kinds[0].key == kinds[0].key


def test_a_node_captures_the_outer_values_that_its_subgraphs_read_at_any_depth():
    inner = graph_of([make_node("Sum", ["deep", "own", "given", ""], ["sum"])], ["sum", "returned"])
    body = graph_of(
        [make_node("Relu", ["near"], ["own"]), make_node("If", ["given"], ["y"], then_branch=inner)], ["y"], ["given"]
    )
    tables = NodeTables()
    (kind,) = tables.of(graph_of([make_node("Loop", ["count"], ["y"], body=body)])).kinds
    assert {*map(tables.name, kind.captured)} == {"near", "deep", "returned"}
