"""Moves pulled files into the user's output folder, so that a graph is never beside another version's data."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from registry.reader.select_files import weights_path
from registry.records.errors import Conflict
from registry.records.graph import File
from registry.records.recipes import Recipe, version_digest
from registry.records.refs import Ref
from registry.records.text import first_few
from registry.records.versions import Manifest
from registry.transfer.pull.download import Downloader
from registry.transfer.pull.folder_lock import folder_lock
from registry.transfer.pull.last_answer import Answers
from registry.transfer.pull.local_files import file_matches, local_path
from registry.transfer.pull.location_folders import make_location_folders
from registry.transfer.pull.other_graphs import OtherGraphs
from registry.transfer.pull.staging_dir import staged

_File = TypeVar("_File", bound=File)


class Superseded(Exception):
    """Another pull resolved the same reference to a different version while this one was downloading."""


@dataclass
class OutputDir:
    """The user's folder, for a pull that has resolved `ref` to `manifest`."""

    path: Path
    answers: Answers
    ref: Ref
    manifest: Manifest
    force: bool

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps other pulls out, or raises Superseded. Not held for the download, so a stalled pull blocks nobody."""
        with folder_lock(self.path):
            if self.answers.has_moved(self.ref, self.manifest):
                raise Superseded
            yield

    def place(self, files: Sequence[File], downloader: Downloader, converted: Mapping[str, bytes] = {}) -> None:
        """Writes the files that the folder lacks into a staging folder, and then moves them in.

        Each file is either a recipe, which is downloaded, or has its bytes in `converted`.
        """
        with self.lock():
            plan = Plan(self.path, files, self.manifest.files, force=self.force)
            if not plan.needed:
                make_location_folders(self.path, files)
                return
        with staged(self.path, version_digest(files)) as staging:
            _write(plan.needed, staging, downloader, converted)
            written = {file.path for file in plan.needed}
            with self.lock():
                plan.refresh()
                if replaced_meanwhile := [file for file in plan.needed if file.path not in written]:
                    _write(replaced_meanwhile, staging, downloader, converted)
                plan.move_in(staging)


def _write(files: list[File], staging: Path, downloader: Downloader, converted: Mapping[str, bytes]) -> None:
    downloader.write_files([file for file in files if isinstance(file, Recipe)], staging)
    for file in files:
        if file.path in converted:
            path = local_path(staging, file.path)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(converted[file.path])


class Plan(Generic[_File]):
    """The files that a folder lacks. Make or refresh it under the lock: it is valid until that is released."""

    def __init__(self, folder: Path, files: Sequence[_File], version: Sequence[File] = (), *, force: bool) -> None:
        """`version` has all the files of the version, if `files` may be only some."""
        self.folder = folder
        self.files = files
        self._force = force
        self._states = self._current_states()
        self.needed = _files_to_write(folder, files, force=force)
        self._others = OtherGraphs(folder, files, version)
        self._readers = self._others.reading(self.needed)

    def refresh(self) -> None:
        """Updates `needed`. The files are hashed again only if any of them has changed."""
        if (states := self._current_states()) != self._states:
            self._states, self.needed = states, _files_to_write(self.folder, self.files, force=self._force)
        self._readers = self._others.reading(self.needed)

    def move_in(self, staging: Path) -> None:
        make_location_folders(self.folder, self.files, graphs_in=staging)
        if not self.needed:
            return
        # A runtime loads a graph beside another version's data without complaint. So the graphs are moved out first
        # and moved in last, even those that do not change. An attachment may be the graph of a pair.
        graphs = self._readers + [file for file in self.files if file.role == "graph" or weights_path(file.path)]
        for graph in graphs:
            if graph in self.needed:
                local_path(self.folder, graph.path).unlink(missing_ok=True)
            else:
                _move(graph, self.folder, staging)
        others: list[File] = [file for file in self.needed if file not in graphs]
        for file in others + graphs:
            _move(file, staging, self.folder)

    def _current_states(self) -> list[tuple[int, ...]]:
        return [_state(local_path(self.folder, file.path)) for file in self.files]


def _state(path: Path) -> tuple[int, ...]:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _files_to_write(folder: Path, files: Sequence[_File], *, force: bool) -> list[_File]:
    """Returns the files that are missing or different. Raises Conflict if something is in their way."""
    needed = [file for file in files if not file_matches(local_path(folder, file.path), file)]
    if blocked := [file.path for file in needed if local_path(folder, file.path).is_dir()]:
        raise Conflict(
            f"{folder} has a folder where {first_few(blocked)} should go. Pull into another folder.", "file-exists"
        )
    parents = {folder / parent for file in needed for parent in Path(file.path).parents}
    if blocked := sorted(str(path) for path in parents if os.path.lexists(path) and not path.is_dir()):
        raise Conflict(
            f"There is a file where the folder {first_few(blocked)} should go. Pull elsewhere.", "file-exists"
        )
    if not force and (others := [file.path for file in needed if os.path.lexists(local_path(folder, file.path))]):
        raise Conflict(
            f"{folder} already has a different {first_few(others)}. Add --force to overwrite.", "file-exists"
        )
    return needed


def _move(file: File, source: Path, destination: Path) -> None:
    target = local_path(destination, file.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    os.replace(local_path(source, file.path), target)
