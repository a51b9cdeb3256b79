"""Digests of a model's data flow. They are stored, so what is hashed here changes only with `INDEXER`."""

from hashlib import sha256

from registry.model.dataflow import Flow
from registry.records.graph import Fingerprint


def fingerprint(flow: Flow) -> Fingerprint:
    bare, full = [b""] * len(flow.nodes), [b""] * len(flow.nodes)
    for node in flow.nodes:
        wiring, fed_bare, fed_full = [], [], []
        for slot in sorted(node.links, key=str):
            link = node.links[slot]
            wiring.append((slot, link.output))
            fed_bare.append(bare[link.node.index])
            fed_full.append(full[link.node.index])
        own = b"%a" % ((node.op, node.scope, node.port, node.attributes, wiring, [*node.constants], len(node.users)),)
        weights = b"%a" % [*map(flow.identity, node.constants.values())]
        bare[node.index] = sha256(own + b"".join(fed_bare)).digest()
        full[node.index] = sha256(own + weights + b"".join(fed_full)).digest()
    for node in reversed(flow.nodes):  # nodes that are fed alike may still feed different ones
        feeds = sorted([b"%a %d%b" % (use.slot, use.output, bare[use.node.index]) for use in node.users])
        bare[node.index] = sha256(bare[node.index] + b"".join(feeds)).digest()
    imports = b"%a" % sorted(flow.opsets.items())
    structure, computation = (sha256(imports + b"".join(sorted(digests))).hexdigest() for digests in (bare, full))
    values = sorted({flow.identity(tensor) for tensor in flow.model.tensors if tensor.kind != "attribute"})
    return Fingerprint(structure, sha256(b"%a" % values).hexdigest(), computation)
