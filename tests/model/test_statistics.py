import math
import statistics as exact
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from registry import Registry
from registry.model import statistics, tensors, wire
from registry.model.dtypes import dtype_of
from registry.records.limits import CHUNK_MAX
from tests.model.building import NUMERIC, any_bits, external, holding, metadata_of, sparse, typed, write
from tests.model.oracle import assert_tensor_agrees

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
LARGEST = float(np.finfo(np.float64).max)


def measured(array):
    return metadata_of(holding(numpy_helper.from_array(array, "w"))).tensors[0]


def in_every_place(array):
    """Returns a model with the array as raw_data, typed, in a Constant and in w.bin, and the bytes of w.bin."""
    raw = numpy_helper.from_array(array, "raw")
    outside = external("outside", array.shape, "w.bin", raw.data_type, offset=1)
    constant = helper.make_node("Constant", [], ["constant"], value=raw)
    return holding(raw, typed("typed", array), outside, nodes=[constant]), b"\0" + raw.raw_data


@pytest.mark.parametrize("code", NUMERIC, ids=TensorProto.DataType.Name)
@settings(max_examples=8)
@given(count=st.integers(0, 300), seed=st.integers(0, 1000), payload_min=st.sampled_from([8, 1 << 16]))
def test_any_values_give_numpys_statistics_and_one_digest_wherever_they_lie(code, tmp_path, count, seed, payload_min):
    array = any_bits(code, count, seed)
    model, data = in_every_place(array)
    write(tmp_path / "w.bin", data)
    with (
        patch.object(wire, "PAYLOAD_MIN", payload_min),
        patch.object(statistics, "_STEP", 64),
        patch.object(tensors, "_VARINT_STEP", 37),
    ):
        described = Registry.inspect(write(tmp_path / "net.onnx", model), tensors=True).graphs[0].tensors
    for tensor in described:
        assert_tensor_agrees(tensor, array)
    assert len(described) == 4 and len({tensor.digest for tensor in described}) == 1


@pytest.mark.parametrize(
    ("code", "bits"),
    [(TensorProto.FLOAT, 32), (TensorProto.INT64, 64), (TensorProto.INT4, 4), (TensorProto.FLOAT6E2M3, 6)],
)
def test_a_tensor_of_several_chunks(code, bits, accept, tmp_path):
    array = any_bits(code, CHUNK_MAX * 8 // bits + 1001)
    model, data = in_every_place(array) if bits > 8 else (holding(numpy_helper.from_array(array, "raw")), b"")
    write(tmp_path / "w.bin", data)
    described = accept(write(tmp_path / "net.onnx", model)).graphs[0].tensors
    assert_tensor_agrees(described[0], array)
    assert len({(tensor.digest, tensor.mean, tensor.std, tensor.zeros) for tensor in described}) == 1


def test_one_changed_value_or_sparse_index_changes_the_digest():
    assert measured(np.array([1.0, 2.0])).digest != measured(np.array([1.0, 3.0])).digest
    model = holding()
    model.graph.sparse_initializer.extend(sparse(f"s{index}", [1], [index], [5]) for index in (0, 1))
    assert len({tensor.digest for tensor in metadata_of(model).tensors}) == 2


@given(st.lists(st.floats(), min_size=1, max_size=40), st.sampled_from([4, 1024]))
@example([LARGEST, -LARGEST] * 6, 4)
@example([LARGEST] * 4 + [-LARGEST] * 4, 4)
@example([LARGEST] * 9 + [LARGEST / 2], 4)
@example([5e-324, 0, 1e-320], 4)
def test_float64_of_any_magnitude_matches_exact_arithmetic(values, step):
    with patch.object(statistics, "_STEP", step):
        tensor = measured(np.array(values))
    finite = [number for number in values if math.isfinite(number)]
    assert tensor.nans + tensor.infs == len(values) - len(finite)
    if finite:
        slack = 1e-14 * max(map(abs, finite)) + 1e-322
        assert tensor.min <= tensor.mean <= tensor.max
        assert tensor.mean == pytest.approx(exact.mean(finite), rel=0, abs=slack)
        assert tensor.std == pytest.approx(exact.pstdev(finite), rel=0, abs=slack)


@settings(max_examples=20)
@given(
    st.sampled_from(
        [(np.float32, 1e4), (np.float32, -3e38), (np.float64, 1e9), (np.float64, -1e15), (np.float64, 1e200)]
    ),
    st.sampled_from([1000, 300_000]),
    st.sampled_from([100, 10_000]),
)
def test_a_large_mean_does_not_drown_a_small_spread(centre, count, width):
    dtype, mean = centre
    step = float(np.spacing(dtype(mean)))
    steps = np.random.default_rng(count).integers(0, width, count)
    tensor = measured((float(dtype(mean)) + steps * step).astype(dtype))
    assert tensor.mean == pytest.approx(float(dtype(mean)) + steps.mean() * step, rel=1e-15)
    assert tensor.std == pytest.approx(steps.std() * abs(step), rel=1e-6)


def test_the_lowest_float32_as_a_mask_value_does_not_overflow():
    lowest = float(np.finfo(np.float32).min)
    tensor = measured(np.array([lowest, 0] * 200_000, np.float32))
    assert (tensor.min, tensor.zeros, tensor.infs) == (lowest, 200_000, 0)
    assert (tensor.mean, tensor.std) == pytest.approx((lowest / 2, -lowest / 2), rel=1e-12)


def test_signalling_nans_are_counted_quietly():
    tensor = measured(np.array([0x7F800001, 0x3F800000] * 50, np.uint32).view(np.float32))
    assert (tensor.nans, tensor.mean) == (50, 1)


@pytest.mark.parametrize("code", [code for code in NUMERIC if dtype_of(code).bits <= 8])
def test_a_large_tensor_of_a_narrow_type_has_the_statistics_of_its_values(code):
    values = any_bits(code, (1 << 19) + 3)
    (tensor,) = metadata_of(holding(numpy_helper.from_array(values, "w"))).tensors
    assert_tensor_agrees(tensor, values)


@pytest.mark.parametrize("code", NUMERIC, ids=TensorProto.DataType.Name)
@pytest.mark.parametrize("count", [1, 2, 7, 64, 1001, 8191])
def test_blocks_measured_together_have_exactly_the_statistics_of_each_alone(code, count):
    dtype, random = dtype_of(code), np.random.default_rng(count)
    arrays = [any_bits(code, count, seed) for seed in range(3)]
    arrays += [(random.random(count) * spread + 1).astype(dtype.numpy) for spread in (0, 1, 3)]
    raws = [numpy_helper.from_array(array).raw_data for array in arrays]
    assert statistics.measure_each(dtype, raws, count) == [statistics.measure(dtype, raw, count) for raw in raws]
