"""Says which of a version's files go with one of them, for the client and the server. It imports onnx only to parse."""

import posixpath
from collections.abc import Iterator, Sequence

from registry.model import caffe_pairs
from registry.model.detect_format import detect_format
from registry.records.errors import BadInput
from registry.records.graph import FORMAT_NAMES, ONNX, Format
from registry.records.recipes import Recipe
from registry.store.random_access import Chunks, stored_files
from registry.store.stream import Fetch

WEIGHTS_SUFFIXES = {caffe_pairs.GRAPH: caffe_pairs.WEIGHTS, ".param": ".bin"}
"""For a graph that does not name its weights: the suffix of its file, and the suffix of theirs."""


def select_files(files: Sequence[Recipe], path: str, fetch: Fetch) -> list[Recipe]:
    """Returns the file at `path` and those that go with it, in the order of `files`.

    A graph has its data and the attachments. Either file of a Caffe or NCNN pair stands for both, even if they are
    attachments. Any other file is alone.
    """
    partners = {member for pair in _pairs(files) if path in pair for member in pair}
    pair = [file for file in files if file.path == path or file.path in partners]
    paths = {file.path for file in pair}
    if graph := next((file.path for file in pair if file.role == "graph"), None):
        paths |= data_of(files, graph, fetch) | {file.path for file in files if file.role == "attachment"}
    return [file for file in files if file.path in paths]


def data_of(files: Sequence[Recipe], graph: str, fetch: Fetch) -> set[str]:
    """Returns the paths of the files that a graph reads. No weights are fetched."""
    data = {file.path for file in files if file.role == "data"}
    if not data or sum(file.role == "graph" for file in files) == 1:
        return data
    from registry.reader.analyse import open_stored

    return set(open_stored(files, fetch, graph)[0].data_files)


def graph_formats(files: Sequence[Recipe], fetch: Fetch) -> dict[str, Format]:
    graphs = stored_files((file for file in files if file.role == "graph"), Chunks(fetch))
    return {path: detect_format(path, source) for path, source in sorted(graphs.items())}


def onnx_graphs(files: Sequence[Recipe], only: str | None, fetch: Fetch, option: str) -> list[str]:
    """Returns the ONNX graphs' paths, or just `only`. If there is none, it refuses the `option` that needs one."""
    candidates = [file for file in files if only in (None, file.path)]
    formats = graph_formats(candidates, fetch)
    if paths := [path for path in formats if formats[path] == ONNX]:
        return paths
    if formats:
        cause = ", ".join(f"{path} is {FORMAT_NAMES[formats[path]]}" for path in formats)
    else:
        cause = f"{only} is {'an attachment' if candidates[0].role == 'attachment' else 'a data file'}"
    raise BadInput(f"{option} covers ONNX graphs only, and {cause}. Pull it without {option}.", "not-onnx")


def weights_path(path: str) -> str | None:
    """Returns the usual path of the weights, if `path` is named like the graph of a pair."""
    stem, suffix = posixpath.splitext(path)
    return stem + WEIGHTS_SUFFIXES[suffix.lower()] if suffix.lower() in WEIGHTS_SUFFIXES else None


def model_paths(files: Sequence[Recipe]) -> list[str]:
    """Returns the paths among which a stored graph finds its weights. No attachment can change what it finds."""
    return [file.path for file in files if file.role != "attachment"]


def _pairs(files: Sequence[Recipe]) -> Iterator[tuple[str, str]]:
    paths = model_paths(files)
    for file in files:
        if file.role == "graph" and file.path.lower().endswith(caffe_pairs.GRAPH):
            yield from ((file.path, weights) for weights in caffe_pairs.weights_candidates(file.path, paths))
        elif weights := weights_path(file.path):
            yield file.path, weights
