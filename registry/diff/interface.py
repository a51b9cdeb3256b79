"""Compares inputs and outputs. A change breaks if a correct caller of the old model can fail on the new one."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from registry.diff.class_labels import compare_labels
from registry.records.diff import InterfaceChange
from registry.records.field_change import FieldChange
from registry.records.graph import Graph, Value

_Dimension = int | str | None
_Verdict = tuple[str, bool, str]  # kind, whether it breaks, why


def compare_interface(old: Graph, new: Graph) -> tuple[list[InterfaceChange], list[FieldChange]]:
    """Returns the interface changes, and separately the cosmetic ones: dimension names and the order of inputs."""
    changes, cosmetic = list[InterfaceChange](), list[FieldChange]()
    inputs = _pair_values(old.inputs, new.inputs)
    # The names of the old inputs' dynamic dimensions, and the fixed input sizes that have become dynamic.
    dynamic_dims = {dim for value in old.inputs for dim in value.shape or () if isinstance(dim, str)}
    widened_sizes = {
        before
        for old_value, new_value in inputs
        if old_value and new_value and len(old_value.shape or ()) == len(new_value.shape or ())
        for before, after in zip(old_value.shape or (), new_value.shape or (), strict=True)
        if isinstance(before, int) and not isinstance(after, int)
    }
    for direction, pairs in (("input", inputs), ("output", _pair_values(old.outputs, new.outputs))):
        for old_value, new_value in pairs:
            verdicts = list(_presence_verdicts(direction, old_value, new_value, old, new))
            if old_value and new_value and old_value.pattern() != new_value.pattern():
                verdicts += _type_verdicts(direction, old_value, new_value, dynamic_dims, widened_sizes)
            elif old_value and new_value and old_value.type != new_value.type:
                cosmetic.append(FieldChange(f"{direction} {new_value.name}", old_value.type, new_value.type))
            either = old_value or new_value
            assert either
            for kind, breaking, reason in verdicts:
                before, after = (
                    (value.name if kind == "renamed" else value.type) if value else None
                    for value in (old_value, new_value)
                )
                changes.append(InterfaceChange(f"{direction}-{kind}", either.name, before, after, breaking, reason))
    for direction, olds, news in (("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs)):
        shared_keys = _by_name(olds).keys() & _by_name(news).keys()
        before, after = (", ".join(key[0] for key in _by_name(values) if key in shared_keys) for values in (olds, news))
        if before != after and direction == "input":  # callers feed inputs by name
            cosmetic.append(FieldChange("order of inputs", before, after))
        elif before != after:
            reason = "callers that take outputs by position get another one"
            changes.append(InterfaceChange("output-order", "outputs", before, after, True, reason))
    changes += compare_labels(old, new)
    return sorted(changes, key=lambda change: not change.breaking), cosmetic


def compare_paths(old: Graph, new: Graph, bundles: bool) -> list[InterfaceChange]:
    """Reports a renamed graph of a bundle, which callers load by its path. A single graph may have any name."""
    reason = "callers load it by its old path"
    renamed = bundles and old.path != new.path
    return [InterfaceChange("graph-renamed", old.path, old.path, new.path, True, reason)] if renamed else []


def _by_name(values: list[Value]) -> dict[tuple[str, int], Value]:
    """Keys each value by its name and occurrence number, since a graph may list one value as two outputs."""
    seen = defaultdict[str, Iterator[int]](count)
    return {(value.name, next(seen[value.name])): value for value in values}


def _pair_values(olds: list[Value], news: list[Value]) -> list[tuple[Value | None, Value | None]]:
    """Pairs values by name. Failing that, a new name at an old value's position counts as a rename."""
    before, unpaired = _by_name(olds), _by_name(news)
    new_keys, pairs = list(unpaired), list[tuple[Value | None, Value | None]]()
    for position, (key, value) in enumerate(before.items()):
        counterpart = unpaired.pop(key, None)
        if not counterpart and position < len(new_keys) and new_keys[position] not in before:
            counterpart = unpaired.pop(new_keys[position], None)
        pairs.append((value, counterpart))
    return pairs + [(None, value) for value in unpaired.values()]


def _presence_verdicts(
    direction: str, before: Value | None, after: Value | None, old: Graph, new: Graph
) -> Iterator[_Verdict]:
    verb = "feed" if direction == "input" else "read"
    if not after:
        yield "removed", True, f"callers that {verb} it fail"
    elif before:
        if before.name != after.name:
            yield "renamed", True, f"callers {verb} it by its old name"
    elif direction == "input":
        optional = after.type.startswith("optional(")
        yield "added", not optional, "it may be left out" if optional else "callers do not feed it"
    elif _shifts_outputs(after, old.outputs, new.outputs):
        yield "added", True, "it shifts the outputs after it, which callers may take by position"
    else:
        yield "added", False, "it comes last, so callers can ignore it"


def _shifts_outputs(added: Value, olds: list[Value], news: list[Value]) -> bool:
    """True if the added output takes an old position and an old output comes after it."""
    position = next(position for position, value in enumerate(news) if value is added)
    return position < len(olds) and not _by_name(olds).keys().isdisjoint(list(_by_name(news))[position:])


def _type_verdicts(
    direction: str, old: Value, new: Value, dynamic_dims: set[str], widened_sizes: set[int]
) -> Iterator[_Verdict]:
    is_input = direction == "input"
    verb = "feed" if is_input else "expect"
    if not (old.dtype and new.dtype) or old.type.startswith("sparse(") != new.type.startswith("sparse("):
        if not is_input and old.type == "unknown":
            yield "type", False, "its type is now declared"
        else:
            yield "type", True, f"callers {verb} the old type"
        return
    if old.dtype != new.dtype:
        yield "dtype", True, f"callers {verb} {old.dtype}, and it is now {new.dtype}"
    if old.shape is None or new.shape is None:
        if new.shape is not None:
            yield "rank", is_input, "it took any rank, and now takes one" if is_input else "its shape is now declared"
        elif old.shape is not None:
            yield "rank", not is_input, "it now takes any rank" if is_input else "its rank is no longer promised"
    elif len(old.shape) != len(new.shape):
        yield "rank", True, f"its rank was {len(old.shape)} and is now {len(new.shape)}"
    else:
        for axis, (before, after) in enumerate(zip(old.shape, new.shape, strict=True)):
            if before != after and (isinstance(before, int) or isinstance(after, int)):
                yield _dimension_verdict(is_input, axis, before, after, dynamic_dims, widened_sizes)


def _dimension_verdict(
    is_input: bool, axis: int, before: _Dimension, after: _Dimension, dynamic_dims: set[str], widened_sizes: set[int]
) -> _Verdict:
    if isinstance(before, int) and isinstance(after, int):
        return "dimension", True, f"axis {axis} was {before} and is now {after}"
    if isinstance(after, int):
        if is_input or before in dynamic_dims:
            return "fixed", True, f"axis {axis} ({before or '?'}) was dynamic and is now fixed at {after}"
        return "narrowed", False, f"axis {axis} is now declared to be {after}"
    if is_input:
        return "widened", False, f"axis {axis} was fixed at {before} and now takes any size"
    if before in widened_sizes:
        return "widened", False, f"axis {axis} follows an input that now takes any size"
    return "dimension", True, f"axis {axis} is no longer promised to be {before}"
