"""The edges of a data flow, on the numbers of its nodes."""

from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from registry.model.dtypes import Array
from registry.model.rows import Rows

Slot = int | str
"""An input's position, the name of an attribute that holds a weight, or a name such as `body[0]` for a value that a
subgraph returns to its node."""
Wire = tuple[Slot, int]
"""The input at which an edge arrives, and the output from which it leaves."""


def int_array(numbers: Array) -> Sequence[int]:
    """Python reads single items of an `array` several times faster than those of NumPy's."""
    return array(numbers.dtype.char, numbers.tobytes())


class Ends:
    """Each node's edges in one direction, in the order in which they were given."""

    def __init__(self, count: int, near: Array, far: Array, wires: Sequence[Wire]) -> None:
        order = np.argsort(near, kind="stable")
        ends = int_array(far[order])
        self.near, self.far = near[order], np.asarray(ends)
        """For each edge, the node that it is listed under, and the node at its other end."""
        self.counts = np.bincount(near, minlength=count).astype(np.intc)
        starts = int_array(np.append(0, self.counts).cumsum(dtype=np.intc))
        self.nodes = Rows(ends, starts)
        self.wires = Rows([wires[edge] for edge in int_array(order)], starts)

    def of(self, node: int) -> Iterator[tuple[Wire, int]]:
        start, end = self.nodes.starts[node : node + 2]
        return zip(self.wires.flat[start:end], self.nodes.flat[start:end])  # noqa: B905 - a keyword doubles the time

    @cached_property
    def wire_hashes(self) -> Array:
        return np.fromiter(map(hash, self.wires.flat), np.int64, len(self.far))

    def differing(self, other: "Ends", counterparts: Array) -> set[int]:
        """Returns the nodes whose edges differ from their counterpart's. A node without one has the counterpart -1."""
        differs = self.counts != np.append(other.counts, -1)[counterparts]
        edges = np.flatnonzero(~differs[self.near])
        nodes = self.near[edges]
        theirs = np.asarray(other.nodes.starts)[counterparts[nodes]] + edges - np.asarray(self.nodes.starts)[nodes]
        moved = counterparts[self.far[edges]] != other.far[theirs]
        differs[nodes[moved | (self.wire_hashes[edges] != other.wire_hashes[theirs])]] = True
        return set(np.flatnonzero(differs).tolist())


def sort_nodes(count: int, edges: list[Any]) -> tuple[list[int], Ends, Ends]:
    """Returns the nodes in topological order and, with the nodes numbered in that order, their sources and users.

    `edges` has four entries for each edge: the user, its input, the source and its output.
    """
    users, sources = np.array(edges[0::4], np.intc), np.array(edges[2::4], np.intc)
    distinct: dict[Wire, Wire] = {}
    wires = [distinct.setdefault(wire, wire) for wire in zip(edges[1::4], edges[3::4], strict=True)]
    order = _topological_order(np.bincount(users, minlength=count).tolist(), Ends(count, sources, users, wires).nodes)
    rank = np.empty(count, np.intc)
    rank[order] = np.arange(count)
    users, sources = rank[users], rank[sources]
    return order, Ends(count, users, sources, wires), Ends(count, sources, users, wires)


def _topological_order(waiting: list[int], users: Rows[int]) -> list[int]:
    """`waiting` counts the inputs that each node waits for."""
    order = [node for node, inputs in enumerate(waiting) if not inputs]
    for node in order:  # grows as nodes become ready
        for user in users[node]:
            waiting[user] -= 1
            if not waiting[user]:
                order.append(user)
    return order + [node for node, inputs in enumerate(waiting) if inputs]  # those on or after a cycle
