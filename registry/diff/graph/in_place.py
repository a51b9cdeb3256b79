"""Pairs two exports of one architecture, which differ only in attributes and weights, without a search."""

from collections.abc import Hashable

from registry.diff.graph.node_pairs import Pairing
from registry.model.dataflow import Flow, Node


def pair_in_place(old: Flow, new: Flow) -> Pairing | None:
    """Pairs the nodes in order if their names, ops and wiring are the same, and no other pairing could be better.

    Another could be better only if attributes or weights went from one node to another, as when two branches swap.
    """
    have_same_edges = old.sources.nodes == new.sources.nodes and old.sources.wires == new.sources.wires
    if not have_same_edges or not all(map(_is_same_place, old.nodes, new.nodes)):
        return None
    changed: dict[Node, Node] = {}
    lost: set[Hashable] = set()
    gained: set[Hashable] = set()
    for before, after in zip(old.nodes, new.nodes, strict=True):
        if before.attributes != after.attributes:
            changed[before] = after
            lost.add((before.op, *before.attributes.items()))
            gained.add((after.op, *after.attributes.items()))
        for slot, tensor in before.constants.items():
            other = after.constants[slot]
            if tensor.shape != other.shape:
                return None
            if (old_digest := old.digest_of(tensor)) != (new_digest := new.digest_of(other)):
                lost.add(old_digest)
                gained.add(new_digest)
    return Pairing.in_order(old, new, changed) if lost.isdisjoint(gained) else None


def _is_same_place(old: Node, new: Node) -> bool:
    if old.name != new.name or old.op != new.op or old.scope != new.scope or old.port != new.port:
        return False
    return old.constants.keys() == new.constants.keys()
