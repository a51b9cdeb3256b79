"""Counts how many nodes inlining a model's functions would add, without inlining them.

Twenty functions that each call the next one twice are a few kilobytes as written and a million nodes once inlined.
Calls are followed as in `compat/requirements.py`, so the limit also bounds the work that is done there.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from registry.model.node_table import domain_name, subgraphs
from registry.model.part_limits import Budget
from registry.model.traversal import Body
from registry.records import limits

DEEPEST_CALL = 40  # the limit on nested function calls, without which a cycle would never end
# Inlining copies a node's inputs, outputs and attributes, so a large node counts as several.
_ENTRIES_PER_NODE = 16
_PASSED_BYTES_PER_NODE = 16 * limits.KIB


class _Argument(NamedTuple):
    """An attribute that is passed to a function call."""

    weight: int
    graphs: Sequence[GraphProto]


_Arguments = Mapping[str, _Argument]
_ABSENT = _Argument(0, ())


class _Exceeded(Exception):
    pass


def count_expansion(model: ModelProto, bodies: Sequence[Body], budget: Budget) -> None:
    """Charges the nodes that inlining would add to `budget`. Raises TooLarge if they exceed it."""
    if not (model.functions and budget.enforced):
        return
    before_inlining = sum(_weight(node) for body in bodies for node in body.proto.node)
    inliner = _Inliner(model.functions, before_inlining + limits.EXPANSION.most)
    try:
        inliner.visit(model.graph.node, {}, 0)
        added = max(0, inliner.total - before_inlining)
    except (_Exceeded, RecursionError):  # a graph that is passed to a function can refer to itself
        added = limits.EXPANSION.most + 1
    budget.spend(limits.EXPANSION, added)


def _weight(node: NodeProto) -> int:
    return 1 + (len(node.input) + len(node.output) + len(node.attribute)) // _ENTRIES_PER_NODE


def _argument(attribute: AttributeProto, caller_arguments: _Arguments) -> _Argument:
    if attribute.ref_attr_name:
        return caller_arguments.get(attribute.ref_attr_name, _ABSENT)
    return _Argument(attribute.ByteSize() // _PASSED_BYTES_PER_NODE, subgraphs(attribute))


class _Inliner:
    def __init__(self, functions: Iterable[FunctionProto], limit: int) -> None:
        self.total = 0
        self._limit = limit
        self._functions = {
            (domain_name(function.domain), function.name, function.overload): function for function in functions
        }
        self._sizes: dict[object, int] = {}

    def visit(self, nodes: Iterable[NodeProto], caller_arguments: _Arguments, depth: int) -> None:
        for node in nodes:
            self._add(_weight(node))
            for attribute in node.attribute[:]:
                graphs: Sequence[GraphProto] = subgraphs(attribute)
                if attribute.ref_attr_name:
                    weight, graphs = _argument(attribute, caller_arguments)
                    self._add(weight + len(graphs))
                for graph in graphs:
                    self.visit(graph.node, caller_arguments, depth)
            function = self._functions.get((domain_name(node.domain), node.op_type, node.overload))
            if function and depth <= DEEPEST_CALL:
                attributes = (*function.attribute_proto, *node.attribute)
                self._add(len(function.attribute_proto) // _ENTRIES_PER_NODE)
                self._call(
                    function,
                    {attribute.name: _argument(attribute, caller_arguments) for attribute in attributes},
                    depth,
                )

    def _call(self, function: FunctionProto, arguments: _Arguments, depth: int) -> None:
        if any(argument.graphs for argument in arguments.values()):
            self.visit(function.node, arguments, depth + 1)
            return
        key = id(function), depth, *((name, argument.weight) for name, argument in arguments.items() if argument.weight)
        if key in self._sizes:
            self._add(self._sizes[key])
        else:
            before = self.total
            self.visit(function.node, arguments, depth + 1)
            self._sizes[key] = self.total - before

    def _add(self, count: int) -> None:
        self.total += count
        if self.total > self._limit:
            raise _Exceeded
