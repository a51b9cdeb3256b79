"""Finds the copies and variants that kept weights which another graph of their version has changed."""

from collections.abc import Iterator, Sequence
from functools import cache

from registry.diff.graph.op_roles import is_matrix
from registry.diff.open_version import OpenVersion
from registry.diff.weights.any_layout import Match, matches, weights
from registry.diff.weights.graph_tensors import GraphTensors
from registry.records.diff import GraphDiff, StaleCopy
from registry.records.graph import FORMAT_OF_SUFFIX
from registry.records.tensor_changes import WIDE_FLOATS, TensorChange

_MODEL_SUFFIXES = (".onnx", *FORMAT_OF_SUFFIX)
_ROUNDING = {"bfloat16": 0.01, "float16": 0.001}
_ARITHMETIC = 1e-4  # converters fold a normalisation into a weight, each in its own order


def find_stale(old: OpenVersion, new: OpenVersion, diffs: Sequence[GraphDiff]) -> list[StaleCopy]:
    trained = {diff.old: names for diff in diffs if diff.old and diff.new and (names := _trained(diff))}
    if not trained or not (old.all_files and new.all_files):
        return []
    before, after = ({file.path: file.sha256 for file in side.contents.files} for side in (old, new))
    old = old.with_graphs(
        [path for path in before if path.lower().endswith(_MODEL_SUFFIXES) and before[path] == after.get(path)]
    )
    graphs, by_old = {graph.path: graph for graph in old.contents.graphs}, {diff.old: diff for diff in diffs}
    load = cache(lambda path: GraphTensors(old.load(graphs[path])))
    stale = []
    for path in (path for path in graphs if path not in trained):
        if diff := by_old.get(path):
            if not diff.new:
                continue
            touched = {change.old for change in diff.tensors.changed if change.max_abs != 0}
            touched |= {ref.name for ref in diff.tensors.removed}
            if not any(diff.tensors.parameters.get(outcome) for outcome in ("identical", "rearranged")):
                continue
        elif all(before[data] == after.get(data) for data in old.model(path).data_files):
            touched = set()  # an attachment
        else:
            continue
        for source, names in trained.items():
            kept = [
                match.new.tensor.name for match in _shared(load(source), load(path)) if match.old.tensor.name in names
            ]
            if kept and touched.isdisjoint(kept):
                stale.append(StaleCopy(diff.path if diff else path, by_old[source].path, len(kept)))
                break
    return stale


def _trained(diff: GraphDiff) -> set[str]:
    """Returns the old names of the weights that changed by more than converting them again explains."""
    return {change.old for change in diff.tensors.changed if change.parameter and _is_trained(change)}


def _is_trained(change: TensorChange) -> bool:
    if change.outcome != "moved":
        return change.outcome not in ("identical", "rearranged", "not-comparable")
    old, new = change.dtypes
    if not {old, new} <= WIDE_FLOATS:
        return False
    return old == new or (change.relative_l2 or 0) > _tolerance(old, new)


def _tolerance(*dtypes: str) -> float:
    return max(_ROUNDING.get(dtype, _ARITHMETIC) for dtype in dtypes)


def _shared(source: GraphTensors, copy: GraphTensors) -> Iterator[Match]:
    """Yields the weights that are the same in both, if one graph is a copy of the other or of a part of it."""
    pairs = list(matches(source, copy))
    is_folded = _has_batch_norm(source) != _has_batch_norm(copy)  # which scales each channel of a weight
    exact = [match for match in pairs if not (is_folded or match.old.scale or match.new.scale)]
    differing = {
        id(match)
        for match in exact
        if match.error > _tolerance(match.old.tensor.dtype.name, match.new.tensor.dtype.name)
    }
    same = [match for match in pairs if id(match) not in differing]
    # Quantising hides a fine-tune's changes, so what was not quantised tells a sibling from a copy.
    if len(differing) > len(exact) / 2:
        return
    # Matrices are counted and not their sizes: an encoder and a decoder may share a table that outweighs the rest.
    matrices = min(
        sum(is_matrix(view.tensor) for view in weights(tensors)) or len(weights(tensors)) for tensors in (source, copy)
    )
    if (sum(is_matrix(match.old.tensor) for match in same) or len(same)) > matrices / 2:
        yield from same


def _has_batch_norm(tensors: GraphTensors) -> bool:
    return any("BatchNorm" in node.op for node in tensors.flow.nodes)
