"""The lines of a diff report on a classical model's trees and support vectors."""

from collections.abc import Sequence

from registry.records.classical_changes import ClassicalChange
from registry.records.text import plural
from registry.report.document import Item


def forest_text(changes: Sequence[ClassicalChange]) -> str:
    """Returns one sentence for all the trees that were grown again, or "" if there are none."""
    forests = [(change.old, change.new) for change in changes if change.old and change.new and not change.same_weights]
    if not forests:
        return ""
    trees = _counts(sum(old.trees for old, _ in forests), sum(new.trees for _, new in forests), "tree")
    nodes = _counts(sum(old.nodes for old, _ in forests), sum(new.nodes for _, new in forests), "node")
    return f"Other trees: {trees}, {nodes}."


def structure_items(changes: Sequence[ClassicalChange]) -> list[Item]:
    """Gives a line for each node that kept its weights, but applies them elsewhere."""
    return [
        Item("!", f"{change.name} has the same weights, but other {', '.join(change.structure)}")
        for change in changes
        if change.same_weights
    ]


def _counts(old: int, new: int, noun: str) -> str:
    return plural(new, noun) if old == new else f"{old:,} → {plural(new, noun)}"
