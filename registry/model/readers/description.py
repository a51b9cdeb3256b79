"""What a reader fills in: an ONNX graph without its weights, and where each tensor's bytes lie.

The graph is for reading only. Its nodes keep their own op names and attributes, under a domain named after the format.
"""

import posixpath
from collections.abc import Sequence

from onnx import ModelProto, TensorProto

from registry.model import not_onnx
from registry.model.part_limits import Budget
from registry.model.tensors import TensorLocation
from registry.records.errors import BadModel
from registry.records.graph import FORMAT_NAMES, Format, Notice
from registry.records.sources import Opener, Source

_LOCATION = "location number"


class Description:
    def __init__(self, model_format: Format, path: str, source: Source, opener: Opener, budget: Budget) -> None:
        self.format = model_format
        self.path = path
        self.source = source
        self.budget = budget
        """A reader spends on it before it builds each kind of part, so that a small file cannot take much memory."""
        self.proto = ModelProto()
        self.data_files: dict[str, Source] = {}
        self.notices: list[Notice] = []
        self.traits: set[str] = set()
        """`custom-ops` and `quantization`, where they apply."""
        self._opener = opener
        self._locations: list[TensorLocation] = []

    def partner(self, *names: str) -> tuple[str, Source]:
        """Opens the first of these files that lies beside the graph, and returns its path and bytes."""
        paths = [posixpath.join(posixpath.dirname(self.path), name) for name in names]
        for path in paths:
            if (source := self._opener(path)) is not None:
                if pointer := not_onnx.lfs_pointer(path, source):
                    raise pointer
                self.data_files[path] = source
                return path, source
        raise BadModel(
            f"{self.path} has its weights in {paths[0]}, which is missing. Put it beside it.", "missing-data"
        )

    def tensor(self, name: str, data_type: int, shape: Sequence[int], location: TensorLocation) -> TensorProto:
        """Returns a tensor whose values lie in a file, for use as an initializer or in an attribute."""
        tensor = TensorProto(name=name, data_type=data_type, dims=shape)
        tensor.external_data.add(key=_LOCATION, value=str(len(self._locations)))
        self._locations.append(location)
        return tensor

    def location_of(self, tensor: TensorProto) -> TensorLocation | None:
        """Returns where a tensor's values lie, or None if it holds them itself."""
        if not tensor.external_data:
            return None
        return self._locations[int(tensor.external_data.pop().value)]

    def not_indexed(self, what: str) -> None:
        """Notes a part that is stored, but that no figure covers."""
        self.notices.append(Notice("not-indexed", what))

    def error(self, problem: str, code: str = "bad-model") -> BadModel:
        return BadModel(f"{self.path} is not a whole {FORMAT_NAMES[self.format]} model: {problem}.", code)
