"""How the nodes of two graphs differ."""

from typing import Literal

from msgspec import Struct

from registry.records.field_change import FieldChange


class NodeRef(Struct):
    name: str
    op_type: str
    scope: str = ""
    """The function or subgraph that contains the node."""
    shape_arithmetic: bool = False


class NodeChange(Struct):
    old: str
    new: str
    op_type: str
    attributes: list[FieldChange]
    inputs: list[FieldChange]
    """The inputs that were rewired."""
    scope: str = ""
    shape_arithmetic: bool = False


class Replacement(Struct):
    """Nodes of the op type `old` that were replaced by nodes of the op type `new`."""

    old: str
    new: str
    count: int


class NodeChanges(Struct):
    added: list[NodeRef] = []
    removed: list[NodeRef] = []
    changed: list[NodeChange] = []
    unchanged: int = 0
    replaced: list[Replacement] = []

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


NodeState = Literal["same", "added", "removed", "changed"]


class RegionNode(Struct):
    op_type: str
    name: str
    state: NodeState


class Region(Struct):
    """A connected group of changed nodes, with their neighbours."""

    nodes: list[RegionNode]
    edges: list[tuple[int, int, NodeState]]
    count: int
    """How many regions have this same pattern."""
