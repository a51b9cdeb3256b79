"""Finds what a model requires of a runtime: its IR version, opsets, and each distinct op with its types."""

import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, defs

from registry.compat import type_inference
from registry.compat.file_faults import file_faults
from registry.compat.findings import Finding, Findings
from registry.compat.functions import has_body, standard_body
from registry.compat.native import Native
from registry.compat.node_order import REMOVED_OPS, SHAPE_OPS, Step, Steps, may_be_removed
from registry.compat.refused_attributes import settings_of
from registry.compat.rules import INNER
from registry.compat.targets.builtin import contrib_signatures
from registry.compat.validate import validate
from registry.model.collector import collector_paused
from registry.model.function_expansion import DEEPEST_CALL
from registry.model.node_table import ABSENT, NodeTables, domain_name, initializers, subgraphs
from registry.model.open_model import OpenModel
from registry.model.operators import imported, newest_opsets, opsets, schema_of
from registry.model.traversal import in_constant
from registry.records.graph import ONNX, REMOVABLE, UNKNOWN_TYPE, VALIDATED, Requirement, RequirementUse, op_label
from registry.records.text import storable

_MAX_INLINED = 200_000  # nodes
_MAX_CACHED = 5000  # kinds of node
_Types = ChainMap[int, str]
Uses = dict[Requirement, RequirementUse]
Declared = Mapping[str, ValueInfoProto]
_NodeCache = dict[object, tuple[list[str], Requirement]]


class Scope(NamedTuple):
    types: _Types
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto]
    """Inside a function, the attributes of the call."""
    depth: int
    foldable: set[int]
    """The values that the optimiser may compute while loading, from constants and shapes."""


def requirements_of_file(model: OpenModel) -> list[RequirementUse]:
    if model.format != ONNX:
        return []
    findings = Findings()
    for finding, tensor in file_faults(model):
        findings.add(finding, tensor)
    return requirements_of(model.proto, findings, model.tables)


@collector_paused()
def requirements_of(
    model: ModelProto, findings: Findings | None = None, tables: NodeTables | None = None
) -> list[RequirementUse]:
    """Returns the model's requirements, followed by what validating its graph adds to `findings`."""
    uses: Uses = {}
    findings, native, steps = findings or Findings(), Native(), Steps(tables or NodeTables())
    for requirement in (
        Requirement("ir", VALIDATED, model.ir_version),
        *(Requirement("opset", *entry) for entry in opsets(model).items()),
    ):
        add_use(uses, requirement, "")
    if not opsets(model):
        add_use(uses, Requirement("opset"), "")
    try:
        Walk(model, native, steps).visit_model(model, uses)
    except RecursionError:  # subgraphs and functions can nest in each other without end
        add_use(uses, Requirement("depth"), "")
    if Requirement("depth") not in uses:
        findings = validate(model, native, steps, findings)
    if native.gave_up:
        findings.add(Finding("not-validated", f"the graph was not fully validated: {native.gave_up}", "doubtful"))
    return sorted(uses.values(), key=lambda use: (use.need.kind, use.need.name, repr(use.need))) + findings.uses()


def add_use(uses: Uses, requirement: Requirement, example: str | bytes, count: int = 1) -> None:
    if not (use := uses.get(requirement)):
        use = uses[requirement] = RequirementUse(requirement, 0, storable(example))
    use.count += count


@lru_cache(8)
def _shared_node_cache(*imports: tuple[str, int]) -> _NodeCache:
    """Returns a cache shared by models with the same opsets.

    For a small model, finding each op's requirement takes longer than everything else.
    """
    return {}


