import gc
import threading

import numpy as np
import pytest
from onnx import helper, numpy_helper

from registry.store import codec
from tests.support.edits import copy
from tests.support.models import mlp, save, weight


def mixed():
    model = mlp()
    model.graph.initializer.extend(
        [weight("half", (200, 200), 1, np.float16), numpy_helper.from_array(np.arange(-9, 9), "steps")]
    )
    model.graph.node.append(helper.make_node("Gather", ["half", "steps"], ["picked"], axis=1))
    return model


def with_constant_nodes(model):
    constants = [
        helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in model.graph.initializer[:-1]
    ]
    constants.append(helper.make_node("Constant", [], ["steps"], value_ints=range(-9, 9)))
    nodes = [*constants, *copy(model).graph.node]
    del model.graph.initializer[:], model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def with_typed_fields(model):
    for tensor in model.graph.initializer:
        tensor.CopyFrom(helper.make_tensor(tensor.name, tensor.data_type, tensor.dims, numpy_helper.to_array(tensor)))
        assert not tensor.raw_data
    return model


WRITERS = {
    "json": lambda folder: save(mixed(), folder / "new.json"),
    "textproto": lambda folder: save(mixed(), folder / "new.textproto"),
    "external": lambda folder: save(mixed(), folder / "new.onnx", external="new.data"),
    "constants": lambda folder: save(with_constant_nodes(mixed()), folder / "new.onnx"),
    "typed": lambda folder: save(with_typed_fields(mixed()), folder / "new.onnx"),
}


@pytest.mark.parametrize("form", WRITERS)
def test_model_against_itself_in_another_serialisation_is_no_change(registry, tmp_path, form):
    old, new = save(mixed(), tmp_path / "old.onnx"), WRITERS[form](tmp_path)
    registry.push(old, name="net")
    assert registry.push(new, name="net").changes == []
    for operands in ((old, new), ("net:2", "net:1")):
        result = registry.diff(*operands)
        assert result.old.digest != result.new.digest and result.changes == []
        assert (result.graphs[0].nodes.unchanged, result.graphs[0].tensors.unchanged) == (7, 6)


def decoded_sizes(monkeypatch):
    sizes, decode = [], codec.decode

    def watched(*arguments):
        sizes.append(len(plain := decode(*arguments)))
        return plain

    monkeypatch.setattr(codec, "decode", watched)
    return sizes


@pytest.mark.parametrize("external", [None, "net.data"])
def test_only_the_tensors_that_differ_are_fetched(registry, tmp_path, monkeypatch, external):
    renamed, tuned = mlp(layers=4, activation="Tanh"), mlp(layers=4)
    tuned.graph.initializer[2].CopyFrom(weight("w1", (160, 160), 7))
    for model in (mlp(layers=4), renamed, tuned):
        registry.push(save(model, tmp_path / "net.onnx", external=external))
    sizes = decoded_sizes(monkeypatch)
    assert registry.diff("net:1", "net:2").changes == ["graph"]
    assert 0 < sum(sizes) < 20_000
    assert registry.diff("net:1", "net:3").changes == ["weights"]
    assert [size for size in sizes if size > 20_000] == [160 * 160 * 4] * 2


def test_fine_tune_is_compared_without_reading_its_base_twice(registry, monkeypatch):
    tuned = mlp(layers=4)
    for tensor in tuned.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(1.00001), tensor.name))
    registry.push(mlp(layers=4), name="net")
    before = registry.usage().stored_bytes
    registry.push(tuned, name="net")
    assert registry.usage().stored_bytes < 1.6 * before  # so it is stored as deltas
    sizes = decoded_sizes(monkeypatch)
    assert registry.diff("net:1", "net:2").changes == ["weights"]
    assert [size for size in sizes if size > 20_000] == [160 * 160 * 4] * 8


def test_diff_leaves_no_thread_behind(registry):
    for seed in (0, 1):
        registry.push(mlp(seed), name="net")
    before = set(threading.enumerate())
    gc.disable()  # a collection would end them too
    try:
        assert registry.diff("net:1", "net:2").changes == ["weights"]
        assert set(threading.enumerate()) <= before
    finally:
        gc.enable()
