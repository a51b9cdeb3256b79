"""Compares the class labels of two graphs' outputs."""

from collections.abc import Iterator, Sequence

from registry.records.diff import InterfaceChange
from registry.records.graph import ClassLabels, Graph
from registry.records.text import first_few


def compare_labels(old: Graph, new: Graph) -> Iterator[InterfaceChange]:
    """An output whose labels are known on only one side is not compared."""
    olds = {labels.output: labels for labels in old.labels}
    for after in new.labels:
        before = olds.get(after.output)
        if before and before.role == after.role and before.digest != after.digest:
            yield InterfaceChange("output-labels", after.output, before.text(), after.text(), *_verdict(before, after))


def _verdict(old: ClassLabels, new: ClassLabels) -> tuple[bool, str]:
    """Returns whether the change breaks callers, and why."""
    if old.count > len(old.first) or new.count > len(new.first) or old.first == new.first:
        return True, "its class labels changed"
    gone, added = _missing(old.first, new.first), _missing(new.first, old.first)
    if gone:
        return True, f"it no longer has the class {gone}" + (f", and now has {added}" if added else "")
    if new.role == "values":
        return True, f"callers may get a class that they do not know: {added}"
    if new.role == "keys":
        return False, f"it keeps its classes, and gains {added}"
    if new.first[: old.count] == old.first:
        return False, "its columns keep their classes, and the new ones come last"
    return True, "its columns now stand for other classes"


def _missing(labels: Sequence[int | str], others: Sequence[int | str]) -> str:
    known = set(others)
    return first_few(repr(label) for label in labels if label not in known)
