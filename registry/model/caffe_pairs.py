"""Tells from paths alone which weights a Caffe graph may have, so that a folder and a stored version agree."""

import posixpath
from collections.abc import Iterable

from registry.records.errors import BadModel
from registry.records.text import first_few

GRAPH, WEIGHTS = ".prototxt", ".caffemodel"


def weights_candidates(graph: str, paths: Iterable[str]) -> list[str]:
    """Returns the weights with the graph's stem, or else those in its folder that have no graph with their own."""
    beside = {path for path in paths if posixpath.dirname(path) == posixpath.dirname(graph)}
    if (namesake := posixpath.splitext(graph)[0] + WEIGHTS) in beside:
        return [namesake]
    taken = {stem + WEIGHTS for stem, suffix in map(posixpath.splitext, beside) if suffix.lower() == GRAPH}
    return sorted(path for path in beside - taken if path.endswith(WEIGHTS))


def several_weights(graph: str, candidates: list[str]) -> BadModel:
    return BadModel(
        f"{graph} is a Caffe graph, and its weights could be any of {first_few(candidates, 12)}. "
        f"Name the {WEIGHTS} that you mean.",
        "missing-data",
    )
