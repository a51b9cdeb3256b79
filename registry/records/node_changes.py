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
    rewrite: int | None = None
    """The position in `NodeChanges.rewrites` of the rewrite that the node is part of."""


class NodeChange(Struct):
    old: str
    new: str
    op_type: str
    attributes: list[FieldChange]
    inputs: list[FieldChange]
    """The inputs that were rewired."""
    scope: str = ""
    shape_arithmetic: bool = False
    defaults: list[str] = []
    """The names of the `attributes` that one side omits, and the other sets to the default."""
    equivalent: bool = False
    """True if the only changes are such defaults, and the order of a commutative op's inputs."""


class Replacement(Struct):
    """Nodes of the op type `old` that were replaced by nodes of the op type `new`."""

    old: str
    new: str
    count: int


class Rewrite(Struct):
    """Removed nodes, and the added nodes that took their place between the same values."""

    old: dict[str, int]
    """The number of nodes of each op type in one occurrence, in the order of the data."""
    new: dict[str, int]
    main_op: str | None
    """The op type of the new node that does the work, if one stands out."""
    count: int
    """How often it occurs."""


class NodeChanges(Struct):
    added: list[NodeRef] = []
    removed: list[NodeRef] = []
    changed: list[NodeChange] = []
    unchanged: int = 0
    replaced: list[Replacement] = []
    rewrites: list[Rewrite] = []
    old_constants: int = 0
    """The number of Constant nodes. They are compared as weights, so the other fields leave them out."""
    new_constants: int = 0
    new_domains: list[str] = []
    """The domains whose ops only the new graph uses."""

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


NodeState = Literal["same", "added", "removed", "changed"]


class RegionNode(Struct):
    op_type: str
    name: str
    state: NodeState
    neighbour: bool = False
    """True if the node only borders on the region. It may be part of another one."""
    old_name: str | None = None
    """Its name in the old graph, if both graphs have the node."""


class Region(Struct):
    """A rewrite, a connected group of added or removed nodes, or a changed node, with its neighbours."""

    nodes: list[RegionNode]
    edges: list[tuple[int, int, NodeState]]
    count: int
    """How many regions have this same pattern."""
    rewrite: int | None = None
    """The position in `NodeChanges.rewrites`, if the region is a rewrite."""
    changes: list[str] = []
    """What differs, if the region is a changed node: the names of attributes, and `inputs`."""
    more_neighbours: int = 0
    """How many neighbours `nodes` leaves out."""
