"""Which nodes a provider leaves to the CPU, and the pieces that remain."""

import random

import onnx
import onnxruntime
import pytest
from onnx import helper
from onnxruntime.tools.mobile_helpers import usability_checker
from onnxruntime.tools.onnx_model_utils import optimize_model

from registry.compat.node_trace import trace
from registry.compat.placement import place
from registry.compat.targets import builtin, platforms
from registry.records.targets import DYNAMIC
from scripts import probe_onnxruntime_gpu
from tests.compat.cases import FLOATS, function, parsed
from tests.support.models import make_model, value


def placed(model, name):
    return place(trace(model), builtin.target(name), platforms.table(name))


def counts(model, name):
    placement = placed(model, name)
    return placement.nodes, placement.on_cpu, placement.pieces


def checkers_counts(info):
    return info.num_nodes, info.num_nodes - info.num_supported_nodes, info.num_partitions


def on_coreml(model):
    return checkers_counts(usability_checker.check_coreml_partitions(model, False, "coreml_supported_mlprogram_ops.md"))


def test_random_graphs_are_divided_as_by_onnxruntimes_checker():
    seen = set()
    for seed in range(100):
        chance, names, nodes = random.Random(seed), ["x"], []
        for number in range(chance.randint(1, 40)):
            op, arity = chance.choice([("Relu", 1), ("Abs", 1), ("Erf", 1), ("Tan", 1), ("Add", 2), ("Mean", 2)])
            nodes.append(helper.make_node(op, chance.choices(names[-6:], k=arity), [f"v{number}"], f"n{number}"))
            names.append(f"v{number}")
        model = onnx.shape_inference.infer_shapes(make_model(nodes, [value("x", [2])], [value(names[-1], [2])]))
        assert counts(model, "coreml") == on_coreml(model), seed
        assert counts(model, "nnapi") == checkers_counts(usability_checker.check_nnapi_partitions(model, True)), seed
        seen.add(counts(model, "coreml")[2])
    assert len(seen) > 4


@pytest.mark.parametrize("name", ["model", "model_quantized"])
def test_optimised_exports_are_divided_as_by_onnxruntimes_checker(real_export, tmp_path, name):
    path = tmp_path / "optimised.onnx"
    optimize_model(real_export(f"onnx/{name}.onnx"), path, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC)
    model = onnx.load(path)
    assert counts(model, "coreml") == on_coreml(model)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (FLOATS + "{ a = Relu(x) b = Tan(a) y = Relu(b) }", (3, 1, 2)),
        (FLOATS + "{ b = Tan(a) a = Relu(x) y = Relu(b) }", (3, 1, 2)),
        (FLOATS + "{ a = Relu(x) b = Tan(x) y = Add(a, b) }", (3, 1, 1)),
        (FLOATS + "{ c = Constant<value_float=1.0>() t = Tan(c) a = Dropout(x) y = Add(a, t) }", (1, 0, 1)),
        (FLOATS + "{ a = Relu(x) s = Shape(a) z = ConstantOfShape(s) y = Add(a, z) }", (2, 0, 1)),
        ("(float[n] x) => (float[n] y) { a = Relu(x) s = Shape(a) z = ConstantOfShape(s) y = Add(a, z) }", (4, 1, 2)),
        (
            FLOATS + "{ a = local.F(x) y = local.F(a) }" + function("F (p) => (q) { r = Relu(p) q = Tan(r) }"),
            (4, 2, 2),
        ),
        (
            "(bool c, float[2] x) => (float[2] y) { r = Relu(x) y = If(c) <"
            "then_branch = a () => (float[2] p) { p = Relu(r) }, else_branch = b () => (float[2] q) { q = Tan(r) }> }",
            (4, 2, 2),
        ),
    ],
)
def test_counts_of_nodes_fallbacks_and_pieces(text, expected):
    assert counts(parsed(text), "coreml") == expected


def test_nnapi_takes_only_fixed_shapes():
    placement = placed(
        parsed("(float[n] x, float[2] z) => (float[n] y, float[2] w) { y = Relu(x) w = Relu(z) }"), "nnapi"
    )
    assert [(fallback.reason, fallback.nodes) for fallback in placement.fallbacks] == [(DYNAMIC, ["y"])]


@pytest.mark.parametrize(
    ("name", "opset", "text", "reasons"),
    [
        ("cuda", 18, "(int32[2] x) => (int32[2] y) { y = Relu(x) }", ["the table does not have it on int32"]),
        ("cuda", 18, FLOATS + "{ y = Elu(x) }", []),
        ("cuda", 22, FLOATS + "{ y = Elu(x) }", ["its version 22 is not in the table"]),
        ("cuda", 18, "(float[2] x, float16[2] t) => (float16[2] y) { y = CastLike(x, t) }", []),
        ("cuda", 18, "(int32[2] x) => (int32[2] y) { y = BitwiseNot(x) }", []),
        ("webgpu", 18, FLOATS + "{ y = Softplus(x) }", ["it is not in the table"]),
        ("coreml", 18, "(float[2] x) => (int64[1] y) { y = ArgMax(x) }", []),
    ],
)
def test_reasons(name, opset, text, reasons):
    assert [fallback.reason for fallback in placed(parsed(text, f'"": {opset}'), name).fallbacks] == reasons


def test_the_probe_lists_each_version_that_a_kernel_implements():
    ops = probe_onnxruntime_gpu.listings("CPUExecutionProvider")
    assert [listing.first for listing in ops["Sin"]][:2] == [7, 22]
    assert ("i0 o0", "tensor(double) tensor(float)") in ops["Sin"][0].kernel.constraints
    assert "com.microsoft.FusedConv" in ops and not probe_onnxruntime_gpu.listings("NoSuchProvider")
