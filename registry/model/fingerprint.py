"""Digests of a model's data flow. They are stored, so what is hashed here changes only with `INDEXER`."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from registry.model.dataflow import Flow, Node
from registry.model.edges import Wire
from registry.records.graph import Fingerprint


def fingerprint(flow: Flow) -> Fingerprint:
    # Two digests for each node: `bare` leaves out the weights, and `full` includes them.
    bare, full = [b""] * len(flow.nodes), [b""] * len(flow.nodes)
    texts: dict[object, tuple[bytes, list[int]]] = {}  # a large graph has few kinds of node, and writing one is slow
    columns = flow.nodes, flow.sources.wires, flow.sources.nodes, flow.users.counts.tolist()
    for node, wires, sources, uses in zip(*columns, strict=True):
        kind = node.op, node.scope, node.port, uses, id(node.attributes), *wires, *node.constants
        text, order = texts.get(kind) or texts.setdefault(kind, _text(node, wires, uses))
        weights = b"%a" % [*map(flow.identity, node.constants.values())] if node.constants else b"[]"
        if node.structure:
            weights += b"%a" % node.structure
        bare_parts, full_parts = [text], [text, weights]
        for edge in order:
            bare_parts.append(bare[source := sources[edge]])
            full_parts.append(full[source])
        bare[node.index] = sha256(b"".join(bare_parts)).digest()
        full[node.index] = sha256(b"".join(full_parts)).digest()
    _add_consumers(flow, bare)
    imports = b"%a" % sorted(flow.opsets.items())
    structure, computation = (
        sha256(imports + np.sort(np.array(digests, "S32")).tobytes()).hexdigest() for digests in (bare, full)
    )
    values = sorted({flow.identity(tensor) for tensor in flow.model.tensors if tensor.kind != "attribute"})
    return Fingerprint(structure, sha256(b"%a" % values).hexdigest(), computation)


def _text(node: Node, wires: Sequence[Wire], uses: int) -> tuple[bytes, list[int]]:
    """Returns what is hashed of the node itself, and the order in which its inputs follow."""
    edges = {slot: edge for edge, (slot, _) in enumerate(wires)}
    order = [edges[slot] for slot in sorted(edges, key=str)]
    wiring = [wires[edge] for edge in order]
    return b"%a" % ((node.op, node.scope, node.port, node.attributes, wiring, [*node.constants], uses),), order


def _add_consumers(flow: Flow, digests: list[bytes]) -> None:
    """Nodes with the same inputs may still have different consumers."""
    wires, users, starts = flow.users.wires.flat, flow.users.nodes.flat, flow.users.nodes.starts
    texts = {wire: b"%a %d" % wire for wire in set(wires)}
    for index in reversed(range(len(digests))):
        consumers = []
        for edge in range(starts[index], starts[index + 1]):
            consumers.append(texts[wires[edge]] + digests[users[edge]])
        consumers.sort()
        digests[index] = sha256(digests[index] + b"".join(consumers)).digest()
