"""Finds the nodes that a provider leaves to the CPU, and the number of pieces into which they cut the graph.

Like onnxruntime, it first leaves out what the basic optimiser removes. It then gives each node the earliest stage that
its inputs allow. Even stages run on the CPU and odd ones on the provider, so each odd stage is one piece.
"""

from collections import ChainMap
from functools import cache
from typing import NamedTuple

from onnx import GraphProto, ValueInfoProto

from registry.compat.node_order import SHAPE_OPS
from registry.compat.node_trace import Body, Node
from registry.compat.rules import fallback_reason
from registry.compat.targets.platforms import Table
from registry.model.node_table import initializers
from registry.records.graph import Requirement
from registry.records.targets import DYNAMIC, Fallback, Placement, Target
from registry.records.text import storable

_NEVER_FOLDED = ("DequantizeLinear", "Random", "Multinomial", "Bernoulli")
_SIZED_BY_DATA = ("NonZero", "NonMaxSuppression", "Unique", "Compress", "Loop")
# The first of each op's inputs whose values set the shape of its output.
_SIZE_INPUTS = {"Range": 0, "ConstantOfShape": 0} | dict.fromkeys(
    ("Reshape", "Expand", "Slice", "Tile", "Pad", "TopK", "Resize", "Upsample", "Squeeze", "Unsqueeze", "Split"), 1
)


class _Value(NamedTuple):
    stage: int = 0
    constant: bool = False
    dynamic: bool = False
    """True if the shape may differ between runs."""
    producer: str = ""


_CONSTANT = _Value(constant=True)
_Values = ChainMap[int, _Value]


def place(graph: Body, target: Target, table: Table) -> Placement:
    placer = _Placer(target, table)
    placer.visit_graph(graph, _Values())
    fallbacks = sorted(placer.fallbacks.values(), key=lambda fallback: (-len(fallback.nodes), fallback.op))
    conditions = {op: table.conditions[op] for op in sorted(placer.taken_ops) if op in table.conditions}
    on_cpu = sum(len(fallback.nodes) for fallback in fallbacks)
    return Placement(placer.nodes, on_cpu, placer.pieces, fallbacks, conditions)


class _Placer:
    def __init__(self, target: Target, table: Table) -> None:
        self.table = table
        self.reason = cache(lambda requirement: fallback_reason(requirement, target, table))
        self.nodes = self.pieces = 0
        self.fallbacks: dict[tuple[str, str], Fallback] = {}
        self.taken_ops: set[str] = set()

    def visit_graph(self, body: Body, outer: _Values) -> None:
        """A subgraph is divided by itself, so its pieces add to those of the graph around it."""
        graph, numbers = body.proto, body.tables.numbers
        assert isinstance(graph, GraphProto)
        values = outer.new_child({numbers[value.name]: _Value(dynamic=not _is_fixed(value)) for value in graph.input})
        values.update((numbers[tensor.name], _CONSTANT) for tensor in initializers(graph))
        stages: set[int] = set()
        self._visit_nodes(body, values, stages)
        self.pieces += sum(stage % 2 for stage in stages)

    def _visit_nodes(self, body: Body, values: _Values, stages: set[int]) -> None:
        for node in body.nodes:
            step = node.step
            if step.kind.is_constant:
                results = [_CONSTANT]
            elif node.requirement:
                results = [self._visit_op(node, node.requirement, values, stages)] * len(step.outputs)
            else:
                results = self._visit_call(node, values, stages)
            values.update((number, value) for number, value in zip(step.outputs, results, strict=False) if number)

    def _visit_call(self, node: Node, values: _Values, stages: set[int]) -> list[_Value]:
        """Runtimes inline functions."""
        for body in node.bodies:
            if not isinstance(function := body.proto, GraphProto):
                arguments = (values.get(number, _Value()) if number else _CONSTANT for number in node.step.inputs)
                formals = [body.tables.numbers[name] for name in function.input]
                inner = values.new_child(dict.fromkeys(formals, _CONSTANT))
                inner.update(zip(formals, arguments, strict=False))
                self._visit_nodes(body, inner, stages)
                return [inner.get(number, _Value()) for number in body.tables.results(function)]
        return []

    def _visit_op(self, node: Node, requirement: Requirement, values: _Values, stages: set[int]) -> _Value:
        op, step = requirement.name, node.step
        reads = {number: values.get(number, _Value()) for number in step.reads if number}
        inputs = [reads[number] if number else _CONSTANT for number in step.inputs]
        if not node.bodies and (folded := _optimised_away(op, inputs)):
            return folded
        for body in node.bodies:
            self.visit_graph(body, _Values({number: value._replace(stage=0) for number, value in reads.items()}))
        dynamic = any(value.dynamic for value in reads.values())
        reason = self.reason(requirement) or (DYNAMIC if dynamic and self.table.fixed_shapes else None)
        self.nodes += 1
        if reason:
            self.fallbacks.setdefault((op, reason), Fallback(op, reason, [])).nodes.append(storable(step.label))
        else:
            self.taken_ops.add(op)
        stage = max((value.stage for value in reads.values()), default=0)
        stage += stage % 2 == bool(reason)
        stages.add(stage)
        return _Value(stage, False, _has_dynamic_output(op, inputs, dynamic), op)


def _optimised_away(op: str, inputs: list[_Value]) -> _Value | None:
    """Returns the result of a node that onnxruntime removes before it divides the graph, or None."""
    if all(value.constant for value in inputs) and not op.startswith(_NEVER_FOLDED):
        return _CONSTANT
    if not inputs:
        return None
    if op in SHAPE_OPS and not inputs[0].dynamic:
        return _CONSTANT
    fused = op == "BatchNormalization" and inputs[0].producer == "Conv"
    if (fused or op in ("Identity", "Dropout")) and all(value.constant for value in inputs[1:]):
        return inputs[0]
    return None


def _has_dynamic_output(op: str, inputs: list[_Value], dynamic_input: bool) -> bool:
    if op in SHAPE_OPS or (op == "Resize" and inputs[3:] == [_CONSTANT]):
        return False
    sizes = inputs[_SIZE_INPUTS.get(op, len(inputs)) :]
    return dynamic_input or op in _SIZED_BY_DATA or not all(value.constant for value in sizes)


def _is_fixed(value: ValueInfoProto) -> bool:
    tensor = value.type.tensor_type
    return tensor.HasField("shape") and all(dim.dim_value > 0 for dim in tensor.shape.dim)
