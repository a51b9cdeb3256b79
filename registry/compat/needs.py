"""What a model needs of a runtime: each distinct operator, with the types that it runs on."""

import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, defs

from registry.compat import inference
from registry.compat.settings import settings_of
from registry.model.operators import imported, opsets, schema_of, since_version
from registry.model.traversal import domain_name, in_constant, is_constant, subgraphs
from registry.records.facts import UNKNOWN_TYPE, Need, Needed, op_label
from registry.records.text import storable

_DEEPEST = 40  # functions within functions; a cycle among them would never end
_SHAPES = (None, (2, 2, 2), (2, 2, 2, 2), (2, 2))
_MOST_CALLS = 20_000
_Types = ChainMap[str, str]
_Found = dict[Need, Needed]


class _Scope(NamedTuple):
    types: _Types
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto]
    """Those of the call, inside a function."""
    depth: int


def needs_of(model: ModelProto) -> list[Needed]:
    found: _Found = {}
    for need in (Need("ir", version=model.ir_version), *(Need("opset", *entry) for entry in opsets(model).items())):
        _add(found, need, "")
    _Walk(model).graph(model.graph, (), _Scope(_Types(), opsets(model), {}, 0), found)
    return sorted(found.values(), key=lambda needed: (needed.need.kind, needed.need.name, repr(needed.need)))


def _add(found: _Found, need: Need, example: str | bytes, count: int = 1) -> None:
    if need not in found:
        found[need] = Needed(need, 0, storable(example))
    found[need].count += count


class _Walk:
    def __init__(self, model: ModelProto) -> None:
        self.functions = {(domain_name(one.domain), one.name, one.overload): one for one in model.functions}
        self.known: dict[object, tuple[list[str], _Found]] = {}
        self.calls = 0

    def graph(self, graph: GraphProto, given: Sequence[str], outer: _Scope, found: _Found) -> list[str]:
        """Gives the types of its outputs. `given` stands in for those of inputs that declare none."""
        scope = outer._replace(types=outer.types.new_child())
        for index, value in enumerate(graph.input):
            declared = inference.written(value.type)
            scope.types[value.name] = given[index] if declared == UNKNOWN_TYPE and index < len(given) else declared
        for tensor in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)):
            scope.types[tensor.name] = inference.tensor_type(tensor.data_type)
        declared_types = {value.name: value for value in (*graph.value_info, *graph.output)}
        self._nodes(graph.node, declared_types, scope, found)
        outputs = [scope.types.get(value.name, UNKNOWN_TYPE) for value in graph.output]
        for value, text in zip(
            (*graph.input, *graph.output), (*(scope.types[one.name] for one in graph.input), *outputs), strict=True
        ):
            for element in re.findall(r"tensor\((\w+)\)", text):
                _add(found, Need("type", element), value.name)
        return outputs

    def _nodes(
        self, nodes: Sequence[NodeProto], declared: Mapping[str, ValueInfoProto], scope: _Scope, found: _Found
    ) -> None:
        own = scope.types.maps[0]
        for node in _sorted(nodes):
            node = _bound(node, scope.attributes) if scope.depth else node
            inputs, outputs = node.input[:], node.output[:]
            types = tuple((own.get(name) or scope.types.get(name, UNKNOWN_TYPE)) if name else "" for name in inputs)
            for name, made in zip(outputs, self._node(node, types, declared, scope, found), strict=False):
                own[name] = made

    def _node(
        self,
        node: NodeProto,
        inputs: tuple[str, ...],
        declared: Mapping[str, ValueInfoProto],
        scope: _Scope,
        found: _Found,
    ) -> list[str]:
        if is_constant(node):
            return [_constant_type(node)]
        domain, op_type = domain_name(node.domain), storable(node.op_type, 200)
        opset, example = scope.opsets.get(domain), node.name or next(iter(node.output), "")
        schema, op = schema_of(domain, op_type, opset), op_label(domain, op_type)
        function = None if schema else self.functions.get((domain, node.op_type, node.overload))
        if function:
            outputs, inner = self._call(function, node, inputs, scope)
            for needed in inner.values():
                _add(found, needed.need, example, needed.count)
            return outputs + [UNKNOWN_TYPE] * (len(node.output) - len(outputs))
        outputs = self._nested(node, inputs, scope, found) or inference.by_constraints(
            schema, op, inputs, len(node.output)
        )
        outputs = outputs[: len(node.output)] + [UNKNOWN_TYPE] * (len(node.output) - len(outputs))
        if UNKNOWN_TYPE in outputs:
            inferred = inference.by_inference(schema, node, inputs) if schema else outputs
            told = (
                inference.written(declared[name].type) if name in declared else UNKNOWN_TYPE for name in node.output
            )
            outputs = [
                next((one for one in known if one != UNKNOWN_TYPE), UNKNOWN_TYPE)
                for known in zip(outputs, inferred, told, strict=True)
            ]
        body = self._expansion(schema, node, inputs, scope) if schema and _has_body(schema) else None
        made = tuple(one if name else "" for name, one in zip(node.output, outputs, strict=True))
        _add(found, Need("op", op, opset, _short(inputs), _short(made), settings_of(op, node), body), example)
        return outputs

    def _nested(self, node: NodeProto, inputs: Sequence[str], scope: _Scope, found: _Found) -> list[str] | None:
        outputs = None
        for graph in (graph for attribute in node.attribute for graph in subgraphs(attribute)):
            given = [one.removeprefix("seq(").removesuffix(")") if one.startswith("seq(") else one for one in inputs]
            given = ["tensor(int64)", "tensor(bool)", *inputs[2:]] if node.op_type == "Loop" else given
            outputs = self.graph(graph, given, scope, found)
        if outputs is None or node.op_type not in ("If", "Loop", "Scan", "SequenceMap"):
            return None
        return (
            [f"seq({one})" for one in outputs] if node.op_type == "SequenceMap" else outputs[node.op_type == "Loop" :]
        )

    def _call(
        self, function: FunctionProto, node: NodeProto, inputs: Sequence[str], outer: _Scope
    ) -> tuple[list[str], _Found]:
        """Runtimes inline a function, so what it needs is what its body needs with these types."""
        key = _call_key(node, inputs)
        if key not in self.known or any(map(subgraphs, node.attribute)):
            self.calls += 1
            if outer.depth > _DEEPEST or self.calls > _MOST_CALLS:
                return [], {(need := Need("depth")): Needed(need, 1, "")}
            attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *node.attribute)}
            types = outer.types.new_child(
                dict.fromkeys(function.input, "") | dict(zip(function.input, inputs, strict=False))
            )
            scope = _Scope(types, {**imported(function.opset_import), **outer.opsets}, attributes, outer.depth + 1)
            found: _Found = {}
            self._nodes(function.node, {value.name: value for value in function.value_info}, scope, found)
            self.known[key] = [types.get(name, UNKNOWN_TYPE) for name in function.output], found
        return self.known[key]

    def _expansion(
        self, schema: defs.OpSchema, node: NodeProto, inputs: Sequence[str], scope: _Scope
    ) -> tuple[Need, ...] | None:
        """A standard op may be defined by a function, on which a runtime with no kernel for it falls back."""
        key = "standard", _call_key(node, inputs)
        if key not in self.known:
            function = _standard_body(schema, node, inputs, scope.opsets[domain_name(node.domain)])
            self.known[key] = self._call(function, node, inputs, scope) if function else ([], {})
        return tuple(sorted(self.known[key][1], key=repr)) or None


