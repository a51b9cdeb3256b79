"""A graph's inputs and outputs as Triton sees them.

Triton demands the output dims that its onnxruntime session reports. Those are often not the declared dims, and ONNX's
shape inference may fix fewer or more of them, so they are read from a session whenever the model loads here.
"""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto, shape_inference

from registry.model import signature
from registry.records.graph import Value
from registry.records.text import storable

# It runs in a child process, so that a model that crashes onnxruntime does not end the pull.
_PRINT_OUTPUT_SHAPES = """
import json, os, sys
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_prepacking", "1")  # which would copy the weights
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
print("\\n" + json.dumps({output.name: output.shape for output in session.get_outputs()}))
"""

Shape = list[int | str | None]


@dataclass
class Signature:
    inputs: list[Value]
    outputs: list[Value]
    initializers: set[str]
    """A configuration may list these as inputs too."""
    from_session: bool
    """False if the outputs are an estimate by ONNX's shape inference."""


def signature_of(model: ModelProto, path: Path) -> Signature:
    """`model` may lack its large weights. `path` is the complete model file, with its external data beside it."""
    shapes = _session_shapes(path)
    # A session gives [] both for a scalar and for an unknown rank, and inference tells them apart.
    outputs = signature.outputs(model.graph if shapes and all(shapes.values()) else _inferred(model).graph)
    if shapes:
        outputs = [_with_shape(value, shapes[value.name]) for value in outputs]
    initializers = {storable(tensor.name) for tensor in model.graph.initializer}
    initializers |= {storable(sparse.values.name) for sparse in model.graph.sparse_initializer}
    return Signature(signature.inputs(model.graph), outputs, initializers, bool(shapes))


def _session_shapes(path: Path) -> dict[str, Shape] | None:
    """Returns the output shapes, or None if onnxruntime is not installed or cannot load the model on the CPU."""
    command = [sys.executable, "-P", "-c", _PRINT_OUTPUT_SHAPES, str(path)]
    child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if child.returncode:
        return None
    return {storable(name): shape for name, shape in json.loads(child.stdout.splitlines()[-1]).items()}


def _inferred(model: ModelProto) -> ModelProto:
    try:
        return shape_inference.infer_shapes(model)
    except Exception:  # its errors have no common class, and the declared shapes are then all that is known
        return model


def _with_shape(value: Value, shape: Shape) -> Value:
    if not value.dtype or value.type.startswith("sparse") or shape == value.shape:
        return value
    dims = ",".join("?" if dim is None else str(dim) for dim in shape)
    return Value(value.name, f"{value.dtype}[{dims or '...'}]", value.dtype, shape or None)
