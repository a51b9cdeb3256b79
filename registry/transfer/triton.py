"""Writes a version as a Triton model repository: NAME/config.pbtxt and NAME/VERSION/model.onnx."""

import hashlib
import os
import posixpath
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from registry.records.errors import BadInput, Conflict
from registry.records.facts import Graph, Value
from registry.records.forms import BINARY, format_of
from registry.records.names import slug
from registry.records.recipes import Recipe, check_paths
from registry.records.versions import Manifest
from registry.transfer.placing import place

_TYPES = {name: name.upper() for name in ("bool", "string")}
_TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}".upper() for sign in ("", "u") for bits in (8, 16, 32, 64)}
_TYPES |= {"float16": "FP16", "float32": "FP32", "float64": "FP64", "bfloat16": "BF16"}


def write_repository(
    manifest: Manifest, graphs: list[Graph], folder: Path, receive: Callable[[list[Recipe], Path], None], *, force: bool
) -> None:
    """Each graph of a bundle becomes a model of its own."""
    several = sum(file.role == "graph" for file in manifest.files) > 1
    models: dict[str, tuple[bytes, list[Recipe]]] = {}
    for graph in graphs:
        name = manifest.name.replace("/", "-") + (
            f"-{slug(posixpath.splitext(graph.path)[0].removeprefix('onnx/'))}" if several else ""
        )
        if name in models:
            raise BadInput(f"Two graphs would be named {name}. Pull one, as {manifest.name}#{graph.path}.", "no-layout")
        source = f"# Model: {manifest.name}\n".encode()
        config, path = _config(name, source, manifest.version, graph), folder / name / "config.pbtxt"
        if not force and path.exists():
            if not _is_as_written(path):
                raise Conflict(
                    f"{path} was edited, or was not written by a pull. Add --force to overwrite.", "file-exists"
                )
            if source not in path.read_bytes():  # nlp/bert and nlp-bert have one folder
                raise Conflict(f"{path} is of another model. Add --force to overwrite.", "file-exists")
        models[name] = config, _files(manifest, graph)
    for name, (config, files) in models.items():
        place(folder / name / str(manifest.version), files, receive, force=force)
        # Last, so that a Triton that is watching never looks for a version that is not there yet.
        (draft := folder / name / ".config.pbtxt").write_bytes(config)
        os.replace(draft, folder / name / "config.pbtxt")


def _files(manifest: Manifest, graph: Graph) -> list[Recipe]:
    """With external data, `model.onnx` is a folder that holds the graph and its data."""
    if format_of(graph.path) != BINARY:
        raise BadInput(
            f"{graph.path} is a text form, which Triton cannot load. Push what `pull --format onnx` gives.", "no-layout"
        )
    beside = PurePosixPath(graph.path).parent
    data = {tensor.file for tensor in graph.tensors or ()}.union(graph.contexts) - {graph.path}
    inner = "model.onnx/" if data else ""
    paths = {file.path: file.path for file in manifest.files if file.role == "attachment"}
    paths |= {path: f"{inner}{PurePosixPath(path).relative_to(beside)}" for path in data} | {
        graph.path: f"{inner}model.onnx"
    }
    check_paths(list(paths.values()))
    return [replace(file, path=paths[file.path]) for file in manifest.files if file.path in paths]


def _config(name: str, source: bytes, version: int, graph: Graph) -> bytes:
    # No batching, since only the model's author knows whether its first axis is a batch. The version is pinned, or
    # after a rollback Triton would go on serving the highest number.
    lines = [f"name: {_quoted(name)}", 'platform: "onnxruntime_onnx"', "max_batch_size: 0"]
    lines.append(f"version_policy {{ specific {{ versions: [{version}] }} }}")
    for side, values in (("input", graph.inputs), ("output", graph.outputs)):
        lines += [f"{side} [", ",\n".join(_tensor(side, value) for value in values), "]"]
    body = source + "".join(f"{line}\n" for line in lines).encode()
    return _heading(body) + body


def _tensor(side: str, value: Value) -> str:
    if value.dtype not in _TYPES or value.shape is None or 0 in value.shape or value.type.startswith("sparse"):
        raise BadInput(f"Triton cannot describe the {side} {value.name}, which is {value.type}.", "no-layout")
    dims = ", ".join(str(dim) if isinstance(dim, int) else "-1" for dim in value.shape or [1])  # it has no scalars
    return f"  {{ name: {_quoted(value.name)}, data_type: TYPE_{_TYPES[value.dtype]}, dims: [{dims}] }}"


def _quoted(text: str) -> str:
    return (
        '"'
        + "".join(chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in text.encode())
        + '"'
    )


def _heading(body: bytes) -> bytes:
    seal = hashlib.sha256(body).hexdigest()[:12]
    return f"# Written by `registry pull`, which replaces it unless it is edited ({seal})\n".encode()


def _is_as_written(path: Path) -> bool:
    text = path.read_bytes()
    return text.startswith(_heading(text.partition(b"\n")[2]))
