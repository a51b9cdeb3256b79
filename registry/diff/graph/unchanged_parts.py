"""Pairs the parts of two graphs that no edit is near, so that the search is left with the surroundings of the edits."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator

from registry.diff.graph.node_hashes import NodeHashes
from registry.diff.graph.node_pairs import Pairing

_FREE = -1


def pair_unchanged_parts(old: NodeHashes, new: NodeHashes, anchors: Pairing) -> Pairing:
    """Returns the anchors, and the pairs that spread from them along edges that lead to alike nodes. None is scored.

    Where two spreads disagree, as when one of several identical layers was removed, both are left to the search.
    """
    pairs = anchors.copy()
    for before, after in _spread(old, new, anchors):
        pairs.pair(pairs.old.nodes[before], pairs.new.nodes[after])
    return pairs


def _spread(old: NodeHashes, new: NodeHashes, anchors: Pairing) -> Iterator[tuple[int, int]]:
    new_of, old_of = array("i", [_FREE]) * len(old.own), array("i", [_FREE]) * len(new.own)
    origin = array("i", range(len(old.own)))  # the anchor from which each old node was reached
    reached, disputed = array("i", [before.index for before in anchors.new_of]), set[int]()
    for before, after in anchors.new_of.items():
        new_of[before.index], old_of[after.index] = after.index, before.index
    directions = [
        (*old.distinct_edges(before), *new.distinct_edges(after))
        for before, after in ((anchors.old.sources, anchors.new.sources), (anchors.old.users, anchors.new.users))
    ]
    for node in reached:  # grows as nodes are paired
        for old_edges, old_ends, new_edges, new_ends in directions:
            theirs, last = new_edges.starts[new_of[node]], new_edges.starts[new_of[node] + 1]
            for edge in range(old_edges.starts[node], old_edges.starts[node + 1]):
                theirs = bisect_left(new_edges.flat, key := old_edges.flat[edge], theirs, last)
                if theirs == last or new_edges.flat[theirs] != key:
                    continue
                end, other = old_ends[edge], new_ends[theirs]
                if new_of[end] == old_of[other] == _FREE:
                    new_of[end], old_of[other], origin[end] = other, end, origin[node]
                    reached.append(end)
                elif new_of[end] != other:
                    disputed.update(origin[rival] for rival in (node, end, old_of[other]) if rival != _FREE)
    return ((node, new_of[node]) for node in reached[len(anchors.new_of) :] if origin[node] not in disputed)
