"""Pairs the parts of two graphs that no edit is near, so that the search is left with the surroundings of the edits."""

from array import array
from bisect import bisect_left

from registry.diff.graph.node_hashes import NodeHashes
from registry.diff.graph.node_pairs import Pairing

_FREE = -1


def pair_unchanged_parts(old: NodeHashes, new: NodeHashes, pairs: Pairing) -> Pairing:
    """Returns the pairs, and those that spread from them along the edges that lead to alike nodes. None is scored.

    Where two spreads disagree, as when one of several identical layers was removed, both are left to the search.
    """
    new_of, old_of = array("i", [_FREE]) * len(old.own), array("i", [_FREE]) * len(new.own)
    origin = array("i", range(len(old.own)))  # the pair from which each old node was reached
    reached = array("i", [before.index for before in pairs.new_of])
    for before, after in pairs.new_of.items():
        new_of[before.index], old_of[after.index] = after.index, before.index
    given, disputed = len(reached), set[int]()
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
    spread = [(pairs.old.nodes[node], pairs.new.nodes[new_of[node]]) for node in reached[given:]]
    if renamed := [(before, after) for before, after in spread if before.name != after.name]:
        # Of several nodes that compute the same, an optimiser keeps one, and only its name tells which.
        upstream = {node.name: old.above[node.index] for node in pairs.old.nodes}
        twins = (before for before, after in renamed if upstream.get(after.name) == old.above[before.index])
        disputed.update(origin[before.index] for before in twins)
    pairs = pairs.copy()
    for before, after in spread:
        if origin[before.index] not in disputed:
            pairs.pair(before, after)
    return pairs
