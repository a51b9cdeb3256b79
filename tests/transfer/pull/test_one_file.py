"""REF#FILE, and bundles that have copies in other formats."""

import random
from pathlib import Path

import numpy as np
import pytest

from registry.protocol.requests import FetchChunks
from registry.reader.manifest import resolve
from registry.records.errors import BadInput, Conflict, NotFound
from registry.records.refs import parse_ref
from registry.service.backend import LocalBackend
from tests.support import ncnn, tflite
from tests.support.models import mlp, save

TOKENIZER = "tokenizer.json"
SELECTIONS = {
    "model.onnx": {"model.onnx", "model.data", TOKENIZER},
    "q/int8.onnx": {"q/int8.onnx", "q/int8.data", TOKENIZER},
    "model.tflite": {"model.tflite", TOKENIZER},
    "model.param": {"model.param", "model.bin", TOKENIZER},
    "model.bin": {"model.param", "model.bin", TOKENIZER},
    "model.data": {"model.data"},
    TOKENIZER: {TOKENIZER},
}


def export(folder, seed=0, *, variant=True):
    save(mlp(seed), folder / "model.onnx", external="model.data")
    if variant:
        save(mlp(seed + 100), folder / "q/int8.onnx", external="int8.data")
    weights = np.random.default_rng(seed).normal(size=(160, 160)).astype(np.float32)
    tflite.small_model(folder, weights)
    ncnn.small_model(folder, weights + 1)
    (folder / TOKENIZER).write_text("{}")
    return folder


def contents(folder, only=None):
    paths = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("[!.]*") if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if only is None or name in only}


@pytest.fixture
def source(registry, tmp_path):
    registry.push(export(tmp_path / "v1"), name="m", bundle=True)
    return tmp_path / "v1"


@pytest.mark.parametrize("through", ["registry", "remote"])
def test_each_file_comes_with_what_it_needs_and_again_offline(source, through, request, tmp_path, cli):
    registry = request.getfixturevalue(through)
    for index, (name, expected) in enumerate(SELECTIONS.items()):
        for output in (None, tmp_path / f"out{index}"):
            pulled = registry.pull(f"m#{Path(name).name}", output)
            assert Path(pulled.path) == Path(pulled.folder) / name and not pulled.other_models
            assert contents(pulled.folder) == contents(source, expected)
            assert registry.pull(f"m#{name}", output, offline=True).path == pulled.path
            cli("cache", "clear", "--yes")
        assert registry.pull(f"m#{name}", output, offline=True).path == pulled.path


def test_a_part_is_not_the_whole_and_the_whole_serves_every_part(source, registry, before, cli):
    part = registry.pull("m#model.onnx")
    assert "m:1#model.onnx" in cli("cache", "list").stdout
    for ref in ("m", "m#int8.onnx"):
        with pytest.raises(NotFound, match="not in the cache"):
            registry.pull(ref, offline=True)
    whole = registry.pull("m")
    assert whole.path == whole.folder != part.folder and contents(whole.folder) == contents(source)
    before(FetchChunks, lambda: pytest.fail("nothing needs to be fetched"))
    assert {registry.pull(f"m#{name}").folder for name in SELECTIONS} == {whole.folder}


def test_an_edited_part_is_pulled_again(source, registry):
    folder = Path(registry.pull("m#model.onnx").folder)
    (folder / "model.data").write_bytes(b"edited")
    assert contents(registry.pull("m#model.onnx").folder) == contents(source, SELECTIONS["model.onnx"])


