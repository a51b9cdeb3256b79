"""What a reader fills in: an ONNX graph without its weights, and where each tensor's bytes lie.

The graph is for reading only. Its nodes keep their own op names and attributes, under a domain named after the format.
"""

import posixpath
from collections.abc import Iterable, Sequence
from typing import TypeVar

from onnx import ModelProto, TensorProto

from registry.model import not_onnx
from registry.model.formats import check_text_size
from registry.model.part_limits import Budget
from registry.model.tensors import Quantisation, StoredTensor, TensorLocation
from registry.records.errors import BadModel
from registry.records.graph import FORMAT_NAMES, Format, Notice
from registry.records.sources import Opener, Source

_LOCATION = "location number"
_T = TypeVar("_T")


class Description:
    def __init__(
        self, model_format: Format, path: str, source: Source, opener: Opener, budget: Budget, beside: Iterable[str]
    ) -> None:
        self.format = model_format
        self.path = path
        self.source = source
        self.budget = budget
        """A reader spends on it before it builds each kind of part, so that a small file cannot take much memory."""
        self.beside = beside
        self.proto = ModelProto()
        self.data_files: dict[str, Source] = {}
        self.notices: list[Notice] = []
        self.traits: set[str] = set()
        """`custom-ops` and `quantization`, where they apply, and `dynamic-shapes` for an input of any rank."""
        self.quantised: dict[str, Quantisation] = {}
        """By the name of a weight or a computed value. The names must be unique over all subgraphs."""
        self._opener = opener
        self._locations: list[tuple[TensorLocation, bool, str]] = []

    def text(self) -> str:
        """Returns the text of the graph file. Bytes that are not UTF-8, as in some comments, are escaped."""
        check_text_size("it", self.source.size)
        return str(self.source.read(0, self.source.size), "utf-8-sig", "backslashreplace")

    def partner(self, suffix: str, path: str = "") -> tuple[str, Source]:
        """Opens the file of weights, and returns its path and bytes. By default it has the graph's stem."""
        path = path or posixpath.splitext(self.path)[0] + suffix
        if (source := self._opener(path)) is None:
            raise BadModel(f"{self.path} lacks its weights, such as {path}. Put them beside it.", "missing-data")
        if pointer := not_onnx.lfs_pointer(path, source):
            raise pointer
        self.data_files[path] = source
        return path, source

    def tensor(
        self,
        name: str,
        data_type: int,
        shape: Sequence[int],
        location: TensorLocation,
        *,
        is_setting: bool = False,
        layout: str = "",
    ) -> TensorProto:
        """Returns a tensor whose values lie in a file, for use as an initializer or in an attribute."""
        tensor = TensorProto(name=name, data_type=data_type, dims=shape)
        tensor.external_data.add(key=_LOCATION, value=str(len(self._locations)))
        self._locations.append((location, is_setting, layout))
        return tensor

    def locate(self, tensor: StoredTensor) -> TensorLocation | None:
        """Gives a tensor what the reader said of it. Returns where its values lie, or None if it holds them itself."""
        if not tensor.proto.external_data:
            return None
        location, tensor.is_setting, tensor.layout = self._locations[int(tensor.proto.external_data.pop().value)]
        return location

    def item(self, items: Sequence[_T], index: int, noun: str) -> _T:
        """Returns the part that the file refers to by its number."""
        if not 0 <= index < len(items):
            raise self.error(f"it refers to {noun} {index:,}, and has only {len(items):,}")
        return items[index]

    def not_indexed(self, what: str) -> None:
        """Notes a part that is stored, but that no figure covers."""
        if (notice := Notice("not-indexed", what)) not in self.notices:
            self.notices.append(notice)

    def error(self, problem: str, code: str = "bad-model") -> BadModel:
        return BadModel(f"{self.path} is not a whole {FORMAT_NAMES[self.format]} model: {problem}.", code)
