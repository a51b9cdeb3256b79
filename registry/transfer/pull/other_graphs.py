"""The graphs in an output folder that a pull does not write. It must not change what they compute unnoticed."""

from collections.abc import Sequence
from pathlib import Path

from registry.model.caffe_pairs import GRAPH, weights_candidates
from registry.reader.caffe_files import names_beside
from registry.reader.data_files import data_named_by
from registry.reader.discover import is_model_file
from registry.reader.model_files import other_graphs
from registry.records.errors import Conflict
from registry.records.graph import File
from registry.transfer.pull.local_files import file_matches, local_path


class OtherGraphs:
    """`files` are those that are pulled, and `version` has all the files of their version."""

    def __init__(self, folder: Path, files: Sequence[File], version: Sequence[File]) -> None:
        self._folder = folder
        self._pulled = {local_path(folder, file.path): file for file in files}
        self._version = {local_path(folder, file.path): file for file in version}

    def of_other_versions(self) -> list[str]:
        """Looks in the folder and beside the pulled graphs. Not recursive: it may be a home folder."""
        nearby = {self._folder, *(path.parent for path, file in self._pulled.items() if file.role == "graph")}
        graphs = [graph for graph in self._graphs_in(nearby) if not self._is_of_version(graph)]
        return [str(path) for path in graphs + self._leftover_weights()]

    def reading(self, needed: Sequence[File]) -> list[File]:
        """Returns the version's other graphs that read a needed file.

        Raises Conflict if another version's graph does: it would run, and give wrong numbers.
        """
        data = {local_path(self._folder, file.path) for file in needed if file.role != "graph"}
        nearby = {parent for path in data for parent in path.parents if parent.is_relative_to(self._folder)}
        readers = []
        for graph in self._graphs_in({parent for parent in nearby if parent.is_dir()}):
            if not (shared := data & data_named_by(graph)):
                continue
            if not self._is_of_version(graph):
                advice = "Pull the whole version" if graph in self._version else "Remove it"
                raise Conflict(
                    f"{graph} reads {min(shared).name} too, and would get this version's weights. "
                    f"{advice}, or pull into another folder.",
                    "file-exists",
                )
            readers.append(self._version[graph])
        return readers

    def _leftover_weights(self) -> list[Path]:
        """Returns the weights that are not the version's, and that Caffe would load with one of the pulled graphs."""
        graphs = [path for path, file in self._pulled.items() if file.role == "graph" and path.suffix.lower() == GRAPH]
        beside = {
            graph.with_name(name) for graph in graphs for name in weights_candidates(graph.name, self._unlisted(graph))
        }
        return sorted(beside)

    def _unlisted(self, graph: Path) -> list[str]:
        return [name for name in names_beside(graph) if graph.with_name(name) not in self._version]

    def _graphs_in(self, folders: set[Path]) -> list[Path]:
        paths = {path for folder in folders for path in folder.iterdir() if path.is_file()} - self._pulled.keys()
        return sorted([*filter(is_model_file, paths), *other_graphs(paths)])

    def _is_of_version(self, graph: Path) -> bool:
        """Its data counts too, since a graph file is often the same in two versions."""
        return self._matches(graph) and all(
            path in self._pulled or not path.exists() or self._matches(path) for path in data_named_by(graph)
        )

    def _matches(self, path: Path) -> bool:
        return path in self._version and file_matches(path, self._version[path])
