"""What a model needs of a runtime: each distinct operator, with the types that it runs on."""

import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from blake3 import blake3
from msgspec.structs import replace
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, defs

from registry.compat import type_inference
from registry.compat.functions import has_body, standard_body, with_arguments
from registry.compat.node_order import OF_SHAPE, Step, may_go, steps_of, used_values
from registry.compat.refused_attributes import settings_of
from registry.compat.targets.builtin import contrib_signatures
from registry.model.function_expansion import DEEPEST_CALL
from registry.model.operators import imported, newest_opsets, opsets, schema_of
from registry.model.traversal import domain_name, in_constant, is_constant, subgraphs
from registry.records.graph import REMOVABLE, UNKNOWN_TYPE, Requirement, RequirementUse, op_label
from registry.records.text import storable

_MOST_INLINED = 200_000  # nodes
_REMEMBERED = 5000  # kinds of node
_Types = ChainMap[str, str]
_Found = dict[Requirement, RequirementUse]
_Plain = dict[object, tuple[list[str], Requirement]]


class _Scope(NamedTuple):
    types: _Types
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto]
    """Those of the call, inside a function."""
    depth: int
    fixed: set[str]
    """The values that the optimiser may work out while loading, from constants and shapes."""


def requirements_of(model: ModelProto) -> list[RequirementUse]:
    found: _Found = {}
    for need in (
        Requirement("ir", version=model.ir_version),
        *(Requirement("opset", *entry) for entry in opsets(model).items()),
    ):
        _add(found, need, "")
    if not opsets(model):
        _add(found, Requirement("opset"), "")
    try:
        _Walk(model).graph(model.graph, (), _Scope(_Types(), opsets(model), {}, 0, set()), found)
    except RecursionError:  # subgraphs and functions can nest in each other without end
        _add(found, Requirement("depth"), "")
    return sorted(found.values(), key=lambda needed: (needed.need.kind, needed.need.name, repr(needed.need)))


def _add(found: _Found, need: Requirement, example: str | bytes, count: int = 1) -> None:
    if not (needed := found.get(need)):
        needed = found[need] = RequirementUse(need, 0, storable(example))
    needed.count += count


@lru_cache(8)
def _shared(*imports: tuple[str, int]) -> _Plain:
    """Among models of the same opsets, since working out what an op needs takes longer than all else of a small one."""
    return {}


