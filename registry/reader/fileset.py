"""Gathers the files of one version: its graphs, the data that they name, and attachments."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from registry.model.external_data import SAVE_AGAIN
from registry.model.open_model import OpenModel, open_model
from registry.model.part_limits import Budget
from registry.reader.caffe_files import names_beside, pair_of
from registry.reader.discover import is_model_file, no_models, walk
from registry.reader.disk import DiskFile, MemoryFile
from registry.reader.model_files import checked_graph_of, other_graphs
from registry.records.errors import BadModel
from registry.records.graph import FileRole, LargeTensor
from registry.records.limits import PAYLOAD_MIN
from registry.records.paths import checked_path
from registry.records.recipes import check_chunk_count, check_file_count, check_paths, chunks_in
from registry.store.chunker import PayloadRange


@dataclass
class FileSet:
    files: dict[str, tuple[FileRole, DiskFile | MemoryFile]] = field(default_factory=dict)
    models: list[OpenModel] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(source.size for _, source in self.files.values())

    def payload_ranges(self) -> dict[str, list[PayloadRange]]:
        ranges: dict[str, list[PayloadRange]] = {path: [] for path in self.files}
        for tensor in (tensor for model in self.models for tensor in model.stored()):
            if location := tensor.location:
                ranges[location.path].append(
                    PayloadRange(location.offset, location.length, tensor.dtype.width if location.is_raw else 1)
                )
        return ranges

    def large_tensors(self) -> list[LargeTensor]:
        return [
            LargeTensor(tensor.name, (dtype, tuple(shape)), location.path, location.offset, location.length)
            for model in self.models
            for tensor in model.tensors
            if (location := tensor.location) and location.is_raw and location.length >= PAYLOAD_MIN
            for dtype, shape in [tensor.logical_type]
        ]

    def check_unchanged(self) -> None:
        for _, source in self.files.values():
            source.check_unchanged()


def gather(path: Path, attachments: Sequence[Path] = ()) -> FileSet:
    """Gathers the files of a model, given either file of a pair, or of a whole folder."""
    pair = pair_of(path)
    if path.is_dir():
        folder, files = path, walk(path).files
        graphs = [*filter(is_model_file, files), *other_graphs(files, attachments)]
    else:
        folder, files = path.parent, [pair.graph if pair else checked_graph_of(path)]
        graphs = files
    if not graphs:
        raise no_models(path, files)
    check_file_count(len(files))
    gatherer, refused = _Gatherer(folder), {}
    for graph in graphs:
        name = graph.relative_to(folder).as_posix()
        names = [pair.weights.name] if pair else names_beside(graph)
        beside = (posixpath.join(posixpath.dirname(name), other) for other in names)
        try:
            gatherer.add_graph(name, DiskFile(graph), graph.resolve().parent, beside=beside)
        except BadModel as error:
            refused[name] = error
    for name, refusal in refused.items():  # a data file may have any name, `weights.onnx` too
        if not any(name in model.data_files for model in gatherer.fileset.models):
            if files != graphs and not is_model_file(Path(name)):
                advice = f"To keep it in the bundle without reading it, --attach {folder / name}."
                raise BadModel(f"{refusal.message} {advice}", refusal.code)
            raise refusal
    for file in files:
        gatherer.add_attachment(file.relative_to(folder).as_posix(), file)
    return gatherer.finish(attachments)


def gather_alone(path: str, source: DiskFile | MemoryFile, attachments: Sequence[Path] = ()) -> FileSet:
    """Gathers the files of a model that has no folder in which to look for external data."""
    gatherer = _Gatherer(None)
    gatherer.add_graph(path, source)
    return gatherer.finish(attachments)


class _Gatherer:
    def __init__(self, folder: Path | None) -> None:
        self.fileset = FileSet()
        self.folder = folder
        self.budget = Budget()
        # Links may lead only into the model's folder, or that of a graph's real file, as in the Hugging Face cache.
        self.roots = {folder.resolve()} if folder else set()

    def add_graph(
        self, path: str, source: DiskFile | MemoryFile, *real_folder: Path, beside: Iterable[str] = ()
    ) -> None:
        model = open_model(
            checked_path(path), source, lambda data: self._data_file(data, *real_folder), self.budget, beside
        )
        check_chunk_count(chunks_in(source.size))
        for tensor in model.stored():
            tensor.check_varints()  # now, before any chunk is stored
        self.fileset.files[path] = "graph", source
        self.fileset.models.append(model)
        self.roots.update(real_folder)

    def add_attachment(self, path: str, file: Path, *more_roots: Path) -> None:
        if checked_path(path) in self.fileset.files:
            existing = self.fileset.files[path][1]
            if isinstance(existing, DiskFile) and existing.path.samefile(file):
                return
            check_paths([path, path])
        self.fileset.files[path] = (
            "attachment",
            self._open_within_roots(file, "Copy the file in, in place of the link.", *more_roots),
        )

    def finish(self, attachments: Sequence[Path]) -> FileSet:
        for attachment in attachments:
            attachment = Path(os.path.abspath(attachment))
            inside = self.folder and attachment.is_relative_to(base := Path(os.path.abspath(self.folder)))
            base = base if inside else attachment.parent
            own_folder = (
                attachment.resolve()
                if attachment.is_dir() and not attachment.is_symlink()
                else attachment.parent.resolve()
            )
            for file in walk(attachment).files if attachment.is_dir() else [attachment]:
                self.add_attachment(file.relative_to(base).as_posix(), file, own_folder)
        check_paths(list(self.fileset.files))
        self.fileset.files = dict(sorted(self.fileset.files.items()))
        self.fileset.models.sort(key=lambda model: model.path)
        return self.fileset

    def _data_file(self, path: str, *more_roots: Path) -> DiskFile | MemoryFile | None:
        if path not in self.fileset.files:
            if not self.folder or not (self.folder / path).exists():
                return None
            self.fileset.files[path] = "data", self._open_within_roots(self.folder / path, SAVE_AGAIN, *more_roots)
        return self.fileset.files[path][1]

    def _open_within_roots(self, file: Path, advice: str, *more_roots: Path) -> DiskFile:
        real = Path(os.path.realpath(file))
        inside = [real.relative_to(root) for root in (*self.roots, *more_roots) if real.is_relative_to(root)]
        if not inside:
            raise BadModel(
                f"{file} is a link that leads out of the model's folder, so it was not read. {advice}", "unsafe-path"
            )
        if all(any(part.startswith(".") for part in relative.parts) for relative in inside):
            raise BadModel(f"{file} is a link to a hidden file, so it was not read. {advice}", "unsafe-path")
        return DiskFile(real)
