from unittest.mock import patch

import numpy as np
import pytest
from msgspec.structs import astuple
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

from registry.diff.weights import changes
from tests.support.models import make_model, value

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)


def holding(dtype, seed):
    random = np.random.default_rng(seed)
    arrays = [
        random.normal(0, 40, shape).clip(-100, 100) for shape in ((), (3,), (3,), (8, 8), (8, 8), (1024,), (1025,))
    ]
    arrays[1 + seed] *= 0
    if np.dtype(dtype).kind == "f":
        arrays[3 + seed][0] = np.inf, np.nan, *range(6)
    tensors = [numpy_helper.from_array(np.asarray(array).astype(dtype), f"w{at}") for at, array in enumerate(arrays)]
    nodes = [make_node("Add", [f"h{at}", f"w{at}"], [f"h{at + 1}"]) for at in range(len(arrays))]
    return make_model(nodes, [value("h0", [1])], [value(f"h{len(arrays)}", [1])], tensors)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, BFLOAT16, np.int8, np.int64])
def test_small_tensors_measured_together_have_the_figures_of_each_alone(graph_diff, dtype):
    old, new = holding(dtype, 0), holding(dtype, 1)
    with patch.object(changes, "distance", wraps=changes.distance) as alone:
        together = graph_diff(old, new).tensors.changed
    assert len(together) == 7
    assert alone.call_count == (3 if np.dtype(dtype).kind == "f" else 1)  # those too large, or not finite
    with patch.object(changes, "small_distances", return_value={}):
        for change, expected in zip(together, graph_diff(old, new).tensors.changed, strict=True):
            for actual, wanted in zip(astuple(change), astuple(expected), strict=True):
                assert actual == (pytest.approx(wanted, rel=1e-12) if isinstance(wanted, float) else wanted)
