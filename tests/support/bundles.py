"""Folders whose files a download must keep apart and together, and ways to check what arrived."""

import io
import zipfile

import numpy as np
import onnx
import onnxruntime

from tests.support.models import mlp, save


def nested_bundle(folder):
    """Two graphs with the same file names and shapes, so that either would load the other's weights."""
    for seed, part in enumerate(("unet", "vae")):
        save(mlp(seed), folder / part / "model.onnx", external="model.onnx.data")
    (folder / "config.json").write_text("{}")
    return folder


def many_files(folder):
    """103 files, of which the graph sorts last."""
    folder.mkdir()
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False, "size_threshold": 0}
    model = mlp(width=8, layers=51)
    for tensor in model.graph.initializer:
        tensor.name = f"a_{tensor.name}"
    for node in model.graph.node:
        node.input[1:] = [f"a_{name}" for name in node.input[1:]]
    onnx.save(model, folder / "model.onnx", **options)
    return folder


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {path: archive.read(path) for path in archive.namelist()}


def output_of(path):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {"x": np.ones((1, session.get_inputs()[0].shape[1]), np.float32)})[0].tolist()


def damage_last_chunk(store, recipe):
    (path,) = store.rglob(f"*{recipe.payloads[-1].hash}*")
    path.write_bytes(b"x")
