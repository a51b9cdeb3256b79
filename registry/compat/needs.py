"""What a model needs of a runtime: each distinct operator, with the types that it runs on."""

import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from msgspec.structs import replace
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, defs

from registry.compat import inference
from registry.compat.settings import settings_of
from registry.compat.shipped import contrib_signatures
from registry.model.operators import imported, newest_opsets, opsets, schema_of, since_version
from registry.model.traversal import domain_name, in_constant, is_constant, subgraphs
from registry.records.facts import REMOVABLE, UNKNOWN_TYPE, Need, Needed, op_label
from registry.records.text import storable

_DEEPEST = 40  # functions within functions; a cycle among them would never end
_SHAPES = (None, (2, 2, 2), (2, 2, 2, 2), (2, 2))
_MOST_INLINED = 200_000  # nodes
_OF_SHAPE = ("Shape", "Size")
_Types = ChainMap[str, str]
_Found = dict[Need, Needed]


class _Scope(NamedTuple):
    types: _Types
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto]
    """Those of the call, inside a function."""
    depth: int
    fixed: set[str]
    """The values that the optimiser may work out while loading, from constants and shapes."""


class _Step(NamedTuple):
    """A node with its names read once, since protobuf makes them anew at each access."""

    node: NodeProto
    inputs: list[str]
    outputs: list[str]
    reads: list[str]
    """With what its subgraphs read."""


def needs_of(model: ModelProto) -> list[Needed]:
    found: _Found = {}
    for need in (Need("ir", version=model.ir_version), *(Need("opset", *entry) for entry in opsets(model).items())):
        _add(found, need, "")
    if not opsets(model):
        _add(found, Need("opset"), "")
    try:
        _Walk(model).graph(model.graph, (), _Scope(_Types(), opsets(model), {}, 0, set()), found)
    except RecursionError:  # subgraphs and functions can nest in each other without end
        _add(found, Need("depth"), "")
    return sorted(found.values(), key=lambda needed: (needed.need.kind, needed.need.name, repr(needed.need)))


def _add(found: _Found, need: Need, example: str | bytes, count: int = 1) -> None:
    if not (needed := found.get(need)):
        needed = found[need] = Needed(need, 0, storable(example))
    needed.count += count


class _Walk:
    def __init__(self, model: ModelProto) -> None:
        self.functions = {(domain_name(one.domain), one.name, one.overload): one for one in model.functions}
        self.known: dict[object, tuple[list[str], _Found]] = {}
        self.plain: dict[object, tuple[list[str], Need]] = {}
        self.inlined = 0

    def graph(self, graph: GraphProto, given: Sequence[str], outer: _Scope, found: _Found) -> list[str]:
        """Gives the types of its outputs. `given` stands in for those of inputs that declare none."""
        scope = outer._replace(types=outer.types.new_child())
        for index, value in enumerate(graph.input):
            declared = inference.written(value.type)
            scope.types[value.name] = given[index] if declared == UNKNOWN_TYPE and index < len(given) else declared
        for tensor in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)):
            scope.types[tensor.name] = inference.tensor_type(tensor.data_type)
            scope.fixed.add(tensor.name)
        declared_types = {value.name: value for value in (*graph.value_info, *graph.output)}
        self._nodes(graph.node, [value.name for value in graph.output], declared_types, scope, found)
        outputs = [scope.types.get(value.name, UNKNOWN_TYPE) for value in graph.output]
        for value, text in zip(
            (*graph.input, *graph.output), (*(scope.types[one.name] for one in graph.input), *outputs), strict=True
        ):
            for element in re.findall(r"tensor\((\w+)\)", text):
                _add(found, Need("type", element), value.name)
        return outputs

    def _nodes(
        self,
        nodes: Sequence[NodeProto],
        results: Sequence[str],
        declared: Mapping[str, ValueInfoProto],
        scope: _Scope,
        found: _Found,
    ) -> None:
        own, steps = scope.types.maps[0], _sorted(nodes)
        used = _used(steps, results)
        # A node that leads from a graph's input straight to its output cannot be taken out.
        kept = set() if scope.depth else {*results}
        computed = {name for step in steps for name in step.outputs}
        for node, inputs, outputs, reads in steps:
            node = _bound(node, scope.attributes) if scope.depth else node
            types = tuple((own.get(name) or scope.types.get(name, UNKNOWN_TYPE)) if name else "" for name in inputs)
            stays = not kept.isdisjoint(outputs) and computed.isdisjoint(inputs[:1])
            removable = used.isdisjoint(outputs) or _may_go(node, inputs, stays, scope)
            needs: _Found = {} if removable else found
            own.update(zip(outputs, self._node(node, types, declared, scope, needs), strict=False))
            for needed in needs.values() if removable else ():
                _add(found, _removable(needed.need), needed.example, needed.count)
            if node.op_type in _OF_SHAPE or scope.fixed.issuperset(filter(None, reads)):
                scope.fixed.update(outputs)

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
        if (key := (opset, _call_key(node, inputs))) in self.plain:
            outputs, need = self.plain[key]
            _add(found, need, example)
            return outputs
        version = newest_opsets().get(domain) if opset is None else opset
        schema, op = schema_of(domain, op_type, version), op_label(domain, op_type)
        function = None if schema else self.functions.get((domain, node.op_type, node.overload))
        if function and op not in contrib_signatures():
            outputs, inner = self._call(function, node, inputs, scope)
            for needed in inner.values():
                _add(found, needed.need, example, needed.count)
            return outputs + [UNKNOWN_TYPE] * (len(node.output) - len(outputs))
        outputs = self._nested(node, inputs, scope, found) or inference.by_constraints(
            schema, op, inputs, len(node.output)
        )
        outputs = outputs[: len(node.output)] + [UNKNOWN_TYPE] * (len(node.output) - len(outputs))
        if schema and UNKNOWN_TYPE in outputs:
            outputs = _filled(outputs, inference.by_inference(schema, node, inputs))
        if by_name := UNKNOWN_TYPE in outputs:
            told = [
                inference.written(declared[name].type) if name in declared else UNKNOWN_TYPE for name in node.output
            ]
            outputs = _filled(outputs, told)
        body = self._expansion(schema, node, inputs, scope) if schema and _has_body(schema) else None
        if function:  # named as an op of onnxruntime's, which prefers its own kernel
            body = tuple(sorted(self._call(function, node, inputs, scope)[1], key=repr))
        made = tuple(one if name else "" for name, one in zip(node.output, outputs, strict=True))
        need = Need("op", op, opset, _short(inputs), _short(made), settings_of(op, node), body)
        _add(found, need, example)
        if not by_name and not any(map(subgraphs, node.attribute)):
            self.plain[key] = outputs, need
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
        self, function: FunctionProto, node: NodeProto, inputs: Sequence[str], outer: _Scope
    ) -> tuple[list[str], _Found]:
        """Runtimes inline a function, so what it needs is what its body needs with these types."""
        key = _call_key(node, inputs)
        if key not in self.known or any(map(subgraphs, node.attribute)):
            self.inlined += len(function.node)
            if outer.depth > _DEEPEST or self.inlined > _MOST_INLINED:
                return [], {(need := Need("depth")): Needed(need, 1, "")}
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
        self, schema: defs.OpSchema, node: NodeProto, inputs: Sequence[str], scope: _Scope
    ) -> tuple[Need, ...] | None:
        """A standard op may be defined by a function, on which a runtime with no kernel for it falls back."""
        key = "standard", _call_key(node, inputs)
        if key not in self.known:
            opset = scope.opsets.get(domain_name(node.domain), schema.since_version)
            function = _standard_body(schema, node, inputs, opset)
            self.known[key] = self._call(function, node, inputs, scope) if function else ([], {})
        return tuple(sorted(self.known[key][1], key=repr)) or None