def _constant_type(node: NodeProto) -> str:
    for held in (held for attribute in node.attribute for held in in_constant(attribute, "")):
        tensor = held.proto if isinstance(held.proto, TensorProto) else held.proto.values
        return inference.tensor_type(tensor.data_type)
    return UNKNOWN_TYPE


def _call_key(node: NodeProto, inputs: Sequence[str]) -> object:
    attributes = b"".join(attribute.SerializeToString() for attribute in node.attribute)
    return node.domain, node.op_type, node.overload, tuple(inputs), tuple(map(bool, node.output)), attributes


@lru_cache(4096)
def _has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def _standard_body(schema: defs.OpSchema, node: NodeProto, inputs: Sequence[str], opset: int) -> FunctionProto | None:
    """The newest body that the opset allows."""
    native: Any = schema

    def chosen(versions: list[int]) -> int:
        return max((one for one in versions if one <= opset), default=min(versions))

    with suppress(Exception):  # as in `by_inference`
        if versions := native.context_dependent_function_opset_versions:
            build = partial(
                native.get_context_dependent_function_with_opset_version, chosen(versions), node.SerializeToString()
            )
            # Some bodies are built only for known shapes, though their ops are the same for all.
            trials = ([inference.as_proto(one, shape).SerializeToString() for one in inputs] for shape in _SHAPES)
            function = FunctionProto.FromString(next(filter(None, map(build, trials))))
        else:
            written_for = chosen(native.function_opset_versions)
            function = FunctionProto.FromString(native.get_function_with_opset_version(written_for))
            # A fixed body is not used once one of its ops has been redefined.
            used = {
                (domain_name(one.domain), one.op_type)
                for one in function.node
                if domain_name(one.domain) == domain_name(node.domain)
            }
            if any(since_version(*op, written_for) != since_version(*op, opset) for op in used):
                return None
        function.attribute_proto.extend(
            one.default_value for one in schema.attributes.values() if one.default_value.name
        )
        return function if function.node else None
    return None


def _bound(node: NodeProto, given: Mapping[str, AttributeProto]) -> NodeProto:
    """With the attributes that refer to those of its function's call filled in."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    bound = NodeProto(
        op_type=node.op_type, domain=node.domain, overload=node.overload, input=node.input, output=node.output
    )
    for attribute in node.attribute:
        if source := given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
            bound.attribute.append(source)
            bound.attribute[-1].name = attribute.name
    return bound


def _short(types: tuple[str, ...]) -> tuple[str, ...]:
    """A Concat of a thousand inputs needs what one of a few does."""
    return types if len(types) <= 32 else (*types[:32], *sorted({*types[32:]} - {types[31]}))


def _read_by(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in (graph for attribute in node.attribute for graph in subgraphs(attribute)):
        yield from (value.name for value in graph.output)
        yield from (name for inner in graph.node for name in _read_by(inner))


def _sorted(nodes: Sequence[NodeProto]) -> Iterable[NodeProto]:
    nodes = list(nodes)
    maker = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    feeding = {index: [maker[name] for name in _read_by(node) if name in maker] for index, node in enumerate(nodes)}
    if any(earlier >= index for index, sources in feeding.items() for earlier in sources):
        with suppress(CycleError):
            return [nodes[index] for index in TopologicalSorter(feeding).static_order()]
    return nodes