class Walk:
    def __init__(self, model: ModelProto, native: Native, steps: Steps) -> None:
        self.native = native
        self.steps = steps
        self.numbers = steps.tables.numbers
        self.functions = {
            (domain_name(function.domain), function.name, function.overload): function for function in model.functions
        }
        self.call_cache: dict[object, tuple[list[str], Uses]] = {}
        self.node_cache = {} if self.functions else _shared_node_cache(*opsets(model).items())
        """The output types and the requirement of each kind of node that does not depend on its context."""
        if len(self.node_cache) > _MAX_CACHED:
            self.node_cache.clear()
        self.inlined = 0

    def visit_model(self, model: ModelProto, uses: Uses) -> None:
        self.visit_graph(model.graph, None, Scope(_Types(), opsets(model), {}, 0, set()), uses)

    def visit_graph(self, graph: GraphProto, passed: Sequence[str] | None, outer: Scope, uses: Uses) -> list[str]:
        """Returns the graph's output types. For a subgraph, `passed` has the types of inputs that declare none."""
        scope, numbers = outer._replace(types=outer.types.new_child()), self.numbers
        for index, value in enumerate(graph.input):
            declared = type_inference.type_string(value.type)
            scope.types[numbers[value.name]] = (
                passed[index] if declared == UNKNOWN_TYPE and passed and index < len(passed) else declared
            )
        for tensor in initializers(graph):
            scope.types[number := numbers[tensor.name]] = type_inference.tensor_type(tensor.data_type)
            scope.foldable.add(number)
        self._visit_nodes(graph, scope, uses)
        outputs = [scope.types.get(value, UNKNOWN_TYPE) for value in self.steps.tables.results(graph)]
        inputs = [scope.types[numbers[value.name]] for value in graph.input]
        defaults = {value.name for value in graph.input if numbers[value.name] in scope.foldable}
        for value, text in zip((*graph.input, *graph.output), (*inputs, *outputs), strict=True):
            is_passed = passed is None and text.startswith("tensor(") and value.name not in defaults
            for element in re.findall(r"tensor\((\w+)\)", text):
                add_use(uses, Requirement("type", element, settings=() if is_passed else (INNER,)), value.name)
        return outputs

    def _visit_nodes(self, body: GraphProto | FunctionProto, scope: Scope, uses: Uses) -> None:
        local_types, foldable, results = scope.types.maps[0], scope.foldable, self.steps.tables.results(body)
        declared = _declared_values(body)
        used = self.steps.used_values(body, results)
        # A node that leads from a graph's input straight to its output cannot be removed.
        kept = set() if scope.depth else {*results}
        computed = {*self.steps.tables.of(body).outputs.flat}
        for step in self.steps.of(body):
            if scope.depth:
                step = step.called_with(scope.attributes)
            op_type, types = step.kind.op_type, []
            for value in step.inputs:
                types.append((local_types.get(value) or scope.types.get(value, UNKNOWN_TYPE)) if value else "")
            removable = used.isdisjoint(step.outputs)
            if op_type in REMOVED_OPS and not removable:
                must_stay = not kept.isdisjoint(step.outputs) and computed.isdisjoint(step.inputs[:1])
                removable = may_be_removed(step, must_stay, foldable, scope.types)
            node_uses: Uses = {} if removable else uses
            outputs = self._visit_node(step, tuple(types), declared, scope, node_uses)
            if len(step.outputs) == len(outputs) == 1:
                local_types[step.outputs[0]] = outputs[0]
            else:
                local_types.update(zip(step.outputs, outputs, strict=False))
            if removable:
                for use in node_uses.values():
                    add_use(uses, _mark_removable(use.need), use.example, use.count)
            for value in () if op_type in SHAPE_OPS else step.reads:
                if value not in foldable and value != ABSENT:
                    break
            else:
                foldable.update(step.outputs)

    def _visit_node(
        self, step: Step, inputs: tuple[str, ...], declared: Declared, scope: Scope, uses: Uses
    ) -> list[str]:
        if step.kind.is_constant:
            return [_constant_type(step.node)]
        domain = step.kind.domain
        key = (opset := scope.opsets.get(domain)), step.kind.key, inputs
        if cached := self.node_cache.get(key):
            outputs, requirement = cached
            if use := uses.get(requirement):
                use.count += 1
            else:
                add_use(uses, requirement, step.label)
            return outputs
        node, example = step.node, step.label
        op_type = storable(step.kind.op_type, 200)
        version = newest_opsets().get(domain) if opset is None else opset
        schema, op = schema_of(domain, op_type, version), op_label(domain, op_type)
        function = None if schema else self.functions.get((domain, node.op_type, node.overload))
        if function and op not in contrib_signatures():
            outputs, inner = self._visit_call(function, step, inputs, scope)
            for use in inner.values():
                add_use(uses, use.need, example, use.count)
            return outputs + [UNKNOWN_TYPE] * (len(node.output) - len(outputs))
        outputs = self._visit_subgraphs(node, inputs, scope, uses) or type_inference.by_constraints(
            schema, op, inputs, len(node.output)
        )
        outputs = outputs[: len(node.output)] + [UNKNOWN_TYPE] * (len(node.output) - len(outputs))
        if schema and UNKNOWN_TYPE in outputs:
            outputs = _fill_unknown(outputs, type_inference.by_inference(self.native, schema, node, inputs))
        if uses_declared := UNKNOWN_TYPE in outputs:
            declared_types = [
                type_inference.type_string(declared[name].type) if name in declared else UNKNOWN_TYPE
                for name in node.output
            ]
            outputs = _fill_unknown(outputs, declared_types)
        body = self._expansion(schema, step, inputs, scope) if schema and has_body(schema) else None
        if function:  # it has the name of an onnxruntime op, and onnxruntime prefers its own kernel
            body = tuple(sorted(self._visit_call(function, step, inputs, scope)[1], key=repr))
        output_types = tuple(text if name else "" for name, text in zip(node.output, outputs, strict=True))
        requirement = Requirement("op", op, opset, shorten(inputs), shorten(output_types), settings_of(op, node), body)
        add_use(uses, requirement, example)
        cut_short = self.inlined > _MAX_INLINED or self.native.gave_up
        if not (uses_declared or any(map(subgraphs, node.attribute)) or cut_short):
            self.node_cache[key] = outputs, requirement
        return outputs

    def _visit_subgraphs(self, node: NodeProto, inputs: Sequence[str], scope: Scope, uses: Uses) -> list[str] | None:
        outputs = None
        for graph in (graph for attribute in node.attribute for graph in subgraphs(attribute)):
            outputs = self.visit_graph(graph, type_inference.subgraph_inputs(node.op_type, inputs), scope, uses)
        if outputs is None or node.op_type not in ("If", "Loop", "Scan", "SequenceMap"):
            return None
        if node.op_type == "SequenceMap":
            return [f"seq({text})" if text.startswith("tensor(") else UNKNOWN_TYPE for text in outputs]
        if node.op_type == "Loop":
            return outputs[1:]  # the body's first output is the loop condition
        return outputs

    def _visit_call(
        self, function: FunctionProto, step: Step, inputs: Sequence[str], outer: Scope
    ) -> tuple[list[str], Uses]:
        """Returns a call's output types and requirements. Runtimes inline functions, so these are the body's."""
        node, key = step.node, call_key(step, inputs)
        if key not in self.call_cache or any(map(subgraphs, node.attribute)):
            self.inlined += len(function.node)
            if outer.depth > DEEPEST_CALL or self.inlined > _MAX_INLINED:
                too_deep = Requirement("depth")
                return [], {too_deep: RequirementUse(too_deep, 1, "")}
            attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *node.attribute)}
            formals = [self.numbers[name] for name in function.input]
            types = outer.types.new_child(dict.fromkeys(formals, "") | dict(zip(formals, inputs, strict=False)))
            versions = {**imported(function.opset_import), **outer.opsets}
            scope = Scope(types, versions, attributes, outer.depth + 1, {*formals})
            uses: Uses = {}
            self._visit_nodes(function, scope, uses)
            outputs = [types.get(value, UNKNOWN_TYPE) for value in self.steps.tables.results(function)]
            self.call_cache[key] = outputs, uses
        return self.call_cache[key]

    def _expansion(
        self, schema: defs.OpSchema, step: Step, inputs: Sequence[str], scope: Scope
    ) -> tuple[Requirement, ...] | None:
        """Returns the requirements of a standard op's function body, which a runtime uses if it has no kernel."""
        key = "standard", call_key(step, inputs)
        if key not in self.call_cache:
            opset = scope.opsets.get(step.kind.domain, schema.since_version)
            function = standard_body(self.native, schema, step.node, inputs, opset)
            self.call_cache[key] = self._visit_call(function, step, inputs, scope) if function else ([], {})
        return tuple(sorted(self.call_cache[key][1], key=repr)) or None


