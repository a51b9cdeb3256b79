"""Keeps a graph's class labels, trees and packed weights in the index.

They are one row of `signatures`, in a direction of its own that no search and no earlier release reads.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
from sqlalchemy import Row

from registry.records.graph import ClassLabels, Forest, Graph, PackedWeights

_DIRECTION = "details"
_Details = tuple[list[ClassLabels], Forest | None, list[PackedWeights]]


def rows(graph: Graph) -> list[dict[str, Any]]:
    details: _Details = graph.labels, graph.forest, graph.packed
    unused = dict.fromkeys(("name", "name_folded", "type", "pattern"), "") | dict.fromkeys(("dtype", "rank"))
    return [unused | {"direction": _DIRECTION, "shape": msgspec.to_builtins(details)}] if any(details) else []


def restore(graph: Graph, signature_rows: Iterable[Row[Any]]) -> None:
    for row in signature_rows:
        if row.direction == _DIRECTION:
            graph.labels, graph.forest, graph.packed = msgspec.convert(row.shape, _Details)
