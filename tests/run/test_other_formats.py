"""Running covers ONNX only: other graphs fail no gate, and nothing says that they ran."""

import sys

import numpy as np
import pytest

from tests.support import tflite
from tests.support.models import mlp, save


@pytest.fixture
def bundle(tmp_path):
    save(mlp(), tmp_path / "m/z.onnx")
    save(mlp(), tmp_path / "z.onnx")
    tflite.small_model(tmp_path / "m", np.eye(4))
    return tmp_path / "m"


def test_a_bundle_runs_its_onnx_graphs_and_records_the_rest_as_unknown(registry, bundle, cli):
    registry.push(bundle, name="m", bundle=True)
    report = cli("run", "m", "--record").stdout
    assert "Running covers ONNX only." in report and report.count("model.tflite") == report.count("not run") == 1
    (run,) = registry.show("m").runs
    assert [(graph.path, graph.verdict) for graph in run.graphs] == [("z.onnx", "runs"), ("model.tflite", "unknown")]
    assert registry.run("m#z.onnx").graphs[0].verdict == "runs"


def test_with_nothing_to_run_no_runtime_is_needed_and_nothing_is_recorded(registry, bundle, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    registry.push(copy := bundle / "model.tflite", name="m")
    assert "covers ONNX only" in cli("run", "m", "--record", status=1).stderr
    assert not registry.show("m").runs
    for baseline in ("m", bundle / "z.onnx"):
        assert "covers ONNX only" in cli("diff", baseline, copy, "--fail-on", "runs,outputs,slower").stdout
    assert "covers ONNX only" in cli("alias", "set", "m:1", "live", "--fail-on", "runs").output


def test_an_onnx_graph_runs_alone_beside_a_baseline_of_another_format(registry, bundle):
    (graph,) = registry.diff(bundle / "model.tflite", bundle / "z.onnx", run=True).graphs
    assert (graph.run.new.verdict, graph.run.outputs) == ("runs", [])
    assert "the baseline is TFLite" in graph.run.problems[-1].message


def test_ci_never_calls_a_graph_safe_that_it_did_not_run(registry, bundle, cli, monkeypatch):
    monkeypatch.chdir(bundle.parent)
    registry.push(bundle, name="m", bundle=True)
    report = " ".join(cli("ci", "m", "--bundle", "--name", "m", "--no-record").stdout.split())
    assert "Passed the gates, but model.tflite was not run, since running covers ONNX only." in report
    assert "Safe to ship" not in report
    assert "Passed without being run in full" in report


def test_ci_of_only_other_formats_needs_no_runtime_and_records_no_run(registry, bundle, cli, monkeypatch):
    monkeypatch.chdir(bundle.parent)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (model,) = cli.json("ci", "m/model.tflite", "--name", "m", "--record")["models"]
    assert (model["status"], model["warnings"], registry.show("m").runs) == ("recorded", [], [])
