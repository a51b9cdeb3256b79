"""Sorts a body's nodes into execution order, and says which of them the optimiser may remove."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from blake3 import blake3
from msgspec import Struct
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from registry.compat import type_inference
from registry.model.traversal import subgraphs

SHAPE_OPS = ("Shape", "Size")


class Step(Struct):
    """A node with its fields read once, since protobuf rebuilds them at each access."""

    node: NodeProto
    op_type: str
    inputs: list[str]
    outputs: list[str]
    reads: list[str]
    """The node's inputs, and the values that its subgraphs read."""
    attribute_digests: tuple[bytes, ...] = ()

    def digests(self, node: NodeProto) -> tuple[bytes, ...]:
        """Returns the digests of the attributes of `node`: this step's own, or its copy with a call's arguments."""
        return self.attribute_digests if node is self.node else _digests(node.attribute[:])


def _digests(attributes: Sequence[AttributeProto]) -> tuple[bytes, ...]:
    return tuple([blake3(attribute.SerializeToString()).digest() for attribute in attributes])


class Steps:
    """Sorts each body once, for all the walks over one model."""

    def __init__(self) -> None:
        self._bodies: dict[int, tuple[GraphProto | FunctionProto, list[Step]]] = {}

    def of(self, body: GraphProto | FunctionProto) -> list[Step]:
        if id(body) not in self._bodies:  # the entry keeps the body alive, so its id is not reused
            self._bodies[id(body)] = body, _sorted_steps(body.node)
        return self._bodies[id(body)][1]


def _sorted_steps(nodes: Sequence[NodeProto]) -> list[Step]:
    steps = []
    for node in nodes:
        inputs = node.input[:]
        if attributes := node.attribute[:]:
            reads = [*inputs, *_subgraph_reads(attributes)]
            steps.append(Step(node, node.op_type, inputs, node.output[:], reads, _digests(attributes)))
        else:
            steps.append(Step(node, node.op_type, inputs, node.output[:], inputs))
    producer = {name: index for index, step in enumerate(steps) for name in step.outputs if name}
    if any(producer.get(name, -1) >= index for index, step in enumerate(steps) for name in step.reads):
        predecessors = {
            index: [producer[name] for name in step.reads if name in producer] for index, step in enumerate(steps)
        }
        with suppress(CycleError):
            return [steps[index] for index in TopologicalSorter(predecessors).static_order()]
    return steps


def used_values(steps: Sequence[Step], results: Sequence[str]) -> set[str]:
    """Returns the values on which `results` depend for more than their shapes."""
    used = {*results}
    for step in reversed(steps):
        if not used.isdisjoint(step.outputs) and step.op_type not in SHAPE_OPS:
            used.update(filter(None, step.reads))
    return used


def may_be_removed(step: Step, must_stay: bool, foldable: set[str], types: Mapping[str, str]) -> bool:
    """True if the node may be a no-op, or is an If that may be replaced by one of its branches."""
    match step.op_type:
        case "If":
            return foldable.issuperset(step.inputs)
        case "Identity" | "Dropout" | "Expand" | "Slice":
            return not must_stay and foldable.issuperset(filter(None, step.inputs[1:]))
        case "Cast" if step.inputs and not must_stay:
            input_type = types.get(step.inputs[0])
            targets = (attribute.i for attribute in step.node.attribute if attribute.name == "to")
            return any(type_inference.tensor_type(code) == input_type for code in targets)
    return False


def _subgraph_reads(attributes: Sequence[AttributeProto]) -> Iterator[str]:
    """Yields the outer values that the subgraphs read. A subgraph's own names may repeat outer ones."""
    for attribute in attributes:
        for graph in subgraphs(attribute):
            own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
            own.update(sparse.values.name for sparse in graph.sparse_initializer)
            reads = [value.name for value in graph.output]
            for inner in graph.node:
                own.update(inner.output[:])
                reads += (*inner.input[:], *_subgraph_reads(inner.attribute[:]))
            yield from (name for name in reads if name not in own)
