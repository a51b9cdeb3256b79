"""Writes Caffe models byte by byte, so that the tests share no schema with the reader."""

from pathlib import Path

import numpy as np

from tests.model.building import sized, varint


def blob(array, *, legacy=False):
    if legacy:
        dims = (1,) * (4 - array.ndim) + array.shape
        shape = b"".join(varint(field << 3) + varint(size) for field, size in enumerate(dims, 1))
    else:
        shape = sized(7, sized(1, b"".join(map(varint, array.shape))))
    return shape + sized(8 if array.dtype == np.float64 else 5, array.tobytes())


def caffemodel(layers, *, old=False):
    """`layers` has the blobs of each layer by its name, as arrays or serialised. `old` writes them as `layers`."""
    layer_field, name_field, blob_field = (2, 4, 6) if old else (100, 1, 7)
    content = sized(1, b"net")
    for name, blobs in layers.items():
        parts = [sized(blob_field, each if isinstance(each, bytes) else blob(each, legacy=old)) for each in blobs]
        content += sized(layer_field, sized(name_field, name.encode()) + b"".join(parts))
    return content


def write_model(folder: Path, text: str, weights: bytes, name: str = "model") -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.caffemodel").write_bytes(weights)
    (folder / f"{name}.prototxt").write_text(text)
    return folder / f"{name}.prototxt"


def small_model(folder: Path, weights: np.ndarray, name: str = "model") -> Path:
    """Writes y = relu(weights @ x), for a matrix of weights."""
    text = f"""name: "net"
layer {{ name: "x" type: "Input" top: "x" input_param {{ shape {{ dim: 1 dim: {weights.shape[1]} }} }} }}
layer {{
  name: "dense" type: "InnerProduct" bottom: "x" top: "y"
  inner_product_param {{ num_output: {len(weights)} bias_term: false }}
}}
layer {{ name: "relu" type: "ReLU" bottom: "y" top: "y" }}
"""
    return write_model(folder, text, caffemodel({"dense": [weights]}), name)
