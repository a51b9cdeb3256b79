"""Compares graphs of different formats, whose nodes cannot be paired: their weights, inputs and outputs."""

from collections.abc import Callable, Hashable, Iterator
from typing import Literal

from registry.diff.group_by_key import groups
from registry.diff.weights.changes import compare_tensors
from registry.diff.weights.graph_tensors import LoadedGraph
from registry.records.diff import Conversion, GraphDiff, InterfaceChange, ValuePair, in_order
from registry.records.graph import FORMAT_NAMES, Graph, Value


def compare_across_formats(diff: GraphDiff, old: Graph, before: LoadedGraph, new: Graph, after: LoadedGraph) -> None:
    diff.tensors, _ = compare_tensors(before, after, None)
    values = [*_pair_values("input", old.inputs, new.inputs), *_pair_values("output", old.outputs, new.outputs)]
    diff.conversion = Conversion(old.format, new.format, values)
    names = FORMAT_NAMES[old.format], FORMAT_NAMES[new.format]
    diff.interface = [InterfaceChange("graph-format", new.path, *names, True, "callers need another runtime")]
    lost = any(ref.parameter for ref in diff.tensors.removed)
    has_same_weights = not lost and diff.tensors.parameters.keys() <= {"identical", "rearranged"}
    diff.changes = in_order(["graph", "interface", "breaking", *([] if has_same_weights else ["weights"])])


def _sizes(value: Value) -> Hashable:
    """Returns the fixed sizes in any order, since formats differ in layout and in whether the batch is fixed."""
    return tuple(sorted(size for size in value.shape or () if isinstance(size, int) and size > 1)) or None


def _last_size(value: Value) -> Hashable:
    return value.shape[-1] if value.shape and isinstance(value.shape[-1], int) else None


def _pair_values(direction: Literal["input", "output"], olds: list[Value], news: list[Value]) -> Iterator[ValuePair]:
    keys: list[tuple[Literal["name", "shape", "position"], Callable[[Value], Hashable]]] = [
        ("name", lambda value: value.name.removesuffix(":0")),
        ("shape", _sizes),
        ("shape", _last_size),
        ("position", lambda _: True),
    ]
    left_old, left_new, pairs = list(olds), list(news), dict[int, ValuePair]()
    for basis, key in keys:
        for old_values, new_values in list(groups(left_old, left_new, key)):
            if len(old_values) == len(new_values) and (basis == "position" or len(old_values) == 1):
                for old, new in zip(old_values, new_values, strict=True):
                    pairs[id(old)] = ValuePair(direction, old, new, basis)
                    left_old.remove(old)
                    left_new.remove(new)
    yield from (pairs.get(id(old)) or ValuePair(direction, old, None, None) for old in olds)
    yield from (ValuePair(direction, None, new, None) for new in left_new)
