import cv2
import numpy as np
import pytest

from registry.model.describe import describe
from registry.model.tensor_stats import TensorStats
from registry.reader.fileset import gather
from registry.records.errors import BadModel
from tests.model.building import sized, varint
from tests.model.oracle import assert_tensor_agrees
from tests.support.caffe import blob, caffemodel, write_model

RANDOM = np.random.default_rng(0)
BLOBS = {
    name: [RANDOM.normal(size=shape).astype(np.float32) for shape in shapes]
    for name, shapes in {"conv": [(4, 3, 3, 3), (4,)], "fc": [(200, 144), (200,)]}.items()
}
NET = """# A comment, with layer { in it.
name: 'net'
input: "data" input_dim: [1, 3, 8, 8]
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        param { lr_mult: 1 } param { lr_mult: 2.0 } convolution_param { num_output: 4 kernel_size: 3 } }
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" relu_param: { negative_slope: 1e-1 } }
layer { name: "fc" type: "InnerProduct" bottom: "conv" top: "fc" inner_product_param { num_output: 200 } }
layer { name: "squash" type: "TanH" bottom: "fc" top: "fc" }
"""
OLD_NET = NET.replace("layer {", "layers {").replace("param { lr_mult: 1 } param { lr_mult: 2.0 }", "")
for new, old in {"Convolution": "CONVOLUTION", "ReLU": "RELU", "InnerProduct": "INNER_PRODUCT", "TanH": "TANH"}.items():
    OLD_NET = OLD_NET.replace(f'"{new}"', old)


def read(path):
    (model,) = gather(path).models
    return model, describe(model, TensorStats())


@pytest.mark.parametrize("form", ["layer", "layers", "float16"])
def test_weights_and_layers_are_those_that_opencv_reads(tmp_path, form):
    old = form == "layers"
    path = write_model(tmp_path, OLD_NET if old else NET, caffemodel(BLOBS, old=old))
    weights = str(path.with_suffix(".caffemodel"))
    if form == "float16":
        cv2.dnn.shrinkCaffeModel(weights, weights, [""])  # the builder gives its layers no type
    net, (model, graph) = cv2.dnn.readNetFromCaffe(str(path), weights), read(path)
    assert [(node.name, node.op_type) for node in model.proto.graph.node] == [
        (name, net.getLayer(name).type) for name in net.getLayerNames()
    ]
    expected = {f"{name}[{index}]": net.getParam(name, index) for name in BLOBS for index in (0, 1)}
    assert [tensor.name for tensor in graph.tensors] == list(expected)
    for tensor in graph.tensors:
        assert_tensor_agrees(tensor, expected[tensor.name].astype(tensor.dtype).reshape(tensor.shape))
    assert graph.tensors[0].dtype == ("float16" if form == "float16" else "float32")
    assert {tensor.location.path for tensor in model.tensors} == {"model.caffemodel"}
    assert [(value.name, value.type) for value in graph.inputs] == [("data", "float32[1,3,8,8]")]
    assert (graph.format, graph.header.graph_name, graph.warnings) == ("caffe", "net", [])


def test_in_place_layers_are_a_chain_whose_end_keeps_the_name(tmp_path):
    model, graph = read(write_model(tmp_path, NET, caffemodel(BLOBS)))
    nodes = model.proto.graph.node
    assert [(node.input[0], *node.output) for node in nodes] == [
        ("data", "conv#1"),
        ("conv#1", "conv"),
        ("conv", "fc#1"),
        ("fc#1", "fc"),
    ]
    assert [value.name for value in graph.outputs] == ["fc"]
    assert {attribute.name: attribute.i for attribute in nodes[0].attribute} == {
        "param.lr_mult": 1,
        "param[1].lr_mult": 2,
        "convolution_param.num_output": 4,
        "convolution_param.kernel_size": 3,
    }


def test_doubles_gradients_and_values_that_are_not_packed(tmp_path):
    (kernel, bias), (matrix, offset) = BLOBS["conv"], BLOBS["fc"]
    unpacked = sized(7, sized(1, varint(4))) + sized(5, bias[:2].tobytes())
    unpacked += b"".join(varint(5 << 3 | 5) + value.tobytes() for value in bias[2:])
    arrays = [kernel.astype(np.float64), bias, matrix, offset]
    for second in (bias, unpacked):
        layers = {"conv": [arrays[0], second], "fc": [blob(matrix) + sized(6, bytes(matrix.nbytes)), offset]}
        _, graph = read(write_model(tmp_path, NET, caffemodel(layers)))
        for tensor, array in zip(graph.tensors, arrays, strict=True):
            assert_tensor_agrees(tensor, array)


def test_what_training_left_behind_is_said(tmp_path):
    text = NET + 'layer { name: "loss" type: "EuclideanLoss" bottom: "fc" bottom: "label" include { phase: TRAIN } }'
    _, graph = read(write_model(tmp_path, text, caffemodel({"data": [], **BLOBS, "aux": BLOBS["conv"]})))
    assert [warning.message.rpartition(": ")[2] for warning in graph.warnings] == ["'loss'.", "'aux'."]
    assert (graph.weights.tensors, len(graph.ops)) == (4, 4)


def test_weights_that_are_shared_or_that_the_graph_sets(tmp_path):
    shared = 'param { name: "w" } param { name: "b" }'
    text = NET.replace("param { lr_mult: 1 } param { lr_mult: 2.0 }", shared)
    text += f'layer {{ name: "twin" type: "Convolution" bottom: "data" top: "twin" {shared} }}'
    text += """layer { name: "up" type: "Deconvolution" bottom: "twin" top: "up"
                       convolution_param { weight_filler { type: "bilinear" } } }"""
    model, graph = read(write_model(tmp_path, text, caffemodel(BLOBS)))
    assert model.proto.graph.node[4].input == ["data", "conv[0]", "conv[1]"]
    assert ["weights of 'up'" in warning.message for warning in graph.warnings] == [True]


@pytest.mark.parametrize(
    ("text", "weights", "cause"),
    [
        (NET, caffemodel({"conv": BLOBS["conv"]}), r"no weights for 1 layer \('fc'\)"),
        (NET, caffemodel(BLOBS)[:-9], "model.caffemodel is truncated"),
        (NET, b"\x89HDF\r\n\x1a\n" + bytes(50), "model.caffemodel is damaged, or is another kind"),
        (NET, caffemodel(BLOBS | {"conv": BLOBS["conv"][:1]}), "'conv' needs a kernel and a bias"),
        (NET.replace("200", "10"), caffemodel(BLOBS), "'fc' has 10 outputs"),
        (NET.replace('bottom: "fc"', 'bottom: "gone"'), caffemodel(BLOBS), "'squash' reads 'gone'"),
        (NET[:-10], caffemodel(BLOBS), "its text is truncated"),
        (NET.replace("num_output: 4", "num_output = 4"), caffemodel(BLOBS), "line 5 has '='"),
    ],
    ids=range(8),
)
def test_an_error_names_the_cause(tmp_path, text, weights, cause):
    with pytest.raises(BadModel, match=cause):
        gather(write_model(tmp_path, text, weights))