def test_no_order_of_pulls_leaves_a_graph_beside_other_data(source, registry, tmp_path):
    registry.push(second := export(tmp_path / "v2", 1), name="m", bundle=True)
    data = {"model.onnx": "model.data", "q/int8.onnx": "q/int8.data", "model.param": "model.bin"}
    rng, output, versions = random.Random(0), tmp_path / "out", {1: contents(source), 2: contents(second)}
    for _ in range(40):
        number, name = rng.choice([1, 2]), rng.choice([*SELECTIONS, ""])
        earlier = contents(output)
        try:
            registry.pull(f"m:{number}#{name}", output, force=True)
        except Conflict:
            assert name == "model.data" and contents(output) == earlier
            continue
        now = contents(output)
        assert all(now[path] == versions[number][path] for path in SELECTIONS.get(name, versions[number]))
        for graph in data.keys() & now.keys():
            assert any(all(now[path] == files[path] for path in (graph, data[graph])) for files in versions.values())


def test_data_is_not_replaced_under_another_versions_graph(source, registry, tmp_path):
    save(mlp(5, activation="Tanh"), export(second := tmp_path / "v2", 1) / "model.onnx", external="model.data")
    registry.push(second, name="m", bundle=True)
    registry.pull("m:1", output := tmp_path / "out")
    with pytest.raises(Conflict, match="Pull the whole version"):
        registry.pull("m:2#model.data", output, force=True)
    assert contents(output) == contents(source)
    others = registry.pull("m:2#model.onnx", output, force=True).other_models
    assert [Path(path).name for path in others] == ["model.param", "model.tflite"]


def test_copies_that_are_attachments(registry, tmp_path):
    folder = export(tmp_path / "v1")
    copies = ["model.tflite", "model.param", "model.bin"]
    registry.push(folder / "model.onnx", name="m", attach=[folder / name for name in copies])
    assert contents(registry.pull("m#model.tflite").folder) == contents(folder, copies[:1])
    assert contents(registry.pull("m#model.bin").folder) == contents(folder, copies[1:])
    with pytest.raises(NotFound, match=r"no single file absent.*model.tflite"):
        registry.pull("m#absent")


def test_one_onnx_graph_stands_for_a_bundle_with_copies(registry, tmp_path, cli):
    registry.push(folder := export(tmp_path / "v1", variant=False), name="m", bundle=True)
    assert len(registry.show("m").graphs) == 3
    converted = registry.pull("m", tmp_path / "json", format="json")
    assert Path(converted.path).name == "model.json"
    assert contents(converted.folder).keys() == contents(folder).keys() - {"model.onnx"} | {"model.json"}
    for offline in (False, True):
        registry.pull("m", tmp_path / "triton", layout="triton", offline=offline)
    assert [path.name for path in (tmp_path / "triton").iterdir()] == ["m"]
    assert {"model.onnx/model.onnx", "model.tflite", "model.bin"} <= contents(tmp_path / "triton/m/1").keys()
    assert Path(cli("pull", "m").stdout.strip()).name == "model.onnx"


def test_one_graph_is_converted_without_the_others(source, registry, tmp_path):
    pulled = registry.pull("m#int8.onnx", tmp_path / "out", format="json")
    assert contents(pulled.folder).keys() == {"q/int8.json", "q/int8.data", TOKENIZER}


@pytest.mark.parametrize("option", [{"format": "json"}, {"layout": "triton"}])
def test_conversions_refuse_other_formats(source, registry, tmp_path, option):
    registry.push(source / "model.param", name="copy")
    for ref, cause in {"m#model.tflite": "is TFLite", "copy": "is NCNN", f"m#{TOKENIZER}": "an attachment"}.items():
        with pytest.raises(BadInput, match=f"covers ONNX graphs only.*{cause}"):
            registry.pull(ref, tmp_path / "out", **option)
    assert not (tmp_path / "out").exists()


def test_the_other_graphs_are_not_fetched(source, registry, monkeypatch):
    fetched, call = set(), LocalBackend.call

    def recording(backend, request):
        fetched.update(request.hashes if isinstance(request, FetchChunks) else ())
        return call(backend, request)

    monkeypatch.setattr(LocalBackend, "call", recording)
    registry.pull("m#model.onnx")
    files = resolve(registry._backend, parse_ref("m")).files
    assert fetched == {ref.hash for file in files if file.path in SELECTIONS["model.onnx"] for ref in file.chunk_refs()}
