"""Writes a Triton config.pbtxt from a graph's signature."""

import hashlib

from registry.records.errors import BadInput
from registry.records.graph import Value
from registry.transfer.triton.signature import Signature

_TYPES = {name: name.upper() for name in ("bool", "string")}
_TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}".upper() for sign in ("", "u") for bits in (8, 16, 32, 64)}
_TYPES |= {"float16": "FP16", "float32": "FP32", "float64": "FP64", "bfloat16": "BF16"}


def generate_config(name: str, source: bytes, version: int, graph: Signature) -> bytes:
    # No batching, since only the model's author knows whether its first axis is a batch. The version is pinned, or
    # after a rollback Triton would go on serving the highest number.
    lines = [f"name: {_quoted(name)}", 'platform: "onnxruntime_onnx"', "max_batch_size: 0"]
    lines.append(f"version_policy {{ specific {{ versions: [{version}] }} }}")
    if not graph.from_session:
        lines.append("# The output dims are an estimate: onnxruntime was not installed, or could not load the model.")
    for direction, values in (("input", graph.inputs), ("output", graph.outputs)):
        lines += [f"{direction} [", ",\n".join(_tensor(direction, value) for value in values), "]"]
    body = source + "".join(f"{line}\n" for line in lines).encode()
    return _heading(body) + body


def check_describable(direction: str, value: Value) -> None:
    if value.dtype not in _TYPES or value.shape is None or 0 in value.shape or value.type.startswith("sparse"):
        raise BadInput(f"Triton cannot describe the {direction} {value.name}, which is {value.type}.", "no-layout")


def _tensor(direction: str, value: Value) -> str:
    check_describable(direction, value)
    dims = ", ".join(str(dim) if isinstance(dim, int) else "-1" for dim in value.shape or [1])  # Triton has no scalars
    return f"  {{ name: {_quoted(value.name)}, data_type: {data_type(value)}, dims: [{dims}] }}"


def data_type(value: Value) -> str:
    return f"TYPE_{_TYPES[value.dtype or '']}"


def _quoted(text: str) -> str:
    return (
        '"'
        + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in text.encode())
        + '"'
    )


def _heading(body: bytes) -> bytes:
    checksum = hashlib.sha256(body).hexdigest()[:12]
    return f"# Written by `registry pull`, which replaces it unless it is edited ({checksum})\n".encode()


def is_unedited(text: bytes) -> bool:
    return text.startswith(_heading(text.partition(b"\n")[2]))
