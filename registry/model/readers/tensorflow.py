"""Reads a TensorFlow GraphDef, binary or text.

A Const becomes an initializer and a Placeholder an input. The Identity through which a frozen variable is read is
left out, so that the weight belongs to the node that uses it.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from onnx import AttributeProto, NodeProto, TensorProto, ValueInfoProto, helper

from registry.model.not_onnx import is_text
from registry.model.readers.description import Description
from registry.model.readers.names import UniqueNames, quoted
from registry.model.readers.protobuf_files import Parsed, read_binary
from registry.model.readers.tensorflow_messages import GraphDef, data_type
from registry.model.readers.tensorflow_tensors import PAYLOAD_FIELDS, Tensors
from registry.records.limits import CONNECTIONS
from registry.records.text import first_few, plural, storable

_DOMAIN = "tensorflow"
_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_DEAD_INPUT = "unused_control_flow_input"
_SERIAL = re.compile(r"_[0-9]++(?=_frozen|$)")
_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
_NOT_RESULTS = re.compile(r"NoOp|Const|Assert|Save.*|Assign.*|Initialize.*|LookupTableImport.*|Placeholder.*|Var.*")
# A GraphDef does not state the type of a result. These ops return their `T`, which others, such as Equal, do not.
_RETURNS_T = re.compile(
    r"Identity|(Log)?Softmax|Sigmoid|Tanh|Relu6?|Add(V2|N)?|BiasAdd|Sub|Mul|RealDiv|(Batch)?MatMul(V2)?|Conv[23]D|"
    r"Reshape|Squeeze|ExpandDims|Transpose|Concat(V2)?|Pack|(Strided)?Slice|Mean|Sum|Max|(Max|Avg)Pool|DepthToSpace"
)
_TYPE_ATTRIBUTES = {"Cast": "DstT", "ArgMax": "output_type", "ArgMin": "output_type"}
# A node, and which of its outputs: `1` in a graph, `values:0` in a function, or None for a control input.
_Reference = tuple[str, str | None]


def read(description: Description) -> None:
    def read_parsed(parsed: Parsed) -> None:
        _Reader(description, parsed).read()

    if is_text(description.source):
        read_parsed(_parse_text(description))
    else:
        read_binary(description, description.path, GraphDef, PAYLOAD_FIELDS, read_parsed)


def _parse_text(description: Description) -> Parsed:
    try:
        graph = text_format.Parse(description.text(), GraphDef(), allow_unknown_field=True)
        description.budget.count_fields(GraphDef.DESCRIPTOR, graph.SerializeToString())
    except (text_format.Error, ValueError, RecursionError, DecodeError) as error:
        cause = re.sub(r" : '.*': ", ": ", str(error), flags=re.DOTALL)  # it quotes the line, which may be a weight
        raise description.error(
            f"its text cannot be parsed, at {storable(cause, 200).rstrip('.')}", "bad-text"
        ) from None
    return Parsed(graph)


class _Reader:
    def __init__(self, description: Description, parsed: Parsed) -> None:
        self.description = description
        self.graph_def = parsed.message
        self.graph = description.proto.graph
        self.tensors = Tensors(description, parsed)
        self.unread: dict[str, list[str]] = defaultdict(list)
        self.variables: list[str] = []
        self.function_names = _stable_names([function.signature.name for function in self.graph_def.library.function])

    def read(self) -> None:
        description, graph_def = self.description, self.graph_def
        if not graph_def.node:
            raise description.error("it has no nodes", "no-graph")
        description.proto.opset_import.add(domain=_DOMAIN, version=graph_def.versions.producer or graph_def.version)
        try:
            self._add_body(graph_def.node, self.graph)
            for function in sorted(graph_def.library.function, key=lambda each: self._renamed(each.signature.name)):
                self._add_function(function)
        except DecodeError:
            raise description.error("a tensor's list of values is damaged", "bad-tensor") from None
        used = {_reference(name)[0] for node in graph_def.node for name in node.input}
        for node in graph_def.node:
            if _is_input(node):
                self.graph.input.append(self._input(node))
            elif node.name not in used and not _NOT_RESULTS.fullmatch(node.op):
                self.graph.output.append(_output(node))
        for reason, names in self.unread.items():
            description.not_indexed(f"No figure covers {plural(len(names), 'tensor')} {reason}: {first_few(names)}.")
        if self.variables:
            description.not_indexed(
                f"It is not frozen: the values of {plural(len(self.variables), 'variable')} are not in this file "
                f"({first_few(self.variables)})."
            )

    def _renamed(self, name: str) -> str:
        return self.function_names.get(name, name)

    def _add_function(self, function: Any) -> None:
        signature, returned = function.signature, {entry.key: entry.value for entry in function.ret}
        if missing := [argument.name for argument in signature.output_arg if argument.name not in returned]:
            raise self.description.error(f"the function {quoted(signature.name)} lacks its result {quoted(missing[0])}")
        proto = self.description.proto.functions.add(domain=_DOMAIN, name=self._renamed(signature.name))
        proto.input.extend(argument.name for argument in signature.input_arg)
        results = [returned[argument.name] for argument in signature.output_arg]
        proto.output.extend(self._add_body(function.node_def, proto, f"{proto.name}/", proto.input, results))

    def _add_body(
        self, nodes: Any, body: Any, scope: str = "", arguments: Sequence[str] = (), results: Sequence[str] = ()
    ) -> list[str]:
        """Adds the nodes of the graph, or of the function that `scope` names. Returns the values of `results`."""
        inputs = self._inputs(nodes, arguments, results)
        outputs: dict[str, set[str]] = defaultdict(set)
        for source, output in (*(entry for entries in inputs.values() for entry in entries), *map(_reference, results)):
            if output is not None:
                outputs[source].add(output)
        # The nodes that are only a value, and that value's name. A function's constants are the graph's initializers.
        values = {name: name for name in arguments}
        for node in nodes:
            if node.op == "Const" and (tensor := self._constant(node, scope)) is not None:
                self.graph.initializer.append(tensor)
                values[node.name] = tensor.name
        constants = values.keys() - set(arguments)
        for node in nodes:
            sources = inputs[node.name]
            if not scope and _is_input(node):
                values[node.name] = node.name
            elif node.op == "Identity" and node.name in outputs and len(sources) == 1 and sources[0][0] in constants:
                values[node.name] = values[sources[0][0]]

        def value_of(source: str, output: str | None) -> str:
            if output is None and scope:
                output = min(outputs.get(source, ()), default=None)
            return values.get(source) or (source if output in (None, "0") else f"{source}:{output}")

        for node in nodes:
            if node.name in values:
                if not scope and (wrong := outputs.get(node.name, set()) - {"0"}):
                    raise self.description.error(f"{quoted(node.name)} has no output {quoted(min(wrong))}")
                continue
            proto = body.node.add(name=node.name, op_type=self._renamed(node.op), domain=_DOMAIN)
            proto.input.extend(value_of(*source) for source in inputs[node.name])
            used_outputs = sorted(outputs.get(node.name, ()))
            if scope and used_outputs:  # a function names outputs, and only the op's definition has their positions
                proto.attribute.append(helper.make_attribute("(outputs used)", used_outputs))
            else:
                used_outputs = self._positions(node, used_outputs)
            proto.output.extend(value_of(node.name, output) for output in used_outputs)
            if controls := sum(output is None for _, output in inputs[node.name]):
                proto.attribute.append(helper.make_attribute("(control inputs)", controls))
            self._add_attributes(proto, node, scope)
        return [value_of(*_reference(result)) for result in results]

    def _inputs(self, nodes: Any, arguments: Sequence[str], results: Sequence[str]) -> dict[str, list[_Reference]]:
        """Returns the inputs of each node, the control inputs last, and checks that they exist."""
        inputs: dict[str, list[_Reference]] = {name: [] for name in arguments}
        for node in nodes:
            if not node.name or not node.op:
                raise self.description.error("a node has no name or no op")
            if node.name in inputs:
                raise self.description.error(f"two nodes are named {quoted(node.name)}")
            inputs[node.name] = [_reference(name) for name in node.input]
        for name, sources in (*inputs.items(), ("a function's result", map(_reference, results))):
            if missing := [source for source, _ in sources if source not in inputs]:
                raise self.description.error(f"{quoted(name)} reads {quoted(missing[0])}, and there is no such node")
        return inputs

    def _positions(self, node: Any, used: list[str]) -> list[str]:
        if wrong := [output for output in used if not re.fullmatch(r"0|[1-9][0-9]{0,8}", output)]:
            raise self.description.error(f"{quoted(node.name)} has no output {quoted(wrong[0])}")
        count = max(map(int, used), default=0) + 1
        self.description.budget.spend(CONNECTIONS, count)
        return [str(position) for position in range(count)]

    def _constant(self, node: Any, scope: str) -> TensorProto | None:
        value = _attributes(node).get("value")
        if value is None or not value.HasField("tensor"):
            if scope and value is not None and value.placeholder:
                return None
            raise self.description.error(f"the constant {quoted(node.name)} has no value")
        tensor = self.tensors.convert(scope + node.name, value.tensor)
        return None if isinstance(tensor, str) else tensor

    def _input(self, node: Any) -> ValueInfoProto:
        attributes = _attributes(node)
        shape = attributes["shape"].shape if "shape" in attributes else None
        # Before version 22, the shape of a scalar also stood for an unknown one.
        if shape is None or shape.unknown_rank or (not shape.dim and self.graph_def.versions.producer < 22):
            shape = _recorded_shape(node)
        if shape is None or shape.unknown_rank:
            self.description.traits.add("dynamic-shapes")
        return _value_info(node.name, attributes.get("dtype"), shape)

    def _add_attributes(self, proto: NodeProto, node: Any, scope: str) -> None:
        if node.op in _VARIABLES or _is_captured_variable(node):
            self.variables.append(storable(node.name))
        if "Quant" in node.op or "Dequant" in node.op:
            self.description.traits.add("quantization")
        for key, value in sorted(_attributes(node).items()):
            if key.startswith("_") or not (kind := value.WhichOneof("value")):  # `_class` and such are annotations
                continue
            name = f"{scope}{node.name}.{key}"
            if kind != "list":
                proto.attribute.append(helper.make_attribute(key, self._plain(name, kind, getattr(value, kind))))
            elif fields := value.list.ListFields():
                items = [self._plain(name, fields[0][0].name, item) for item in fields[0][1]]
                if len(set(map(type, items))) > 1:
                    raise self.description.error(f"the tensors of {quoted(name)} cannot all be read", "bad-tensor")
                proto.attribute.append(helper.make_attribute(key, items))
            else:
                proto.attribute.add(name=key, type=AttributeProto.INTS)

    def _plain(self, name: str, kind: str, value: Any) -> Any:
        """Returns one value of an attribute in a form that ONNX has."""
        match kind:
            case "type":
                return f"DT_{data_type(value).name}"
            case "shape":
                return "[...]" if value.unknown_rank else f"[{','.join(str(dim.size) for dim in value.dim)}]"
            case "placeholder":
                return f"${value}"
            case "func":
                bound = text_format.MessageToString(type(value)(attr=sorted(value.attr, key=str)), as_one_line=True)
                return f"{self._renamed(value.name)} {bound}".rstrip()
            case "tensor":
                tensor = self.tensors.convert(name, value)
                if not isinstance(tensor, str):
                    return tensor
                self.unread[tensor].append(storable(name))
                return f"not indexed, {self.tensors.digest(value)}"
        return value


def _stable_names(functions: list[str]) -> dict[str, str]:
    """Drops the serial number from each function's name, since it differs in every export of the same model."""
    names = UniqueNames()
    return {
        name: names.unique(name if name[:1].isupper() else _SERIAL.sub("", name))
        for name in sorted(functions, key=lambda name: (len(name), name))  # namesakes in the order of their numbers
    }