def _declared_values(body: GraphProto | FunctionProto) -> dict[str, ValueInfoProto]:
    return {value.name: value for value in (*body.value_info, *(body.output if isinstance(body, GraphProto) else ()))}


def _fill_unknown(types: Sequence[str], fallbacks: Sequence[str]) -> list[str]:
    return [fallback if text == UNKNOWN_TYPE else text for text, fallback in zip(types, fallbacks, strict=True)]


def _mark_removable(requirement: Requirement) -> Requirement:
    if requirement.kind == "op" and REMOVABLE not in requirement.settings:
        return replace(requirement, settings=(*requirement.settings, REMOVABLE))
    return requirement


def _constant_type(node: NodeProto) -> str:
    for entry in (entry for attribute in node.attribute for entry in in_constant(attribute, "")):
        tensor = entry.proto if isinstance(entry.proto, TensorProto) else entry.proto.values
        return type_inference.tensor_type(tensor.data_type)
    return UNKNOWN_TYPE


def call_key(step: Step, inputs: Sequence[str]) -> object:
    return step.kind.key, tuple(inputs)


def shorten(types: tuple[str, ...]) -> tuple[str, ...]:
    """Shortens a long list of types: a Concat of a thousand inputs requires the same as a Concat of a few."""
    return types if len(types) <= 32 else (*types[:32], *sorted({*types[32:]} - {types[31]}))
