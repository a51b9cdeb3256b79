"""Finds out which files on disk are a graph's external data."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from registry.reader.caffe_files import names_beside
from registry.reader.disk import DiskFile
from registry.records.errors import RegistryError

# An IR version, and then the tag of another of a model's fields.
_MODEL_START = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")


def data_named_by(graph: Path) -> set[Path]:
    from registry.model.open_model import open_model

    data_paths: set[Path] = set()
    with suppress(RegistryError):  # the opener only collects paths, so open_model reports the data as missing
        open_model(
            graph.name, DiskFile(graph), lambda path: data_paths.add(graph.parent / path), beside=names_beside(graph)
        )
    return data_paths


def data_among(files: Sequence[Path]) -> set[Path]:
    """Returns the files that are the external data of another of `files`.

    To save time, a graph is read only if it is beside or above a file that does not start like a model.
    """
    unlike_models = {file for file in files if not _starts_like_a_model(file)}
    parents = {folder for file in unlike_models for folder in file.parents}
    data_paths: set[Path] = set()
    for graph in (file for file in files if file.parent in parents):
        with suppress(OSError):  # the push of that file will report the error
            data_paths |= data_named_by(graph) - {graph}
    return unlike_models & data_paths


def _starts_like_a_model(file: Path) -> bool:
    try:
        return bool(_MODEL_START.match(DiskFile(file).peek(0)))
    except (RegistryError, OSError):
        return False
