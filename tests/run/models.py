"""A small classifier in each precision, and models that misbehave."""

import numpy as np
import onnx.parser
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node

from tests.support.models import make_model, value


def parse(signature, body, *, opset=17, ir=8):
    imports = f'"": {opset}, "ai.onnx.ml": 3, "com.example": 1'
    return onnx.parser.parse_model(f"<ir_version: {ir}, opset_import: [{imports}]> test {signature} {{ {body} }}")


def vector(body, **options):
    return parse("(float[batch,4] x) => (float[batch,4] y)", body, **options)


def codes(result):
    return [problem.code for problem in result.problems]


def trained(seed=0, width=32):
    rng = np.random.default_rng(seed)
    shapes = {"w0": (32, width), "b0": (width,), "w1": (width, width), "b1": (width,), "w2": (width, 2), "b2": (2,)}
    return {name: rng.normal(0, 0.25 if name[0] == "w" else 0.1, shape) for name, shape in shapes.items()}


def fine_tuned(weights, step=0.01):
    rng = np.random.default_rng(99)
    return {name: array + rng.normal(0, step, array.shape) for name, array in weights.items()}


def swapped(weights):
    return weights | {name: weights[name][..., ::-1] for name in ("w2", "b2")}


def forward(weights, x):
    for layer in range(3):
        x = x @ weights[f"w{layer}"] + weights[f"b{layer}"]
        x = np.tanh(x) if layer < 2 else x
    return x


def classifier(weights, precision="float32", *, activations=("Tanh", "Tanh"), input_scale=0.04, prefix="", tail=None):
    """`static` is int8 with a quantised input and int32 biases. `prefix` changes every inner name."""
    nodes, constants = [], []
    dtype = np.float16 if precision == "float16" else np.float32

    def node(op, inputs, name, **attributes):
        nodes.append(make_node(op, inputs, [f"{prefix}{name}_out"], prefix + name, **attributes))
        return nodes[-1].output[0]

    def constant(name, array, dtype):
        constants.append(numpy_helper.from_array(np.asarray(array, dtype), prefix + name))
        return prefix + name

    def weight(name):
        array, is_matrix = weights[name], name[0] == "w"
        if precision != "static" and not (precision == "int8" and is_matrix):
            return constant(name, array, dtype)
        scale = np.abs(array).max() / 127 if is_matrix else input_scale / 100
        values = constant(name, np.round(array / scale), np.int8 if is_matrix else np.int32)
        return node("DequantizeLinear", [values, constant(f"{name}_scale", scale, dtype)], f"{name}_dequantise")

    current = node("Cast", ["x"], "narrow", to=TensorProto.FLOAT16) if precision == "float16" else "x"
    if precision == "static":
        factors = [constant("x_scale", input_scale, dtype), constant("x_zero", 0, np.int8)]
        current = node("DequantizeLinear", [node("QuantizeLinear", [current, *factors], "q"), *factors], "dq")
    for layer in range(3):
        current = node("MatMul", [current, weight(f"w{layer}")], f"matmul{layer}")
        if f"b{layer}" in weights:
            current = node("Add", [current, weight(f"b{layer}")], f"add{layer}")
        if layer < 2:
            current = node(activations[layer], [current], f"activation{layer}")
    if tail:
        current = node(tail, [current], "tail", axis=1)
    output = value("y", ["batch", 1], TensorProto.INT64) if tail == "ArgMax" else value("y", ["batch", 2])
    nodes.append(make_node("Cast", [current], ["y"], f"{prefix}output", to=output.type.tensor_type.elem_type))
    return make_model(nodes, [value("x", ["batch", 32])], [output], constants)


def pipeline(*, coefficients=(1.0, -2.0, -1.0, 2.0), labels=("no", "yes"), scaler=True):
    """As scikit-learn exports one: string labels, and a map of probabilities."""
    ml = {"domain": "ai.onnx.ml"}
    nodes = [
        make_node("Scaler", ["x"], ["scaled"], offset=[50.0, 3.0], scale=[0.1, 2.0], **ml),
        make_node(
            "LinearClassifier",
            ["scaled" if scaler else "x"],
            ["label", "scores"],
            coefficients=coefficients,
            intercepts=[0.0, 0.0],
            classlabels_strings=labels,
            post_transform="SOFTMAX",
            **ml,
        ),
        make_node("ZipMap", ["scores"], ["probabilities"], classlabels_strings=labels, **ml),
    ]
    row = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    outputs = [
        value("label", ["batch"], TensorProto.STRING),
        helper.make_value_info("probabilities", helper.make_sequence_type_proto(row)),
    ]
    return make_model(nodes if scaler else nodes[1:], [value("x", ["batch", 2])], outputs, domains={"ai.onnx.ml": 3})


def baked_batch():
    return vector("shape = Constant<value = int64[2] {1, 4}>() row = Reshape(x, shape) y = Tanh(row)")


def endless():
    return parse(
        "(float[1] x) => (float[1] y)",
        """turns = Constant<value = int64 {9000000000000000000}>() go = Constant<value = bool {1}>()
        y = Loop(turns, go, x) <body = turn (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
            d = Identity(c) b = Sin(a)
        }>""",
    )
