"""One side of a diff: a version's metadata, and the means to read its files."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from registry.diff.weights.graph_tensors import LoadedGraph
from registry.model.dataflow import Flow
from registry.model.describe import describe, tensor_metadata
from registry.model.node_table import NodeTables
from registry.model.open_model import OpenModel, open_model
from registry.model.tensor_stats import TensorStats
from registry.records.errors import BadModel, TooLarge
from registry.records.graph import Contents, File, Graph
from registry.records.sources import Opener


class OpenVersion(NamedTuple):
    label: str
    contents: Contents
    """Includes the tensors of each graph."""
    opener: Opener
    model: Callable[[str], OpenModel]
    all_files: bool = True
    """False if only one graph of the version was selected, as in `model:1#encoder.onnx`."""

    def load(self, graph: Graph) -> LoadedGraph:
        model = self.model(graph.path)
        metadata = tensor_metadata(model, graph.tensors or ())
        flow = Flow(model, lambda tensor: metadata[id(tensor)].digest)
        model.tables = NodeTables()  # the flow has all that a diff needs, and two graphs must fit in memory
        return LoadedGraph(flow, metadata)

    def with_graphs(self, paths: Collection[str]) -> "OpenVersion":
        """Returns the version with those of these attachments that are models read as graphs."""
        models: dict[str, OpenModel] = {}
        for file in self.contents.files if self.all_files else ():
            if file.role == "attachment" and file.path in paths and (source := self.opener(file.path)):
                with suppress(BadModel, TooLarge):
                    models[file.path] = open_model(
                        file.path, source, self.opener, beside=[other.path for other in self.contents.files]
                    )
        if not models:
            return self
        data = {path for model in models.values() for path in model.data_files}
        files = [
            File(file.path, "graph" if file.path in models else "data", file.size, file.sha256)
            if file.path in models or (file.path in data and file.role == "attachment")
            else file
            for file in self.contents.files
        ]
        graphs = [*self.contents.graphs, *(describe(model, TensorStats()) for model in models.values())]
        return self._replace(
            contents=replace(self.contents, files=files, graphs=sorted(graphs, key=lambda graph: graph.path)),
            model=lambda path: models.get(path) or self.model(path),
        )
