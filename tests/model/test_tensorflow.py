import cv2
import numpy as np
import pytest

from registry.model.describe import describe
from registry.model.open_model import open_model
from registry.model.tensor_stats import TensorStats
from registry.reader.disk import MemoryFile
from registry.records.errors import BadModel
from tests.model.building import sized
from tests.model.oracle import assert_tensor_agrees
from tests.support.tensorflow import (
    FLOAT,
    TYPES,
    const,
    function,
    graph_def,
    node,
    number,
    placeholder,
    small_model,
    value_list,
)

X = placeholder("x", [-1, 4])
W = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)
TEXT = """# A comment.
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 4 } } } } }
node { name: "w" op: "Const" device: "/cpu:0" attr { key: "value" value { tensor {
       dtype: DT_FLOAT tensor_shape { dim { size: 4 } dim { size: 3 } } tensor_content: "%s" } } } }
node { name: "w/read" op: "Identity" input: "w" attr { key: "_class" value { list { s: "loc:@w" } } } }
node { name: "dense" op: "MatMul" input: "x" input: "w/read" attr { key: "T" value { type: DT_FLOAT } }
       attr { key: "transpose_b" value { b: false } } attr { key: "transpose_a" value { b: false } } }
node { name: "y" op: "Relu" input: "dense:0" attr { key: "T" value { type: DT_FLOAT } } }
versions { producer: 1000 }
""" % "".join(f"\\{byte:03o}" for byte in W.tobytes())  # noqa: UP031


def opened(content):
    return open_model("model.pb", MemoryFile(content), lambda path: None)


def graph_of(content):
    return describe(opened(content), TensorStats())


def test_graph_and_weights_are_those_that_opencv_runs(tmp_path):
    path = small_model(tmp_path, W)
    model, graph = opened(path.read_bytes()), graph_of(path.read_bytes())
    net, x = cv2.dnn.readNetFromTensorflow(str(path)), np.float32([[1, -2, 3, 4]])
    net.setInput(x)
    (weight,) = model.tensors
    assert np.allclose(net.forward(), np.maximum(x @ next(weight.values(12)).reshape(weight.shape), 0), atol=1e-5)
    assert [value.name for value in graph.outputs] == list(net.getUnconnectedOutLayersNames())
    assert [(value.name, value.type) for value in graph.inputs] == [("x", "float32[?,4]")]
    assert (graph.format, graph.opsets) == ("tensorflow", {"tensorflow": 1000})
    assert [(each.op_type, each.input[:]) for each in model.proto.graph.node] == [
        ("MatMul", ["x", "w"]),
        ("Relu", ["dense"]),
    ]


def test_text_reads_as_binary_does(tmp_path):
    text, binary = graph_of(TEXT.encode()), graph_of(small_model(tmp_path, W).read_bytes())
    assert (text.fingerprint, text.inputs, text.outputs) == (binary.fingerprint, binary.inputs, binary.outputs)


@pytest.mark.parametrize("count", [5, 70_000])
@pytest.mark.parametrize("dtype", sorted(TYPES.keys() - {"object"}))
def test_every_way_to_give_values(dtype, count):
    array = np.random.default_rng(1).integers(-100, 100, count).astype(dtype)
    filled = np.concatenate([array, np.repeat(array[-1:], 9)])
    listed = value_list(array)
    cases = {
        "content": (None, array),
        "list": (listed, array),
        "short": (listed, filled),
        "none": (b"", np.zeros(7, dtype)),
    }
    split = {"split": (listed + value_list(array[:2]), np.concatenate([array, array[:2]]))}
    for group in (cases, split):
        graph = graph_of(graph_def(X, *(const(name, whole, values) for name, (values, whole) in group.items())))
        for tensor, (_, whole) in zip(graph.tensors, group.values(), strict=True):
            assert_tensor_agrees(tensor, whole)


def test_strings_are_filled_too():
    labels = np.array([b"cat", b"dog"], object)
    (tensor,) = opened(graph_def(X, const("labels", labels, value_list(labels), dims=[3]))).tensors
    assert tensor.proto.string_data == [b"cat", b"dog", b"dog"]


def test_later_outputs_and_control_inputs():
    content = graph_def(
        X,
        node("parts", "Unpack", ["x"]),
        node("check", "CheckNumerics", ["parts"]),
        node("y", "Equal", ["parts:2", "x", "^check"], T=FLOAT),
        node("init", "NoOp"),
    )
    nodes = opened(content).proto.graph.node
    assert (nodes[0].output, nodes[2].input) == (["parts", "parts:1", "parts:2"], ["parts:2", "x", "check"])
    assert [(value.name, value.type) for value in graph_of(content).outputs] == [("y", "unknown")]


def calling(weights, result="top:indices:0", name="f_12"):
    body = [const("w", weights), node("dense", "MatMul", ["a", "w:output:0"]), node("top", "TopK", ["dense:product:0"])]
    call = node("y", "PartitionedCall", ["x"], f=sized(10, sized(1, name.encode())))
    return graph_of(graph_def(X, call, functions=[function(name, ["a"], {"out": result}, body)]))


def test_functions_have_their_ops_and_weights():
    graph = calling(W)
    assert [(each.name, each.inputs, each.nodes) for each in graph.functions] == [("f", ["a"], 2)]
    assert {op.op_type for op in graph.ops} == {"PartitionedCall", "MatMul", "TopK"}
    assert ([tensor.name for tensor in graph.tensors], graph.weights.parameters) == (["f/w"], 12)
    assert_tensor_agrees(graph.tensors[0], W)
    assert calling(W, "top:values:0").fingerprint.structure != graph.fingerprint.structure
    assert calling(W, name="f_345").fingerprint == graph.fingerprint


@pytest.mark.parametrize(
    ("extra", "notice"),
    [
        (node("v", "VariableV2"), "not frozen"),
        (node("v", "Placeholder", dtype=number(6, 20)), "not frozen"),
        (const("v", W, b"", code=21), "DT_VARIANT"),
        (const("v", W, value_list(W), dims=[1 << 40]), "short list"),
    ],
)
def test_what_is_not_indexed_is_said(extra, notice):
    graph = graph_of(graph_def(X, extra, node("unused_control_flow_input", "Placeholder", dtype=FLOAT)))
    assert ([value.name for value in graph.inputs], graph.tensors) == (["x"], [])
    assert [notice in warning.message for warning in graph.warnings] == [True]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (graph_def(X, const("w", W))[:-30], "truncated"),
        (graph_def(X, node("y", "Relu", ["gone"])), "'y' reads 'gone'"),
        (graph_def(X, X), "two nodes are named 'x'"),
        (graph_def(X, node("y", "Relu", ["x:1"])), "'x' has no output '1'"),
        (graph_def(X, const("w", W, dims=[5, 3])), "48 bytes of data where it needs 60"),
        (graph_def(X, const("w", W, value_list(W), dims=[2])), "48 bytes of data where it needs 8"),
        (TEXT.encode()[:400], "its text cannot be parsed"),
    ],
)
def test_an_error_names_the_cause(content, cause):
    with pytest.raises(BadModel, match=cause):
        opened(content)


def test_a_function_computes_with_its_weights():
    old, new = calling(W).fingerprint, calling(W + 1).fingerprint
    assert (old.structure == new.structure, old.computation == new.computation) == (True, False)
