"""Finds the nodes that compute only with shapes and indices. Exporters differ most in those, and they matter least."""

from registry.model.dataflow import Flow, Node

_INDEX_TYPES = ("int64", "int32", "bool")


def shape_arithmetic(flow: Flow) -> set[Node]:
    """Returns the nodes that compute only with shapes and indices, and never see the data."""
    shape_nodes: set[int] = set()
    for node, sources in zip(flow.nodes, flow.sources.nodes, strict=True):
        if node.op in ("Shape", "Size") or (
            shape_nodes.issuperset(sources)
            and not node.is_port
            and (sources or node.constants)
            and all(
                tensor.elements <= 8 and (sources or tensor.dtype.name in _INDEX_TYPES)
                for tensor in node.constants.values()
            )
        ):
            shape_nodes.add(node.index)
    return {flow.nodes[index] for index in shape_nodes}
