"""Caffe graphs and weights whose stems differ."""

import random
from pathlib import Path

import numpy as np
import pytest

from registry import BadModel, NotFound, Registry
from registry.model.open_model import open_model
from registry.reader.fileset import gather
from registry.reader.select_files import model_paths
from registry.records.graph import File
from tests.support import caffe
from tests.support.models import mlp, save

WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)
PAIR = {"deploy.prototxt": "graph", "alexnet.caffemodel": "data"}
TRAINING = {
    "solver.prototxt": 'net: "train_val.prototxt"\nbase_lr: 0.01\n',
    "train_val.prototxt": '# input: "x"\nlayer { name: "x" type: "Data" top: "x" }\n',
}


def write(folder, *names):
    """Each .caffemodel gets weights of its own."""
    graph = caffe.small_model(folder, WEIGHTS, "template")
    text = graph.read_text()
    graph.unlink()
    graph.with_suffix(".caffemodel").unlink()
    for name in names:
        weights = caffe.caffemodel({"dense": [WEIGHTS + sum(name.encode())]})
        (folder / name).write_bytes(weights if name.endswith(".caffemodel") else TRAINING.get(name, text).encode())
    return folder


def roles(contents):
    return {file.path: file.role for file in contents.files}


@pytest.mark.parametrize("named", [*PAIR, ""])
def test_either_file_or_the_folder_names_the_pair(named, tmp_path, cli, registry):
    folder = write(tmp_path / "zoo", *PAIR, *TRAINING, "._alexnet.caffemodel")
    assert [pushed["name"] for pushed in cli.json("push", folder / named)["pushed"]] == ["alexnet"]
    assert roles(registry.show("alexnet")) == PAIR


@pytest.mark.parametrize(
    ("graph", "weights", "name"),
    [("ssd_deploy", "mobilenet", "ssd_deploy"), ("test", "lenet_iter_500", "lenet"), ("deploy", "_iter_5", "zoo")],
)
def test_the_name_is_the_stem_that_is_not_generic(graph, weights, name, tmp_path, cli):
    folder = write(tmp_path / "zoo", f"{graph}.prototxt", f"{weights}.caffemodel")
    assert [pushed["name"] for pushed in cli.json("push", folder)["pushed"]] == [name]


@pytest.mark.parametrize(
    ("shared", "rivals"),
    [
        ("deploy.prototxt", ["net_iter_1.caffemodel", "net_iter_2.caffemodel"]),
        ("alexnet.caffemodel", ["deploy.prototxt", "deploy_large.prototxt"]),
    ],
)
def test_rivals_are_listed_and_naming_one_settles_it(shared, rivals, tmp_path, cli, registry):
    folder = write(tmp_path / "zoo", shared, *rivals)
    for path in (folder, folder / shared):
        assert ", ".join(rivals) in cli("push", path, status=1).stderr
    for rival in rivals:
        cli("push", folder / rival, "--name", "m")
        assert set(roles(registry.show("m"))) == {shared, rival}


def test_weights_that_have_their_own_graph_are_not_borrowed(tmp_path):
    folder = write(tmp_path, "det1.prototxt", "det2.prototxt", "det2.caffemodel")
    with pytest.raises(BadModel, match=r"det1\.caffemodel"):
        Registry.inspect(folder / "det1.prototxt")


@pytest.mark.parametrize("through", ["registry", "remote"])
def test_a_stored_pair_stays_together_whatever_is_attached(through, request, tmp_path):
    registry = request.getfixturevalue(through)
    folder = write(tmp_path / "zoo", *PAIR, "det.prototxt", "det.caffemodel")
    save(mlp(), folder / "model.onnx")
    decoys = write(tmp_path / "decoys", "deploy.caffemodel", "alexnet.prototxt", "other.caffemodel")
    registry.push(folder, name="m", bundle=True, attach=list(decoys.iterdir()))
    graphs = registry.show("m", tensors=True).graphs
    registry.reindex()
    assert registry.show("m", tensors=True).graphs == graphs
    assert registry.diff("m#deploy.prototxt", folder / "alexnet.caffemodel").changes == []
    for name in PAIR:
        pulled = Path(registry.pull(f"m#{name}", tmp_path / name).folder)
        assert {path.name for path in pulled.glob("[!.]*")} == {*PAIR, *(path.name for path in decoys.iterdir())}


def test_any_folder_reopens_with_the_partners_that_it_was_gathered_with(tmp_path):
    rng, reopened = random.Random(0), 0
    names = [f"{stem}.{suffix}" for stem in "abcd" for suffix in ("prototxt", "caffemodel")]
    for number in range(60):
        present = rng.sample(names, rng.randint(2, 5))
        folder, decoys = write(tmp_path / str(number), *present), write(tmp_path / f"x{number}", *{*names} - {*present})
        for named in ("", *present):
            try:
                fileset = gather(folder / named, list(decoys.iterdir()))
            except (BadModel, NotFound) as error:
                assert error.code in ("missing-data", "missing-graph", "no-models")
                continue
            sources = {path: source for path, (_, source) in fileset.files.items()}
            paths = model_paths([File(path, role, 0, "") for path, (role, _) in fileset.files.items()])
            for model in fileset.models:
                assert open_model(model.path, model.source, sources.get, beside=paths).data_files == model.data_files
                reopened += 1
    assert reopened > 100


def test_a_pull_names_the_weights_that_an_earlier_version_left(tmp_path, registry):
    folder = write(tmp_path / "zoo", "deploy.prototxt", "net_iter_1.caffemodel", "net_iter_2.caffemodel")
    for number, left in ((1, []), (2, ["net_iter_1.caffemodel"])):
        registry.push(folder / f"net_iter_{number}.caffemodel", name="m")
        assert [Path(path).name for path in registry.pull("m", tmp_path / "out", force=True).other_models] == left
