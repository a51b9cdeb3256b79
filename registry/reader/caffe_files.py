"""Pairs the Caffe graphs and weights in a folder on disk, where their stems often differ."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from registry.model.caffe_pairs import GRAPH, WEIGHTS, several_weights, weights_candidates
from registry.model.detect_format import head_of
from registry.reader.disk import DiskFile, format_on_disk
from registry.records.errors import BadModel
from registry.records.text import first_few

# A graph for training reads a data layer instead.
_DECLARES_INPUT = rb"""(?m)^[^#\n]*?\b(input\s*:|type\s*:\s*["']Input["'])"""
_GENERIC_STEM = re.compile(r"(?i)(deploy|test|train|val|net|model|weights|snapshot|solver|final|caffe|[\W_])*")


class Pair(NamedTuple):
    graph: Path
    weights: Path

    @property
    def stem(self) -> str:
        """The stem that says more. It omits a snapshot's iteration, so that training on does not rename the model."""
        if self.graph.stem == self.weights.stem:
            return self.graph.stem
        stems = self.graph.stem, re.sub(r"_iter_\d+", "", self.weights.stem)
        return next((stem for stem in stems if not _GENERIC_STEM.fullmatch(stem)), "model")


def names_beside(file: Path) -> Iterator[str]:
    """Yields the names of the Caffe files in the file's folder, which is listed only if they are asked for."""
    for path in file.parent.iterdir():
        if path.suffix.lower() in (GRAPH, WEIGHTS) and not path.name.startswith(".") and path.is_file():
            yield path.name


def pair_of(file: Path) -> Pair | None:
    """Returns the pair that naming this file stands for, or None if it has no partner or several."""
    if not file.is_file():
        return None
    if file.suffix == WEIGHTS:
        if (namesake := file.with_suffix(GRAPH)).is_file():
            return Pair(namesake, file)
        graphs = [graph for graph in _graphs_for(file) if re.search(_DECLARES_INPUT, head_of(DiskFile(graph)))]
        return Pair(graphs[0], file) if len(graphs) == 1 else None
    if file.suffix.lower() == GRAPH and format_on_disk(file) == "caffe":
        names = weights_candidates(file.name, names_beside(file))
        return Pair(file, file.with_name(names[0])) if len(names) == 1 else None
    return None


def mutual_pair(file: Path) -> Pair | None:
    """Returns the file's pair if either file of it stands for both."""
    pair = pair_of(file)
    if pair and (pair.graph.stem == pair.weights.stem or pair_of(pair.graph) == pair_of(pair.weights)):
        return pair
    return None


def unpaired(weights: Path) -> BadModel:
    """Returns the error for weights that are in no mutual pair."""
    if pair := pair_of(weights):
        return several_weights(str(pair.graph), weights_candidates(pair.graph.name, names_beside(weights)))
    if graphs := [graph.name for graph in _graphs_for(weights)]:
        problem = f"it is not clear which is its deploy graph. Name the one that you mean: {first_few(graphs, 12)}"
    else:
        problem = f"its graph is missing. Put {weights.stem}{GRAPH} or deploy{GRAPH} beside it"
    return BadModel(f"{weights} has the weights of a Caffe model, and {problem}.", "missing-graph")


def _graphs_for(weights: Path) -> list[Path]:
    names = sorted(names_beside(weights))
    graphs = (weights.with_name(name) for name in names if name.lower().endswith(GRAPH))
    return [
        graph
        for graph in graphs
        if weights.name in weights_candidates(graph.name, names) and format_on_disk(graph) == "caffe"
    ]
