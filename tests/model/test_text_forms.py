import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from google.protobuf import json_format, text_format
from onnx import TensorProto, helper, numpy_helper

from registry.model import formats
from tests.model.building import holding, metadata_of, sparse, typed, write
from tests.model.oracle import assert_agrees
from tests.support.models import mlp, save, weight

pytestmark = pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
FORMS = ["json", "textproto", "onnxtxt"]
WRITERS = {
    "camel.json": json_format.MessageToJson,
    "snake.JSON": lambda model: json_format.MessageToJson(model, preserving_proto_field_name=True),
    "net.textproto": text_format.MessageToString,
    "net.onnxtxt": onnx.printer.to_text,
}
ENCODINGS = {
    "plain": str.encode,
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
}


def without_locations(graph):
    graph.path = ""
    for tensor in graph.tensors:
        tensor.file = tensor.offset = None
    return graph


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("file", WRITERS)
def test_a_text_form_has_the_metadata_of_the_binary(file, encoding, accept, tmp_path):
    model = mlp(width=4, producer_name="é")
    (graph,) = accept(write(tmp_path / file, ENCODINGS[encoding](WRITERS[file](model)))).graphs
    assert without_locations(graph) == without_locations(metadata_of(model))


@pytest.mark.parametrize(
    ("file", "content", "code", "phrase"),
    [
        ("config.json", b'{"hidden_size": 768}', "bad-text", "hidden_size"),
        ("cut.json", b'{"graph": {"node": [', "bad-text", "in json form"),
        ("list.json", b"[1, 2]", "bad-text", "in json form"),
        ("number.json", b"3", "bad-text", "in json form"),
        ("deep.json", b"[" * 5000, "bad-text", "in json form"),
        ("header.json", b'{"irVersion": "8"}', "no-graph", "has no graph"),
        ("binary.json", mlp(width=4).SerializeToString(), "bad-text", "in json form"),
        ("empty.json", b"", "empty", "is empty"),
        ("typo.textproto", b"graph { nodes {} }", "bad-text", "nodes"),
        ("deep.textproto", b"graph {" + b"node { attribute { g {" * 1000, "bad-text", "in textproto form"),
        ("deep.onnxtxt", b"g (" + b"seq(" * 60 + b"float" + b")" * 60 + b" x) => () {}", "bad-text", "in onnxtxt form"),
        ("cut.onnxtxt", b"<ir_version: 8> g (float[1] x) => (", "bad-text", "in onnxtxt form"),
        ("huge.onnxtxt", b"<ir_version: 99999999999999999999999> g () => () {}", "bad-text", "in onnxtxt form"),
        ("page.onnxtxt", b"<!DOCTYPE html><html></html>", "web-page", "a web page"),
    ],
    ids=lambda argument: argument if isinstance(argument, str) and "." in argument else "",
)
def test_text_that_is_no_model(file, content, code, phrase, refuse, tmp_path):
    assert phrase in refuse(write(tmp_path / file, content), code)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_pulled_as_text_and_pushed_again_has_the_same_metadata(form, registry, name, cli, accept, tmp_path):
    model = mlp(width=130, layers=1)
    registry.push(model, name=name)
    path = Path(cli("pull", name, "--format", form, "-o", tmp_path).stdout.strip())
    assert path == tmp_path / f"model.{form}"
    assert_agrees(metadata_of(model), onnx.load(path))
    assert without_locations(accept(path).graphs[0]) == without_locations(metadata_of(model))


@pytest.mark.parametrize("form", FORMS)
def test_external_data_stays_external_beside_the_text(form, registry, name, accept, tmp_path):
    registry.push(save(mlp(), tmp_path / "net.onnx", external="w.bin"), name=name)
    version = accept(Path(registry.pull(name, tmp_path / "out", format=form).path))
    assert [file.path for file in version.files] == [f"net.{form}", "w.bin"]
    assert without_locations(version.graphs[0]).tensors == without_locations(metadata_of(mlp())).tensors


