"""A model as a dataflow graph that ignores names, node order, and whether a weight is a Constant or an initializer.

Subgraphs and functions are part of the same flow. Values enter and leave a graph through ports: nodes that have no
NodeProto.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from operator import itemgetter
from typing import Any, NoReturn, TypeVar

from msgspec import Struct
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from registry.model.classical import STRUCTURE, WEIGHTS, plain_name
from registry.model.open_model import OpenModel
from registry.model.operators import imported, opsets
from registry.model.stated_scales import attach_scales
from registry.model.tensors import StoredTensor
from registry.model.traversal import domain_name, has_attributes, is_constant, subgraphs
from registry.records.graph import ONNX, op_label
from registry.records.text import storable

INPUT, OUTPUT, FUNCTION, UNDEFINED = "(input)", "(output)", "(function)", "(undefined)"
Slot = int | str
"""An input's position, the name of an attribute that holds a weight, or a name such as `body[0]` for a value that a
subgraph returns to its node."""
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
    op: str
    name: str
    scope: str
    """The path of function and subgraph attributes that leads to the node, such as `body/then_branch`."""
    proto: NodeProto | None = None
    port: int = 0
    attributes: Mapping[str, object] = _EMPTY
    """Normalised values, which compare equal when the attributes mean the same."""
    links: dict[Slot, "Link"] = {}
    constants: Mapping[Slot, StoredTensor] = _EMPTY
    users: list["Use"] = []
    index: int = -1
    structure: Mapping[str, object] = _EMPTY
    """A classical op's attributes that say where its weights apply. They belong to the weights, not to the graph."""

    def add_constant(self, slot: Slot, tensor: StoredTensor) -> None:
        self.constants = _with_entry(self.constants, slot, tensor)

    def add_attribute(self, name: str, value: object) -> None:
        self.attributes = _with_entry(self.attributes, name, value)


class Link(Struct):
    node: Node
    output: int


class Use(Struct):
    node: Node
    slot: Slot
    output: int


