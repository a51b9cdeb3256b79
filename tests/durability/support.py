"""Related models, and ways to look at a registry from outside."""

import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
from onnx import ModelProto, numpy_helper

from registry.store import codec

NOW = timedelta()
WEIGHT = 160 * 160 * 4


def tuned(model, seed=0, *, only=None, prefix=""):
    """A fine-tune: every weight, or the one named, has moved a little."""
    new = ModelProto.FromString(model.SerializeToString())
    for tensor in new.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if only in (None, tensor.name):
            values = values + np.random.default_rng(seed).normal(0, 1e-5, values.shape).astype(values.dtype)
        tensor.CopyFrom(numpy_helper.from_array(values, prefix + tensor.name))
    for node in new.graph.node:
        node.input[:] = [prefix + name if name[0] in "wb" else name for name in node.input]
    return new


def pulled(registry, ref):
    """The model's bytes, pulled into a new folder so that the cache cannot stand in for the store."""
    with tempfile.TemporaryDirectory() as folder:
        return Path(registry.pull(ref, folder).path).read_bytes()


def assert_whole(registry, models):
    report = registry.verify(full=True)
    assert (report.problems, report.damaged) == ([], [])
    for ref, model in models.items():
        assert pulled(registry, ref) == model.SerializeToString(), ref


def state(registry):
    """All that a user can see of the models."""
    models = registry.models()
    refs = [f"{model.name}:{hit.version}" for model in models for hit in registry.versions(model.name)]
    return models, [registry.show(ref, tensors=True) for ref in refs], registry.trash().results


def objects(root):
    return sorted(root.glob("store/chunks/*/*"))


def object_of(root, model, name):
    (tensor,) = (weight for weight in model.graph.initializer if weight.name == name)
    (path,) = root.glob(f"store/chunks/*/{codec.chunk_hash(tensor.raw_data)}-*")
    return path


def deltas(root):
    """Map the hash of each delta-encoded chunk to the hash of its base."""
    return {path.name[:64]: base for path in objects(root) if (base := codec.base_of(path.read_bytes()))}


def flip(path, at=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 1
    path.write_bytes(data)


def put_back(root, backup):
    """Replace the database with a backup, or delete it if `backup` is None."""
    (root / "registry.db").unlink()
    if backup:
        shutil.copy(backup, root / "registry.db")
