"""`--dim` and `--inputs` with several models."""

import numpy as np
import pytest

from tests.ci.checkout import small
from tests.support.models import conv

X, IMAGE = np.ones((3, 16), np.float32), np.ones((5, 3, 8, 8), np.float32)


@pytest.fixture
def samples(checkout):
    checkout.export(small(batch="rows"), "exports/a.onnx")
    checkout.export(conv(), "exports/b.onnx")
    (folder := checkout.path / "samples").mkdir()
    return folder


def inputs(review):
    graphs = [model["run"]["graphs"][0] for model in review["models"]]
    return [(graph["inputs"], *(shape[0] for shape in graph["input_shapes"].values())) for graph in graphs]


def test_an_axis_must_be_some_models(samples, registry, cli):
    assert "The dynamic axes are batch, rows" in cli("ci", "exports", "--dim", "bach=4", status=1).stderr
    assert not registry.models()
    assert inputs(cli.json("ci", "exports", "--dim", "rows=4")) == [("generated", 4), ("generated", 1)]


def test_each_sample_goes_to_the_models_that_it_fits(samples, cli):
    command = ["ci", "exports", "--inputs", "samples", "--no-record"]
    np.savez(samples / "x.npz", x=X)
    review = cli.json(*command)
    assert inputs(review) == [("samples", 3), ("generated", 1)]
    assert [[note["code"] for note in model["warnings"]] for model in review["models"]] == [[], ["inputs-not-used"]]
    np.savez(samples / "image.npz", image=IMAGE)
    assert inputs(cli.json(*command)) == [("samples", 3), ("samples", 5)]


def test_a_sample_that_fits_no_model_stops_the_run(samples, registry, cli):
    np.savez(samples / "image.npz", image=IMAGE)
    np.savez(samples / "x.npz", x=X.astype(np.float64))
    refusal = cli("ci", "exports", "--inputs", "samples", status=1).stderr
    assert "fits no model" in refusal and "its x is float64[3,16]" in refusal and not registry.models()