def _filled(types: Sequence[str], others: Sequence[str]) -> list[str]:
    return [other if one == UNKNOWN_TYPE else one for one, other in zip(types, others, strict=True)]


def _may_go(node: NodeProto, inputs: Sequence[str], stays: bool, scope: _Scope) -> bool:
    """Whether it may do nothing, or is an If that may give way to one of its branches."""
    match node.op_type:
        case "If":
            return scope.fixed.issuperset(inputs)
        case "Identity" | "Dropout" | "Expand" | "Slice":
            return not stays and scope.fixed.issuperset(filter(None, inputs[1:]))
        case "Cast" if inputs and not stays:
            return any(inference.tensor_type(one.i) == scope.types.get(inputs[0]) for one in node.attribute)
    return False


def _removable(need: Need) -> Need:
    return (
        replace(need, settings=(*need.settings, REMOVABLE))
        if need.kind == "op" and REMOVABLE not in need.settings
        else need
    )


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
    bound = NodeProto()
    bound.CopyFrom(node)  # a name that is not UTF-8 can be copied, but not assigned
    del bound.attribute[:]
    for attribute in node.attribute:
        if source := given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
            bound.attribute.append(source)
            bound.attribute[-1].name = storable(attribute.name)
    return bound


def _short(types: tuple[str, ...]) -> tuple[str, ...]:
    """A Concat of a thousand inputs needs what one of a few does."""
    return types if len(types) <= 32 else (*types[:32], *sorted({*types[32:]} - {types[31]}))


def _read_within(node: NodeProto) -> Iterator[str]:
    for graph in (graph for attribute in node.attribute for graph in subgraphs(attribute)):
        yield from (value.name for value in graph.output)
        yield from (name for inner in graph.node for name in (*inner.input, *_read_within(inner)))


def _sorted(nodes: Sequence[NodeProto]) -> list[_Step]:
    steps = []
    for node in nodes:
        inputs = node.input[:]
        steps.append(_Step(node, inputs, node.output[:], [*inputs, *_read_within(node)] if node.attribute else inputs))
    maker = {name: index for index, step in enumerate(steps) for name in step.outputs if name}
    if any(maker.get(name, -1) >= index for index, step in enumerate(steps) for name in step.reads):
        feeding = {index: [maker[name] for name in step.reads if name in maker] for index, step in enumerate(steps)}
        with suppress(CycleError):
            return [steps[index] for index in TopologicalSorter(feeding).static_order()]
    return steps


def _used(steps: Sequence[_Step], results: Sequence[str]) -> set[str]:
    """The values on which the results depend for more than their shapes."""
    used = {*results}
    for step in reversed(steps):
        if not used.isdisjoint(step.outputs) and step.node.op_type not in _OF_SHAPE:
            used.update(filter(None, step.reads))
    return used
