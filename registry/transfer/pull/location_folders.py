"""Creates the folders that a graph's external data locations pass through.

A version stores the data of `a/../w.bin` as `w.bin`, but a runtime can open it only if the folder `a` exists.
The graph is searched and not parsed, so that a pull does not have to import onnx.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from registry.records.errors import Conflict
from registry.records.graph import File
from registry.records.paths import path_problem
from registry.records.recipes import Recipe
from registry.transfer.pull.local_files import local_path

# The key of a tensor's external data, or the attribute of an EPContext node; then the length of its value.
_LOCATION = re.compile(rb"\n(?:\x08location\x12|\x10ep_cache_context\x22)([\x80-\xff]?[\x00-\x7f])")


def make_location_folders(folder: Path, files: Sequence[File], graphs_in: Path | None = None) -> None:
    """A graph is read from `graphs_in` if it is there, and otherwise from `folder`."""
    data_paths = {file.path for file in files if file.role == "data"}
    if not data_paths:
        return
    for graph in (file for file in files if file.role == "graph"):
        source = local_path(graphs_in or folder, graph.path)
        if not source.exists():
            source = local_path(folder, graph.path)
        base = posixpath.dirname(graph.path)
        for location in set(_locations_with_parent_steps(source, graph)):
            normalised = posixpath.normpath(location)
            # Bytes that only look like a location name no data file. A safe location never leaves `base`.
            if "\0" not in location and not path_problem(normalised) and posixpath.join(base, normalised) in data_paths:
                _make_folders(local_path(folder, base), location, graph)


def _make_folders(base: Path, location: str, graph: File) -> None:
    steps = location.split("/")
    last_parent_step = max(index for index, step in enumerate(steps) if step == "..")
    for count in range(1, last_parent_step + 1):
        step = posixpath.normpath("/".join(steps[:count]))
        if step == ".":
            continue
        path = local_path(base, step)
        if path.is_symlink() or path.is_file():  # `..` after a link leads to another folder's data
            raise Conflict(
                f"{graph.path} reads {location}, so {path} must be a plain folder. Remove it, or pull elsewhere.",
                "file-exists",
            )
        path.mkdir(parents=True, exist_ok=True)


def _locations_with_parent_steps(path: Path, graph: File) -> Iterator[str]:
    payloads = graph.payloads if isinstance(graph, Recipe) else []
    starts = [0, *(chunk.offset + chunk.size for chunk in payloads)]
    ends = [*(chunk.offset for chunk in payloads), graph.size]
    with open(path, "rb") as file:
        for start, end in zip(starts, ends, strict=True):
            file.seek(start)
            between_weights = file.read(end - start)
            if b"/../" not in between_weights:
                continue
            for match in _LOCATION.finditer(between_weights):
                length = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(match[1]))
                location = between_weights[match.end() : match.end() + length]
                if b"/../" in location:
                    yield os.fsdecode(location)
