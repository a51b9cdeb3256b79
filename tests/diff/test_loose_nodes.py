import pytest
from onnx import helper

from tests.support.models import conv, save


@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize("op", ["", "RandomNormal"])
def test_look_alike_nodes_with_no_edges_or_names_are_no_change(registry, tmp_path, count, op):
    model = conv()
    model.graph.node.extend([helper.make_node(op, [], [])] * count)
    old = save(model, tmp_path / "old/net.onnx")
    model.doc_string = "another"
    assert registry.diff(old, save(model, tmp_path / "new/net.onnx")).changes == ["metadata"]
