"""Sorts a body's nodes into execution order, and says which of them the optimiser may remove."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from blake3 import blake3
from msgspec import Struct
from msgspec.structs import replace
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from registry.compat import type_inference
from registry.compat.functions import with_arguments
from registry.model.traversal import has_attributes, subgraphs

SHAPE_OPS = ("Shape", "Size")


class Kind(NamedTuple):
    """All that decides what a node does, apart from its inputs. Equal nodes of a body share one."""

    domain: str
    op_type: str
    overload: str
    outputs: tuple[bool, ...]
    """Which outputs are given."""
    attributes: tuple[bytes, ...]


class Step(Struct):
    """A node with its fields read once, since protobuf rebuilds them at each access."""

    node: NodeProto
    op_type: str
    inputs: list[str]
    outputs: list[str]
    reads: list[str]
    """The node's inputs, and the values that its subgraphs read."""
    kind: Kind

    def called_with(self, arguments: Mapping[str, AttributeProto]) -> "Step":
        """Returns a function's step with the attributes that a call passes."""
        if (node := with_arguments(self.node, arguments)) is self.node:
            return self
        return replace(self, node=node, kind=self.kind._replace(attributes=_digests(node.attribute[:])))


def _digests(attributes: Sequence[AttributeProto]) -> tuple[bytes, ...]:
    """An attribute that is shorter than a digest stands for itself."""
    serialised = map(AttributeProto.SerializeToString, attributes)
    return tuple([data if len(data) < blake3.digest_size else blake3(data).digest() for data in serialised])


class Steps:
    """Sorts each body once, for all the walks over one model."""

    def __init__(self) -> None:
        self._bodies: dict[int, tuple[GraphProto | FunctionProto, list[Step]]] = {}

    def of(self, body: GraphProto | FunctionProto) -> list[Step]:
        if id(body) not in self._bodies:  # the entry keeps the body alive, so its id is not reused
            self._bodies[id(body)] = body, _sorted_steps(body)
        return self._bodies[id(body)][1]


def _sorted_steps(body: GraphProto | FunctionProto) -> list[Step]:
    steps, read, is_sorted = [], set[str](), True
    kinds: dict[object, tuple[Kind, list[str]]] = {}
    for has_any, node in zip(has_attributes(body), body.node[:], strict=True):
        inputs, outputs, attributes = node.input[:], node.output[:], node.attribute[:] if has_any else ()
        given = (True,) if len(outputs) == 1 and outputs[0] else tuple(map(bool, outputs))
        key = node.domain, node.op_type, node.overload, given, _digests(attributes) if attributes else ()
        if not (known := kinds.get(key)):
            known = kinds[key] = Kind(*key), [*_subgraph_reads(attributes)]
        kind, inner_reads = known
        reads = inputs + inner_reads if inner_reads else inputs
        steps.append(Step(node, kind.op_type, inputs, outputs, reads, kind))
        read.update(reads)
        if not read.isdisjoint(outputs) and any(name and name in read for name in outputs):
            is_sorted = False
    if not is_sorted:
        producer = {name: index for index, step in enumerate(steps) for name in step.outputs if name}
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
