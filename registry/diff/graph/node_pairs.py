"""A pairing of the nodes of two graphs, and the changes that it implies."""

import numpy as np

from registry.model.dataflow import Flow, Link, Node
from registry.model.edges import Slot


class Pairing:
    def __init__(self, old: Flow, new: Flow) -> None:
        self.old, self.new = old, new
        self.new_of: dict[Node, Node] = {}
        self.old_of: dict[Node, Node] = {}
        self._changed: dict[Node, Node] | None = None

    @classmethod
    def in_order(cls, old: Flow, new: Flow, changed: dict[Node, Node]) -> "Pairing":
        """Pairs the nodes in order, for a caller that already knows which pairs have `changed`."""
        pairs, olds, news = cls(old, new), old.nodes, new.nodes
        pairs.new_of, pairs.old_of = dict(zip(olds, news, strict=True)), dict(zip(news, olds, strict=True))
        pairs._changed = changed
        return pairs

    def pair(self, old: Node, new: Node) -> None:
        self.new_of[old], self.old_of[new] = new, old
        self._changed = None

    def unpair(self, old: Node) -> None:
        del self.old_of[self.new_of.pop(old)]
        self._changed = None

    def copy(self) -> "Pairing":
        copy = Pairing(self.old, self.new)
        copy.new_of, copy.old_of, copy._changed = dict(self.new_of), dict(self.old_of), self._changed
        return copy

    def is_free(self, node: Node) -> bool:
        return node not in self.new_of and node not in self.old_of

    def rewired(self, old: Node, new: Node) -> list[Slot]:
        """Returns the inputs that differ, except where an added or removed node explains it: an edit counts once."""
        slots = []
        for slot in {**old.links, **old.constants, **new.links, **new.constants}:
            before, after = old.links.get(slot), new.links.get(slot)
            if before and after:
                same = self.new_of.get(before.node) is after.node and before.output == after.output
            else:
                same = not (before or after) and (slot in old.constants) == (slot in new.constants)
            if not (same or self._from_unpaired_node(before) or self._from_unpaired_node(after)):
                slots.append(slot)
        return slots

    def changed(self) -> dict[Node, Node]:
        """Returns the pairs, old node to new, whose attributes or inputs differ."""
        if self._changed is None:
            counterparts = np.full(len(self.old.nodes), -1)
            counterparts[[old.index for old in self.new_of]] = [new.index for new in self.new_of.values()]
            other_sources = self.old.sources.differing(self.new.sources, counterparts)
            self._changed = {
                old: new
                for old, new in self.new_of.items()
                if old.attributes != new.attributes
                or (
                    (old.index in other_sources or old.constants.keys() != new.constants.keys())
                    and self.rewired(old, new)
                )
            }
        return self._changed

    def _from_unpaired_node(self, link: Link | None) -> bool:
        """True if the link comes from an added or removed node. A port is not reported as one, so it never counts."""
        return link is not None and not link.node.is_port and self.is_free(link.node)
