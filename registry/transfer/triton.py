"""Writes a version as a Triton model repository: NAME/config.pbtxt and NAME/VERSION/model.onnx."""

import os
import posixpath
import shutil
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from registry.records.errors import BadInput, Conflict
from registry.records.facts import Graph
from registry.records.forms import BINARY, format_of
from registry.records.names import slug
from registry.records.recipes import Recipe, check_paths
from registry.records.versions import Manifest
from registry.transfer.placing import place
from registry.transfer.triton_config import generated, is_as_written
from registry.transfer.triton_edits import carried_over


def write_repository(
    manifest: Manifest, graphs: list[Graph], folder: Path, receive: Callable[[list[Recipe], Path], None], *, force: bool
) -> None:
    """Each graph of a bundle becomes a model of its own."""
    several = sum(file.role == "graph" for file in manifest.files) > 1
    models: dict[str, tuple[Graph, list[Recipe]]] = {}
    for graph in graphs:
        name = manifest.name.replace("/", "-") + (
            f"-{slug(posixpath.splitext(graph.path)[0].removeprefix('onnx/'))}" if several else ""
        )
        if name in models:
            raise BadInput(f"Two graphs would be named {name}. Pull one, as {manifest.name}#{graph.path}.", "no-layout")
        _config(folder / name / "config.pbtxt", manifest, graph, force)  # refuses before anything is written
        models[name] = graph, _files(manifest, graph)
    for name, (graph, files) in models.items():
        place(folder / name / str(manifest.version), files, receive, force=force)
        # Last, so that a Triton that is watching never looks for a version that is not there yet. Made again, since
        # it may have been edited during the download.
        text = _config(folder / name / "config.pbtxt", manifest, graph, force)
        path = (folder / name / "config.pbtxt").resolve()  # a link to the user's own copy stays one
        (draft := path.with_name(f".{path.name}")).write_bytes(text)
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)


def _config(path: Path, manifest: Manifest, graph: Graph, force: bool) -> bytes:
    source = f"# Model: {manifest.name}".encode()
    fresh = generated(path.parent.name, source + b"\n", manifest.version, graph)
    if force or not path.exists():
        return fresh
    text = path.read_bytes()
    sources = [line.strip() for line in text.splitlines() if line.startswith(b"# Model: ")]
    if not sources:
        raise Conflict(
            f"{path} was not written by a pull. To keep it, add the line `{source.decode()}` to it. "
            "Or add --force to overwrite.",
            "file-exists",
        )
    if source not in sources:  # nlp/bert and nlp-bert have one folder
        raise Conflict(f"{path} is of another model. Add --force to overwrite.", "file-exists")
    return fresh if is_as_written(text) else carried_over(path, text, manifest.version, graph)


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
