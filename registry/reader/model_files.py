"""Tells which files on disk are models, and which graph a file of weights belongs to. It loads no reader."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from registry.model.detect_format import detect_format
from registry.model.not_onnx import PNNX_GRAPH
from registry.reader.disk import DiskFile
from registry.records.errors import BadModel, RegistryError
from registry.records.graph import ONNX, Format

_FORMAT_OF_SUFFIX: dict[str, Format] = {
    ".tflite": "tflite",
    ".pb": "tensorflow",
    ".pbtxt": "tensorflow",
    ".prototxt": "caffe",
    ".param": "ncnn",
}


def without_suffix(path: Path) -> Path:
    """Drops the extension, and `.ncnn` before it."""
    path = path.with_suffix("")
    return path.with_suffix("") if path.suffix.lower() == ".ncnn" else path


def format_label(path: Path) -> str | None:
    """Returns the word that tells a copy in another format from its namesakes."""
    suffix = path.suffix.lower()
    return {".pbtxt": "pbtxt"}.get(suffix) or _FORMAT_OF_SUFFIX.get(suffix)


def default_name(file: Path) -> str:
    """Returns a name for a model that came without one, with the extension of its format."""
    model_format = _format(file)
    suffix = next((suffix for suffix, known in _FORMAT_OF_SUFFIX.items() if known == model_format), ".onnx")
    is_text = suffix == ".pb" and not re.search(rb"[\0-\x08\x0e-\x1a]", DiskFile(file).peek(0))
    return "model.pbtxt" if is_text else f"model{suffix}"


def graph_of(path: Path) -> Path:
    """Returns the graph whose weights are in `path`, or else `path` itself."""
    if path.is_file():
        if path.suffix == ".bin" and _format(graph := path.with_suffix(".param")) == "ncnn":
            return graph
        if path.suffix == ".caffemodel" and (graph := path.with_suffix(".prototxt")).is_file():
            return graph
    return path


def checked_graph_of(path: Path) -> Path:
    """Like `graph_of`, but raises for weights that have no graph. A lone .bin may be anything, even ONNX."""
    if (graph := graph_of(path)).suffix == ".caffemodel" and graph.is_file():
        raise BadModel(
            f"{path} has the weights of a Caffe model, and its graph {path.stem}.prototxt is missing. "
            "Put the deploy .prototxt beside it, under that name.",
            "missing-graph",
        )
    return graph


def other_graphs(files: Iterable[Path], attachments: Sequence[Path] = ()) -> list[Path]:
    """Returns the graphs in formats other than ONNX, except those that are attached or whose weights are."""
    attached = {_real_place(graph_of(path)) for path in attachments}
    places = {file: _real_place(file) for file in files if _is_other_graph(file)}
    return [file for file, place in places.items() if attached.isdisjoint((place, *place.parents))]


def _real_place(path: Path) -> Path:
    """Resolves the links to a file's folder, but not the file, which may be a link into a cache."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def _is_other_graph(file: Path) -> bool:
    """Many files that are no models have these extensions, so for all but .tflite the content decides."""
    expected = _FORMAT_OF_SUFFIX.get(file.suffix.lower())
    if expected == "tflite":
        return not file.is_dir()
    if not expected or _format(file) != expected:
        return False
    if expected == "caffe":
        return file.with_suffix(".caffemodel").is_file()
    return not re.match(PNNX_GRAPH, DiskFile(file).peek(0))


def _format(file: Path) -> Format:
    try:
        return detect_format(file.name, DiskFile(file))
    except (RegistryError, OSError):  # whatever reads the file next reports that
        return ONNX
