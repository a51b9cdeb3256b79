"""Digests of a model's data flow. They are stored, so what is hashed here changes only with `INDEXER`."""

from hashlib import sha256

from registry.model.dataflow import Flow
from registry.records.graph import Fingerprint


def fingerprint(flow: Flow) -> Fingerprint:
    # Two digests for each node: `bare` leaves out the weights, and `full` includes them.
    bare, full = [b""] * len(flow.nodes), [b""] * len(flow.nodes)
    texts: dict[object, bytes] = {}  # a large graph has few kinds of node, and writing one out is slow
    for node in flow.nodes:
        links, wiring, bare_inputs, full_inputs = node.links, [], [], []
        for slot in sorted(links, key=str) if len(links) > 1 else links:
            link = links[slot]
            wiring.append((slot, link.output))
            bare_inputs.append(bare[link.node.index])
            full_inputs.append(full[link.node.index])
        op, scope, port, attributes, constants = node.op, node.scope, node.port, node.attributes, node.constants
        kind = op, scope, port, len(node.users), tuple(wiring), tuple(constants), *attributes.items()
        if not (node_key := texts.get(kind)):
            node_key = texts[kind] = b"%a" % ((op, scope, port, attributes, wiring, [*constants], len(node.users)),)
        weights = b"%a" % [*map(flow.identity, constants.values())] if constants else b"[]"
        if node.structure:
            weights += b"%a" % node.structure
        bare[node.index] = sha256(node_key + b"".join(bare_inputs)).digest()
        full[node.index] = sha256(node_key + weights + b"".join(full_inputs)).digest()
    for node in reversed(flow.nodes):  # nodes with the same inputs may still have different consumers
        consumers = []
        for use in node.users:
            consumers.append(b"%a %d%b" % (use.slot, use.output, bare[use.node.index]))
        consumers.sort()
        bare[node.index] = sha256(bare[node.index] + b"".join(consumers)).digest()
    imports = b"%a" % sorted(flow.opsets.items())
    structure, computation = (sha256(imports + b"".join(sorted(digests))).hexdigest() for digests in (bare, full))
    values = sorted({flow.identity(tensor) for tensor in flow.model.tensors if tensor.kind != "attribute"})
    return Fingerprint(structure, sha256(b"%a" % values).hexdigest(), computation)
