"""What holds for TensorFlow and Caffe alike: telling them from other files, damage, and the way through a registry."""

import random
from contextlib import suppress

import numpy as np
import pytest
from onnx import printer

from registry.model.describe import describe
from registry.model.detect_format import detect_format
from registry.model.open_model import open_model
from registry.model.tensor_stats import TensorStats
from registry.reader.disk import MemoryFile
from registry.records.errors import RegistryError
from tests.model.building import sized
from tests.model.test_caffe import BLOBS, NET
from tests.model.test_tensorflow import TEXT, W, X
from tests.support import caffe, tensorflow
from tests.support.models import mlp
from tests.support.tensorflow import const, function, graph_def, node, value_list

META_GRAPH = sized(1, sized(1, b"v1") + sized(2, bytes(9000))) + sized(2, graph_def(X))
NOT_MODELS = {
    "meta graph": META_GRAPH,
    "saved model": b"\x08\x01" + sized(2, META_GRAPH),
    "meta graph text": b'meta_info_def { }\ngraph_def { node { name: "x" op: "Placeholder" } }',
    "solver": b'net: "train.prototxt"\nbase_lr: 0.01\nnet_param { layer { name: "a" } }',
    "label map": b'item {\n  id: 1\n  name: "cat"\n}',
    "triton": b'name: "net"\n# layer { name: "a" }\nplatform: "onnxruntime_onnx"\ninput [ { name: "x" } ]',
    "mediapipe": b'node {\n  calculator: "FlowLimiterCalculator"\n}',
    "yaml": b"name: net\nlayers: [64, 64]\n",
    "onnx": mlp().SerializeToString(),
    "onnx text": str(mlp()).encode(),
    "onnxtxt": printer.to_text(mlp()).encode(),
    "onnx graph": sized(1, sized(1, b"X") + sized(2, b"Y") + sized(3, b"name") + sized(4, b"Relu")),
    "onnx graph text": str(mlp().graph).encode(),
}


@pytest.mark.parametrize("name", NOT_MODELS)
def test_other_files_are_not_taken_for_these_formats(name):
    assert detect_format("file.pb", MemoryFile(NOT_MODELS[name])) == "onnx"


SMALL = {"conv": BLOBS["conv"], "fc": [np.ones((2, 3), np.float32), np.ones(2, np.float32)]}
SEEDS = {
    "binary": {
        "a.pb": graph_def(
            X,
            const("w", W, value_list(W[0])),
            const("n", np.int64([1, 2])),
            node("y", "If", ["x", "w:0", "^n"], f=sized(10, sized(1, b"f")), sizes=sized(1, sized(3, b"\1\2"))),
            functions=[function("f", ["a"], {"b": "r:y:0"}, [node("r", "Relu", ["a"])])],
        )
    },
    "text": {"a.pbtxt": TEXT.encode()},
    "caffe": {"a.prototxt": NET.replace("200", "2").encode(), "a.caffemodel": caffe.caffemodel(SMALL)},
}


def open_files(files):
    sources = {name: MemoryFile(content) for name, content in files.items()}
    path = next(iter(sources))
    return describe(open_model(path, sources[path], sources.get), TensorStats())


def damaged(content, chance):
    at = chance.randrange(len(content))
    other = chance.randrange(len(content))
    middle = chance.choice([b"", chance.randbytes(1), content[other : other + chance.randrange(12)]])
    return content[:at] + middle + (content[at + len(middle) :] if chance.random() < 0.8 else b"")


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("seed", SEEDS)
def test_damage_gives_only_our_errors(seed):
    files, chance, read = SEEDS[seed], random.Random(0), 0
    for _ in range(600):
        name = chance.choice(list(files))
        with suppress(RegistryError):
            open_files(files | {name: damaged(files[name], chance)})
            read += 1
    assert 0 < read < 600


@pytest.mark.parametrize("builder", [tensorflow, caffe])
def test_opening_reads_no_weights(tmp_path, builder):
    class Counted(MemoryFile):
        def read(self, offset, length):
            lengths.append(length)
            return super().read(offset, length)

    lengths, path = [], builder.small_model(tmp_path, np.ones((1000, 1000), np.float32))
    model = open_model(path.name, Counted(path.read_bytes()), lambda name: Counted((tmp_path / name).read_bytes()))
    assert model.tensors[0].location.length == 4_000_000
    assert sum(lengths) < 100_000


@pytest.mark.parametrize("builder", [tensorflow, caffe])
def test_push_diff_and_pull(tmp_path, cli, builder):
    weights = np.random.default_rng(0).normal(size=(200, 200)).astype(np.float32)
    for version in (1, 2):
        cli("push", builder.small_model(tmp_path / str(version), weights * version), "--name", "net")
    assert ("dense[0]" if builder is caffe else " w ") in cli("diff", "net:1", "net:2").stdout
    cli("pull", "net:2", "-o", tmp_path / "out")
    for file in (tmp_path / "2").iterdir():
        assert (tmp_path / "out" / file.name).read_bytes() == file.read_bytes()
