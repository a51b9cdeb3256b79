"""A model as a dataflow graph that ignores names, node order, and whether a weight is a Constant or an initializer.

Subgraphs and functions are part of the same flow. Values enter and leave a graph through ports: nodes that have no
NodeProto. The edges are integers, in `Flow.sources` and `Flow.users`, which is what a walk over all nodes reads.
"""

from array import array
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from operator import itemgetter
from typing import Any, NoReturn, TypeVar

from msgspec import Struct
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from registry.model.classical import STRUCTURE, WEIGHTS, plain_name
from registry.model.edges import Ends, Slot, sort_nodes
from registry.model.node_table import Kind, domain_name, initializers, subgraphs
from registry.model.open_model import OpenModel
from registry.model.operators import imported, opsets
from registry.model.stated_scales import attach_scales
from registry.model.tensors import StoredTensor
from registry.records.graph import ONNX, op_label
from registry.records.text import storable

INPUT, OUTPUT, FUNCTION, UNDEFINED = "(input)", "(output)", "(function)", "(undefined)"
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class _Empty(dict[Any, Any]):
    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise TypeError("all nodes share this dict")


_EMPTY = _Empty()  # most nodes have no attributes or no constants, and even an empty dict takes 64 bytes


def _with_entry(entries: Mapping[_Key, _Value], key: _Key, value: _Value) -> Mapping[_Key, _Value]:
    """Adds an entry to one of a node's mappings, and returns the mapping for the node to keep."""
    own = entries if type(entries) is dict else dict(entries)
    own[key] = value
    return own


class Node(Struct, eq=False):
    flow: "Flow"
    op: str
    name: str
    scope: str
    """The path of function and subgraph attributes that leads to the node, such as `body/then_branch`."""
    body: GraphProto | FunctionProto | None = None
    """None for a port."""
    attributes: Mapping[str, object] = _EMPTY
    """Normalised values, which compare equal when the attributes mean the same. Equal nodes share the mapping."""
    port: int = 0
    constants: Mapping[Slot, StoredTensor] = _EMPTY
    index: int = -1
    structure: Mapping[str, object] = _EMPTY
    """A classical op's attributes that say where its weights apply. They belong to the weights, not to the graph."""
    _links: "dict[Slot, Link] | None" = None
    _users: "list[Use] | None" = None

    def __repr__(self) -> str:
        return f"<{self.op} {self.name}>"

    @property
    def is_port(self) -> bool:
        return self.body is None

    @property
    def proto(self) -> NodeProto | None:
        return None if self.body is None else self.body.node[self.flow.rows[self.index]]

    @property
    def links(self) -> Mapping[Slot, "Link"]:
        """The node's row of `flow.sources` as objects, which are made only for the nodes that are looked at."""
        if self._links is None:
            nodes, edges = self.flow.nodes, self.flow.sources.of(self.index)
            self._links = {slot: Link(nodes[source], output) for (slot, output), source in edges}
        return self._links

    @property
    def users(self) -> Sequence["Use"]:
        if self._users is None:
            nodes, edges = self.flow.nodes, self.flow.users.of(self.index)
            self._users = [Use(nodes[user], slot, output) for (slot, output), user in edges]
        return self._users

    def add_constant(self, slot: Slot, tensor: StoredTensor) -> None:
        self.constants = _with_entry(self.constants, slot, tensor)


class Link(Struct):
    node: Node
    output: int


class Use(Struct):
    node: Node
    slot: Slot
    output: int


_Values = ChainMap[int, Node | Link | StoredTensor]
"""What defines each value: a tensor, a node's first output, or another of its outputs."""
_SCALAR_READERS: dict[int, Callable[[AttributeProto], object]] = {
    AttributeProto.INT: lambda attribute: attribute.i,
    AttributeProto.FLOAT: lambda attribute: repr(attribute.f),  # so that NaN equals NaN
    AttributeProto.STRING: lambda attribute: attribute.s,
}
# Fields that a runtime ignores in a list attribute. A tensor there may contain the random marker from wire.py.
_IGNORED_FIELDS = frozenset(("doc_string", "t", "tensors", "sparse_tensor", "sparse_tensors", "g", "graphs"))