_Values = ChainMap[str, Link | StoredTensor]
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
        self.in_file_order: list[Node] = []
        """The nodes in file order."""
        self._by_proto = {id(tensor.proto): tensor for tensor in model.tensors}
        self._by_attribute: dict[int, list[StoredTensor]] = {}
        self._domains: set[str] = set()
        self._labels: dict[tuple[str, str, str], str] = {}
        for tensor in model.tensors:
            if tensor.attribute is not None:
                self._by_attribute.setdefault(id(tensor.attribute), []).append(tensor)
        graph, values = model.proto.graph, _Values()
        self.inputs = self._add_body(graph, "", values)
        self.outputs = []
        for position, value in enumerate(graph.output):
            self.outputs.append(self._add(Node(OUTPUT, storable(value.name), "", port=position)))
            self._connect(self.outputs[-1], 0, value.name, values)
        # A function cannot have initializers, so the readers of other formats put its weights among the graph's.
        weights = {} if model.format == ONNX else {tensor.name: values[tensor.name] for tensor in graph.initializer}
        for function in model.proto.functions:
            self._add_function(function, _Values({}, weights) if weights else _Values())
        attach_scales(model, self.in_file_order)
        self.nodes = _topological_order(self.in_file_order)
        """The nodes in topological order."""
        self.opsets = {domain: version for domain, version in opsets(model.proto).items() if domain in self._domains}
        """The opsets of the domains that the nodes use."""

    def close(self) -> None:
        """Breaks the cycles between the nodes, so that their memory is freed with the flow and not by the collector."""
        for node in self.nodes:
            node.users.clear()

    def identity(self, tensor: StoredTensor) -> tuple[str, tuple[int, ...], str]:
        return tensor.dtype.name, tuple(tensor.shape), self.digest_of(tensor)

    def tensors_of(self, attribute: AttributeProto) -> list[StoredTensor]:
        return self._by_attribute.get(id(attribute), [])

    def _add(self, node: Node) -> Node:
        self.in_file_order.append(node)
        return node

    def _add_body(self, body: GraphProto | FunctionProto, scope: str, values: _Values) -> list[Node]:
        """Adds the body's nodes to the flow, and the values that they define to `values`. Returns its input ports."""
        local_values, ports = values.maps[0], list[Node]()
        if isinstance(body, GraphProto):
            for tensor in (*body.initializer, *(sparse.values for sparse in body.sparse_initializer)):
                local_values[tensor.name] = self._by_proto[id(tensor)]
        for name in [value.name for value in body.input] if isinstance(body, GraphProto) else body.input:
            if name not in local_values:
                ports.append(self._add(Node(INPUT, storable(name), scope, port=len(ports))))
                local_values[name] = Link(ports[-1], 0)
        nodes, attributed, positions = list[Node](), set[Node](), dict[Node, tuple[int, ...]]()
        # Define all nodes before connecting any, since a file need not be sorted.
        for has_any, proto in zip(has_attributes(body), body.node[:], strict=True):
            outputs, op_type = proto.output[:], proto.op_type
            if op_type == "Constant" and is_constant(proto) and outputs:
                tensors = [tensor for attribute in proto.attribute[:] for tensor in self.tensors_of(attribute)]
                if tensors:
                    local_values[outputs[0]] = tensors[0]
                    continue
            key = proto.domain, op_type, proto.overload
            op = self._labels.get(key) or self._add_label(*key)
            node = Node(op, storable(proto.name or next(iter(outputs), "")), scope, proto)
            if len(outputs) == 1 and outputs[0]:
                local_values[outputs[0]] = Link(node, 0)
            else:
                links = [(name, Link(node, position)) for position, name in enumerate(outputs) if name]
                local_values.update(links)
                positions[node] = tuple(link.output for _, link in links)
            nodes.append(node)
            if has_any:
                attributed.add(node)
        self.in_file_order += nodes
        for node in nodes:
            assert node.proto is not None
            for position, name in enumerate(node.proto.input[:]):
                self._connect(node, position, name, values)
            if node in attributed:
                self._add_attributes(node, node.proto.attribute[:], values)
        for node, given in positions.items():
            if given != (0,):
                node.add_attribute("(outputs)", given)
        return ports

    def _add_label(self, domain: str, op_type: str, overload: str) -> str:
        self._domains.add(domain_name(domain))
        label = self._labels[domain, op_type, overload] = _op_name(domain, op_type, overload)
        return label

    def _add_function(self, function: FunctionProto, values: _Values) -> None:
        scope = _op_name(function.domain, function.name, function.overload)
        node = self._add(Node(FUNCTION, scope, scope))
        self._add_body(function, scope, values)
        self._add_attributes(node, function.attribute_proto, values)
        node.add_attribute("(opsets)", tuple(sorted(imported(function.opset_import).items())))
        for position, name in enumerate(function.output):
            self._connect(node, position, name, values)

    def _add_attributes(self, node: Node, attributes: Iterable[AttributeProto], values: _Values) -> None:
        named = [(storable(attribute.name), attribute) for attribute in attributes]
        for name, attribute in sorted(named, key=itemgetter(0)):
            graphs = subgraphs(attribute)
            for number, graph in enumerate(graphs):
                label = name if len(graphs) == 1 else f"{name}{number}"
                inner = values.new_child()
                self._add_body(graph, f"{node.scope}/{label}".lstrip("/"), inner)
                for position, value in enumerate(graph.output):
                    self._connect(node, f"{label}[{position}]", value.name, inner)
            if graphs:
                continue
            if node.op not in WEIGHTS or attribute.ref_attr_name:
                node.add_attribute(name, self._comparable_value(attribute))
            elif (tensors := self.tensors_of(attribute)) and tensors[0].kind == "constant":
                node.add_constant(plain_name(name), tensors[0])
            elif plain_name(name) in STRUCTURE.get(node.op, ()):
                node.structure = _with_entry(node.structure, name, self._comparable_value(attribute))
            else:
                node.add_attribute(name, self._comparable_value(attribute))

    def _comparable_value(self, attribute: AttributeProto) -> object:
        if attribute.ref_attr_name:
            return "@", attribute.ref_attr_name
        if read_scalar := _SCALAR_READERS.get(attribute.type):
            return read_scalar(attribute)
        if tensors := self.tensors_of(attribute):
            return tuple(map(self.identity, tensors))
        if ignored := [field.name for field, _ in attribute.ListFields() if field.name in _IGNORED_FIELDS]:
            attribute = AttributeProto.FromString(attribute.SerializeToString())
            for name in ignored:
                attribute.ClearField(name)
        return sha256(attribute.SerializeToString()).digest()  # a list may have millions of entries

    def _connect(self, node: Node, slot: Slot, name: str, values: _Values) -> None:
        if not name:
            return
        source = values.maps[0].get(name) or values.get(name)
        if source is None:
            source = values.maps[-1][name] = Link(self._add(Node(UNDEFINED, storable(name), "")), 0)
        if isinstance(source, Link):
            node.links[slot] = source
            source.node.users.append(Use(node, slot, source.output))
        else:
            node.add_constant(slot, source)


def _op_name(domain: str, op_type: str, overload: str) -> str:
    return op_label(domain_name(domain), storable(op_type, 200)) + (f":{storable(overload)}" if overload else "")


def _topological_order(nodes: list[Node]) -> list[Node]:
    for node in nodes:  # until the order is known, `index` counts the inputs that a node waits for
        node.index = len(node.links)
    ordered = [node for node in nodes if not node.links]
    for node in ordered:  # grows as nodes become ready
        for use in node.users:
            use.node.index -= 1
            if not use.node.index:
                ordered.append(use.node)
    if len(ordered) < len(nodes):  # some nodes are on or after a cycle, which no valid model has
        ordered += [node for node in nodes if node.index]
    for index, node in enumerate(ordered):
        node.index = index
    return ordered