def _reference(name: str) -> _Reference:
    if name.startswith("^"):
        return name[1:], None
    source, _, output = name.partition(":")
    return source, output or "0"


def _attributes(node: Any) -> dict[str, Any]:
    return {entry.key: entry.value for entry in node.attr}


def _is_input(node: Any) -> bool:
    """Nobody feeds the placeholders that freezing leaves in dead branches, or those that stand for variables."""
    return node.op in _PLACEHOLDERS and not node.name.startswith(_DEAD_INPUT) and not _is_captured_variable(node)


def _is_captured_variable(node: Any) -> bool:
    if node.op not in _PLACEHOLDERS or node.name.startswith(_DEAD_INPUT):
        return False
    return any(entry.key == "dtype" and data_type(entry.value.type).name == "RESOURCE" for entry in node.attr)


def _recorded_shape(node: Any) -> Any:
    """Returns the shape of a node's first output, which a graph that was saved with `add_shapes` has."""
    recorded = _attributes(node).get("_output_shapes")
    return recorded.list.shape[0] if recorded is not None and recorded.list.shape else None


def _output(node: Any) -> ValueInfoProto:
    key = "T" if _RETURNS_T.fullmatch(node.op) else _TYPE_ATTRIBUTES.get(node.op, "")
    return _value_info(node.name, _attributes(node).get(key), _recorded_shape(node))


def _value_info(name: str, dtype: Any, shape: Any) -> ValueInfoProto:
    code = TensorProto.UNDEFINED if dtype is None else data_type(dtype.type).onnx
    dims = None if shape is None or shape.unknown_rank else [dim.size if dim.size >= 0 else None for dim in shape.dim]
    return helper.make_tensor_value_info(name, code, dims) if code or dims is not None else ValueInfoProto(name=name)
