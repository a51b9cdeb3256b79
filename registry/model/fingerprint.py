"""Digests of a model's data flow. They are stored, so what is hashed here changes only with `INDEXER`."""

from hashlib import sha256

from registry.model.dataflow import Flow
from registry.records.graph import Fingerprint


def fingerprint(flow: Flow) -> Fingerprint:
    # Two digests for each node: `bare` leaves out the weights, and `full` includes them.
    bare, full = [b""] * len(flow.nodes), [b""] * len(flow.nodes)
    for node in flow.nodes:
        wiring, bare_inputs, full_inputs = [], [], []
        for slot in sorted(node.links, key=str):
            link = node.links[slot]
            wiring.append((slot, link.output))
            bare_inputs.append(bare[link.node.index])
            full_inputs.append(full[link.node.index])
        node_key = b"%a" % (
            (node.op, node.scope, node.port, node.attributes, wiring, [*node.constants], len(node.users)),
        )
        weights = b"%a" % [*map(flow.identity, node.constants.values())]
        if node.structure:
            weights += b"%a" % node.structure
        bare[node.index] = sha256(node_key + b"".join(bare_inputs)).digest()
        full[node.index] = sha256(node_key + weights + b"".join(full_inputs)).digest()
    for node in reversed(flow.nodes):  # nodes with the same inputs may still have different consumers
        consumers = sorted([b"%a %d%b" % (use.slot, use.output, bare[use.node.index]) for use in node.users])
        bare[node.index] = sha256(bare[node.index] + b"".join(consumers)).digest()
    imports = b"%a" % sorted(flow.opsets.items())
    structure, computation = (sha256(imports + b"".join(sorted(digests))).hexdigest() for digests in (bare, full))
    values = sorted({flow.identity(tensor) for tensor in flow.model.tensors if tensor.kind != "attribute"})
    return Fingerprint(structure, sha256(b"%a" % values).hexdigest(), computation)
