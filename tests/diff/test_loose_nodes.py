import pytest
from onnx import helper

from tests.support.models import conv, save


@pytest.mark.xfail(strict=True, reason="look-alikes that no edge leads to are never paired")
@pytest.mark.parametrize("count", [2, 20])
@pytest.mark.parametrize("length", [1, 2])
def test_unused_look_alike_nodes_are_no_change(registry, tmp_path, count, length):
    model = conv()
    for index in range(count):
        model.graph.node.append(helper.make_node("RandomNormal", [], [f"r{index}"], shape=[1]))
        model.graph.node.extend([helper.make_node("Relu", [f"r{index}"], [f"s{index}"])] * (length - 1))
    old = save(model, tmp_path / "old/net.onnx")
    model.doc_string = "another"
    assert registry.diff(old, save(model, tmp_path / "new/net.onnx")).changes == ["metadata"]
