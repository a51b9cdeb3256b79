"""Finds what makes a graph invalid: its names, its wiring, and each node's types, shapes and attributes.

It follows what onnxruntime does while loading, which is more lenient than onnx's checker: nodes may be in any order,
and a declared shape may differ from the computed one, which only onnxruntime-web minds.
"""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, defs

from registry.compat import node_faults, type_inference, value_types
from registry.compat.attribute_values import attribute_faults
from registry.compat.findings import Finding, Findings
from registry.compat.native import Native
from registry.compat.node_faults import Value
from registry.compat.node_order import Step, Steps
from registry.compat.rules import DECLARED_SHAPE
from registry.compat.shape_arithmetic import FOLDED_OPS, folded
from registry.compat.targets.builtin import contrib_signatures
from registry.compat.value_types import UNKNOWN, name_of, text_of
from registry.model.function_expansion import DEEPEST_CALL
from registry.model.node_table import NodeTable, domain_name, subgraphs
from registry.model.operators import imported, newest_opsets, opsets, schema_of
from registry.model.traversal import in_constant
from registry.records.graph import UNKNOWN_TYPE, FindingLevel, op_label
from registry.records.text import plural, storable

_MAX_INLINED = 250_000  # nodes
_MAX_CACHED = 20_000  # kinds of node
_SHAPE_ELEMENTS = 128
# Other ops take their shapes only from int64 constants. Leaving out the rest lets a thousand layers share one result.
_READS_OTHER_CONSTANTS = frozenset(("Resize", "Upsample", "Range", "OneHot", "Slice"))
_ANY = Value(UNKNOWN)
_Inputs = tuple[Value | None, ...]


class _Scope(NamedTuple):
    values: ChainMap[int, Value | None]
    """None stands for an input that a function's caller left out."""
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto]
    depth: int
    """How many function calls enclose the body."""
    nested: bool
    """True inside a subgraph."""


class _Result(NamedTuple):
    outputs: Sequence[Value]
    findings: Sequence[Finding] = ()


class _TooDeep(Exception):
    pass


class _TooLate(Exception):
    pass


def validate(model: ModelProto, native: Native, steps: Steps, earlier: Findings) -> Findings:
    """Returns the `earlier` findings, with those of the graph."""
    walk = _Walk(model, native, steps, earlier.copy(), fold=True)
    walk.run(model)
    if not (walk.has_folded and walk.rejections):
        return walk.findings
    # A fault that shows only in computed shapes stops a load only if the optimiser computes them too.
    plain = _Walk(model, native, steps, earlier.copy(), fold=False)
    plain.run(model)
    if not plain.rejections:
        for finding, place in walk.rejections:
            plain.findings.add(finding._replace(level="doubtful"), place)
    return plain.findings


