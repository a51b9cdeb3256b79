"""Hashes of each node and its surroundings, by which a node is recognised in another graph."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np

from registry.model.dataflow import Flow, Node
from registry.model.dtypes import Array
from registry.model.edges import Ends, packed
from registry.model.rows import Rows

_RADIUS = 3


class NodeHashes:
    """Each list is indexed like `flow.nodes`. `ports` gives the model's inputs and outputs their identity."""

    def __init__(self, flow: Flow, ports: dict[Node, int]) -> None:
        self._flow = flow
        self.own = array(
            "q",
            (hash((kind_of(node), ports.get(node), *node.attributes.items(), *node.constants)) for node in flow.nodes),
        )
        self.above = self._accumulated(flow.sources, range(len(flow.nodes)))
        """A hash of the node and everything upstream of it."""
        self.below = self._accumulated(flow.users, reversed(range(len(flow.nodes))))
        """A hash of the node and everything downstream of it."""

    def _accumulated(self, ends: Ends, order: Iterable[int]) -> Sequence[int]:
        hashes, own = array("q", [0]) * len(self.own), self.own
        wires, far, starts = packed(ends.wire_hashes), ends.nodes.flat, ends.nodes.starts
        for node in order:
            total = 0  # a sum, since the order of the edges means nothing
            for edge in range(starts[node], starts[node + 1]):
                total += hash((wires[edge], hashes[far[edge]])) ** 2  # a tuple's hash alone is too close to linear
            hashes[node] = hash((own[node], total))
        return hashes

    @cached_property
    def weights(self) -> Sequence[int]:
        """A hash of each node's constants, or 0 if it has none."""
        return self._of_constants(lambda node: (kind_of(node), *map(self._flow.identity, node.constants.values())))

    @cached_property
    def shapes(self) -> Sequence[int]:
        return self._of_constants(lambda node: tuple([tuple(tensor.shape) for tensor in node.constants.values()]))

    def _of_constants(self, key: Callable[[Node], Hashable]) -> Sequence[int]:
        return array("q", [hash(key(node)) if node.constants else 0 for node in self._flow.nodes])

    @cached_property
    def near(self) -> Sequence[int]:
        """One hash of all of a node's `rings`."""
        return packed(np.sum([_scramble(ring + np.uint64(step)) for step, ring in enumerate(self.rings.T)], axis=0))

    @cached_property
    def rings(self) -> Array:
        """Hashes of the nodes up to 1, 2 and 3 steps upstream, then downstream. An edit changes only those nearby."""
        own, rings = _hash_array(self.own), []
        first = _scramble(own + _hash_array(self.shapes))
        for ends in (self._flow.sources, self._flow.users):
            ring, wires = first, _hash_array(ends.wire_hashes)
            for _ in range(_RADIUS):
                around, ring = _scramble(wires + ring[ends.far]), own.copy()
                np.add.at(ring, ends.near, around)
                rings.append(ring := _scramble(ring))
        return np.stack(rings, axis=1)

    def distinct_edges(self) -> tuple[Rows[int], Sequence[int]]:
        """Returns each node's edges as sorted hashes, and the node at the other end of each.

        A hash covers the edge and the `near` of its other end. Edges of one node that share a hash are left out.
        """
        sources, users = self._flow.sources, self._flow.users
        near, far = np.concatenate((sources.near, users.near)), np.concatenate((sources.far, users.far))
        keys = _hash_array(np.concatenate((sources.wire_hashes, ~users.wire_hashes))) + np.asarray(self.near)[far]
        order = np.lexsort((keys, near))
        repeats = (np.diff(near[order]) == 0) & (np.diff(keys[order]) == 0)
        order = order[~(np.append(repeats, False) | np.insert(repeats, 0, False))[: len(order)]]
        starts = np.searchsorted(near[order], np.arange(len(self.own) + 1))
        return Rows(packed(keys[order]), packed(starts)), packed(far[order])


def kind_of(node: Node) -> tuple[str, str, int]:
    """Returns the key that two nodes must share to be paired."""
    return node.op, node.scope, node.port if node.scope else 0


def _hash_array(values: Sequence[int] | Array) -> Array:
    return _scramble(np.array(values, np.int64).view(np.uint64))


def _scramble(values: Array) -> Array:
    """Scrambles the bits, so that sums of different hashes do not collide."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        values = (values ^ values >> np.uint64(31)) * np.uint64(factor)
    return values
