"""Puts pulled files into a folder of the user's."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from registry.records.errors import Conflict
from registry.records.facts import File
from registry.records.text import some
from registry.transfer.receiving import place_of

_File = TypeVar("_File", bound=File)


def place(folder: Path, files: Sequence[_File], write: Callable[[list[_File], Path], None], *, force: bool) -> None:
    """`write` makes the files that are not there yet, in a folder of its own. Then they are moved in."""
    needed = [file for file in files if not _holds(place_of(folder, file.path), file)]
    if blocked := [file.path for file in needed if place_of(folder, file.path).is_dir()]:
        raise Conflict(
            f"{folder} has a folder where {some(blocked)} should go. Pull into another folder.", "file-exists"
        )
    above = {folder / parent for file in needed for parent in Path(file.path).parents}
    if blocked := sorted(str(path) for path in above if os.path.lexists(path) and not path.is_dir()):
        raise Conflict(f"There is a file where the folder {some(blocked)} should go. Pull elsewhere.", "file-exists")
    if not force and (others := [file.path for file in needed if os.path.lexists(place_of(folder, file.path))]):
        raise Conflict(f"{folder} already has a different {some(others)}. Add --force to overwrite.", "file-exists")
    if not needed:
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".pull-") as name:
        staging = Path(name)
        write(needed, staging)
        # A runtime loads a graph beside another version's data without complaint. So the graphs go out first and
        # come in last, also those that stay the same.
        graphs = [file for file in files if file.role == "graph"]
        for graph in graphs:
            if graph in needed:
                place_of(folder, graph.path).unlink(missing_ok=True)
            else:
                _move(graph, folder, staging)
        for file in (*(file for file in needed if file.role != "graph"), *graphs):
            _move(file, staging, folder)


def _holds(path: Path, file: File) -> bool:
    if path.is_symlink() or not path.is_file() or path.stat().st_size != file.size:
        return False
    with open(path, "rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest() == file.sha256


def _move(file: File, source: Path, destination: Path) -> None:
    target = place_of(destination, file.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    os.replace(place_of(source, file.path), target)
