"""Tells which files on disk are a graph's external data."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from registry.reader.disk import DiskFile
from registry.records.errors import RegistryError

# An IR version, and then the tag of another of a model's fields.
_USUAL_START = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")


def data_named_by(graph: Path) -> set[Path]:
    from registry.model.open_model import open_model

    named: set[Path] = set()
    with suppress(RegistryError):  # its data is noted and not opened, so it never reads as whole
        open_model(graph.name, DiskFile(graph), lambda path: named.add(graph.parent / path))
    return named


def data_among(files: Sequence[Path]) -> set[Path]:
    """Those that another of them names. Graphs are read only beside or above a file that starts unlike a model."""
    odd = {file for file in files if not _starts_as_usual(file)}
    above = {folder for file in odd for folder in file.parents}
    named: set[Path] = set()
    for graph in (file for file in files if file.parent in above):
        with suppress(OSError):  # pushing it will say so
            named |= data_named_by(graph) - {graph}
    return odd & named


def _starts_as_usual(file: Path) -> bool:
    try:
        return bool(_USUAL_START.match(DiskFile(file).peek(0)))
    except (RegistryError, OSError):
        return False
