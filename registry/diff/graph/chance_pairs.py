"""Undoes the pairs that would cut a rewrite into fragments, such as a GELU's Mul paired with a quantiser's Mul."""

from itertools import chain

from registry.diff.graph.node_pairs import Pairing
from registry.diff.graph.op_roles import COMMUTATIVE, is_generic
from registry.diff.graph.value_names import names_were_kept, output_names
from registry.model.dataflow import Flow, Node


def unpair_chance_pairs(old: Flow, new: Flow, pairs: Pairing) -> None:
    # These are decided first, or one regrouping would spread along a whole chain of sums.
    for before in [before for before, after in pairs.new_of.items() if _is_regrouped(before, after, pairs)]:
        pairs.unpair(before)
    if names_were_kept(old.nodes, new.nodes, pairs):
        for before in old.nodes:  # in the order of the data, so that one undone pair exposes the next
            if is_generic(before) and (after := pairs.new_of.get(before)) and _is_another_value(before, after, pairs):
                pairs.unpair(before)


def _is_another_value(old: Node, new: Node, pairs: Pairing) -> bool:
    """True if the output has another name, and an input comes from a node that only one graph has."""
    sources = (link.node for node in (old, new) for link in node.links.values())
    return any(map(pairs.is_free, sources)) and output_names(old) != output_names(new)


def _is_regrouped(old: Node, new: Node, pairs: Pairing) -> bool:
    """True for `(a * b) * c` against `a * (b * c)`: on both sides, the pair borders on an unpaired node of its op."""

    def has_twin(node: Node) -> bool:
        neighbours = chain((link.node for link in node.links.values()), (use.node for use in node.users))
        return any(neighbour.op == node.op and pairs.is_free(neighbour) for neighbour in neighbours)

    return old.op in COMMUTATIVE and has_twin(old) and has_twin(new)
