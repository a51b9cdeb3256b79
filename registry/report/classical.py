"""The lines of a diff report on a classical model's trees and support vectors."""

from collections.abc import Sequence

from registry.records.classical_changes import ClassicalChange
from registry.records.graph import Forest
from registry.records.text import plural
from registry.report.document import Item


def forest_text(changes: Sequence[ClassicalChange]) -> str:
    """Returns a sentence each for the trees that were grown again, removed and added, or "" if there are none."""
    regrown = [change for change in changes if change.old and change.new and not change.same_weights]
    removed = [change.old for change in changes if change.old and not change.new]
    added = [change.new for change in changes if change.new and not change.old]
    groups: dict[str, tuple[Sequence[Forest | None], Sequence[Forest | None]]] = {
        "Other trees:": ([change.old for change in regrown], [change.new for change in regrown]),
        "Removed": (removed, removed),
        "Added": (added, added),
    }
    return " ".join(f"{lead} {_sizes_text(old, new)}." for lead, (old, new) in groups.items() if old)


def _sizes_text(*sides: Sequence[Forest | None]) -> str:
    old, new = ([forest for forest in side if forest] for side in sides)
    trees = _counts(sum(forest.trees for forest in old), sum(forest.trees for forest in new), "tree")
    nodes = _counts(sum(forest.nodes for forest in old), sum(forest.nodes for forest in new), "node")
    return f"{trees}, {nodes}"


def structure_items(changes: Sequence[ClassicalChange]) -> list[Item]:
    """Gives a line for each node that kept its weights, but applies them elsewhere."""
    return [
        Item("!", f"{change.name} has the same weights, but other {', '.join(change.structure)}")
        for change in changes
        if change.same_weights
    ]


def _counts(old: int, new: int, noun: str) -> str:
    return plural(new, noun) if old == new else f"{old:,} → {plural(new, noun)}"
