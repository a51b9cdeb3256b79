"""Compares inputs and outputs. A change breaks if a correct caller of the old model can fail on the new one."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from registry.records.diff import FieldChange, InterfaceChange
from registry.records.graph import Graph, Value

_Dimension = int | str | None
_Verdict = tuple[str, bool, str]  # kind, whether it breaks, why


def compare_interface(old: Graph, new: Graph) -> tuple[list[InterfaceChange], list[FieldChange]]:
    """The changes, and apart from them what is only a matter of labels and order."""
    changes, labels = list[InterfaceChange](), list[FieldChange]()
    inputs = _pairs(old.inputs, new.inputs)
    free = {dim for value in old.inputs for dim in value.shape or () if isinstance(dim, str)}
    widened = {
        before
        for one, other in inputs
        if one and other and len(one.shape or ()) == len(other.shape or ())
        for before, after in zip(one.shape or (), other.shape or (), strict=True)
        if isinstance(before, int) and not isinstance(after, int)
    }
    for side, pairs in (("input", inputs), ("output", _pairs(old.outputs, new.outputs))):
        for one, other in pairs:
            verdicts = list(_presence(side, one, other, old, new))
            if one and other and one.pattern() != other.pattern():
                verdicts += _types(side, one, other, free, widened)
            elif one and other and one.type != other.type:
                labels.append(FieldChange(f"{side} {other.name}", one.type, other.type))
            named = one or other
            assert named
            for kind, breaking, reason in verdicts:
                before, after = (
                    (value.name if kind == "renamed" else value.type) if value else None for value in (one, other)
                )
                changes.append(InterfaceChange(f"{side}-{kind}", named.name, before, after, breaking, reason))
    for side, olds, news in (("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs)):
        both = _keyed(olds).keys() & _keyed(news).keys()
        before, after = (", ".join(key[0] for key in _keyed(values) if key in both) for values in (olds, news))
        if before != after and side == "input":  # they are fed by name
            labels.append(FieldChange("order of inputs", before, after))
        elif before != after:
            reason = "callers that take outputs by position get another one"
            changes.append(InterfaceChange("output-order", "outputs", before, after, True, reason))
    return sorted(changes, key=lambda change: not change.breaking), labels


def compare_paths(old: Graph, new: Graph, bundles: bool) -> list[InterfaceChange]:
    """A lone graph may be called anything, but callers find one of a bundle by its path."""
    reason = "callers load it by its old path"
    renamed = bundles and old.path != new.path
    return [InterfaceChange("graph-renamed", old.path, old.path, new.path, True, reason)] if renamed else []


def _keyed(values: list[Value]) -> dict[tuple[str, int], Value]:
    """By name and how often it came before, since a graph may give one value as two outputs."""
    seen = defaultdict[str, Iterator[int]](count)
    return {(value.name, next(seen[value.name])): value for value in values}


def _pairs(olds: list[Value], news: list[Value]) -> list[tuple[Value | None, Value | None]]:
    """By name; failing that, a value that took another's position was renamed."""
    before, unpaired = _keyed(olds), _keyed(news)
    places, pairs = list(unpaired), list[tuple[Value | None, Value | None]]()
    for position, (key, value) in enumerate(before.items()):
        other = unpaired.pop(key, None)
        if not other and position < len(places) and places[position] not in before:
            other = unpaired.pop(places[position], None)
        pairs.append((value, other))
    return pairs + [(None, value) for value in unpaired.values()]


def _presence(side: str, one: Value | None, other: Value | None, old: Graph, new: Graph) -> Iterator[_Verdict]:
    verb = "feed" if side == "input" else "read"
    if not other:
        yield "removed", True, f"callers that {verb} it fail"
    elif one:
        if one.name != other.name:
            yield "renamed", True, f"callers {verb} it by its old name"
    elif side == "input":
        optional = other.type.startswith("optional(")
        yield "added", not optional, "it may be left out" if optional else "callers do not feed it"
    elif _shifts(other, old.outputs, new.outputs):
        yield "added", True, "it shifts the outputs after it, which callers may take by position"
    else:
        yield "added", False, "it comes last, so callers can ignore it"


def _shifts(added: Value, olds: list[Value], news: list[Value]) -> bool:
    position = next(position for position, value in enumerate(news) if value is added)
    return position < len(olds) and not _keyed(olds).keys().isdisjoint(list(_keyed(news))[position:])


def _types(side: str, one: Value, other: Value, free: set[str], widened: set[int]) -> Iterator[_Verdict]:
    given = side == "input"
    if not (one.dtype and other.dtype) or one.type.startswith("sparse(") != other.type.startswith("sparse("):
        declared = not given and one.type == "unknown"
        yield (
            "type",
            not declared,
            "its type is now declared" if declared else f"callers {'feed' if given else 'expect'} the old type",
        )
        return
    if one.dtype != other.dtype:
        yield "dtype", True, f"callers {'feed' if given else 'expect'} {one.dtype}, and it is now {other.dtype}"
    if one.shape is None or other.shape is None:
        if other.shape is not None:
            yield "rank", given, "it took any rank, and now takes one" if given else "its shape is now declared"
        elif one.shape is not None:
            yield "rank", not given, "it now takes any rank" if given else "its rank is no longer promised"
    elif len(one.shape) != len(other.shape):
        yield "rank", True, f"its rank was {len(one.shape)} and is now {len(other.shape)}"
    else:
        for axis, (before, after) in enumerate(zip(one.shape, other.shape, strict=True)):
            if before != after and (isinstance(before, int) or isinstance(after, int)):
                yield _dimension(given, axis, before, after, free, widened)


def _dimension(
    given: bool, axis: int, before: _Dimension, after: _Dimension, free: set[str], widened: set[int]
) -> _Verdict:
    if isinstance(before, int) and isinstance(after, int):
        return "dimension", True, f"axis {axis} was {before} and is now {after}"
    if isinstance(after, int):
        if given or before in free:
            return "fixed", True, f"axis {axis} ({before or '?'}) was dynamic and is now fixed at {after}"
        return "narrowed", False, f"axis {axis} is now declared to be {after}"
    if given:
        return "widened", False, f"axis {axis} was fixed at {before} and now takes any size"
    if before in widened:
        return "widened", False, f"axis {axis} follows an input that now takes any size"
    return "dimension", True, f"axis {axis} is no longer promised to be {before}"
