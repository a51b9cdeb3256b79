"""Finds the nodes that compute only with shapes and indices. Exporters differ most in those, and they matter least."""

from registry.model.dataflow import Flow, Node

_INDEX_TYPES = ("int64", "int32", "bool")


def shape_arithmetic(flow: Flow) -> set[Node]:
    """Returns the nodes that compute only with shapes and indices, and never see the data."""
    shape_nodes: set[Node] = set()
    for node in flow.nodes:
        if node.op in ("Shape", "Size") or (
            shape_nodes.issuperset([link.node for link in node.links.values()])
            and node.proto is not None
            and (node.links or node.constants)
            and all(
                tensor.elements <= 8 and (node.links or tensor.dtype.name in _INDEX_TYPES)
                for tensor in node.constants.values()
            )
        ):
            shape_nodes.add(node)
    return shape_nodes
