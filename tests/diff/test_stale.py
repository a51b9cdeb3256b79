"""The `stale` gate, on variants that onnxruntime's own tools wrote."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.float16 import convert_float_to_float16

from registry.records.errors import GateFailed
from tests.support.models import mlp, save, weight


def network(step=0.0, seed=0, only=""):
    model = mlp(seed, width=32, layers=3)
    for number, tensor in enumerate(model.graph.initializer):
        if tensor.name.endswith(only):
            array = numpy_helper.to_array(tensor)
            noise = np.random.default_rng([number, 99]).standard_normal(array.shape, np.float32)
            tensor.CopyFrom(numpy_helper.from_array(array + step * 0.05 * noise, tensor.name))
    return model


def export(folder, model, **options):
    save(model, folder / "model.onnx")
    quantize_dynamic(folder / "model.onnx", folder / "int8.onnx", **options)
    save(convert_float_to_float16(onnx.load(folder / "model.onnx")), folder / "fp16.onnx")
    return folder


@pytest.fixture
def stale(registry):
    return lambda old, new: {copy.path: copy.source for copy in registry.diff(old, new).stale}


@pytest.mark.parametrize("step", [0.0005, 0.02, 5])
@pytest.mark.parametrize("left", [["int8.onnx"], ["fp16.onnx", "int8.onnx"], ["model.onnx"], []])
def test_only_the_variants_that_were_not_made_again_are_stale(stale, tmp_path, left, step):
    old, new = export(tmp_path / "old", network()), export(tmp_path / "new", network(step))
    for name in left:
        shutil.copy(old / name, new)
    assert sorted(stale(old, new)) == left


def test_quantising_again_makes_nothing_stale(stale, tmp_path):
    assert not stale(export(tmp_path / "old", network()), export(tmp_path / "new", network(), per_channel=True))


def test_copy_that_was_only_saved_again_is_still_stale(stale, tmp_path):
    old, new = export(tmp_path / "old", network()), export(tmp_path / "new", network(0.02))
    copy = onnx.load(old / "int8.onnx")
    copy.producer_version = "2"
    save(copy, new / "int8.onnx")
    assert list(stale(old, new)) == ["int8.onnx"]


def with_table(model, step=0.0):
    table = numpy_helper.to_array(weight("table", (1000, 32), 7)) * (1 + step)
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, ["batch"]))
    model.graph.node.insert(0, helper.make_node("Gather", ["table", "ids"], ["x"]))
    return model


def test_unchanged_encoder_beside_a_retrained_decoder_is_not_stale(stale, tmp_path):
    for folder, step in (("old", 0), ("new", 0.02)):
        save(with_table(network(seed=1)), tmp_path / folder / "encoder.onnx")
        save(with_table(network(step), step), tmp_path / folder / "decoder.onnx")
    assert not stale(tmp_path / "old", tmp_path / "new")


def test_another_fine_tune_of_the_same_base_is_not_a_copy(stale, tmp_path):
    for folder, step in (("old", 0), ("new", 0.05)):
        export(tmp_path / folder / "german", network(-0.02))
        export(tmp_path / folder / "french", network(step))
    assert not stale(tmp_path / "old", tmp_path / "new")


def test_model_with_the_same_backbone_is_not_stale_when_only_the_other_head_changes(stale, tmp_path):
    for folder, step in (("old", 0), ("new", 0.05)):
        save(network(9, only="2"), tmp_path / folder / "other.onnx")
        save(network(step, only="2"), tmp_path / folder / "model.onnx")
    assert not stale(tmp_path / "old", tmp_path / "new")


def test_attached_copy_fails_ci_and_promotion(registry, cli, tmp_path):
    old = export(tmp_path / "export", network())
    options = ("ci", old / "model.onnx", "--name", "net", "--prefix", "", "--attach", old / "int8.onnx", "--record")
    cli(*options, "--alias", "production")
    save(network(0.02), old / "model.onnx")
    assert "int8.onnx still has 6 weights that model.onnx has changed" in cli(*options, status=3).stdout
    cli(*options, "--accept", "stale:int8.onnx")
    with pytest.raises(GateFailed, match="stale"):
        registry.set_alias("net:2", "production", fail_on=["stale"])
