"""Hashes of each node and its surroundings, by which a node is recognised in another graph."""

from functools import cached_property

from registry.model.flow import Flow, Node

_RADIUS = 3


class Traits:
    """Each list is indexed like `flow.nodes`. `ports` gives the model's inputs and outputs their identity."""

    def __init__(self, flow: Flow, ports: dict[Node, int]) -> None:
        self._flow = flow
        self.own = [
            hash((kind_of(node), ports.get(node), *node.attributes.items(), *node.constants)) for node in flow.nodes
        ]
        self.above = self._upward(None)
        """All that feeds the node."""
        self.below = self._downward(None)
        """All that it feeds."""

    @cached_property
    def weights(self) -> list[int]:
        """0 for a node with no constants."""
        return [
            hash((kind_of(node), *map(self._flow.identity, node.constants.values()))) if node.constants else 0
            for node in self._flow.nodes
        ]

    @cached_property
    def shapes(self) -> list[int]:
        return [hash(tuple(tuple(tensor.shape) for tensor in node.constants.values())) for node in self._flow.nodes]

    @cached_property
    def near(self) -> list[tuple[int, ...]]:
        """What lies one, two and three steps above, then below. An edit disturbs these only close by."""
        rings = []
        for step in (self._upward, self._downward):
            rings.append(step([hash(pair) for pair in zip(self.own, self.shapes, strict=True)]))
            for _ in range(_RADIUS - 1):
                rings.append(step(rings[-1]))
        return list(zip(*rings, strict=True))

    def _upward(self, inner: list[int] | None) -> list[int]:
        """One step further than `inner`, or without it all the way."""
        found = [0] * len(self.own)
        known = found if inner is None else inner
        for node in self._flow.nodes:
            feeding = [(slot, link.output, known[link.node.index]) for slot, link in node.links.items()]
            found[node.index] = hash((self.own[node.index], *feeding))
        return found

    def _downward(self, inner: list[int] | None) -> list[int]:
        found = [0] * len(self.own)
        known = found if inner is None else inner
        for node in reversed(self._flow.nodes):
            fed = sorted([hash((use.slot, use.output, known[use.node.index])) for use in node.users])
            found[node.index] = hash((self.own[node.index], *fed))
        return found


def kind_of(node: Node) -> tuple[str, str, int]:
    """Only nodes of one kind can be the same node."""
    return node.op, node.scope, node.port if node.scope else 0
