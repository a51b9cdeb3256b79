"""Finds the values that both graphs compute, though with different nodes. A rewrite ends at such a value."""

from collections.abc import Iterator

from registry.diff.graph.node_pairs import Pairing
from registry.diff.graph.op_roles import COMMUTATIVE, is_adapter
from registry.diff.graph.value_names import names_were_kept, unpaired_namesakes
from registry.model.dataflow import Node
from registry.model.edges import Slot

_MAX_ADAPTERS = 4  # in a row


def same_values(
    removed: list[Node], added: list[Node], pairs: Pairing, anchors: list[tuple[Node, Node]], ignored: set[Node]
) -> list[tuple[Node, Node]]:
    """Returns the (old, new) nodes that produce such a value. Weaker evidence never overrules stronger."""
    users = dict.fromkeys(pairs.old_of.get(use.node, use.node) for node in removed + added for use in node.users)
    producers = [
        sources
        for user in users
        if user in pairs.new_of and user not in ignored
        for sources in _sources_by_input(user, pairs)
    ]
    known = {node for sources in producers for node in sources}
    namesakes = unpaired_namesakes(removed, added, pairs)
    if namesakes and not names_were_kept(removed, added, pairs):
        namesakes = []
    for evidence in (namesakes, _anchor_inputs(anchors, pairs)):
        fresh = [sources for sources in evidence if known.isdisjoint(sources)]
        known.update(node for sources in fresh for node in sources)
        producers += fresh
    return producers


def _sources_by_input(old: Node, pairs: Pairing) -> Iterator[tuple[Node, Node]]:
    """Yields the nodes that feed the same input of a paired node."""
    new = pairs.new_of[old]

    def agreement(slot: Slot, to: Slot) -> int:
        before, after = old.links.get(slot), new.links.get(to)
        if not (before and after):
            return before is after
        if pairs.new_of.get(before.node) is after.node:
            return 2
        return pairs.is_free(before.node) and pairs.is_free(after.node)

    swapped = old.op in COMMUTATIVE and agreement(0, 1) + agreement(1, 0) > agreement(0, 0) + agreement(1, 1)
    moved: dict[Slot, Slot] = {0: 1, 1: 0} if swapped else {}
    for slot, link in old.links.items():
        if other := new.links.get(moved.get(slot, slot)):
            yield link.node, other.node


def _anchor_inputs(anchors: list[tuple[Node, Node]], pairs: Pairing) -> Iterator[tuple[Node, Node]]:
    """Two nodes that apply the same weight read the same data, though it may be converted on the way."""

    def source(node: Node) -> Node | None:
        for _ in range(_MAX_ADAPTERS):
            if 0 not in node.links:
                break
            node = node.links[0].node
            if not (is_adapter(node) and pairs.is_free(node)):
                return node
        return None

    for old, new in anchors:
        before, after = source(old), source(new)
        if before and after and pairs.is_free(before) and pairs.is_free(after):
            yield before, after
