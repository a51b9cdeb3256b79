"""The NCNN reader, against the ncnn runtime."""

import math
import random

import ml_dtypes
import ncnn
import numpy as np
import pytest

from registry import Registry, RegistryError
from registry.model.open_model import open_model
from registry.model.readers.ncnn_layers import PARAMETER_NAMES
from registry.model.readers.ncnn_weights import LAYOUTS, Parameters
from registry.reader.disk import MemoryFile
from tests.support.ncnn import small_model, tagged, write_model

WEIGHTS = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)  # an odd count, so that it needs padding
MARK = np.float32([1234.5, -6.75])
LAST = "MemoryData last 0 1 last 0=2"
INPUT, DENSE = "Input x 0 1 x 0=5", "InnerProduct dense 1 1 x h 0=3 2=15"

CONVOLUTIONS = [
    f"{kind}{grouping}{rank} 0=3 1=3 5={bias} 6={3 * 3**axes * (1 if grouping else 5)}{' 7=3' if grouping else ''}"
    for kind in ("Convolution", "Deconvolution")
    for grouping in ("", "DepthWise")
    for rank, axes in (("1D", 1), ("", 2), ("3D", 3))
    for bias in (0, 1)
]
LAYERS = [
    *CONVOLUTIONS,
    *("Convolution 0=3 1=3 5=1 6=27 19=1", "Deconvolution 0=3 1=3 5=1 6=27 28=1", "DeformableConv2D 0=3 1=1 5=1 6=9"),
    *("BatchNorm 0=3", "Bias 0=3", "PReLU 0=3", "Normalize 3=3", "Padding 0=1", "Padding 0=1 6=3"),
    *("Scale 0=3", "Scale 0=3 1=1", "Scale 0=-233 1=1", "GroupNorm 0=1 1=3", "GroupNorm 0=1 1=3 3=0"),
    *(f"{kind}Norm 0=3 2={affine}" for kind in ("Instance", "Layer", "RMS") for affine in (0, 1)),
    *("Quantize", "Quantize 0=3", "Dequantize", "Dequantize 0=3 1=3", "Requantize", "Requantize 0=3 1=5 2=3"),
    *("InnerProduct 0=3 1=1 2=15", "Embed 0=3 1=5 3=15", "Embed 0=3 1=5 2=1 3=15"),
    *("MemoryData", "MemoryData 0=3 1=5", "MemoryData 0=3 1=5 2=7 21=0", "MemoryData 0=3 1=5 11=2 2=7"),
    *("RNN 0=3 1=15", "GRU 0=3 1=90 2=2", "LSTM 0=3 1=60 2=1", "LSTM 0=3 1=280 2=2 3=7"),
    *(f"Gemm 2=1 4=1 6=1 7=3 8=5 9=7 10={broadcast}" for broadcast in range(-1, 5)),
    *("Gemm", "Gemm 3=1 5=1 8=5 9=7", "MultiHeadAttention 0=3 2=9", "MultiHeadAttention 0=3 2=15 3=7 4=9"),
]
INT8_LAYERS = [
    *(f"Convolution 0=3 1=1 5=1 6=15 8={term}" for term in (1, 2, 101)),
    *(f"ConvolutionDepthWise 0=6 1=1 5=1 6=6 7=3 8={term}" for term in (1, 2, 101, 102)),
    *("InnerProduct 0=3 1=1 2=15 8=2", "Embed 0=3 1=5 3=15 18=2", "MultiHeadAttention 0=3 2=15 18=2"),
    *("RNN 0=3 1=15 8=2", "GRU 0=3 1=90 2=2 8=2", "LSTM 0=3 1=280 2=2 3=7 8=2"),
    *("Gemm 4=1 7=3 9=7 18=2", "Gemm 5=1 8=5 9=7 18=2"),
]


def extract(path, blob, x=None):
    net = ncnn.Net()
    net.opt.use_fp16_storage = net.opt.use_bf16_storage = net.opt.use_fp16_arithmetic = False
    assert net.load_param(str(path)) == 0 and net.load_model(str(path.with_suffix(".bin"))) == 0
    with net.create_extractor() as extractor:
        if x is not None:
            extractor.input("x", ncnn.Mat(x).clone())
        status, values = extractor.extract(blob)
        assert status == 0
        return np.array(values)


def graph_of(path):
    (graph,) = Registry.inspect(path, tensors=True).graphs
    return graph


def open_bytes(param, data):
    return open_model("model.param", MemoryFile(param), {"model.bin": MemoryFile(data)}.get)


def values_of(path):
    model = open_bytes(path.read_bytes(), path.with_suffix(".bin").read_bytes())
    return {tensor.name: np.concatenate([*tensor.values(1 << 20)]).reshape(tensor.shape) for tensor in model.tensors}


def test_every_layer_with_weights_is_tried():
    assert {layer.split()[0] for layer in LAYERS} == set(LAYOUTS) <= set(PARAMETER_NAMES)


