"""Compares verdicts with real loads, for the kinds of graph that converters, quantisers and optimisers produce."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from onnxruntime import quantization

from registry.compat.requirements import requirements_of
from tests.compat.cases import FLOATS, function, parsed
from tests.compat.oracle import check_on, load, target_of
from tests.support.models import make_model, save, value, weight


def between_casts(body, to=TensorProto.BFLOAT16, constants=""):
    return parsed(f"{FLOATS} {constants} {{ a = Cast<to={to}>(x) {body} y = Cast<to=1>(b) }}")


def branching(inputs, constants=""):
    return parsed(f"""({inputs}) => (bfloat16[2] y) {constants} {{ y = If(c) <
        then_branch = t () => (bfloat16[2] p) {{ p = Identity(x) }},
        else_branch = e () => (bfloat16[2] q) {{ q = Erf(x) }}> }}""")


def without_imports():
    model = parsed(FLOATS + "{ y = Relu(x) }")
    del model.opset_import[:]
    return model


LOADING = {
    "float16 between casts": between_casts("b = Erf(a)", TensorProto.FLOAT16),
    "contrib op in float16": between_casts("b = com.microsoft.FastGelu(a)", TensorProto.FLOAT16),
    "unsorted": parsed(FLOATS + "{ y = Cast<to=1>(b) b = Sqrt(a) a = Cast<to=11>(x) }"),
    "default domain not imported": parsed(FLOATS + "{ a = Softmax(x) y = Relu(a) }", '"my": 1'),
    "ml not imported": parsed(FLOATS + "{ a = ai.onnx.ml.Binarizer(x) y = Relu(a) }", '"": 17'),
    "contrib not imported": parsed(FLOATS + "{ y = com.microsoft.Gelu(x) }", '"": 17'),
    "unused import at 0": parsed(FLOATS + "{ y = Relu(x) }", '"": 17, "ai.onnx.ml": 0'),
    "function with a type as attribute": parsed(
        FLOATS
        + "{ c = local.F<t=11>(x) y = Cast<to=1>(c) }"
        + function("F <t> (a) => (b) { c = Cast<to: int = @t>(a) b = Sqrt(c) }")
    ),
    "function without an optional input": parsed(
        FLOATS + "{ y = local.F(x) }" + function("F (a, low) => (b) { b = Clip(a, low) }")
    ),
    "function that is not called": parsed(FLOATS + "{ y = Relu(x) }" + function("F (a) => (b) { b = my.Op(a) }")),
    "function named as a contrib op": parsed(
        FLOATS + "{ y = com.microsoft.Gelu(x) }" + function("Gelu (a) => (b) { b = my.Op(a) }", "com.microsoft")
    ),
    "loop over a sequence": parsed("""(float16[2] x, int64 n) => (float16[?] y) {
        e = SequenceEmpty<dtype=10>()
        s = Loop(n, , e) <body = b (int64 i, bool c, seq(float16[2]) q) => (bool d, seq(float16[2]) r) {
            d = Identity(c) k = Erf(x) r = SequenceInsert(q, k) }>
        y = ConcatFromSequence<axis=0>(s) }"""),
    "if of sequences": parsed("""(float[2] x, bool c) => (float[2] y) <int64 z = {0}> {
        s = If(c) <then_branch = t () => (p) { p = SequenceConstruct(x) },
                   else_branch = e () => (q) { q = SequenceConstruct(x, x) }>
        y = SequenceAt(s, z) }"""),
    "scan": parsed("""(float[2] x, float[3, 2] xs) => (float[2] y, float[3, 2] ys) {
        y, ys = Scan(x, xs) <num_scan_inputs = 1, body = b (s, e) => (t, o) { t = Add(s, e) o = Relu(t) }> }"""),
    "classifier with ZipMap": parsed("""(float[1, 2] x) => (string[1] y, seq(map(string, float)) z) {
        l, p = ai.onnx.ml.LinearClassifier
            <coefficients = [1.0, 1.0, 1.0, 1.0], intercepts = [0.0, 0.0], classlabels_strings = ["a", "b"]> (x)
        y = Identity(l)
        z = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(p) }"""),
}
FAILING = {
    "bfloat16": between_casts("b = Erf(a)"),
    "bfloat16 in a function": parsed(
        "(bfloat16[2] x) => (bfloat16[2] y) { y = local.F(x) }" + function("F (a) => (b) { b = Erf(a) }")
    ),
    "bfloat16 in a branch": branching("bfloat16[2] x, bool c"),
    "dropout from input to output": parsed("(bfloat16[2] x) => (bfloat16[2] y) { y = Dropout(x) }"),
    "custom op": parsed(FLOATS + "{ a = my.Op(x) y = Relu(a) }"),
    "unused custom op": parsed(FLOATS + "{ a = my.Op(x) y = Relu(x) }"),
    "no imports": without_imports(),
    "contrib opset too new": parsed(FLOATS + "{ y = Relu(x) }", '"": 17, "com.microsoft": 1000'),
    "opset too old": parsed(FLOATS + "{ y = Relu(x) }", '"": 5', ir=3),
    "deprecated": parsed(FLOATS + "<int64[2] s = {0, 1}> { y = Scatter(x, s, x) }", '"": 11'),
}
WITHOUT_A_KERNEL = {
    "dropout": between_casts("b = Dropout(a)"),
    "expand to the same shape": between_casts("b = Expand(a, s)", constants="<int64[1] s = {2}>"),
    "only its shape is used": parsed("(bfloat16[2] x) => (int64[1] y) { a = Sqrt(x) y = Shape(a) }"),
    "branch not taken": branching("bfloat16[2] x", "<bool c = {1}>"),
    "identity of int4": parsed(
        "(int4[2] x) => (float[2] y) <float s = {1}> { a = Identity(x) y = DequantizeLinear(a, s) }", '"": 21', ir=10
    ),
    "contrib op with a body": between_casts("b = com.microsoft.FastGelu(a)", TensorProto.DOUBLE),
}


def load_and_check(models, folder, runtime):
    """Returns, for each model name, whether it really loads and the predicted verdict."""
    paths = {name: save(model, folder / f"{index}.onnx") for index, (name, model) in enumerate(models.items())}
    release, errors = load(paths, runtime)
    target = target_of(release)
    return {
        name: (errors[name] is None, check_on(requirements_of(model), target).verdict) for name, model in models.items()
    }


def test_unusual_models_that_load_are_predicted_to_load(tmp_path, runtime):
    assert load_and_check(LOADING, tmp_path, runtime) == dict.fromkeys(LOADING, (True, "loads"))


def test_models_that_are_refused_are_said_to_fail(tmp_path, runtime):
    assert load_and_check(FAILING, tmp_path, runtime) == dict.fromkeys(FAILING, (False, "fails"))


def test_node_that_is_gone_before_it_needs_a_kernel_is_not_called_failing(tmp_path, runtime):
    results = load_and_check(WITHOUT_A_KERNEL, tmp_path, runtime)
    assert [name for name, result in results.items() if result in ((True, "fails"), (False, "loads"))] == []
    assert results["dropout"] == (True, "unknown")


class OneImage(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [{"x": np.linspace(-1, 1, 192, dtype=np.float32).reshape(1, 3, 8, 8)}]

    def get_next(self):
        return self.left.pop() if self.left else None


def test_quantised_and_optimised_graphs_get_a_certain_and_right_verdict(tmp_path, runtime):
    steps = [("Conv", "x", "k"), ("Relu", "0"), ("GlobalAveragePool", "1"), ("Flatten", "2"), ("Gemm", "3", "w", "b")]
    nodes = [helper.make_node(op, inputs, [str(index)]) for index, (op, *inputs) in enumerate(steps)]
    weights = [weight("k", (16, 3, 3, 3)), weight("w", (16, 16)), weight("b", (16,))]
    model = make_model(
        [*nodes, helper.make_node("Softmax", ["4"], ["y"])], [value("x", [1, 3, 8, 8])], [value("y", [1, 16])], weights
    )
    source = save(model, tmp_path / "made/float.onnx")
    quantization.quantize_dynamic(source, source.with_stem("dynamic"), weight_type=quantization.QuantType.QUInt8)
    for form in quantization.QuantFormat:
        quantization.quantize_static(source, source.with_stem(form.name), OneImage(), quant_format=form)
    models = {}
    for name in ("float", "dynamic", "QDQ", "QOperator"):
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
        onnxruntime.InferenceSession(source.with_stem(name), options, providers=["CPUExecutionProvider"])
        models[name] = onnx.load(source.with_stem(name))
        models |= {f"{name}, {how}": onnx.load(tmp_path / "optimised.onnx") for how in ("optimised", "bare")}
        del models[f"{name}, bare"].graph.value_info[:]
    results = load_and_check(models, tmp_path, runtime)
    assert "QGemm" in {node.op_type for node in models["QOperator"].graph.node}
    assert results["QOperator"] == (True, "loads")
    assert {*results.values()} <= {(True, "loads"), (False, "fails")}, results
