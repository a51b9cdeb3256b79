"""Finds the other files that a graph refers to: external data, and onnxruntime's compiled contexts."""

import posixpath

from onnx import NodeProto, TensorProto

from registry.model import not_onnx
from registry.model.dtypes import DType
from registry.model.tensors import TensorLocation
from registry.records.errors import DATA_ADVICE, BadModel
from registry.records.paths import normalised, path_problem
from registry.records.sources import Opener, Source
from registry.records.text import storable

SAVE_AGAIN = "Save the model again with its data beside it: onnx.save(model, path, save_as_external_data=True)."


class ExternalFiles:
    """Collects the files that a graph refers to, so that all missing or short files are reported together."""

    def __init__(self, graph_path: str, opener: Opener) -> None:
        self._graph_path = graph_path
        self._opener = opener
        self._sources: dict[str, Source | None] = {}
        self._min_sizes: dict[str, int] = {}

    def locate(self, name: str, tensor: TensorProto, dtype: DType, elements: int) -> TensorLocation | None:
        """Returns where the tensor's data is, or None if its file is missing, which `checked` then reports."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        try:
            offset, length = (int(entries.get(key) or 0) for key in ("offset", "length"))
        except ValueError:
            offset = length = -1
        if not (0 <= offset < 1 << 62 and 0 <= length < 1 << 62):
            raise BadModel(
                f"{self._graph_path}: the tensor '{name}' has an invalid offset or length. {SAVE_AGAIN}",
                "bad-tensor",
            )
        length = length or dtype.byte_size(elements)
        path, source = self._open_file(entries.get("location", ""), f"the tensor '{name}'", offset + length)
        if source is None:
            return None
        if not length and not dtype.bits:
            length = max(0, source.size - offset)
        return TensorLocation(path, source, offset, length, external=True)

    def note_context(self, node: NodeProto) -> None:
        attributes = {attribute.name: attribute for attribute in node.attribute}
        embedded = attributes["embed_mode"].i if "embed_mode" in attributes else 1
        if not embedded and "ep_cache_context" in attributes and (location := attributes["ep_cache_context"].s):
            self._open_file(location, "an EPContext node", 0)

    def checked(self) -> dict[str, Source]:
        faults = []
        for path, source in self._sources.items():
            min_size = self._min_sizes[path]
            if source is None:
                faults.append(f"{path} is missing" + (f" (it needs {min_size:,} bytes)" if min_size else ""))
            elif pointer := not_onnx.lfs_pointer(path, source):
                raise pointer
            elif source.size < min_size:
                faults.append(f"{path} is too short (it has {source.size:,} bytes and needs {min_size:,})")
        if faults:
            raise BadModel(
                f"{self._graph_path} has missing external data: {'; '.join(faults)}. {DATA_ADVICE}", "missing-data"
            )
        return {path: source for path, source in self._sources.items() if source is not None}

    def _open_file(self, location: str | bytes, owner: str, size: int) -> tuple[str, Source | None]:
        relative = normalised(location.decode(errors="surrogateescape") if isinstance(location, bytes) else location)
        if fault := path_problem(relative):
            raise BadModel(
                f"{self._graph_path}: the location '{storable(location, 200)}' of {owner} {fault}, so it was not read. "
                + SAVE_AGAIN,
                "unsafe-path",
            )
        path = posixpath.join(posixpath.dirname(self._graph_path), relative)
        if path not in self._sources:
            self._sources[path] = self._opener(path)
        self._min_sizes[path] = max(size, self._min_sizes.get(path, 0))
        return path, self._sources[path]
