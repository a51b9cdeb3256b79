"""A correspondence between the nodes of two graphs, and what it implies has changed."""

from registry.model.dataflow import Link, Node, Slot


class Pairing:
    def __init__(self) -> None:
        self.new_of: dict[Node, Node] = {}
        self.old_of: dict[Node, Node] = {}
        self._changed: dict[Node, Node] | None = None

    def join(self, old: Node, new: Node) -> None:
        self.new_of[old], self.old_of[new] = new, old
        self._changed = None

    def part(self, old: Node) -> None:
        del self.old_of[self.new_of.pop(old)]
        self._changed = None

    def copy(self) -> "Pairing":
        copy = Pairing()
        copy.new_of, copy.old_of, copy._changed = dict(self.new_of), dict(self.old_of), self._changed
        return copy

    def is_free(self, node: Node) -> bool:
        return node not in self.new_of and node not in self.old_of

    def rewired(self, old: Node, new: Node) -> list[Slot]:
        """The inputs that differ, unless a node added or removed there explains it: an edit must not spread."""
        slots = []
        for slot in {**old.links, **old.constants, **new.links, **new.constants}:
            before, after = old.links.get(slot), new.links.get(slot)
            if before and after:
                same = self.new_of.get(before.node) is after.node and before.output == after.output
            else:
                same = not (before or after) and (slot in old.constants) == (slot in new.constants)
            if not (same or self._explains(before) or self._explains(after)):
                slots.append(slot)
        return slots

    def changed(self) -> dict[Node, Node]:
        """The new node of each old one whose attributes or inputs differ from it."""
        if self._changed is None:
            self._changed = {
                old: new
                for old, new in self.new_of.items()
                if old.attributes != new.attributes or self.rewired(old, new)
            }
        return self._changed

    def _explains(self, link: Link | None) -> bool:
        """A port is not told as added or removed, so it explains nothing."""
        return link is not None and link.node.proto is not None and self.is_free(link.node)
