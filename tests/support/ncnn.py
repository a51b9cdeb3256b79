"""Writes NCNN models."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

TAGS = {"float32": 0, "float16": 0x01306B47, "bfloat16": 0x01348B83, "int8": 0x000D4B38}


def tagged(values: np.ndarray) -> bytes:
    return TAGS[values.dtype.name].to_bytes(4, "little") + values.tobytes() + bytes(-values.nbytes % 4)


def write_model(folder: Path, layers: Sequence[str], data: bytes, name: str = "model") -> Path:
    """Returns the path of the .param."""
    folder.mkdir(parents=True, exist_ok=True)
    blobs = sum(int(layer.split()[3]) for layer in layers)
    (folder / f"{name}.bin").write_bytes(data)
    (path := folder / f"{name}.param").write_text("\n".join(["7767517", f"{len(layers)} {blobs}", *layers, ""]))
    return path


def small_model(folder: Path, weights: np.ndarray, name: str = "model") -> Path:
    """Writes y = relu(weights @ x), for a matrix of weights."""
    layers = [
        f"Input x 0 1 x 0={weights.shape[1]}",
        f"InnerProduct dense 1 1 x h 0={len(weights)} 2={weights.size}",
        "ReLU relu 1 1 h y",
    ]
    return write_model(folder, layers, tagged(weights), name)
