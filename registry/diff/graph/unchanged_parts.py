"""Pairs the parts of two graphs that no edit is near, so that the search is left with the surroundings of the edits."""

from array import array
from bisect import bisect_left

from registry.diff.graph.node_hashes import NodeHashes
from registry.diff.graph.node_pairs import Pairing

_FREE = -1


def pair_unchanged_parts(old: NodeHashes, new: NodeHashes, anchors: Pairing) -> Pairing:
    """Returns the anchors, and the pairs that spread from them along edges that lead to alike nodes. None is scored.

    Where two spreads disagree, as when one of several identical layers was removed, both are left to the search.
    """
    new_of, old_of = array("i", [_FREE]) * len(old.own), array("i", [_FREE]) * len(new.own)
    origin = array("i", range(len(old.own)))  # the anchor from which each old node was reached
    reached, disputed = array("i", [before.index for before in anchors.new_of]), set[int]()
    for before, after in anchors.new_of.items():
        new_of[before.index], old_of[after.index] = after.index, before.index
    (old_edges, old_ends), (new_edges, new_ends) = old.distinct_edges(), new.distinct_edges()
    old_keys, old_starts, new_keys, new_starts = old_edges.flat, old_edges.starts, new_edges.flat, new_edges.starts
    for node in reached:  # grows as nodes are paired
        theirs, last = new_starts[new_of[node]], new_starts[new_of[node] + 1]
        for edge in range(old_starts[node], old_starts[node + 1]):
            theirs = bisect_left(new_keys, key := old_keys[edge], theirs, last)
            if theirs == last or new_keys[theirs] != key or new_of[end := old_ends[edge]] == new_ends[theirs]:
                continue
            if new_of[end] == old_of[other := new_ends[theirs]] == _FREE:
                new_of[end], old_of[other], origin[end] = other, end, origin[node]
                reached.append(end)
            else:
                disputed.update(origin[rival] for rival in (node, end, old_of[other]) if rival != _FREE)
    pairs = anchors.copy()
    for node in reached[len(anchors.new_of) :]:
        if origin[node] not in disputed:
            pairs.pair(pairs.old.nodes[node], pairs.new.nodes[new_of[node]])
    return pairs
