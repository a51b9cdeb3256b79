"""Hashes of each node and its surroundings, by which a node is recognised in another graph."""

from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

import numpy as np

from registry.model.dataflow import Flow, Node
from registry.model.dtypes import Array
from registry.model.edges import Ends, int_array
from registry.model.rows import Rows

_RADIUS = 3
_DISTINCTIVE = 16  # elements; smaller constants repeat all over a graph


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
        self.position = int_array(_hash_array(self.above) + np.array(self.below).view(np.uint64))
        """A hash of both `above` and `below`."""

    def _accumulated(self, ends: Ends, order: Iterable[int]) -> Sequence[int]:
        hashes, own = array("q", [0]) * len(self.own), self.own
        wires, far, starts = int_array(ends.wire_hashes), ends.nodes.flat, ends.nodes.starts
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
    def distinctive(self) -> Sequence[int]:
        """As `weights`, and also 0 if all of a node's constants are small."""
        hashes = array("q", self.weights)
        for node in self._flow.nodes:
            if node.constants and all(tensor.elements < _DISTINCTIVE for tensor in node.constants.values()):
                hashes[node.index] = 0
        return hashes

    @cached_property
    def shapes(self) -> Sequence[int]:
        return self._of_constants(lambda node: tuple([tuple(tensor.shape) for tensor in node.constants.values()]))

    def _of_constants(self, key: Callable[[Node], Hashable]) -> Sequence[int]:
        return array("q", [hash(key(node)) if node.constants else 0 for node in self._flow.nodes])

    @cached_property
    def near(self) -> Sequence[int]:
        """One hash of all of a node's `rings`."""
        near = np.zeros(len(self.own), np.uint64)
        for ring in np.asarray(self.rings.flat).reshape(-1, 2 * _RADIUS).T:
            near = _scramble(near + ring)
        return int_array(near)

    @cached_property
    def rings(self) -> Rows[int]:
        """Hashes of the nodes up to 1, 2 and 3 steps upstream, then downstream. An edit changes only those nearby."""
        own, rings = _hash_array(self.own), np.empty((len(self.own), 2 * _RADIUS), np.uint32)
        first = _scramble(own + _hash_array(self.shapes))
        for side, ends in enumerate((self._flow.sources, self._flow.users)):
            ring, wires = first, _hash_array(ends.wire_hashes)
            for step in range(_RADIUS):
                around, ring = _scramble(wires + ring[ends.far]), own.copy()
                np.add.at(ring, ends.near, around)
                ring = _scramble(ring)
                rings[:, side * _RADIUS + step] = ring >> np.uint64(32)
        return Rows(int_array(rings), range(0, rings.size + 1, 2 * _RADIUS))

    def distinct_edges(self, ends: Ends) -> tuple[Rows[int], Sequence[int]]:
        """Returns each node's edges as sorted hashes, and the node at the other end of each.

        A hash covers the edge and the `near` of its other end. Edges of one node that share a hash are left out.
        """
        keys = _hash_array(ends.wire_hashes)
        keys += np.asarray(self.near)[ends.far]
        keys = ends.near.astype(np.uint64) << np.uint64(32) | keys >> np.uint64(32)
        keys, edges, counts = np.unique(keys, return_index=True, return_counts=True)
        keys, edges = keys[counts == 1].astype(np.uint32), edges[counts == 1]
        starts = np.searchsorted(ends.near[edges], np.arange(len(self.own) + 1, dtype=np.intc)).astype(np.intc)
        return Rows(int_array(keys), int_array(starts)), int_array(ends.far[edges])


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