def test_pull_as_json_edit_push_and_pull_as_binary(registry, name, cli, tmp_path):
    cli("push", save(mlp(), tmp_path / "net.onnx"), "--name", name)
    path = Path(cli.json("pull", name, "--format", "json", "-o", tmp_path / "edit")["path"])
    document = json.loads(path.read_text())
    for node in document["graph"]["node"]:
        node["op_type"] = node["op_type"].replace("Relu", "Tanh")
    path.write_text(json.dumps(document))
    assert cli.json("push", path, "--name", name)["pushed"][0]["version"] == 2
    assert registry.search(f"name:{name} op:Tanh -op:Relu").total == 1
    binary = cli.json("pull", name, "--format", "onnx", "-o", tmp_path / "binary")["path"]
    assert onnx.load(binary) == mlp(activation="Tanh")


def test_an_edited_text_is_not_overwritten_without_force(registry, name, cli, tmp_path):
    registry.push(mlp(width=4), name=name)
    edited = write(tmp_path / "model.json", b"{}")
    cli("pull", name, "--format", "json", "-o", tmp_path, status=1)
    assert edited.read_bytes() == b"{}"
    cli("pull", name, "--format", "json", "-o", tmp_path, "--force")
    assert onnx.load(edited) == mlp(width=4)


def test_converting_keeps_each_tensor_in_the_field_that_held_it(registry, name, tmp_path):
    model = holding(typed("ids", np.arange(-7000, 0)), weight("w", 20_000))
    registry.push(model, name=name)
    assert onnx.load(registry.pull(name, tmp_path, format="json").path) == model


def test_a_file_already_in_the_form_asked_for_comes_back_byte_for_byte(registry, name, tmp_path):
    path = write(tmp_path / "net.textproto", b"# a comment\n" + text_format.MessageToBytes(mlp(width=4)))
    registry.push(path, name=name)
    assert Path(registry.pull(name, tmp_path / "out", format="textproto").path).read_bytes() == path.read_bytes()


def with_sparse():
    model = holding()
    model.graph.sparse_initializer.append(sparse("s", [1], [2], [5]))
    return model.SerializeToString()


AWKWARD = {
    "not-utf8": holding(weight("w@@", 3)).SerializeToString().replace(b"@@", b"\xff\xfe"),
    "binary-attribute": holding(nodes=[helper.make_node("Op", [], ["z"], blob=b"\xff\0")]).SerializeToString(),
    "sparse": with_sparse(),
    "float16": holding(weight("w", 5, dtype=np.float16)).SerializeToString(),
    "nan": holding(numpy_helper.from_array(np.array([np.nan, -np.inf, 1e-40], np.float32), "w")).SerializeToString(),
    "complex": holding(weight("w", 5, dtype=np.complex64)).SerializeToString(),
    "unknown-type": holding(TensorProto(name="w", data_type=99, dims=[1], raw_data=b"1")).SerializeToString(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", AWKWARD)
def test_a_form_holds_the_whole_model_or_is_refused(kind, form, registry, name, cli, tmp_path):
    registry.push(write(tmp_path / "net.onnx", AWKWARD[kind]), name=name)
    command = "pull", name, "--format", form, "-o", tmp_path / "out"
    if kind == "not-utf8" or (form == "onnxtxt" and kind not in ("float16", "nan")):
        assert cli.json(*command, status=1)["error"]["code"] == "lossy-format"
        assert not (tmp_path / "out").exists()
    else:
        (graph,) = registry.inspect(cli.json(*command)["path"], tensors=True).graphs
        assert without_locations(graph) == without_locations(metadata_of(AWKWARD[kind]))


def test_text_over_the_limit_is_not_pushed(refuse, accept, tmp_path, monkeypatch):
    path = save(mlp(width=4), tmp_path / "net.json")
    monkeypatch.setattr(formats, "TEXT_MODEL_BYTES", path.stat().st_size - 1)
    assert "the limit for text forms" in refuse(path, "too-large")
    monkeypatch.setattr(formats, "TEXT_MODEL_BYTES", path.stat().st_size)
    assert accept(path).graphs[0].weights.tensors == 4


@pytest.mark.parametrize("limit", [100_000, 250_000], ids=["as-binary", "only-as-text"])
def test_text_over_the_limit_is_not_pulled(limit, registry, name, cli, tmp_path, monkeypatch):
    registry.push(mlp(), name=name)
    monkeypatch.setattr(formats, "TEXT_MODEL_BYTES", limit)
    error = cli.json("pull", name, "--format", "json", "-o", tmp_path, status=1)["error"]
    assert error["code"] == "too-large" and "external data" in error["message"]
    assert list(tmp_path.iterdir()) == []
