"""What changed between two models."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from msgspec import Struct, field

from registry.records.errors import BadInput
from registry.records.graph import Totals
from registry.records.text import storable

Kind = Literal["metadata", "files", "weights", "graph", "interface", "breaking"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DIFF_GATES = (*KINDS, "nan")


class FieldChange(Struct):
    """None stands for absent."""

    name: str
    old: Any
    new: Any


class FileChange(Struct):
    path: str
    change: Literal["added", "removed", "changed"]
    old_size: int | None
    new_size: int | None
    keys: list[FieldChange] = []
    """For JSON, the first of the keys that differ."""
    changed_keys: int = 0


class OpsetChange(Struct):
    domain: str
    old: int | None
    new: int | None
    redefined: list[FieldChange] = []
    """The operators that both models use and whose `since_version` differs."""


class OpChange(Struct):
    domain: str
    op_type: str
    old: int
    new: int


class InterfaceChange(Struct):
    kind: str
    name: str
    old: str | None
    new: str | None
    breaking: bool
    reason: str


class NodeRef(Struct):
    name: str
    op_type: str
    scope: str = ""
    """The function or subgraph that it is in."""
    shape_arithmetic: bool = False


class NodeChange(Struct):
    old: str
    new: str
    op_type: str
    attributes: list[FieldChange]
    inputs: list[FieldChange]
    """Those that were rewired."""
    scope: str = ""
    shape_arithmetic: bool = False


class Replacement(Struct):
    """Removed nodes of one type whose place added nodes of another took."""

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


class TensorRef(Struct):
    name: str
    label: str
    type: str
    elements: int
    parameter: bool
    """False for what only serves the graph: shapes, scalars, scales and zero points."""
    nans: int = 0
    new_infs: int = 0
    """Of an added tensor, unless it is a mask like one that the old graph had."""


class TensorChange(Struct):
    """The figures are over the places where both values are finite, and None where the two are not comparable."""

    old: str
    new: str
    label: str
    old_type: str
    new_type: str
    elements: int
    parameter: bool
    max_abs: float | None = None
    relative_l2: float | None = None
    """Relative to the old, so None too if that was all zeros."""
    cosine: float | None = None
    new_nans: int = 0
    note: str = ""
    position: int = 0
    """Of the node that uses it, in an order that follows the data."""
    new_infs: int = 0
    gone_nans: int = 0
    """Like `gone_infs`, of values that are finite now."""
    gone_infs: int = 0
    mask_infs: int = 0
    """A mask's values that stood for an infinity, such as -3.4e38, and now are it. They are not in `new_infs`."""


class TensorChanges(Struct):
    added: list[TensorRef] = []
    removed: list[TensorRef] = []
    changed: list[TensorChange] = []
    """Most changed first."""
    unchanged: int = 0
    identical_parameters: int = 0

    def non_finite(self) -> dict[str, list[tuple[str, int]]]:
        """What the `nan` gate stops, in words, with each tensor's label and count."""
        nans = [(one.label, one.new_nans) for one in self.changed] + [(one.label, one.nans) for one in self.added]
        infs = [(one.label, one.new_infs) for one in self.changed] + [(one.label, one.new_infs) for one in self.added]
        return {
            "new NaNs in": [one for one in nans if one[1]],
            "new infinities in": [one for one in infs if one[1]],
        }

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


NodeState = Literal["same", "added", "removed", "changed"]


class RegionNode(Struct):
    op_type: str
    name: str
    state: NodeState


class Region(Struct):
    """Changed nodes that touch each other, with their neighbours."""

    nodes: list[RegionNode]
    edges: list[tuple[int, int, NodeState]]
    count: int
    """How many regions are like it."""


class GraphDiff(Struct):
    """`old` or `new` is None for a graph that only one bundle has."""

    old: str | None
    new: str | None
    changes: list[Kind]
    old_weights: Totals
    new_weights: Totals
    header: list[FieldChange] = []
    opsets: list[OpsetChange] = []
    ops: list[OpChange] = []
    interface: list[InterfaceChange] = []
    nodes: NodeChanges = field(default_factory=NodeChanges)
    tensors: TensorChanges = field(default_factory=TensorChanges)
    regions: list[Region] = []


class Compared(Struct):
    label: str
    digest: str
    size: int


class Diff(Struct):
    old: Compared
    new: Compared
    changes: list[Kind]
    files: list[FileChange]
    graphs: list[GraphDiff]
    failed_on: list[str] = []
    """The kinds of change that were asked to fail, and are there."""


def in_order(kinds: Iterable[str]) -> list[Kind]:
    present = set(kinds)
    return [kind for kind in KINDS if kind in present]


def parse_kinds(given: str | Iterable[str], known: Iterable[str] = KINDS) -> list[str]:
    """From `breaking,graph`, or from several such."""
    words = [
        word.strip().lower() for text in ([given] if isinstance(given, str) else given) for word in text.split(",")
    ]
    if unknown := [word for word in words if word not in known]:
        raise BadInput(f"'{storable(unknown[0], 40)}' is not one of {', '.join(known)}.", "bad-kind")
    return list(dict.fromkeys(words))
