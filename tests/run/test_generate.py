"""Generated inputs have padding, segments and real ranges, so that a model cannot ignore them unnoticed."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.models import make_model, save, value, weight


def encoder(*, mask=True, segments=True, extra_tokens=0, sign=1):
    table = numpy_helper.to_array(weight("table", (200, 16)))
    table = np.concatenate([table, np.ones((extra_tokens, 16), np.float32)])
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["words"]),
        helper.make_node("Gather", ["types", "token_type_ids"], ["kinds"]),
        helper.make_node("Gather", ["types", "first"], ["first_kind"]),
        helper.make_node("Add", ["words", "kinds" if segments else "first_kind"], ["tokens"]),
        helper.make_node("Cast", ["attention_mask"], ["flat"], to=TensorProto.FLOAT),
        helper.make_node("Unsqueeze", ["flat", "last"], ["keep"]),
        helper.make_node("Mul", ["tokens", "keep" if mask else "unit"], ["kept"]),
        helper.make_node("MatMul", ["kept", "dense"], ["hidden"]),
        helper.make_node("Mul", ["hidden", "sign"], ["y"]),
    ]
    constants = {"table": table, "first": np.int64(0), "last": np.array([-1]), "unit": np.float32(1)}
    weights = [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()]
    weights += [weight("types", (2, 16), 1), weight("dense", (16, 64), 2)]
    weights.append(numpy_helper.from_array(np.array(sign, np.float32), "sign"))
    names = "input_ids", "token_type_ids", "attention_mask"
    inputs = [value(name, ["batch", "tokens"], TensorProto.INT64) for name in names]
    return make_model(nodes, inputs, [value("y", ["batch", "tokens", 64])], weights)


@pytest.mark.parametrize(
    ("change", "failed_on"),
    [
        ({}, []),
        ({"mask": False}, ["outputs"]),
        ({"segments": False}, ["outputs"]),
        ({"extra_tokens": 5}, []),
        ({"extra_tokens": 5, "sign": -1}, ["outputs"]),
    ],
)
def test_an_encoder_is_held_to_its_baseline(registry, tmp_path, change, failed_on):
    old, new = save(encoder(), tmp_path / "old.onnx"), save(encoder(**change), tmp_path / "new.onnx")
    diff = registry.diff(old, new, fail_on="runs,outputs")
    assert diff.failed_on == failed_on
    assert diff.graphs[0].run.change != "retrained"


def test_a_promotion_says_what_running_did_not_establish(registry):
    custom = make_model(
        [helper.make_node("Own", ["x"], ["y"], domain="example")],
        [value("x", [1])],
        [value("y", [1])],
        domains={"example": 1},
    )
    registry.push(custom, name="m")
    promoted = registry.set_alias("m:1", "production", fail_on="runs,outputs")
    assert [warning.code for warning in promoted.warnings] == ["unsupported", "not-compared"]


def data_frame_pipeline(cities):
    ml = {"domain": "ai.onnx.ml"}
    nodes = [
        helper.make_node("Concat", ["age", "income"], ["numbers"], axis=1),
        helper.make_node("Scaler", ["numbers"], ["scaled"], offset=[40.0, 5e4], scale=[1.0, 1e-4], **ml),
        helper.make_node("OneHotEncoder", ["city"], ["one_hot"], cats_strings=cities, **ml),
        helper.make_node("Concat", ["one_hot", "scaled"], ["features"], axis=1),
        helper.make_node("LinearRegressor", ["features"], ["score"], coefficients=[2.0, -2.0, -1.0, -1.0], **ml),
        helper.make_node("Sigmoid", ["score"], ["y"]),
    ]
    inputs = [value("city", ["rows"], TensorProto.STRING), value("age", ["rows", 1]), value("income", ["rows", 1])]
    return make_model(nodes, inputs, [value("y", ["rows", 1])], domains={"ai.onnx.ml": 1})


def test_columns_are_drawn_in_their_own_range_so_that_changed_categories_show(registry, tmp_path):
    old = save(data_frame_pipeline(["lima", "oslo"]), tmp_path / "old.onnx")
    new = save(data_frame_pipeline(["Lima", "Oslo"]), tmp_path / "new.onnx")
    assert registry.diff(old, new, fail_on="runs,outputs").failed_on == ["outputs"]