@pytest.mark.parametrize("layer", LAYERS + INT8_LAYERS)
def test_a_layer_takes_as_many_bytes_as_the_runtime_does(layer, tmp_path):
    """Both must find a mark that lies after the layer's weights."""
    kind, *words = layer.split()
    values = {PARAMETER_NAMES[kind][int(key)]: int(value) for key, value in (word.split("=") for word in words)}
    data = b""
    for array in LAYOUTS[kind](Parameters(kind, values)):
        is_int8 = layer in INT8_LAYERS and array.name not in ("bias_c", "weight_hr")
        ones = np.ones(math.prod(array.shape), "float32")
        data += tagged(ones.astype("int8" if is_int8 else "float16")) if array.tagged else ones.tobytes()
    line = f"{kind} tried {'0 1' if kind == 'MemoryData' else '1 1 x'} y {' '.join(words)}"
    path = write_model(tmp_path, [INPUT, line, LAST], data + MARK.tobytes())
    assert extract(path, "last").tolist() == values_of(path)["last.data"].tolist() == MARK.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_weights_are_those_that_the_runtime_computes_with(dtype, tmp_path, accept):
    path, x = small_model(tmp_path, stored := WEIGHTS.astype(dtype)), np.arange(5, dtype=np.float32)
    assert extract(path, "h", x) == pytest.approx(values_of(path)["dense.weight"].astype(np.float32) @ x, rel=1e-5)
    (graph,) = accept(path).graphs
    (tensor,), exact = graph.tensors, stored.astype(np.float64)
    assert (graph.format, tensor.dtype, tensor.shape) == ("ncnn", np.dtype(dtype).name, [3, 5])
    assert (tensor.min, tensor.max, tensor.mean, tensor.std) == pytest.approx(
        (exact.min(), exact.max(), exact.mean(), exact.std())
    )
    assert [(value.name, value.type) for value in graph.inputs + graph.outputs] == [
        ("x", "float32[5]"),
        ("y", "float32[...]"),
    ]


def test_a_table_and_its_indices_are_two_tensors(tmp_path):
    table, indices = np.linspace(-1, 1, 256, dtype=np.float32), np.arange(0, 255, 17, dtype=np.uint8)
    data = b"\1\0\0\0" + table.tobytes() + indices.tobytes() + b"\0" + MARK.tobytes()
    path, x = write_model(tmp_path, [INPUT, DENSE, LAST], data), np.arange(5, dtype=np.float32)
    read = values_of(path)
    assert extract(path, "h", x) == pytest.approx(read["dense.weight_table"][read["dense.weight"].astype(int)] @ x)
    assert read["last.data"].tolist() == MARK.tolist() and "quantization" in graph_of(path).traits


def test_int8_weights_come_with_their_scales(tmp_path):
    data = tagged((WEIGHTS * 40).astype(np.int8)) + np.float32([40, 40, 40, 9]).tobytes()
    graph = graph_of(write_model(tmp_path, [INPUT, DENSE + " 8=2"], data))
    assert "quantization" in graph.traits
    assert {tensor.name: (tensor.dtype, tensor.shape) for tensor in graph.tensors} == {
        "dense.weight": ("int8", [3, 5]),
        "dense.weight_scales": ("float32", [3]),
        "dense.input_scale": ("float32", [1]),
    }


