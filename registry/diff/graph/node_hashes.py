"""Hashes of each node and its surroundings, by which a node is recognised in another graph."""

from functools import cached_property

import numpy as np

from registry.model.dataflow import Flow, Node
from registry.model.dtypes import Array

_RADIUS = 3


class NodeHashes:
    """Each list is indexed like `flow.nodes`. `ports` gives the model's inputs and outputs their identity."""

    def __init__(self, flow: Flow, ports: dict[Node, int]) -> None:
        self._flow = flow
        self.own = [
            hash((kind_of(node), ports.get(node), *node.attributes.items(), *node.constants)) for node in flow.nodes
        ]
        self.above = above = [0] * len(flow.nodes)
        """A hash of the node and everything upstream of it."""
        self.below = below = [0] * len(flow.nodes)
        """A hash of the node and everything downstream of it."""
        for node in flow.nodes:
            feeding = [(slot, link.output, above[link.node.index]) for slot, link in node.links.items()]
            above[node.index] = hash((self.own[node.index], *feeding))
        for node in reversed(flow.nodes):
            fed = sorted([hash((use.slot, use.output, below[use.node.index])) for use in node.users])
            below[node.index] = hash((self.own[node.index], *fed))

    @cached_property
    def weights(self) -> list[int]:
        """A hash of each node's constants, or 0 if it has none."""
        return [
            hash((kind_of(node), *map(self._flow.identity, node.constants.values()))) if node.constants else 0
            for node in self._flow.nodes
        ]

    @cached_property
    def shapes(self) -> list[int]:
        return [
            hash(tuple(tuple(tensor.shape) for tensor in node.constants.values())) if node.constants else 0
            for node in self._flow.nodes
        ]

    @cached_property
    def near(self) -> list[int]:
        """One hash of all of a node's `rings`."""
        combined: list[int] = _scramble(self.rings + np.arange(2 * _RADIUS, dtype=np.uint64)).sum(axis=1).tolist()
        return combined

    @cached_property
    def rings(self) -> Array:
        """Hashes of the nodes up to 1, 2 and 3 steps upstream, then downstream. An edit changes only those nearby."""
        uses = [(node, use) for node in self._flow.nodes for use in node.users]
        sources = np.array([node.index for node, _ in uses], np.intp)
        users = np.array([use.node.index for _, use in uses], np.intp)
        edges, own = _hash_array([hash((use.slot, use.output)) for _, use in uses]), _hash_array(self.own)
        rings = []
        for far, here in ((sources, users), (users, sources)):
            ring = _scramble(own + _hash_array(self.shapes))
            for _ in range(_RADIUS):
                around, ring = _scramble(edges + ring[far]), own.copy()
                np.add.at(ring, here, around)
                rings.append(ring := _scramble(ring))
        return np.stack(rings, axis=1)


def kind_of(node: Node) -> tuple[str, str, int]:
    """Returns the key that two nodes must share to be paired."""
    return node.op, node.scope, node.port if node.scope else 0


def _hash_array(values: list[int]) -> Array:
    return _scramble(np.array(values, np.int64).view(np.uint64))


def _scramble(values: Array) -> Array:
    """Scrambles the bits, so that sums of different hashes do not collide."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        values = (values ^ values >> np.uint64(31)) * np.uint64(factor)
    return values
