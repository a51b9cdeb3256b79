"""Tells which files on disk are models, and which graph a file of weights belongs to. It loads no reader."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from registry.model.caffe_pairs import WEIGHTS
from registry.model.not_onnx import PNNX_GRAPH, is_text
from registry.reader.caffe_files import mutual_pair, pair_of, unpaired
from registry.reader.disk import DiskFile, format_on_disk
from registry.records.graph import FORMAT_OF_SUFFIX


def without_suffix(path: Path) -> Path:
    """Drops the extension, and `.ncnn` before it. Either file of a Caffe pair gives the pair's stem."""
    if pair := pair_of(path):
        return path.parent / pair.stem
    path = path.with_suffix("")
    return path.with_suffix("") if path.suffix.lower() == ".ncnn" else path


def format_label(path: Path) -> str | None:
    """Returns the word that tells a copy in another format from its namesakes."""
    suffix = path.suffix.lower()
    return {".pbtxt": "pbtxt", WEIGHTS: "caffe"}.get(suffix) or FORMAT_OF_SUFFIX.get(suffix)


def default_name(file: Path) -> str:
    """Returns a name for a model that came without one, with the extension of its format."""
    model_format = format_on_disk(file)
    suffix = next((suffix for suffix, known in FORMAT_OF_SUFFIX.items() if known == model_format), ".onnx")
    return "model.pbtxt" if suffix == ".pb" and is_text(DiskFile(file)) else f"model{suffix}"


def graph_of(path: Path) -> Path:
    """Returns the graph whose weights are in `path`, or else `path` itself.

    One of several Caffe snapshots stands for itself, since its graph would not say which of them is meant.
    """
    if path.suffix == ".bin" and path.is_file() and format_on_disk(graph := path.with_suffix(".param")) == "ncnn":
        return graph
    return pair.graph if (pair := mutual_pair(path)) else path


def checked_graph_of(path: Path) -> Path:
    """Like `graph_of`, but raises for weights that have no graph. A lone .bin may be anything, even ONNX."""
    if path.suffix == WEIGHTS and path.is_file() and not pair_of(path):
        raise unpaired(path)
    return graph_of(path)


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
    expected = FORMAT_OF_SUFFIX.get(file.suffix.lower())
    if expected == "tflite":
        return not file.is_dir()
    if not expected or format_on_disk(file) != expected:
        return False
    if expected == "caffe":
        return bool(mutual_pair(file))
    return not re.match(PNNX_GRAPH, DiskFile(file).peek(0))
