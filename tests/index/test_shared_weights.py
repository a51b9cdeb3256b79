"""`shares-weights:` finds the same values in any order, and nothing that only looks alike."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.support.models import make_model, save, value

SHAPE = (600, 512)  # more than one block of the statistics, so that the order changes their rounding


def holding(*arrays):
    weights = [numpy_helper.from_array(np.ascontiguousarray(array), f"w{index}") for index, array in enumerate(arrays)]
    return make_model([helper.make_node("Identity", ["x"], ["y"])], [value("x", [1])], [value("y", [1])], weights)


def shares(registry, ref):
    return {hit.name: round(hit.share, 3) for hit in registry.search(f"shares-weights:{ref}")}


def varied(seed):
    random = np.random.default_rng(seed)
    normal = random.normal(size=SHAPE)
    return [
        normal.astype(np.float32),
        (1000 + normal / 100).astype(np.float32),
        (normal * 1e-20).astype(np.float32),
        np.clip(normal * 60, -127, 127).astype(np.int8),
        np.clip(normal * 3, -7, 7).astype(np.int8),
        np.clip(normal, -1.5, 1.5).astype(np.float16),
    ]


def test_values_match_in_any_order_and_others_with_the_same_range_do_not(stack, registry):
    arrays, random = varied(0), np.random.default_rng(2)
    registry.push(holding(*arrays), name="base")
    registry.push(holding(*(array.T for array in arrays)), name="transposed")
    registry.push(holding(*(np.sort(array, None) for array in arrays)), name="sorted")
    registry.push(holding(random.permutation(arrays[0].ravel()), arrays[0].T), name="part")
    registry.push(holding(*varied(1)), name="unrelated")
    assert shares(registry, "base") == {"transposed": 1, "sorted": 1, "part": 0.25}


@pytest.mark.filterwarnings("ignore:overflow")
def test_constants_masks_and_small_tensors_prove_nothing(stack, registry):
    random = np.random.default_rng(0)
    small, ternary = random.normal(size=(8, 8)), random.integers(-1, 2, SHAPE, np.int8)
    mask = np.tril(np.full((200, 200), -1e4, np.float32))
    extremes = [random.uniform(-1, 1, (100, 100)) * scale for scale in (1e308, 1e-320)]
    constants = [np.zeros(SHAPE, np.float32), np.full(SHAPE, 3, np.int8)]
    registry.push(holding(small, ternary, mask, *constants, *extremes), name="base")
    registry.push(holding(small, ternary.T, mask.T, *constants, *(array.T for array in extremes)), name="alike")
    registry.push(holding(ternary, mask, *extremes), name="identical")
    assert shares(registry, "base") == {"identical": 1}


def test_reference_may_name_one_graph(registry, tmp_path):
    for seed, name in enumerate(("encoder", "decoder")):
        registry.push(save(holding(varied(seed)[0]), tmp_path / f"both/{name}.onnx"))
    registry.push(tmp_path / "both", bundle=True)
    assert shares(registry, "both") == {"encoder": 0.5, "decoder": 0.5}
    assert shares(registry, "both#decoder.onnx") == {"decoder": 1}
