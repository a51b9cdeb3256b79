"""Which files of other formats are models, and how pairs are found."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from registry import Registry
from tests.support import caffe, ncnn, tensorflow, tflite
from tests.support.models import mlp, save

WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)
PAIRS = [(ncnn, ".bin"), (caffe, ".caffemodel")]
COPIES = {
    **{"model.param": "graph", "model.bin": "data", "model.prototxt": "graph", "model.caffemodel": "data"},
    **{"model.pb": "graph", "model.tflite": "graph"},
}
LOOKALIKES = {
    "solver.prototxt": b'net: "train.prototxt"\nbase_lr: 0.01\n',
    "train.prototxt": b'name: "net"\nlayer { name: "x" type: "Data" top: "x" }\n',
    "snapshot.caffemodel": caffe.caffemodel({"dense": [WEIGHTS]}),
    "label_map.pbtxt": b'item { id: 1 name: "cat" }\n',
    "config.pbtxt": b'name: "net"\nplatform: "onnxruntime_onnx"\n',
    "pipeline.pbtxt": b'node { calculator: "FlowLimiterCalculator" }\n',
    "saved_model.pb": b"\x08\x01\x12\x1a\x12\x18\x0a\x16\x0a\x05input\x12\x0bPlaceholder\x22\0",
    "pytorch_model.bin": b"PK\x03\x04archive/data.pkl",
    "input_0.pb": onnx.numpy_helper.from_array(WEIGHTS, "x").SerializeToString(),
    "model.pnnx.param": b"7767517\n1 1\npnnx.Input in 0 1 0\n",
    "model.pnnx.bin": b"PK\x03\x04",
    "model.param.bin": b"\xdd\x85\x76\0" + bytes(8),
    "empty.pb": b"",
}


@pytest.fixture
def copies(tmp_path):
    (folder := tmp_path / "face").mkdir()
    for builder in (ncnn, caffe, tensorflow, tflite):
        builder.small_model(folder, WEIGHTS)
    return folder


def roles(contents):
    return {file.path: file.role for file in contents.files}


def names(report):
    return sorted(pushed["name"] for pushed in report["pushed"])


@pytest.mark.parametrize(("builder", "suffix"), PAIRS)
def test_either_file_of_a_pair_names_both(builder, suffix, tmp_path, cli, registry):
    graph, other = builder.small_model(tmp_path, WEIGHTS, "net"), builder.small_model(tmp_path / "new", -WEIGHTS, "net")
    weights = graph.with_suffix(suffix)
    assert names(cli.json("push", weights, graph)) == ["net"]
    assert roles(registry.show("net")) == {graph.name: "graph", weights.name: "data"}
    assert cli.json("show", weights)["digest"] == cli.json("show", graph)["digest"] == registry.show("net").digest
    assert cli.json("diff", "net", weights)["changes"] == []
    assert cli.json("diff", weights, other.with_suffix(suffix))["changes"] == ["weights"]


@pytest.mark.parametrize(("builder", "suffix"), PAIRS)
@pytest.mark.parametrize("code", ["missing-data", "missing-graph"])
def test_a_missing_partner_is_named(builder, suffix, code, tmp_path, cli):
    graph = builder.small_model(tmp_path, WEIGHTS)
    kept, lost = (graph, graph.with_suffix(suffix))[:: 1 if code == "missing-data" else -1]
    lost.unlink()
    (failed,) = cli.json("push", kept, status=1)["failed"]
    assert failed["code"] == code and lost.name in failed["message"]


def test_onnx_files_with_these_extensions_are_still_onnx(tmp_path):
    for name in ("net.bin", "net.pb", "net.prototxt"):
        onnx.save(mlp(), tmp_path / name)
        assert [graph.format for graph in Registry.inspect(tmp_path / name).graphs] == ["onnx"]


def test_a_bundle_reads_its_copies_and_attaches_what_only_looks_like_one(copies, registry):
    save(mlp(), copies / "model.onnx")
    for name, content in LOOKALIKES.items():
        (copies / name).write_bytes(content)
    registry.push(copies, bundle=True)
    assert roles(registry.show("face")) == {"model.onnx": "graph", **COPIES, **dict.fromkeys(LOOKALIKES, "attachment")}


@pytest.mark.parametrize("keep", [0, 6, 100])
def test_a_damaged_tflite_fails_a_bundle_unless_it_is_attached(keep, copies, cli, registry):
    (damaged := copies / "cut.tflite").write_bytes((copies / "model.tflite").read_bytes()[:keep])
    assert f"--attach {damaged}" in cli("push", copies, "--bundle", status=1).stderr
    cli("push", copies, "--bundle", "--attach", damaged)
    assert roles(registry.show("face")) == {**COPIES, "cut.tflite": "attachment"}


def test_what_is_attached_stays_an_attachment(copies, registry):
    model = save(mlp(), copies / "model.onnx")
    alone = registry.push(model, name="net", attach=[copies / name for name in COPIES])
    assert roles(registry.show("net")) == {"model.onnx": "graph", **dict.fromkeys(COPIES, "attachment")}
    for attach in ([copies], [copies / name for name in ("model.bin", "model.prototxt", "model.pb", "model.tflite")]):
        assert registry.push(copies, name="net", bundle=True, attach=attach).digest == alone.digest


@pytest.mark.parametrize("weights", ["model.bin", "model.caffemodel"])
def test_damaged_weights_are_not_called_left_out(weights, copies, cli):
    (copies / weights).write_bytes((copies / weights).read_bytes()[:-5])
    (copies / "other.bin").write_bytes(b"other")
    report = cli.json("push", copies, status=1)
    assert (len(report["failed"]), report["left_out"]) == (1, [str(copies / "other.bin")])


def test_beside_onnx_files_the_others_are_left_out(copies, cli):
    save(mlp(), copies / "model.onnx")
    (copies / "notes.txt").write_text("notes")
    report = cli.json("push", copies)
    assert names(report) == ["face"] and report["left_out_models"] == [str(copies / name) for name in sorted(COPIES)]
    models, others = cli("push", copies).stderr.splitlines()
    assert "other formats were left out" in models and "--bundle" in models
    assert others.startswith(f"Left out: {copies / 'notes.txt'}.")


def test_without_onnx_files_each_gets_a_name_of_its_own(copies, cli):
    ncnn.small_model(copies, WEIGHTS, "hand.ncnn")
    report = cli.json("push", copies)
    assert names(report) == ["face-caffe", "face-ncnn", "face-tensorflow", "face-tflite", "hand"]
    assert report["left_out"] == [] and names(cli.json("push", copies / "hand.ncnn.bin")) == ["hand"]


def test_an_onnx_model_keeps_its_name_among_namesakes(tmp_path, cli):
    files = save(mlp(), tmp_path / "net.onnx"), ncnn.small_model(tmp_path, WEIGHTS, "net")
    assert names(cli.json("push", *files)) == ["net", "net-ncnn"]


def test_ci_names_a_pair_alike_from_either_file_and_keeps_metrics_apart(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    save(mlp(), tmp_path / "out" / "net.onnx")
    ncnn.small_model(tmp_path / "out", WEIGHTS, "net")
    (tmp_path / "out" / "net.metrics.json").write_text('{"accuracy": 0.9}')

    def reviewed(*paths):
        models = cli.json("ci", *paths, "--prefix", "p", "--no-run", "--no-record")["models"]
        return {model["name"]: model["metrics"] for model in models}

    assert reviewed("out") == {"p/net": {"accuracy": 0.9}}
    assert reviewed("out/net.bin") == reviewed("out/net.param") == {"p/net": {}}
    assert reviewed("out/net.onnx", "out/net.bin") == {"p/net": {"accuracy": 0.9}, "p/net-ncnn": {}}


@pytest.mark.parametrize(
    ("name", "advice"),
    [("saved_model.pb", "SavedModel"), ("model.param.bin", "Convert it"), ("model.pnnx.param", ".ncnn.param")],
)
def test_formats_that_are_not_read_get_advice(name, advice, tmp_path, cli):
    (tmp_path / name).write_bytes(LOOKALIKES[name])
    (failed,) = cli.json("push", tmp_path / name, status=1)["failed"]
    assert failed["code"] == "other-format" and advice in failed["message"]


def test_a_push_of_onnx_loads_no_reader(copies):
    save(mlp(), copies / "model.onnx")
    script = (
        "import sys, registry; assert registry.Registry.open().push_all([sys.argv[1]]).pushed;"
        "print(*(name for name in sys.modules if name.startswith(('registry.model.readers.', 'flatbuffers'))))"
    )
    loaded = subprocess.run([sys.executable, "-c", script, copies], capture_output=True, text=True, check=True).stdout
    assert loaded.split() == ["registry.model.readers.description"]
