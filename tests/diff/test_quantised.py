"""Diffs of quantised models, tested against what onnxruntime's own quantisers write."""

import statistics

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime import InferenceSession
from onnxruntime import quantization as ort
from onnxruntime.capi import _pybind_state

from tests.support.models import make_model, save, value, weight

SHAPES = {"kernel": (8, 3, 3, 3), "shift": (8,), "dense": (32, 32), "bias": (32,), "last": (32, 24)}


def network():
    nodes = [
        helper.make_node("Conv", ["x", "kernel", "shift"], ["a"], "conv"),
        helper.make_node("Flatten", ["a"], ["b"], "flatten"),
        helper.make_node("Gemm", ["b", "dense", "bias"], ["c"], "gemm", transB=1),
        helper.make_node("Tanh", ["c"], ["d"], "tanh"),
        helper.make_node("MatMul", ["d", "last"], ["y"], "matmul"),
    ]
    weights = [weight(name, shape, seed) for seed, (name, shape) in enumerate(SHAPES.items())]
    return make_model(nodes, [value("x", [1, 3, 4, 4])], [value("y", [1, 24])], weights)


class Samples(ort.CalibrationDataReader):
    def __init__(self):
        self.left = iter(np.random.default_rng(0).standard_normal((4, 1, 3, 4, 4), np.float32))

    def get_next(self):
        return next(({"x": sample} for sample in self.left), None)


def quantise(how, old, new, **options):
    if how == "dynamic":
        ort.quantize_dynamic(old, new, **options)
    else:
        ort.quantize_static(old, new, Samples(), quant_format=ort.QuantFormat[how], **options)
    return new


@pytest.mark.parametrize("weight_type", [ort.QuantType.QInt8, ort.QuantType.QUInt8])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("how", ["dynamic", "QDQ", "QOperator"])
def test_every_quantised_weight_is_within_half_a_step_of_the_old(registry, tmp_path, how, per_channel, weight_type):
    old = save(network(), tmp_path / "old.onnx")
    options = {} if how == "dynamic" else {"activation_type": ort.QuantType.QUInt8}
    new = quantise(how, old, tmp_path / "new.onnx", per_channel=per_channel, weight_type=weight_type, **options)
    largest = {tensor.name: abs(numpy_helper.to_array(tensor)).max() for tensor in network().graph.initializer}
    forward, backward = (registry.diff(*paths).graphs[0].tensors for paths in ((old, new), (new, old)))
    changed = {change.old: change for change in forward.changed}
    assert changed.keys() == SHAPES.keys() - ({"shift", "bias"} if how == "dynamic" else set())
    assert not forward.removed and not any(ref.parameter for ref in forward.added)
    for name, change in changed.items():
        assert 0 < change.max_abs <= largest[name] / 254 * 1.001 and change.cosine > 0.9999, name
    assert {change.new: change.max_abs for change in backward.changed} == {
        name: change.max_abs for name, change in changed.items()
    }


def test_same_integers_under_another_scale_are_a_changed_weight(graph_diff, tmp_path):
    path = quantise("dynamic", save(network(), tmp_path / "float.onnx"), tmp_path / "int.onnx")
    old, new = onnx.load(path), onnx.load(path)
    scale = next(tensor for tensor in new.graph.initializer if tensor.name == "last_scale")
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * np.float32(2), scale.name))
    first = graph_diff(old, new).tensors.changed[0]
    assert (first.new, first.relative_l2) == ("last_quantized", pytest.approx(1))


def product(node, weights, rows, **options):
    arrays = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    return make_model(node, [value("x", [rows, rows])], [value("y", None)], arrays, **options)


def assert_agrees_with_the_runtime(graph_diff, matrix, new):
    """Multiplying the identity by a weight gives the values that the runtime takes it for."""
    rows = len(matrix)
    (actual,) = InferenceSession(new.SerializeToString()).run(None, {"x": np.eye(rows, dtype=np.float32)})
    old = product([helper.make_node("MatMul", ["x", "w"], ["y"])], {"w": matrix}, rows)
    (change,) = graph_diff(old, new).tensors.changed
    assert change.max_abs == pytest.approx(abs(actual - matrix).max(), rel=1e-4)
    assert change.relative_l2 == pytest.approx(np.linalg.norm(actual - matrix) / np.linalg.norm(matrix), rel=1e-4)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(64, 64), (80, 24)])
def test_four_bit_blocks_are_unpacked_as_the_runtime_does(graph_diff, rows, columns, symmetric):
    matrix, blocks = numpy_helper.to_array(weight("w", (rows, columns))).copy(), -(-rows // 32)
    packed, scales = np.zeros((columns, blocks, 16), np.uint8), np.zeros((columns, blocks), np.float32)
    zeros = np.zeros((columns, (blocks + 1) // 2), np.uint8)
    # The kernel behind MatMulNBitsQuantizer, which itself needs a package that onnxruntime does not install.
    _pybind_state.quantize_matmul_4bits(packed, matrix, scales, zeros, 32, columns, rows, symmetric)
    weights = {"w_Q4": packed, "scales": scales} | ({} if symmetric else {"zeros": zeros})
    packing = {"K": rows, "N": columns, "bits": 4, "block_size": 32}
    node = helper.make_node("MatMulNBits", ["x", *weights], ["y"], domain="com.microsoft", **packing)
    assert_agrees_with_the_runtime(graph_diff, matrix, product([node], weights, rows, domains={"com.microsoft": 1}))


def test_blocked_scales_are_applied_as_the_runtime_does(graph_diff):
    matrix = numpy_helper.to_array(weight("w", (40, 24)))
    scales = np.random.default_rng(0).uniform(0.002, 0.004, (3, 24)).astype(np.float32)
    integers = np.round(matrix / np.repeat(scales, 16, axis=0)[:40]).astype(np.int8)
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "scales"], ["w"], axis=0, block_size=16),
        helper.make_node("Gemm", ["x", "w"], ["y"]),
    ]
    new = product(nodes, {"q": integers, "scales": scales}, 40, opset=21, ir=10)
    assert_agrees_with_the_runtime(graph_diff, matrix, new)


def test_minilm_against_its_quantised_export(registry, real_export):
    result = registry.diff(real_export(), real_export("onnx/model_quantized.onnx"))
    (graph,) = result.graphs
    assert result.changes == ["metadata", "weights", "graph"]
    assert (round(result.old.size / 1e6), round(result.new.size / 1e6)) == (90, 23)
    assert [(change.old, change.new, change.count) for change in graph.nodes.replaced] == [
        ("MatMul", "MatMulInteger", 36)
    ]
    assert (len(graph.nodes.removed), graph.nodes.changed, len(graph.tensors.changed)) == (36, [], 39)
    assert graph.tensors.changed[0].label == "embeddings.position_embeddings.weight"
    assert statistics.median(change.relative_l2 for change in graph.tensors.changed) == pytest.approx(0.016, abs=0.001)