class Flow:
    def __init__(self, model: OpenModel, digest_of: Callable[[StoredTensor], str]) -> None:
        self.model = model
        self.digest_of = digest_of
        self._by_attribute: dict[int, list[StoredTensor]] = {}
        for tensor in model.tensors:
            if tensor.attribute is not None:
                self._by_attribute.setdefault(id(tensor.attribute), []).append(tensor)
        builder = _Builder(self)
        self.inputs, self.outputs = builder.add_model()
        self.in_file_order: list[Node] = builder.nodes
        self.sources: Ends
        self.users: Ends
        order, self.sources, self.users = sort_nodes(len(builder.nodes), builder.edges)
        self.nodes = [self.in_file_order[position] for position in order]
        """The nodes in topological order. A node's `index` is its position here."""
        self.rows = array("i", map(builder.rows.__getitem__, order))
        """Each node's position among the nodes of its body."""
        for index, node in enumerate(self.nodes):
            node.index = index
        attach_scales(model, self.in_file_order)
        self.opsets = {domain: version for domain, version in opsets(model.proto).items() if domain in builder.domains}
        """The opsets of the domains that the nodes use."""

    def close(self) -> None:
        """Breaks the cycles among the nodes and the flow, so that their memory is freed without the collector."""
        for node in self.nodes:
            node._links = node._users = None
        del self.nodes, self.in_file_order, self.inputs, self.outputs

    def identity(self, tensor: StoredTensor) -> tuple[str, tuple[int, ...], str]:
        return tensor.dtype.name, tuple(tensor.shape), self.digest_of(tensor)

    def tensors_of(self, attribute: AttributeProto) -> list[StoredTensor]:
        return self._by_attribute.get(id(attribute), [])


