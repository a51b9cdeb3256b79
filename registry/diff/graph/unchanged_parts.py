"""Pairs the parts of two graphs that no edit is near, so that the search is left with the surroundings of the edits."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from registry.diff.graph.node_hashes import NodeHashes
from registry.diff.graph.node_pairs import Pairing

_FREE = -1


def pair_unchanged_parts(old: NodeHashes, new: NodeHashes, anchors: Pairing) -> Pairing | None:
    """Returns the anchors, and the pairs that spread from them along edges that lead to alike nodes.

    No pair is scored, so the order of spreading must not matter. Returns None if two paths disagree, as when one of
    several identical layers was removed, or if most of the unpaired nodes are not reached.
    """
    if not (spread := _spread(old, new, anchors)):
        return None
    pairs = anchors.copy()
    for before, after in zip(*spread, strict=True):
        pairs.pair(pairs.old.nodes[before], pairs.new.nodes[after])
    return pairs


def _spread(old: NodeHashes, new: NodeHashes, anchors: Pairing) -> tuple[Sequence[int], Iterable[int]] | None:
    """Returns the indexes of the old nodes that were reached, and those of their counterparts."""
    new_of, old_of = array("i", [_FREE]) * len(old.own), array("i", [_FREE]) * len(new.own)
    reached = array("i", [before.index for before in anchors.new_of])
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
                    new_of[end], old_of[other] = other, end
                    reached.append(end)
                elif new_of[end] != other:
                    return None
    added = reached[len(anchors.new_of) :]
    return (added, map(new_of.__getitem__, added)) if len(added) > new_of.count(_FREE) else None
