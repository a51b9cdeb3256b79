"""Advice blames the right thing, and following it fixes the problem."""

import pytest

from registry.compat.requirements import requirements_of
from registry.compat.targets import builtin
from tests.compat.cases import FLOATS, parsed
from tests.compat.oracle import check_on

SCALER = FLOATS + "{ y = ai.onnx.ml.Scaler<offset=[0.0], scale=[1.0]>(x) }"


def problems(text, imports, release="1.16", ir=8):
    return check_on(requirements_of(parsed(text, imports, ir)), builtin.target(f"onnxruntime@{release}")).problems


@pytest.mark.parametrize(
    ("text", "imports", "advice", "fixed"),
    [
        (FLOATS + "{ y = Relu(x) }", '"": 18, "ai.onnx.ml": 5', "no op uses this import: drop it", '"": 18'),
        (SCALER, '"": 21, "ai.onnx.ml": 1', "no op uses this import: import opset 19", '"": 19, "ai.onnx.ml": 1'),
        (SCALER, '"": 18, "ai.onnx.ml": 5', "or export with opset 3 of ai.onnx.ml", '"": 18, "ai.onnx.ml": 3'),
    ],
)
def test_an_import_that_is_too_new(text, imports, advice, fixed):
    (problem,) = problems(text, imports)
    assert problem.advice.endswith(advice)
    assert problems(text, fixed) == []


@pytest.mark.parametrize(
    "text",
    [
        "(float[2] x) => (int4[2] y) { y = Cast<to=22>(x) }",
        "(float[2] x, int4[2] t) => (int4[2] y) { y = CastLike(x, t) }",
    ],
)
def test_an_output_type_is_not_blamed_on_the_input(text):
    (problem,) = problems(text, '"": 21', "1.20", 10)
    assert problem.message.endswith("has no kernel for Cast@21 to int4")
    assert "make its output a type that it has" in problem.advice
    assert "int4" in problem.types
    assert "int4" not in problem.advice


def test_the_input_to_blame_is_named():
    (problem,) = problems("(float[2] x, uint8[2] p) => (float[2] y) { y = Pow(x, p) }", '"": 18')
    assert "cast its uint8 input to a type that it has (" in problem.advice