class _Builder:
    """Collects a flow's nodes and edges. Until they are sorted, a node's `index` is its position in the file."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.tables = flow.model.tables
        self.numbers = self.tables.numbers
        self.by_proto = {id(tensor.proto): tensor for tensor in flow.model.tensors}
        self.kinds: dict[Kind, tuple[str, Mapping[str, object]]] = {}
        self.nodes: list[Node] = []
        self.rows = array("i")
        self.edges: list[Slot] = []
        """As `sort_nodes` takes them."""
        self.domains: set[str] = set()

    def add_model(self) -> tuple[list[Node], list[Node]]:
        """Returns the input and output ports."""
        model, values = self.flow.model, _Values()
        graph = model.proto.graph
        inputs, outputs = self._add_body(graph, "", values), list[Node]()
        for position, value in enumerate(graph.output):
            outputs.append(self._add_port(OUTPUT, value.name, "", position))
            self._connect(outputs[-1], [(0, self.numbers[value.name])], values)
        # A function cannot have initializers, so the readers of other formats put its weights among the graph's.
        numbers = () if model.format == ONNX else (self.numbers[tensor.name] for tensor in graph.initializer)
        weights = {number: values[number] for number in numbers}
        for function in model.proto.functions:
            self._add_function(function, _Values({}, weights) if weights else _Values())
        return inputs, outputs

    def _add_port(self, op: str, name: str, scope: str, port: int = 0) -> Node:
        self.nodes.append(node := Node(self.flow, op, storable(name), scope, port=port, index=len(self.nodes)))
        self.rows.append(0)
        return node

    def _add_body(self, body: GraphProto | FunctionProto, scope: str, values: _Values) -> list[Node]:
        """Adds the body's nodes to the flow, and the values that they define to `values`. Returns its input ports."""
        table, local_values, ports = self.tables.of(body), values.maps[0], list[Node]()
        if isinstance(body, GraphProto):
            for tensor in initializers(body):
                local_values[self.numbers[tensor.name]] = self.by_proto[id(tensor)]
        for name in [value.name for value in body.input] if isinstance(body, GraphProto) else body.input:
            if self.numbers[name] not in local_values:
                ports.append(self._add_port(INPUT, name, scope, len(ports)))
                local_values[self.numbers[name]] = ports[-1]
        # Define all nodes before connecting any, since a file need not be sorted.
        all_nodes, first = self.nodes, len(self.nodes)
        for row, (kind, name, outputs) in enumerate(zip(table.kinds, table.names, table.outputs, strict=True)):
            if kind.is_constant and outputs and (tensors := self._tensors_in(kind.node)):
                local_values[outputs[0]] = tensors[0]
                continue
            op, attributes = self.kinds.get(kind) or self._add_kind(kind)
            name = name or (self.tables.name(outputs[0]) if outputs else "")
            node = Node(self.flow, op, storable(name), scope, body, attributes, 0, _EMPTY, len(all_nodes))
            all_nodes.append(node)
            self.rows.append(row)
            for position, value in enumerate(outputs):
                if value:
                    local_values[value] = Link(node, position) if position else node
        for node, row in zip(all_nodes[first:], self.rows[first:], strict=True):
            self._connect(node, enumerate(table.inputs[row]), values)
            if not (kind := table.kinds[row]).shared:
                node.attributes = self._add_attributes(node, kind.node.attribute[:], values) | _odd_outputs(kind)
        return ports

    def _tensors_in(self, proto: NodeProto) -> list[StoredTensor]:
        return [tensor for attribute in proto.attribute[:] for tensor in self.flow.tensors_of(attribute)]

    def _add_kind(self, kind: Kind) -> tuple[str, Mapping[str, object]]:
        """Returns the op's label and, if several nodes may share them, its attributes."""
        self.domains.add(kind.domain)
        named = _by_name(kind.node.attribute[:]) if kind.shared else ()
        attributes = {name: self._comparable_value(attribute) for name, attribute in named} | _odd_outputs(kind)
        self.kinds[kind] = _op_name(kind.domain, kind.op_type, kind.node.overload), attributes
        return self.kinds[kind]

    def _add_function(self, function: FunctionProto, values: _Values) -> None:
        scope = _op_name(domain_name(function.domain), function.name, function.overload)
        node = self._add_port(FUNCTION, scope, scope)
        node.name = scope  # `_add_port` would shorten a long one
        self._add_body(function, scope, values)
        imports = tuple(sorted(imported(function.opset_import).items()))
        node.attributes = self._add_attributes(node, function.attribute_proto, values) | {"(opsets)": imports}
        self._connect(node, enumerate(self.tables.results(function)), values)

    def _add_attributes(self, node: Node, attributes: Iterable[AttributeProto], values: _Values) -> dict[str, object]:
        """Adds the subgraphs and the weights among the attributes, and returns the values of the others."""
        others = {}
        for name, attribute in _by_name(attributes):
            graphs = subgraphs(attribute)
            for number, graph in enumerate(graphs):
                label = name if len(graphs) == 1 else f"{name}{number}"
                inner = values.new_child()
                self._add_body(graph, f"{node.scope}/{label}".lstrip("/"), inner)
                results = enumerate(self.tables.results(graph))
                self._connect(node, ((f"{label}[{position}]", value) for position, value in results), inner)
            if graphs:
                continue
            if node.op not in WEIGHTS or attribute.ref_attr_name:
                others[name] = self._comparable_value(attribute)
            elif (tensors := self.flow.tensors_of(attribute)) and tensors[0].kind == "constant":
                node.add_constant(plain_name(name), tensors[0])
            elif plain_name(name) in STRUCTURE.get(node.op, ()):
                node.structure = _with_entry(node.structure, name, self._comparable_value(attribute))
            else:
                others[name] = self._comparable_value(attribute)
        return others

    def _comparable_value(self, attribute: AttributeProto) -> object:
        if attribute.ref_attr_name:
            return "@", attribute.ref_attr_name
        if read_scalar := _SCALAR_READERS.get(attribute.type):
            return read_scalar(attribute)
        if tensors := self.flow.tensors_of(attribute):
            return tuple(map(self.flow.identity, tensors))
        if ignored := [field.name for field, _ in attribute.ListFields() if field.name in _IGNORED_FIELDS]:
            attribute = AttributeProto.FromString(attribute.SerializeToString())
            for name in ignored:
                attribute.ClearField(name)
        return sha256(attribute.SerializeToString()).digest()  # a list may have millions of entries

    def _connect(self, node: Node, inputs: Iterable[tuple[Slot, int]], values: _Values) -> None:
        local_values = values.maps[0]
        for slot, value in inputs:
            if not value:
                continue
            source = local_values.get(value) or values.get(value)
            if source is None:
                source = values.maps[-1][value] = self._add_port(UNDEFINED, self.tables.name(value), "")
            if isinstance(source, Node):
                self.edges += node.index, slot, source.index, 0
            elif isinstance(source, Link):
                self.edges += node.index, slot, source.node.index, source.output
            else:
                node.add_constant(slot, source)


def _by_name(attributes: Iterable[AttributeProto]) -> list[tuple[str, AttributeProto]]:
    return sorted(((storable(attribute.name), attribute) for attribute in attributes), key=itemgetter(0))


def _odd_outputs(kind: Kind) -> dict[str, object]:
    """Which outputs are given counts as an attribute, unless it is only the first."""
    given = tuple(position for position, name in enumerate(kind.node.output[:]) if name)
    return {} if given == (0,) else {"(outputs)": given}


def _op_name(domain: str, op_type: str, overload: str) -> str:
    return op_label(domain, storable(op_type, 200)) + (f":{storable(overload)}" if overload else "")
