"""Lists a model's nodes in execution order, each with what it requires of a runtime."""

from typing import NamedTuple

from onnx import FunctionProto, GraphProto, ModelProto

from registry.compat.native import Native
from registry.compat.node_order import Step, Steps
from registry.compat.requirements import Declared, Scope, Uses, Walk, add_use, call_key, shorten
from registry.model.node_table import NodeTables
from registry.records.graph import Requirement, op_label
from registry.records.text import storable


class Body(NamedTuple):
    proto: GraphProto | FunctionProto
    nodes: list["Node"]
    tables: NodeTables


class Node(NamedTuple):
    step: Step
    requirement: Requirement | None
    """None for a Constant, and for a call of the model's own function."""
    bodies: list[Body]
    """The node's subgraphs, or the function that it calls."""


def trace(model: ModelProto, tables: NodeTables | None = None) -> Body:
    tracer = _Tracer(model, tables or NodeTables())
    tracer.visit_model(model, {})
    return tracer.bodies[0]


class _Tracer(Walk):
    def __init__(self, model: ModelProto, tables: NodeTables) -> None:
        super().__init__(model, Native(), Steps(tables))
        self.nodes: list[Node] = []
        """The nodes so far of the body that is being visited."""
        self.bodies: list[Body] = []
        """The bodies so far of the node that is being visited."""
        self.calls: dict[object, list[Body]] = {}
        """The walk enters a function only once for each kind of call."""

    def _visit_nodes(self, body: GraphProto | FunctionProto, scope: Scope, uses: Uses) -> None:
        outer, self.nodes = self.nodes, []
        super()._visit_nodes(body, scope, uses)
        self.bodies.append(Body(body, self.nodes, self.steps.tables))
        self.nodes = outer

    def _visit_node(
        self, step: Step, inputs: tuple[str, ...], declared: Declared, scope: Scope, uses: Uses
    ) -> list[str]:
        outer, self.bodies = self.bodies, []
        own: Uses = {}
        outputs = super()._visit_node(step, inputs, declared, scope, own)
        for use in own.values():
            add_use(uses, use.need, use.example, use.count)
        wanted = "op", op_label(step.kind.domain, storable(step.kind.op_type, 200)), shorten(inputs)
        requirement = next((need for need in reversed(own) if (need.kind, need.name, need.inputs) == wanted), None)
        if requirement:
            bodies = [body for body in self.bodies if isinstance(body.proto, GraphProto)]
        else:
            bodies = self.calls.setdefault(call_key(step, inputs), self.bodies)
        self.nodes.append(Node(step, requirement, bodies))
        self.bodies = outer
        return outputs
