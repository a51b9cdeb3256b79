"""A body's nodes in the order of their running, and which of them the optimiser may take out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from msgspec import Struct
from onnx import NodeProto

from registry.compat import type_inference
from registry.model.traversal import subgraphs

OF_SHAPE = ("Shape", "Size")


class Step(Struct):
    """A node with its fields read once, since protobuf makes them anew at each access."""

    node: NodeProto
    op_type: str
    inputs: list[str]
    outputs: list[str]
    reads: list[str]
    """With what its subgraphs read."""


def steps_of(nodes: Sequence[NodeProto]) -> list[Step]:
    steps = []
    for node in nodes:
        inputs = node.input[:]
        reads = [*inputs, *_read_within(node)] if node.attribute else inputs
        steps.append(Step(node, node.op_type, inputs, node.output[:], reads))
    maker = {name: index for index, step in enumerate(steps) for name in step.outputs if name}
    if any(maker.get(name, -1) >= index for index, step in enumerate(steps) for name in step.reads):
        feeding = {index: [maker[name] for name in step.reads if name in maker] for index, step in enumerate(steps)}
        with suppress(CycleError):
            return [steps[index] for index in TopologicalSorter(feeding).static_order()]
    return steps


def used_values(steps: Sequence[Step], results: Sequence[str]) -> set[str]:
    """The values on which the results depend for more than their shapes."""
    used = {*results}
    for step in reversed(steps):
        if not used.isdisjoint(step.outputs) and step.op_type not in OF_SHAPE:
            used.update(filter(None, step.reads))
    return used


def may_go(step: Step, stays: bool, fixed: set[str], types: Mapping[str, str]) -> bool:
    """Whether it may do nothing, or is an If that may give way to one of its branches."""
    match step.op_type:
        case "If":
            return fixed.issuperset(step.inputs)
        case "Identity" | "Dropout" | "Expand" | "Slice":
            return not stays and fixed.issuperset(filter(None, step.inputs[1:]))
        case "Cast" if step.inputs and not stays:
            return any(type_inference.tensor_type(one.i) == types.get(step.inputs[0]) for one in step.node.attribute)
    return False


def _read_within(node: NodeProto) -> Iterator[str]:
    for attribute in node.attribute[:]:
        for graph in subgraphs(attribute):
            yield from (value.name for value in graph.output)
            yield from (name for inner in graph.node for name in (*inner.input, *_read_within(inner)))
