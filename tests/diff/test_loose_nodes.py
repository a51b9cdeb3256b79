import pytest
from onnx import helper

from tests.support.models import conv, save, weight


@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize("op", ["", "RandomNormal"])
def test_look_alike_nodes_with_no_edges_or_names_are_no_change(registry, tmp_path, count, op):
    model = conv()
    model.graph.node.extend([helper.make_node(op, [], [])] * count)
    old = save(model, tmp_path / "old/net.onnx")
    model.doc_string = "another"
    assert registry.diff(old, save(model, tmp_path / "new/net.onnx")).changes == ["metadata"]


@pytest.mark.parametrize("names", ["ab", "abab", [f"spare{number}" for number in range(60)]], ids=len)
def test_equal_tensors_that_nothing_uses_keep_their_names(graph_diff, names):
    old, new = conv(), conv()
    for model in (old, new):
        model.graph.initializer.extend(weight(name, [20]) for name in names)
    new.doc_string = "another"
    assert [change.new for change in graph_diff(old, new).header] == ["another"]
