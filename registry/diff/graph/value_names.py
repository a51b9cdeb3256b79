"""Value names as evidence. Optimisers and quantisers keep the names of the values that they keep; exporters do not."""

from registry.diff.graph.node_pairs import Pairing
from registry.model.dataflow import Node

_KEPT_SHARE = 0.8  # of the values that both graphs seem to have


def output_names(node: Node) -> tuple[str, ...]:
    return tuple(node.proto.output) if node.proto is not None else ()


def unpaired_namesakes(olds: list[Node], news: list[Node], pairs: Pairing) -> list[tuple[Node, Node]]:
    """Returns the (old, new) unpaired nodes that have an output of the same name.

    Exporters number the nodes of each op type, so two of the same type may share a name by chance, and are left out.
    """
    by_name = {(node.scope, name): node for node in filter(pairs.is_free, news) for name in output_names(node) if name}
    return [
        (node, by_name[node.scope, name])
        for node in filter(pairs.is_free, olds)
        for name in output_names(node)
        if (node.scope, name) in by_name and by_name[node.scope, name].op != node.op
    ]


def names_were_kept(olds: list[Node], news: list[Node], pairs: Pairing) -> bool:
    kept = [output_names(old) == output_names(new) for old, new in pairs.new_of.items() if old.proto is not None]
    kept += [True] * len(unpaired_namesakes(olds, news, pairs))
    return sum(kept) >= _KEPT_SHARE * len(kept)
