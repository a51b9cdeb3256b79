"""The diff across formats and the `stale` gate, on one layer that is written in every format."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support import caffe, ncnn, tensorflow, tflite
from tests.support.models import save

WEIGHTS = np.random.default_rng(0).standard_normal((24, 40), np.float32)
TRAINED = WEIGHTS + 0.02 * np.random.default_rng(1).standard_normal(WEIGHTS.shape, np.float32)
UNRELATED = np.random.default_rng(2).standard_normal(WEIGHTS.shape, np.float32)


def onnx_model(folder, weights):
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, weights.shape[1]])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, len(weights)])
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Relu", ["h"], ["y"])]
    graph = helper.make_graph(nodes, "net", [x], [y], [numpy_helper.from_array(weights.T, "w")])
    save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")
    return folder / "model.onnx"


def int8_tflite(folder, weights):
    scale = np.abs(weights).max(axis=1) / 127
    integers = np.round(weights / scale[:, None]).astype(np.int8)
    return tflite.dense(integers, tflite.quantised(scale)).save(folder / "int8.tflite")


def float16_ncnn(folder, weights):
    return ncnn.small_model(folder, weights.astype(np.float16), "half")


EXACT = {
    "tflite": tflite.small_model,
    "caffe": caffe.small_model,
    "ncnn": ncnn.small_model,
    "tensorflow": lambda folder, weights: tensorflow.small_model(folder, np.ascontiguousarray(weights.T)),
}
COPIES = EXACT | {"int8-tflite": int8_tflite, "float16-ncnn": float16_ncnn}


def assert_distance(change, old, new):
    old, new = old.astype(np.float64), new.astype(np.float64)
    assert change.outcome == "moved"
    assert change.max_abs == pytest.approx(np.abs(new - old).max(), rel=1e-3)
    assert change.relative_l2 == pytest.approx(np.linalg.norm(new - old) / np.linalg.norm(old), rel=1e-3)


@pytest.mark.parametrize("name", EXACT)
def test_conversion_has_the_same_values_in_both_directions(registry, tmp_path, name):
    paths = onnx_model(tmp_path / "a", WEIGHTS), EXACT[name](tmp_path / "b", WEIGHTS)
    for old, new in (paths, paths[::-1]):
        (graph,) = registry.diff(old, new).graphs
        assert graph.changes == ["graph", "interface", "breaking"]
        assert sum(graph.tensors.parameters.get(same, 0) for same in ("identical", "rearranged")) == WEIGHTS.size
        pairs = [(pair.direction, pair.old.name, pair.new.name) for pair in graph.conversion.values]
        assert pairs == [("input", "x", "x"), ("output", "y", "y")]


@pytest.mark.parametrize("name", EXACT)
def test_distance_to_a_fine_tuned_copy_is_numpys(registry, tmp_path, name):
    (graph,) = registry.diff(onnx_model(tmp_path / "a", WEIGHTS), EXACT[name](tmp_path / "b", TRAINED)).graphs
    (change,) = graph.tensors.changed
    assert_distance(change, WEIGHTS, TRAINED)


def test_distance_to_a_copy_of_lower_precision_is_numpys(registry, tmp_path):
    scale = np.abs(WEIGHTS).max(axis=1, keepdims=True) / 127
    for write, values in ((int8_tflite, np.round(WEIGHTS / scale) * scale), (float16_ncnn, np.float16(WEIGHTS))):
        (graph,) = registry.diff(onnx_model(tmp_path / "a", WEIGHTS), write(tmp_path / "b", WEIGHTS)).graphs
        (change,) = graph.tensors.changed
        assert_distance(change, WEIGHTS, values)


@pytest.mark.parametrize("name", COPIES)
def test_unrelated_model_is_not_called_a_conversion(cli, tmp_path, name):
    text = cli("diff", onnx_model(tmp_path / "a", WEIGHTS), COPIES[name](tmp_path / "b", UNRELATED)).stdout
    assert "No weight has the values of an old one" in text


@pytest.mark.parametrize("name", COPIES)
@pytest.mark.parametrize(("source", "copy"), [(TRAINED, WEIGHTS), (TRAINED, TRAINED), (WEIGHTS, WEIGHTS)])
def test_copy_is_stale_only_if_it_was_not_converted_again(registry, tmp_path, name, source, copy):
    onnx_model(tmp_path / "old", WEIGHTS), COPIES[name](tmp_path / "old", WEIGHTS)
    onnx_model(tmp_path / "new", source)
    path = COPIES[name](tmp_path / "new", copy)
    stale = [(each.path, each.source, each.tensors) for each in registry.diff(tmp_path / "old", tmp_path / "new").stale]
    assert stale == ([] if source is copy else [(path.name, "model.onnx", 1)])


@pytest.mark.parametrize("name", EXACT)
def test_onnx_graph_is_stale_if_only_its_copy_was_trained(registry, tmp_path, name):
    for folder, weights in (("old", WEIGHTS), ("new", TRAINED)):
        onnx_model(tmp_path / folder, WEIGHTS)
        path = EXACT[name](tmp_path / folder, weights)
    (stale,) = registry.diff(tmp_path / "old", tmp_path / "new").stale
    assert (stale.path, stale.source) == ("model.onnx", path.name)


@pytest.mark.parametrize("name", COPIES)
def test_unrelated_model_beside_a_trained_one_is_not_stale(registry, tmp_path, name):
    for folder, weights in (("old", WEIGHTS), ("new", TRAINED)):
        onnx_model(tmp_path / folder, weights), COPIES[name](tmp_path / folder, UNRELATED)
    assert not registry.diff(tmp_path / "old", tmp_path / "new").stale


@pytest.mark.parametrize("name", COPIES)
def test_attached_copy_is_stale_even_if_it_became_a_graph(registry, tmp_path, name):
    path = COPIES[name](tmp_path / "old", WEIGHTS)
    attached = sorted((tmp_path / "old").iterdir())
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    registry.push(onnx_model(tmp_path / "old", WEIGHTS), name="net", attach=attached)
    registry.push(onnx_model(tmp_path / "new", TRAINED), name="net", attach=attached)
    for new in ("net:2", tmp_path / "new"):
        assert [copy.path for copy in registry.diff("net:1", new).stale] == [path.name]


def test_size_of_a_selected_graph_is_that_of_its_own_files(registry, tmp_path):
    folder = tmp_path / "net"
    graph, half = onnx_model(folder, WEIGHTS), float16_ncnn(folder, WEIGHTS)
    registry.push(folder, name="net", bundle=True)
    diff = registry.diff("net#model.onnx", "net#half.param")
    assert diff.old.size == graph.stat().st_size
    assert diff.new.size == half.stat().st_size + half.with_suffix(".bin").stat().st_size


def test_scales_that_a_tflite_node_gains_are_one_change(registry, cli, tmp_path):
    paths = tflite.small_model(tmp_path, WEIGHTS), int8_tflite(tmp_path, WEIGHTS)
    (node,) = registry.diff(*paths).graphs[0].nodes.changed
    assert not node.inputs and not node.equivalent
    assert "FULLY_CONNECTED y: scales: none → input 1\n" in cli("diff", *paths).stdout


def test_change_to_weights_that_are_not_indexed_is_explained(cli, tmp_path):
    layers = ["Input x 0 1 x 0=40", "InnerProduct dense 1 1 x h 0=24 2=960", "Focus custom 1 1 h y"]
    old, new = (
        ncnn.write_model(tmp_path / name, layers, ncnn.tagged(WEIGHTS) + name.encode() * 4) for name in ("old", "new")
    )
    text = cli("diff", old, new).stdout
    assert "changed outside the indexed tensors" in text and "the 960 indexed parameters are identical" in text
    assert "Identical" not in text


@pytest.mark.parametrize(
    ("write", "target", "reservation"),
    [
        (onnx_model, "coreml", "it was checked for coreml only against a table"),
        (caffe.small_model, "onnxruntime@1.20", "it was not checked for onnxruntime@1.20"),
    ],
)
def test_ci_says_how_far_a_target_was_checked(cli, tmp_path, write, target, reservation):
    text = cli("ci", write(tmp_path, WEIGHTS), "--prefix", "", "--target", target, "--no-run").stdout
    assert f"Passed the gates, but {reservation};" in text


def test_copy_with_a_folded_batch_normalisation_is_stale(registry, tmp_path):
    gamma = np.linspace(0.7, 1.4, len(WEIGHTS), dtype=np.float32)
    for folder, weights in (("old", WEIGHTS), ("new", TRAINED)):
        model = onnx.load(path := onnx_model(tmp_path / folder, weights))
        statistics = {"gamma": gamma, "beta": 0 * gamma, "mean": 0 * gamma, "variance": gamma**0}
        model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in statistics.items())
        model.graph.node[1].CopyFrom(helper.make_node("BatchNormalization", ["h", *statistics], ["y"]))
        save(model, path)
        tflite.small_model(tmp_path / folder, WEIGHTS * gamma[:, None])
    assert [copy.path for copy in registry.diff(tmp_path / "old", tmp_path / "new").stale] == ["model.tflite"]
