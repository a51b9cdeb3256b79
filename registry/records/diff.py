"""The result of comparing two models."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct, field

from registry.records.classical_changes import ClassicalChange
from registry.records.errors import BadInput
from registry.records.field_change import FieldChange
from registry.records.graph import Format, Totals, Value
from registry.records.node_changes import NodeChanges, Region
from registry.records.run import RUN_GATES, RunComparison
from registry.records.tensor_changes import TensorChanges
from registry.records.text import storable

Kind = Literal["metadata", "files", "weights", "graph", "interface", "breaking"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DIFF_GATES = (*KINDS, "nan", "stale", *RUN_GATES)


class KeyChange(FieldChange):
    """A key of a JSON file. A value that is not a string, a number or a boolean is given as JSON text."""

    old_type: str | None = None
    """The JSON type, such as `number` or `null`. None if the key is absent."""
    new_type: str | None = None


class LineChange(Struct):
    """A line that was replaced or, if one side is None, added or removed. Lines count from 1."""

    old_line: int | None
    new_line: int | None
    old: str | None
    new: str | None


class LineChanges(Struct):
    added: int = 0
    """A replaced line counts both as added and as removed."""
    removed: int = 0
    changed_lines: int = 0
    lines: list[LineChange] = []
    """The first `LISTED_FILE_CHANGES` of the `changed_lines`."""


class FileChange(Struct):
    path: str
    change: Literal["added", "removed", "changed"]
    old_size: int | None
    new_size: int | None
    keys: list[KeyChange] = []
    """For a JSON file, the first `LISTED_FILE_CHANGES` of the keys that differ."""
    changed_keys: int = 0
    text: LineChanges | None = None
    """For any other UTF-8 file."""
    same_content: bool = False
    """True if the bytes differ, but no key or line does."""
    notes: list[str] = []
    """Changes of line endings or of the byte order mark, and why the contents were not compared."""


class RuntimeLoss(Struct):
    """An onnxruntime release that loads the old graph, but not the new one."""

    target: str
    certain: bool
    reason: str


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


class ValuePair(Struct):
    """An input or output, and its counterpart in a graph of another format."""

    direction: Literal["input", "output"]
    old: Value | None
    new: Value | None
    paired_by: Literal["name", "shape", "position"] | None


class Conversion(Struct):
    old: Format
    new: Format
    values: list[ValuePair]


class StaleCopy(Struct):
    """The graph or attachment at `path` still has `tensors` weights that the graph `source` had and has changed."""

    path: str
    source: str
    tensors: int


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
    classical: list[ClassicalChange] = []
    lost_runtimes: list[RuntimeLoss] | None = None
    """None if this was not checked, since the opsets and the IR version are the same."""
    conversion: Conversion | None = None
    """Set if the two are of different formats. Their nodes are then not compared."""
    not_indexed: list[str] = []
    """What either side stores but no figure covers."""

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
    aliases: list[str] = []
    """A stored version's aliases, as they are now."""
    pushed_at: datetime | None = None
    yanked: str | None = None
    """The reason, if a stored version is yanked now."""


class Diff(Struct):
    old: Compared
    new: Compared
    changes: list[Kind]
    files: list[FileChange]
    graphs: list[GraphDiff]
    failed_on: list[str] = []
    """The kinds of change in `fail_on` that occurred."""
    stale: list[StaleCopy] = []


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
