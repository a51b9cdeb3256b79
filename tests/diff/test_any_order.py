import numpy as np
import pytest
from onnx import helper, numpy_helper

from registry import Registry
from registry.diff.weights.any_order import have_same_moments, may_have_same_values
from tests.support.models import make_model, save, value


def measured(tmp_path, *arrays):
    tensors = [numpy_helper.from_array(array, f"w{at}") for at, array in enumerate(arrays)]
    model = make_model([helper.make_node("Relu", ["x"], ["y"])], [value("x", [1])], [value("y", [1])], tensors)
    (graph,) = Registry.inspect(save(model, tmp_path / "m.onnx"), tensors=True).graphs
    return sorted(graph.tensors, key=lambda tensor: tensor.name)


@pytest.mark.parametrize("seed", range(8))
def test_layout_does_not_matter_and_values_do(tmp_path, seed):
    random = np.random.default_rng(seed)
    weight = (random.standard_normal((64, 300)) * 10.0 ** random.integers(-9, 9) + seed % 2).astype(np.float32)
    weight[0, 0] = (1, -np.inf)[seed % 3 == 0]
    layouts = np.pad(random.permutation(weight).T, 3), weight[:20], weight[20:]
    old, padded, head, tail, negated, scaled = measured(tmp_path, weight, *layouts, -weight, weight * 1.001)
    assert may_have_same_values(old, padded)
    assert have_same_moments([old], [head, tail])
    assert not may_have_same_values(old, negated)
    assert not may_have_same_values(old, scaled)
    assert not have_same_moments([old], [tail])
