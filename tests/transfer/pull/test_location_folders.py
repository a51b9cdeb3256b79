import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from registry import Conflict
from tests.support.models import mlp, save


def run_model(path):
    return onnxruntime.InferenceSession(str(path)).run(None, {"x": np.ones((1, 160), np.float32)})[0].tolist()


@pytest.fixture
def push(registry, tmp_path):
    def pushed(location="a/../w.bin", folders="a"):
        path = save(mlp(), tmp_path / "export/onnx/net.onnx", external="w.bin")
        model = onnx.load(path, load_external_data=False)
        for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
            if entry.key == "location":
                entry.value = location
        path.write_bytes(model.SerializeToString())
        (path.parent / folders).mkdir(parents=True)
        registry.push(tmp_path / "export", name="net", bundle=True)
        return run_model(path)

    return pushed


@pytest.mark.parametrize("steps", [("a/../w.bin", "a"), (f"./.b/{'c' * 150}//../../w.bin", f".b/{'c' * 150}")])
def test_location_with_a_parent_step_loads_after_every_kind_of_pull(registry, tmp_path, push, steps):
    expected = push(*steps)
    assert run_model(registry.pull("net").path) == expected
    assert run_model(registry.pull("net", tmp_path / "plain").path) == expected
    assert run_model(registry.pull("net", tmp_path / "converted", format="onnx").path) == expected
    registry.pull("net", tmp_path / "triton", layout="triton")
    assert run_model(tmp_path / "triton/net/1/model.onnx/model.onnx") == expected


@pytest.mark.parametrize("output", [None, "served"])
def test_pull_restores_the_folder_where_the_files_already_are(registry, tmp_path, push, output):
    expected, output = push(), output and tmp_path / output
    Path(registry.pull("net", output).path).with_name("a").rmdir()
    assert run_model(registry.pull("net", output).path) == expected


def test_link_that_would_lead_to_other_data_is_refused(registry, tmp_path, push):
    push()
    (tmp_path / "served/onnx").mkdir(parents=True)
    (tmp_path / "served/onnx/a").symlink_to(tmp_path / "export")
    with pytest.raises(Conflict, match="plain folder"):
        registry.pull("net", tmp_path / "served", force=True)
    assert not (tmp_path / "served/onnx/net.onnx").exists()


def test_pull_does_not_import_onnx(tmp_path, push):
    push()
    script = "import sys, registry; r = registry.Registry.open(); r.pull('net'); r.pull('net', sys.argv[1]); "
    subprocess.run([sys.executable, "-c", script + "assert 'onnx' not in sys.modules", tmp_path / "out"], check=True)
