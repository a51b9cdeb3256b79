"""Sorts a body's nodes into execution order, and says which of them the optimiser may remove."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import repeat
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from registry.compat import type_inference
from registry.compat.functions import with_arguments
from registry.model.node_table import ABSENT, Kind, NodeTable, NodeTables

SHAPE_OPS = ("Shape", "Size")
REMOVED_OPS = frozenset(("If", "Identity", "Dropout", "Expand", "Slice", "Cast"))


class Step(Struct):
    """A row of a node table."""

    body: GraphProto | FunctionProto
    row: int
    kind: Kind
    name: str
    inputs: Sequence[int]
    outputs: Sequence[int]

    @property
    def node(self) -> NodeProto:
        return self.body.node[self.row] if self.kind.shared else self.kind.node

    @property
    def label(self) -> str:
        return self.name or next(iter(self.node.output[:1]), "")

    @property
    def reads(self) -> Sequence[int]:
        """The node's inputs, and the values that its subgraphs read."""
        return [*self.inputs, *self.kind.captured] if self.kind.captured else self.inputs

    def called_with(self, arguments: Mapping[str, AttributeProto]) -> "Step":
        """Returns a function's step with the attributes that a call passes."""
        if not self.kind.has_references:
            return self
        kind = Kind(with_arguments(self.node, arguments))
        kind.captured = self.kind.captured
        return replace(self, kind=kind)


class Steps:
    """Sorts each body once, for all the walks over one model."""

    def __init__(self, tables: NodeTables) -> None:
        self.tables = tables
        self._orders: dict[int, list[int] | None] = {}

    def of(self, body: GraphProto | FunctionProto, *, backwards: bool = False) -> Iterator[Step]:
        table = self.tables.of(body)
        columns: Iterable[Any] = range(len(table.kinds)), table.kinds, table.names, table.inputs, table.outputs
        if order := self.order(body):
            columns = [map(column.__getitem__, order[::-1] if backwards else order) for column in columns]
        elif backwards:
            columns = map(reversed, columns)
        return map(Step, repeat(body), *columns)

    def order(self, body: GraphProto | FunctionProto) -> list[int] | None:
        """Returns the rows in execution order, or None if the file has them so, or if they form a cycle."""
        if id(body) not in self._orders:
            table = self.tables.of(body)
            self._orders[id(body)] = None if _is_sorted(table) else _sorted_rows(table)
        return self._orders[id(body)]

    def used_values(self, body: GraphProto | FunctionProto, results: Sequence[int]) -> set[int]:
        """Returns the values on which `results` depend for more than their shapes."""
        used = {*results}
        for step in self.of(body, backwards=True):
            if not used.isdisjoint(step.outputs) and step.kind.op_type not in SHAPE_OPS:
                used.update(step.inputs, step.kind.captured)
                used.discard(ABSENT)
        return used


def _is_sorted(table: NodeTable) -> bool:
    read: set[int] = set()
    for kind, inputs, outputs in zip(table.kinds, table.inputs, table.outputs, strict=True):
        read.update(inputs, kind.captured)
        if not read.isdisjoint(outputs) and any(value and value in read for value in outputs):
            return False
    return True


def _sorted_rows(table: NodeTable) -> list[int] | None:
    producer = {value: row for row, outputs in enumerate(table.outputs) for value in outputs if value}
    predecessors = {
        row: [producer[value] for value in (*inputs, *kind.captured) if value in producer]
        for row, (kind, inputs) in enumerate(zip(table.kinds, table.inputs, strict=True))
    }
    with suppress(CycleError):
        return [*TopologicalSorter(predecessors).static_order()]
    return None


def may_be_removed(step: Step, must_stay: bool, foldable: set[int], types: Mapping[int, str]) -> bool:
    """True if one of the `REMOVED_OPS` may be a no-op, or is an If that may be replaced by one of its branches."""
    if step.kind.op_type == "If":
        return foldable.issuperset(step.inputs)
    if must_stay:
        return False
    if step.kind.op_type != "Cast":
        return foldable.issuperset(filter(None, step.inputs[1:]))
    targets = (attribute.i for attribute in step.kind.node.attribute if attribute.name == "to")
    return bool(step.inputs) and any(type_inference.tensor_type(code) == types.get(step.inputs[0]) for code in targets)