class _Walk:
    def __init__(self, model: ModelProto, native: Native, steps: Steps, findings: Findings, *, fold: bool) -> None:
        self.functions = {
            (domain_name(function.domain), function.name, function.overload): function for function in model.functions
        }
        self.ir_version = model.ir_version
        self.native = native
        self.steps = steps
        self.tables = steps.tables
        self.numbers = steps.tables.numbers
        self.findings = findings
        self.cache: dict[object, _Result] = {}
        self.inlined = 0
        self.fold = fold
        self.has_folded = False
        self.rejections: list[tuple[Finding, str]] = []
        """What onnx's inference rejected, and where."""

    def run(self, model: ModelProto) -> None:
        try:
            with suppress(_TooLate):  # `native` keeps the reason
                self.visit_graph(model.graph, None, _Scope(ChainMap(), opsets(model), {}, 0, False))
        except (_TooDeep, RecursionError):
            self.findings.add(Finding("not-validated", "its functions are too large to validate", "doubtful"))

    def visit_graph(self, graph: GraphProto, passed: Sequence[bytes] | None, outer: _Scope) -> list[Value]:
        """Returns the graph's outputs. For a subgraph, `passed` has the types of the inputs that declare none."""
        scope = outer._replace(values=outer.values.new_child(), nested=passed is not None)
        local = scope.values.maps[0]
        for index, value in enumerate(graph.input):
            if (number := self.numbers[value.name]) in local:
                self._fault("duplicate-name", "two inputs have one name", value.name)
            declared = value_types.cleaned(value.type.SerializeToString())
            local[number] = Value(declared or (passed[index] if passed and index < len(passed) else UNKNOWN))
        sizes = _size_inputs(self.tables.of(graph))
        self._add_initializers(graph, sizes, scope)
        if passed is None:
            for name in (self.tables.name(number) for number, given in local.items() if given == _ANY):
                self.findings.add(Finding("wrong-type", "an input has no type", "doubtful"), name)
        # The first declaration of a name applies.
        declared_types = {
            self.numbers[value.name]: value_types.cleaned(value.type.SerializeToString())
            for value in reversed([*graph.output, *graph.value_info])
        }
        if scope.nested:
            self._check_subgraph(graph, declared_types, outer)
        self._visit_nodes(graph, declared_types, sizes, scope)
        for value in graph.output:
            if (number := self.numbers[value.name]) not in scope.values:
                self._fault("undefined-name", "nothing computes an output of the graph", value.name)
            elif number not in local:
                message = "a subgraph returns an outer value without an Identity node"
                self.findings.add(Finding("undefined-name", message, "doubtful"), value.name)
        return [scope.values.get(number) or _ANY for number in self.tables.results(graph)]

    def _check_subgraph(self, graph: GraphProto, declared: Mapping[int, bytes], outer: _Scope) -> None:
        """onnxruntime is stricter with a subgraph than with the main graph."""
        if self.steps.order(graph):
            level: FindingLevel = "doubtful" if outer.depth else "invalid"
            self.findings.add(Finding("unsorted", "a subgraph's nodes are not in order", level), graph.name)
        for number in (number for step in self.steps.of(graph) for number in step.outputs):
            if number and number in outer.values:
                message = "a subgraph defines an outer value again"
                self.findings.add(Finding("duplicate-name", message, "doubtful"), self.tables.name(number))
        for value in graph.value_info:
            other = value_types.cleaned(value.type.SerializeToString())
            first = declared[self.numbers[value.name]]
            if other and first and text_of(other) != text_of(first):
                self.findings.add(
                    Finding("declared-type", "a value is declared with two types", "doubtful"), value.name
                )

    def _fault(self, code: str, message: str, place: str) -> None:
        self.findings.add(Finding(code, message), place)

    def _add_initializers(self, graph: GraphProto, sizes: set[int], scope: _Scope) -> None:
        local = scope.values.maps[0]
        inputs = dict(local)
        for sparse in graph.sparse_initializer:
            local[self.numbers[sparse.values.name]] = Value(
                value_types.of_tensor(sparse.values.data_type, tuple(sparse.dims))
            )
        for name, tensor in {tensor.name: tensor for tensor in graph.initializer}.items():
            number = self.numbers[name]
            local[number] = value = _constant(tensor, number in sizes)
            if not ((declared := inputs.get(number)) and declared.type and value.type):
                continue
            if text_of(declared.type) != text_of(value.type):
                message = f"an input is declared {name_of(declared.type)}, and its initializer is {name_of(value.type)}"
                self._fault("declared-type", message, name)
            elif not value_types.merged(value.type, declared.type):
                labels = value_types.label_of(declared.type), value_types.label_of(value.type)
                self._fault("bad-shapes", "an input is declared {}, and its initializer is {}".format(*labels), name)
            if self.ir_version >= 4:  # a caller may feed another value
                local[number] = declared

    def _visit_nodes(
        self, body: GraphProto | FunctionProto, declared: Mapping[int, bytes], sizes: set[int], scope: _Scope
    ) -> None:
        local, node_names, computed = scope.values.maps[0], set(), set[int]()
        produced = {*self.tables.of(body).outputs.flat}
        used: set[int] | None = None
        for step in self.steps.of(body):
            if scope.depth:
                step = step.called_with(scope.attributes)
            if step.kind.is_constant and step.outputs:
                # onnxruntime turns it into an initializer, and those may repeat.
                node, number = step.node, step.outputs[0]
                if number in computed:
                    self._fault("duplicate-name", "a value is defined twice", node.output[0])
                if len(step.outputs) > 1:
                    self._fault("rejected", f"Constant takes 1 output, and has {len(step.outputs)}", node.output[0])
                local[number] = self._constant_node(node, number in sizes)
                continue
            if step.name:
                if step.name in node_names:
                    self._fault("duplicate-name", "two nodes have one name", step.name)
                node_names.add(step.name)
            inputs = []
            for number in step.inputs:
                inputs.append(local.get(number) or (self._outer(number, produced, scope) if number else None))
            key = scope.opsets.get(step.kind.domain), step.kind.key, *inputs
            outputs, findings = self.cache.get(key) or self._visit_node(key, step, tuple(inputs), scope)
            for finding in findings:
                if finding.code == "bad-value":  # only a kernel notices, and a node that is optimised away gets none
                    if used is None:
                        is_main = isinstance(body, GraphProto) and not scope.nested
                        used = self.steps.used_values(body, self.tables.results(body) if is_main else [])
                    if used.isdisjoint(step.outputs):
                        finding = finding._replace(level="doubtful")
                elif finding.code in ("bad-shapes", "rejected"):
                    self.rejections.append((finding, step.label))
                self.findings.add(finding, step.label)
            for number, value in zip(step.outputs, outputs):  # noqa: B905 - a keyword doubles the time of zip()
                if number:
                    if number in local:
                        self._fault("duplicate-name", "a value is defined twice", self.tables.name(number))
                    local[number] = (
                        self._as_declared(step, number, value, declared[number]) if number in declared else value
                    )
            computed.update(step.outputs)

    def _outer(self, number: int, produced: set[int], scope: _Scope) -> Value | None:
        """Looks up a value that the body has not defined so far."""
        if number in scope.values:
            return scope.values[number]
        if number in produced:  # the nodes are sorted unless they have a cycle
            self._fault("cycle", "the nodes form a cycle", self.tables.name(number))
        else:
            self._fault("undefined-name", "a node reads a value that nothing defines", self.tables.name(number))
        return _ANY

    def _as_declared(self, step: Step, number: int, value: Value, declared: bytes) -> Value:
        if declared == value.type or not declared:
            return value
        if not value.type:
            return Value(declared)
        name = self.tables.name(number)
        if text_of(declared) != text_of(value.type):
            types = f"{name_of(value.type)}, and it is declared {name_of(declared)}"
            self._fault("declared-type", f"the output of {storable(step.kind.op_type, 200)} is {types}", name)
            return Value(declared)  # the nodes after it were most likely written for the declared type
        if merged := value_types.merged(value.type, declared):
            return Value(merged, value.data)
        self.findings.add(Finding(DECLARED_SHAPE, "a declared shape differs from the computed one", "doubtful"), name)
        return Value(value_types.of_text(text_of(declared)))

    def _constant_node(self, node: NodeProto, sets_size: bool) -> Value:
        for attribute in node.attribute[:1]:
            for entry in in_constant(attribute, ""):
                if isinstance(entry.proto, TensorProto):
                    return _constant(entry.proto, sets_size)
                return Value(value_types.of_tensor(entry.proto.values.data_type, tuple(entry.proto.dims)))
        self._fault("bad-attribute", "Constant has no value", node.output[0])
        return _ANY

    def _visit_node(self, key: object, step: Step, inputs: _Inputs, scope: _Scope) -> _Result:
        """Validates a node that is not in the cache, and adds it under `key`."""
        node, domain = step.node, step.kind.domain
        opset = scope.opsets.get(domain)
        if self.native.is_late():
            raise _TooLate
        op_type = storable(step.kind.op_type, 200)
        op, version = op_label(domain, op_type), newest_opsets().get(domain) if opset is None else opset
        schema = schema_of(domain, op_type, version)
        function = self.functions.get((domain, step.kind.op_type, node.overload))
        has_subgraphs = any(map(subgraphs, node.attribute))
        if schema and (version or 0) <= newest_opsets()[domain]:
            result = self._standard(schema, self._visit_subgraphs(node, inputs, scope), inputs, scope)
        elif function and op not in contrib_signatures():
            result = self._call(function, node, inputs, scope)
        else:
            self._visit_subgraphs(node, inputs, scope)
            result = _Result(_by_constraints(schema, op, node, inputs), [Finding("no-schema", op, "unchecked")])
        if len(self.cache) > _MAX_CACHED:
            self.cache.clear()
        if not has_subgraphs:  # they read values that the key does not cover
            self.cache[key] = result
        return result

    def _standard(self, schema: defs.OpSchema, node: NodeProto, inputs: _Inputs, scope: _Scope) -> _Result:
        if fault := next(node_faults.schema_faults(schema, node, inputs), None):
            return _Result([_ANY] * len(node.output), [fault])
        findings = [*attribute_faults(schema, node)]
        outputs = _by_constraints(schema, schema.name, node, inputs)
        typed = all(value.type.WhichOneof("value") for entry in node.attribute for value in entry.g.output)
        if typed and all(value.type for value in inputs if value):
            inferred = node_faults.infer(self.native, schema, node, inputs, scope.opsets)
            if isinstance(inferred, Finding):
                findings.append(inferred)
            elif inferred:
                outputs = [Value(new) if new else old for new, old in zip(inferred, outputs, strict=True)]
                foldable = self.fold and schema.name in FOLDED_OPS
                if foldable and (data := folded(schema.name, node, inputs, inferred[0])):
                    outputs, self.has_folded = [Value(inferred[0], data)], True
        return _Result(outputs, findings)

    def _visit_subgraphs(self, node: NodeProto, inputs: _Inputs, scope: _Scope) -> NodeProto:
        """Validates the node's subgraphs, and returns the node with only their signatures, for onnx to check."""
        if not any(map(subgraphs, node.attribute)):
            return node
        texts = [text_of(value.type) if value else UNKNOWN_TYPE for value in inputs]
        passed = [*map(value_types.of_text, type_inference.subgraph_inputs(node.op_type, texts))]
        outline = NodeProto(output=["output" if name else "" for name in node.output])
        for attribute in node.attribute:
            results = [self.visit_graph(graph, passed, scope) for graph in subgraphs(attribute)]
            if not (results and attribute.HasField("g")):
                outline.attribute.append(attribute)
                continue
            graph = outline.attribute.add(name=storable(attribute.name), type=attribute.type).g
            graph.name = "body"
            for index, value in enumerate(attribute.g.input):
                shapeless = value_types.of_text(type_inference.type_string(value.type))
                graph.input.add(name=f"in{index}", type=TypeProto.FromString(shapeless) if shapeless else None)
            for index, result in enumerate(results[0]):
                graph.output.add(name=f"out{index}", type=TypeProto.FromString(result.type))
        return outline

    def _call(self, function: FunctionProto, node: NodeProto, inputs: _Inputs, outer: _Scope) -> _Result:
        self.inlined += len(function.node)
        if outer.depth > DEEPEST_CALL or self.inlined > _MAX_INLINED:
            raise _TooDeep
        name, unknown = storable(function.name, 200), [_ANY] * len(node.output)
        for side, given, most in (("input", inputs, function.input), ("output", node.output, function.output)):
            if len(given) > len(most):
                message = f"the function {name} takes {plural(len(most), side)}, and has {len(given)}"
                return _Result(unknown, [Finding("wrong-count", message)])
        formals, results = [self.numbers[formal] for formal in function.input], self.tables.results(function)
        values = dict.fromkeys(formals) | dict(zip(formals, inputs, strict=False))
        attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *node.attribute)}
        # A graph that is passed as an attribute may read the caller's values.
        passes_graphs = any(map(subgraphs, attributes.values()))
        scope = _Scope(
            outer.values.new_child(values) if passes_graphs else ChainMap(values),
            {**imported(function.opset_import), **outer.opsets},
            attributes,
            outer.depth + 1,
            outer.nested,
        )
        if self.steps.order(function):
            self.findings.add(Finding("unsorted", "a function's nodes are not in order", "doubtful"), function.name)
        self._visit_nodes(function, {}, _size_inputs(self.tables.of(function)), scope)
        missing = any(used and result not in values for used, result in zip(node.output, results, strict=False))
        return _Result(
            [Value((values.get(result) or _ANY).type) for result in results],
            [Finding("undefined-name", f"nothing computes an output of the function {name}")] if missing else [],
        )


def _size_inputs(table: NodeTable) -> set[int]:
    rows = (row for row, kind in enumerate(table.kinds) if kind.op_type in _READS_OTHER_CONSTANTS)
    return {number for row in rows for number in table.inputs[row]}


def _constant(tensor: TensorProto, sets_size: bool) -> Value:
    code, dims = tensor.data_type, tuple(tensor.dims[:])
    value_type = value_types.of_tensor(code, dims)
    if not (sets_size or code == TensorProto.INT64) or len(dims) > 1 or sum(dims) > _SHAPE_ELEMENTS:
        return Value(value_type)
    if code == TensorProto.STRING or tensor.data_location == TensorProto.EXTERNAL:
        return Value(value_type)
    nameless = TensorProto()  # so that equal constants share a cache entry
    nameless.CopyFrom(tensor)
    nameless.ClearField("name")
    return Value(value_type, nameless.SerializeToString())


def _by_constraints(schema: defs.OpSchema | None, op: str, node: NodeProto, inputs: _Inputs) -> list[Value]:
    texts = [text_of(value.type) if value else "" for value in inputs]
    outputs = type_inference.by_constraints(schema, op, texts, len(node.output))
    return [Value(value_types.of_text(text)) for text in outputs]