class _Walk:
    def __init__(self, model: ModelProto) -> None:
        self.functions = {(domain_name(one.domain), one.name, one.overload): one for one in model.functions}
        self.known: dict[object, tuple[list[str], _Found]] = {}
        self.plain = {} if self.functions else _shared(*opsets(model).items())
        """The output types and the need of each kind of node whose surroundings do not matter."""
        if len(self.plain) > _REMEMBERED:
            self.plain.clear()
        self.inlined = 0

    def graph(self, graph: GraphProto, given: Sequence[str], outer: _Scope, found: _Found) -> list[str]:
        """Gives the types of its outputs. `given` stands in for those of inputs that declare none."""
        scope = outer._replace(types=outer.types.new_child())
        for index, value in enumerate(graph.input):
            declared = type_inference.written(value.type)
            scope.types[value.name] = given[index] if declared == UNKNOWN_TYPE and index < len(given) else declared
        for tensor in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)):
            scope.types[tensor.name] = type_inference.tensor_type(tensor.data_type)
            scope.fixed.add(tensor.name)
        declared_types = {value.name: value for value in (*graph.value_info, *graph.output)}
        self._nodes(graph.node, [value.name for value in graph.output], declared_types, scope, found)
        outputs = [scope.types.get(value.name, UNKNOWN_TYPE) for value in graph.output]
        for value, text in zip(
            (*graph.input, *graph.output), (*(scope.types[one.name] for one in graph.input), *outputs), strict=True
        ):
            for element in re.findall(r"tensor\((\w+)\)", text):
                _add(found, Requirement("type", element), value.name)
        return outputs

    def _nodes(
        self,
        nodes: Sequence[NodeProto],
        results: Sequence[str],
        declared: Mapping[str, ValueInfoProto],
        scope: _Scope,
        found: _Found,
    ) -> None:
        own, steps = scope.types.maps[0], steps_of(nodes)
        used = used_values(steps, results)
        # A node that leads from a graph's input straight to its output cannot be taken out.
        kept = set() if scope.depth else {*results}
        computed = {name for step in steps for name in step.outputs}
        for step in steps:
            step.node = with_arguments(step.node, scope.attributes) if scope.depth else step.node
            types = [(own.get(name) or scope.types.get(name, UNKNOWN_TYPE)) if name else "" for name in step.inputs]
            stays = not kept.isdisjoint(step.outputs) and computed.isdisjoint(step.inputs[:1])
            removable = used.isdisjoint(step.outputs) or may_go(step, stays, scope.fixed, scope.types)
            needs: _Found = {} if removable else found
            own.update(zip(step.outputs, self._node(step, tuple(types), declared, scope, needs), strict=False))
            for needed in needs.values() if removable else ():
                _add(found, _removable(needed.need), needed.example, needed.count)
            if step.op_type in OF_SHAPE or scope.fixed.issuperset(filter(None, step.reads)):
                scope.fixed.update(step.outputs)

    def _node(
        self, step: Step, inputs: tuple[str, ...], declared: Mapping[str, ValueInfoProto], scope: _Scope, found: _Found
    ) -> list[str]:
        node = step.node
        if is_constant(node):
            return [_constant_type(node)]
        domain, call = domain_name(node.domain), _call_key(step, inputs)
        opset, example = scope.opsets.get(domain), node.name or next(iter(step.outputs), "")
        if plain := self.plain.get((opset, call)):
            _add(found, plain[1], example)
            return plain[0]
        op_type = storable(step.op_type, 200)
        version = newest_opsets().get(domain) if opset is None else opset
        schema, op = schema_of(domain, op_type, version), op_label(domain, op_type)
        function = None if schema else self.functions.get((domain, node.op_type, node.overload))
        if function and op not in contrib_signatures():
            outputs, inner = self._call(function, step, inputs, scope)
            for needed in inner.values():
                _add(found, needed.need, example, needed.count)
            return outputs + [UNKNOWN_TYPE] * (len(node.output) - len(outputs))
        outputs = self._nested(node, inputs, scope, found) or type_inference.by_constraints(
            schema, op, inputs, len(node.output)
        )
        outputs = outputs[: len(node.output)] + [UNKNOWN_TYPE] * (len(node.output) - len(outputs))
        if schema and UNKNOWN_TYPE in outputs:
            outputs = _filled(outputs, type_inference.by_inference(schema, node, inputs))
        if by_name := UNKNOWN_TYPE in outputs:
            told = [
                type_inference.written(declared[name].type) if name in declared else UNKNOWN_TYPE
                for name in node.output
            ]
            outputs = _filled(outputs, told)
        body = self._expansion(schema, step, inputs, scope) if schema and has_body(schema) else None
        if function:  # named as an op of onnxruntime's, which prefers its own kernel
            body = tuple(sorted(self._call(function, step, inputs, scope)[1], key=repr))
        made = tuple(one if name else "" for name, one in zip(node.output, outputs, strict=True))
        need = Requirement("op", op, opset, _short(inputs), _short(made), settings_of(op, node), body)
        _add(found, need, example)
        if not (by_name or any(map(subgraphs, node.attribute)) or self.inlined > _MOST_INLINED):
            self.plain[opset, call] = outputs, need
        return outputs

    def _nested(self, node: NodeProto, inputs: Sequence[str], scope: _Scope, found: _Found) -> list[str] | None:
        outputs = None
        for graph in (graph for attribute in node.attribute for graph in subgraphs(attribute)):
            given = [one.removeprefix("seq(").removesuffix(")") if one.startswith("seq(") else one for one in inputs]
            given = ["tensor(int64)", "tensor(bool)", *inputs[2:]] if node.op_type == "Loop" else given
            outputs = self.graph(graph, given, scope, found)
        if outputs is None or node.op_type not in ("If", "Loop", "Scan", "SequenceMap"):
            return None
        if node.op_type == "SequenceMap":
            return [f"seq({one})" if one.startswith("tensor(") else UNKNOWN_TYPE for one in outputs]
        return outputs[node.op_type == "Loop" :]

    def _call(
        self, function: FunctionProto, step: Step, inputs: Sequence[str], outer: _Scope
    ) -> tuple[list[str], _Found]:
        """Runtimes inline a function, so what it needs is what its body needs with these types."""
        node, key = step.node, _call_key(step, inputs)
        if key not in self.known or any(map(subgraphs, node.attribute)):
            self.inlined += len(function.node)
            if outer.depth > DEEPEST_CALL or self.inlined > _MOST_INLINED:
                return [], {(need := Requirement("depth")): RequirementUse(need, 1, "")}
            attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *node.attribute)}
            types = outer.types.new_child(
                dict.fromkeys(function.input, "") | dict(zip(function.input, inputs, strict=False))
            )
            versions = {**imported(function.opset_import), **outer.opsets}
            scope = _Scope(types, versions, attributes, outer.depth + 1, {*function.input})
            found: _Found = {}
            self._nodes(
                function.node, function.output, {value.name: value for value in function.value_info}, scope, found
            )
            self.known[key] = [types.get(name, UNKNOWN_TYPE) for name in function.output], found
        return self.known[key]

    def _expansion(
        self, schema: defs.OpSchema, step: Step, inputs: Sequence[str], scope: _Scope
    ) -> tuple[Requirement, ...] | None:
        """A standard op may be defined by a function, on which a runtime with no kernel for it falls back."""
        key = "standard", _call_key(step, inputs)
        if key not in self.known:
            opset = scope.opsets.get(domain_name(step.node.domain), schema.since_version)
            function = standard_body(schema, step.node, inputs, opset)
            self.known[key] = self._call(function, step, inputs, scope) if function else ([], {})
        return tuple(sorted(self.known[key][1], key=repr)) or None


def _filled(types: Sequence[str], others: Sequence[str]) -> list[str]:
    return [other if one == UNKNOWN_TYPE else one for one, other in zip(types, others, strict=True)]


def _removable(need: Requirement) -> Requirement:
    return (
        replace(need, settings=(*need.settings, REMOVABLE))
        if need.kind == "op" and REMOVABLE not in need.settings
        else need
    )


def _constant_type(node: NodeProto) -> str:
    for held in (held for attribute in node.attribute for held in in_constant(attribute, "")):
        tensor = held.proto if isinstance(held.proto, TensorProto) else held.proto.values
        return type_inference.tensor_type(tensor.data_type)
    return UNKNOWN_TYPE


def _call_key(step: Step, inputs: Sequence[str]) -> object:
    node = step.node
    attributes = [blake3(attribute.SerializeToString()).digest() for attribute in node.attribute[:]]
    return node.domain, step.op_type, node.overload, tuple(inputs), tuple(map(bool, step.outputs)), *attributes


def _short(types: tuple[str, ...]) -> tuple[str, ...]:
    """A Concat of a thousand inputs needs what one of a few does."""
    return types if len(types) <= 32 else (*types[:32], *sorted({*types[32:]} - {types[31]}))