@pytest.mark.parametrize(
    ("layer", "term", "scales", "after"),
    [
        ("InnerProduct l 1 1 x y 0=6 2=72", "8=2", 6, 1),
        ("Convolution l 1 1 x y 0=6 1=2 6=72", "8=101", 6, 2),
        ("ConvolutionDepthWise l 1 1 x y 0=6 1=2 6=72 7=3", "8=1", 3, 1),
        ("ConvolutionDepthWise l 1 1 x y 0=6 1=2 6=72 7=3", "8=2", 1, 1),
        ("Embed l 1 1 x y 0=6 1=12 3=72", "18=2", 1, 0),
        ("Gemm l 1 1 x y 4=1 7=6 9=12", "18=2", 6, 0),
        ("Gemm l 1 1 x y 2=1 4=1 7=6 9=12", "18=2", 6, 0),
    ],
)
def test_a_diff_dequantises_int8_weights(layer, term, scales, after, tmp_path, registry):
    weights = np.random.default_rng(0).normal(size=(scales, 72 // scales)) * np.arange(1, scales + 1)[:, None]
    factors = 127 / abs(weights).max(1, keepdims=True)
    codes = np.round(weights * factors)
    error = abs(codes / factors - weights).max()
    if " 2=1 " in layer:  # transposed
        weights, codes = weights.T, codes.T
    old = write_model(tmp_path / "old", [INPUT, layer], tagged(weights.astype(np.float32)))
    data = tagged(codes.astype(np.int8)) + np.float32([*factors.flat, *[9] * after]).tobytes()
    new = write_model(tmp_path / "new", [INPUT, f"{layer} {term}"], data)
    (change,) = registry.diff(old, new).graphs[0].tensors.changed
    assert change.max_abs == pytest.approx(error, rel=1e-3)
    assert graph_of(new).weights.parameters == 72


@pytest.mark.parametrize(("shape", "traits"), [("", []), ("0=5", []), ("0=-1 1=5", ["dynamic-shapes"])])
def test_neither_the_bin_nor_an_omitted_shape_is_a_trait(shape, traits, tmp_path):
    assert graph_of(write_model(tmp_path, [f"Input x 0 1 x {shape}", DENSE], tagged(WEIGHTS))).traits == traits


def test_parameters_of_every_form_become_named_attributes():
    line = 'Reshape r 1 1 x y 0=-1 1=1.5e0 6="a b" -23330=2,3,4 20=1,2.5 21=7, -23322=0 23=word'
    (node,) = open_bytes(f"7767517\r\n2 2\r\n{INPUT}\r\n\r\n{line}".encode(), b"").proto.graph.node
    assert {a.name: a.i or a.f or a.s or [*a.ints, *a.floats] for a in node.attribute} == {
        **{"w": -1, "h": 1.5, "shape_expr": b"a b", "shape_hints": [3, 4]},
        **{"20": [1, 2.5], "21": [7], "22": [], "23": b"word"},
    }


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("Focus odd 1 1 h z", "custom layer"),
        ("Gemm odd 1 1 h z 18=400", "in blocks"),
        ("Quantize odd 1 1 h z 0=0.5", "older"),
    ],
)
def test_weights_after_a_layer_of_unknown_size_are_stored_and_not_indexed(line, reason, tmp_path, accept):
    (graph,) = accept(write_model(tmp_path, [INPUT, DENSE, line, LAST], tagged(WEIGHTS) + bytes(20))).graphs
    (notice,) = graph.warnings
    assert [tensor.name for tensor in graph.tensors] == ["dense.weight"] and notice.code == "not-indexed"
    assert "last 20 of the 84 bytes" in notice.message and "'odd'" in notice.message and reason in notice.message
    assert ("custom-ops" in graph.traits) == (reason == "custom layer")


def test_a_custom_layer_after_all_the_weights_hides_nothing(tmp_path):
    assert graph_of(write_model(tmp_path, [INPUT, DENSE, "Decode last 1 1 h y"], tagged(WEIGHTS))).warnings == []


def test_bytes_left_over_are_reported_since_the_runtime_loads_them(tmp_path):
    path = write_model(tmp_path, [INPUT, DENSE], tagged(WEIGHTS) + bytes(8))
    assert extract(path, "h", np.ones(5, np.float32)) == pytest.approx(WEIGHTS.sum(1))
    (notice,) = graph_of(path).warnings
    assert notice.code == "not-indexed" and "last 8 of the 72 bytes" in notice.message


@pytest.mark.parametrize(
    ("layers", "data", "code", "phrase"),
    [
        (
            [DENSE],
            tagged(WEIGHTS)[:-1],
            "truncated",
            "has 63 bytes, and the layer 'dense' (InnerProduct) needs at least 64",
        ),
        (["Focus f 1 1 x z", LAST], bytes(4), "truncated", "its layers need at least 8"),
        ([DENSE], np.ones(999, np.float32).tobytes(), "bad-model", "belongs to another .param"),
        (["PReLU p 1 1 x y 0=-3"], b"", "bad-model", "the shape [-3]"),
        (["ReLU r 1 1 x y -23300=3,1"], b"", "bad-model", "layer 2 cannot be read"),
        (["ReLU r 1 1 x y\nReLU s 1 1 y z"], b"", "bad-model", "declares 2 layers and has 3"),
    ],
    ids=["short", "short-after-custom", "other-weights", "negative", "bad-array", "more-layers"],
)
def test_an_inconsistent_pair_is_refused(layers, data, code, phrase, tmp_path, refuse):
    assert phrase in refuse(write_model(tmp_path, [INPUT, *layers], data), code)


def test_only_tags_are_read_to_open_a_model(tmp_path):
    class Counted(MemoryFile):
        count = 0

        def read(self, offset, length):
            self.count += length
            return super().read(offset, length)

    path = small_model(tmp_path, np.ones((300, 300), np.float32))
    data = Counted(path.with_suffix(".bin").read_bytes())
    open_model(path.name, MemoryFile(path.read_bytes()), {"model.bin": data}.get)
    assert data.count == 4


def test_damage_gives_a_registry_error_or_a_model():
    lines = [INPUT, *(f"{kind} n 1 1 x y {rest}" for kind, _, rest in (layer.partition(" ") for layer in LAYERS[20:]))]
    whole, rng, refused = f"7767517\n{len(lines)} 2\n".encode() + "\n".join(lines).encode(), random.Random(0), 0
    for _ in range(300):
        param = bytearray(whole[: rng.choice([len(whole), rng.randrange(len(whole))])])
        for _ in range(rng.randrange(3) if param else 0):
            param[rng.randrange(len(param))] = rng.choice(b'0123456789-.,= \n"e\xff')
        try:
            open_bytes(bytes(param), bytes(rng.choice([100, 20_000])))
        except RegistryError:
            refused += 1
    assert 0 < refused < 300
