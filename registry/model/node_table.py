"""A model's nodes as columns, read from protobuf once. Every walk over a graph uses these.

Protobuf builds a Python object at each access to a field. Here a value is a number, and equal nodes share a `Kind`.
A repeated field is sliced, since that takes half the time of iterating over it.
"""

import marshal
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple

from blake3 import blake3
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto

from registry.model.classical import CLASSICAL_TYPES
from registry.model.rows import Rows
from registry.records.graph import DEFAULT_DOMAIN
from registry.records.text import storable

_A = AttributeProto
PRIMITIVE_TYPES = frozenset((_A.FLOAT, _A.INT, _A.STRING, _A.FLOATS, _A.INTS, _A.STRINGS))
_LISTS_AS_TENSORS = CLASSICAL_TYPES | {"Constant"}
ABSENT = 0
"""The number of the empty name, which stands for an input or an output that is left out."""


def domain_name(domain: str | bytes) -> str:
    return storable(domain, 200) if domain else DEFAULT_DOMAIN


def subgraphs(attribute: AttributeProto) -> list[GraphProto]:
    if attribute.type in PRIMITIVE_TYPES:
        return []
    return [attribute.g, *attribute.graphs] if attribute.HasField("g") else [*attribute.graphs]


def initializers(graph: GraphProto) -> list[TensorProto]:
    """Returns the dense initializers, and the values of the sparse ones, which carry their names."""
    return [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]


def _given(outputs: Sequence[str]) -> tuple[bool, ...]:
    return tuple(map(bool, outputs))


class Kind:
    """All that decides what a node does, apart from its inputs.

    Equal nodes share one, and `node` is the first of them. A node that may hold a tensor or a subgraph has its own.
    """

    def __init__(self, node: NodeProto, *, shared: bool = False) -> None:
        self.node = node
        self.shared = shared
        self.op_type = node.op_type
        self.domain = domain_name(node.domain)
        self.is_constant = self.op_type == "Constant" and self.domain == DEFAULT_DOMAIN
        self.captured: Sequence[int] = ()
        """The outer values that the node's subgraphs read."""

    @cached_property
    def has_references(self) -> bool:
        """True if an attribute stands for an argument of the function that has the node."""
        return any(attribute.ref_attr_name for attribute in self.node.attribute[:])

    @cached_property
    def key(self) -> bytes:
        """Equal for equal nodes, of any model."""
        node = self.node
        digests = [blake3(attribute.SerializeToString()).digest() for attribute in node.attribute[:]]
        return marshal.dumps((node.domain, self.op_type, node.overload, _given(node.output[:]), digests), 2)


class NodeTable(NamedTuple):
    """The nodes of a graph or a function, without those of its subgraphs. Each column is in file order."""

    proto: GraphProto | FunctionProto
    kinds: list[Kind]
    names: list[str]
    inputs: Rows[int]
    outputs: Rows[int]
    with_data: list[Kind]
    """The nodes that may have a tensor or a subgraph, so that a search for those can skip the others."""


class NodeTables:
    """Reads each body of one model when it is first asked for. A name has the same number in all of them."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = defaultdict(count(ABSENT + 1).__next__, {"": ABSENT})
        """The number of each value name. Looking up a new name gives it one."""
        self._names: list[str] = []
        self._kinds: dict[object, Kind] = {}
        self._tables: dict[int, NodeTable] = {}

    def name(self, value: int) -> str:
        if value >= len(self._names):
            self._names += reversed([*islice(reversed(self.numbers), len(self.numbers) - len(self._names))])
        return self._names[value]

    def of(self, body: GraphProto | FunctionProto) -> NodeTable:
        if id(body) not in self._tables:  # the table keeps the body alive, so its id is not reused
            self._tables[id(body)] = self._read(body)
        return self._tables[id(body)]

    def results(self, body: GraphProto | FunctionProto) -> list[int]:
        names = [value.name for value in body.output] if isinstance(body, GraphProto) else body.output[:]
        return [self.numbers[name] for name in names]

    def _read(self, body: GraphProto | FunctionProto) -> NodeTable:
        kinds, names, with_data = [], [], []
        inputs, outputs, number = list[int](), list[int](), self.numbers.__getitem__
        input_starts, output_starts = array("i", [0]), array("i", [0])
        for node in body.node:
            inputs += map(number, node.input[:])
            outputs += map(number, own_outputs := node.output[:])
            input_starts.append(len(inputs))
            output_starts.append(len(outputs))
            names.append(node.name)
            given = None if len(own_outputs) == 1 and own_outputs[0] else _given(own_outputs)
            key: tuple[object, ...] = (op_type := node.op_type), node.domain, node.overload, given
            for attribute in node.attribute[:]:
                if op_type in _LISTS_AS_TENSORS or attribute.type not in PRIMITIVE_TYPES:
                    with_data.append(kind := Kind(node))
                    break
                key += (attribute.SerializeToString(),)
            else:
                kind = self._kinds.get(key) or self._kinds.setdefault(key, Kind(node, shared=True))
            kinds.append(kind)
        for kind in with_data:
            if graphs := [graph for attribute in kind.node.attribute[:] for graph in subgraphs(attribute)]:
                kind.captured = [*dict.fromkeys(value for graph in graphs for value in self._captured(graph))]
        return NodeTable(body, kinds, names, Rows(inputs, input_starts), Rows(outputs, output_starts), with_data)

    def _captured(self, graph: GraphProto) -> list[int]:
        """Returns the outer values that a subgraph reads. Its own names may repeat outer ones."""
        table = self.of(graph)
        given = [value.name for value in graph.input] + [tensor.name for tensor in initializers(graph)]
        own = {ABSENT, *table.outputs.flat, *(self.numbers[name] for name in given)}
        reads = self.results(graph)
        for kind, inputs in zip(table.kinds, table.inputs, strict=True):
            reads += (*inputs, *kind.captured)
        return [value for value in reads if value not in own]
