"""The result of comparing two models."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from msgspec import Struct, field

from registry.records.errors import BadInput
from registry.records.graph import Totals
from registry.records.run import RUN_GATES, RunComparison
from registry.records.text import storable

Kind = Literal["metadata", "files", "weights", "graph", "interface", "breaking"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DIFF_GATES = (*KINDS, "nan", *RUN_GATES)


class FieldChange(Struct):
    """A field's old and new value. None means that the field is absent."""

    name: str
    old: Any
    new: Any


class FileChange(Struct):
    path: str
    change: Literal["added", "removed", "changed"]
    old_size: int | None
    new_size: int | None
    keys: list[FieldChange] = []
    """For a JSON file, the first few keys that differ."""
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


class TensorRef(Struct):
    name: str
    label: str
    type: str
    elements: int
    parameter: bool
    """False for auxiliary tensors: shapes, scalars, scales and zero points."""
    nans: int = 0
    new_infs: int = 0
    """The infinities in an added tensor. 0 if it is a mask like one that the old graph had."""


class TensorChange(Struct):
    """A changed tensor. Distances cover the elements that are finite in both, and are None if not comparable."""

    old: str
    new: str
    label: str
    old_type: str
    new_type: str
    elements: int
    parameter: bool
    max_abs: float | None = None
    relative_l2: float | None = None
    """The L2 distance divided by the old tensor's norm. Also None if the old tensor was all zeros."""
    cosine: float | None = None
    new_nans: int = 0
    note: str = ""
    position: int = 0
    """The position of the node that uses the tensor, in topological order."""
    new_infs: int = 0
    gone_nans: int = 0
    """How many NaNs became finite. `gone_infs` counts the same for infinities."""
    gone_infs: int = 0
    mask_infs: int = 0
    """Mask values that stood for an infinity, such as -3.4e38, and are now infinite. Not counted in `new_infs`."""


class TensorChanges(Struct):
    added: list[TensorRef] = []
    removed: list[TensorRef] = []
    changed: list[TensorChange] = []
    """Most changed first."""
    unchanged: int = 0
    identical_parameters: int = 0

    def non_finite(self) -> dict[str, list[tuple[str, int]]]:
        """Return what fails the `nan` gate: for each kind of problem, the label and count of each tensor."""
        nans = [(tensor.label, tensor.new_nans) for tensor in self.changed]
        nans += [(tensor.label, tensor.nans) for tensor in self.added]
        infs = [(tensor.label, tensor.new_infs) for tensor in self.changed]
        infs += [(tensor.label, tensor.new_infs) for tensor in self.added]
        return {
            "new NaNs in": [(label, count) for label, count in nans if count],
            "new infinities in": [(label, count) for label, count in infs if count],
        }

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


class GraphDiff(Struct):
    """The changes in one graph. `old` or `new` is None if only one of the bundles has the graph."""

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
    run: RunComparison | None = None

    @property
    def path(self) -> str:
        """The new path, or the old one if the graph was removed."""
        return self.new or self.old or ""


class Compared(Struct):
    label: str
    digest: str
    size: int
    metrics: dict[str, float] = {}
    """A stored version's metrics, as they are now. In `ci`, also those given for the export."""


class Diff(Struct):
    old: Compared
    new: Compared
    changes: list[Kind]
    files: list[FileChange]
    graphs: list[GraphDiff]
    failed_on: list[str] = []
    """The kinds of change in `fail_on` that occurred."""


def in_order(kinds: Iterable[str]) -> list[Kind]:
    present = set(kinds)
    return [kind for kind in KINDS if kind in present]


def parse_kinds(lists: str | Iterable[str], known: Iterable[str] = KINDS) -> list[str]:
    """Parse a comma-separated list such as `breaking,graph`, or several such lists."""
    words = [
        word.strip().lower() for text in ([lists] if isinstance(lists, str) else lists) for word in text.split(",")
    ]
    if unknown := [word for word in words if word not in known]:
        raise BadInput(f"'{storable(unknown[0], 40)}' is not one of {', '.join(known)}.", "bad-kind")
    return list(dict.fromkeys(words))
