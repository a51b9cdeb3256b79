"""A correspondence between the nodes of two graphs, and what it implies has changed."""

from collections.abc import Iterator

from registry.model.flow import Node, Slot


class Pairing:
    def __init__(self) -> None:
        self.new_of: dict[Node, Node] = {}
        self.old_of: dict[Node, Node] = {}

    def join(self, old: Node, new: Node) -> None:
        self.new_of[old], self.old_of[new] = new, old

    def part(self, old: Node) -> None:
        del self.old_of[self.new_of.pop(old)]

    def copy(self) -> "Pairing":
        copy = Pairing()
        copy.new_of, copy.old_of = dict(self.new_of), dict(self.old_of)
        return copy

    def is_free(self, node: Node) -> bool:
        return node not in self.new_of and node not in self.old_of

    def rewired(self, old: Node, new: Node) -> Iterator[Slot]:
        """The inputs that differ, unless a node added or removed there explains it: an edit must not spread."""
        for slot in {**old.links, **old.constants, **new.links, **new.constants}:
            before, after = old.links.get(slot), new.links.get(slot)
            # A port is not told as added or removed, so it explains nothing.
            if any(link and link.node.proto is not None and self.is_free(link.node) for link in (before, after)):
                continue
            if before and after:
                if self.new_of.get(before.node) is not after.node or before.output != after.output:
                    yield slot
            elif before or after or (slot in old.constants) != (slot in new.constants):
                yield slot

    def is_changed(self, old: Node, new: Node) -> bool:
        return old.attributes != new.attributes or any(True for _ in self.rewired(old, new))
