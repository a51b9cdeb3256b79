"""A version or a file, on disk and ready for onnxruntime."""

import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from onnx import ModelProto, TensorProto

from registry.diff.open_version import OpenVersion
from registry.model.open_model import OpenModel, full_proto, open_model
from registry.model.traversal import bodies, tensors_in
from registry.protocol.requests import Backend
from registry.reader.disk import DiskFile
from registry.records.graph import ONNX, Graph
from registry.records.paths import BINARY, format_of
from registry.records.refs import is_path, parse_ref
from registry.records.run import RunSettings
from registry.records.sources import Source
from registry.run import samples
from registry.run.samples import Case, SampleFiles
from registry.run.session import Session
from registry.transfer.pull.cache import Cache
from registry.transfer.pull.pull import Pull


@dataclass
class Runnable:
    version: OpenVersion
    folder: Path

    @classmethod
    def of(cls, backend: Backend, subject: str | os.PathLike[str], version: OpenVersion) -> "Runnable":
        """`version` is `subject`, opened. A stored one is pulled into the cache."""
        if not isinstance(subject, str) or is_path(subject):
            return cls(version, Path(subject) if os.path.isdir(subject) else Path(subject).parent)
        if not has_onnx(version):
            return cls(version, Path())  # nothing will be started
        pull = Pull(backend, Cache.default(), parse_ref(version.label))
        folder = Path(pull.run(None, None, force=False, offline=False, allow_stale=False).folder)
        return cls(_read_from(folder, version), folder)

    def start(self, graph: Graph, settings: RunSettings, extra: bytes = b"") -> Session:
        """`extra` is protobuf to merge into the model."""
        path, content = self.folder / graph.path, None
        model = self.version.model(graph.path)
        if any((self.folder / name).is_symlink() for name in model.data_files):
            proto = ModelProto.FromString(full_proto(model).SerializeToString())
            path, content = _follow_links(proto, path), proto.SerializeToString()
        elif format_of(graph.path) != BINARY:
            content = full_proto(model).SerializeToString()
        return Session(path, settings, content, extra)

    def size(self, graph: Graph) -> int:
        paths = {graph.path, *graph.contexts, *(tensor.file for tensor in graph.tensors or ())}
        return sum(file.size for file in self.version.contents.files if file.path in paths)

    def samples(self, graph: Graph, settings: RunSettings) -> list[Case]:
        """Those that the settings name, or else those among the attachments."""
        contents = self.version.contents
        if settings.inputs:
            files = samples.files_at(Path(settings.inputs))
        else:
            attachments = (file.path for file in contents.files if file.role == "attachment")
            files = SampleFiles(samples.sample_paths(attachments), self._read, are_attachments=True)
        cases = samples.read_cases(files, graph, [other for other in contents.graphs if other is not graph])
        return [*cases, doubled] if cases and (doubled := samples.doubled_batch(cases, graph)) else cases

    def _read(self, path: str) -> bytes:
        source = self.version.opener(path)
        assert source
        return bytes(source.read(0, source.size))


def _read_from(folder: Path, version: OpenVersion) -> OpenVersion:
    """Returns the version with its pulled files in place of its chunks, which a diff would download again."""
    beside = [file.path for file in version.contents.files if file.role != "attachment"]

    def opener(path: str) -> Source | None:
        stored = version.opener(path)
        return DiskFile(folder / path) if stored and (folder / path).is_file() else stored

    @lru_cache(1)  # the start, the diff and the inputs each need the graph
    def model(path: str) -> OpenModel:
        source = opener(path)
        assert source
        return open_model(path, source, opener, beside=beside)

    return version._replace(opener=opener, model=model)


def has_onnx(version: OpenVersion) -> bool:
    return any(graph.format == ONNX for graph in version.contents.graphs)


def _follow_links(proto: ModelProto, path: Path) -> Path:
    """Points the model at its real data files, and returns its path beside them.

    onnxruntime refuses a link out of the model's folder, as in a Hugging Face cache. The reader has checked them.
    """
    stored = (entry.proto for body in bodies(proto) for entry in tensors_in(body))
    tensors = (
        tensor
        for item in stored
        for tensor in ([item] if isinstance(item, TensorProto) else [item.values, item.indices])
    )
    entries = [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]
    files = [(path.parent / entry.value).resolve() for entry in entries]
    folder = Path(os.path.commonpath([file.parent for file in files] or [path.parent]))
    for entry, file in zip(entries, files, strict=True):
        entry.value = file.relative_to(folder).as_posix()
    return folder / path.name
