"""Targets (what a runtime supports), and the results of checking a model against them."""

from typing import Literal

from msgspec import Struct, field

from registry.records.graph import ONNX, Format, Notice

Verdict = Literal["loads", "fails", "unknown"]
RUNTIME = "onnxruntime"
TABLE = "table"
DYNAMIC = "the shape of an input is not fixed"
"""The reason for a fallback that lies in the shapes, not in the op."""


class Kernel(Struct, array_like=True, frozen=True):
    """An implementation of an operator for certain types."""

    constraints: tuple[tuple[str, str], ...]
    """For each type constraint: the inputs and outputs that it binds (`i0 o1 i2+`) and its types, space-separated."""


class Definition(Struct, array_like=True, frozen=True):
    """One version of an operator, as a runtime implements it."""

    since: int
    until: int | None
    """The last supported opset, for an op from a vendor's list."""
    kernels: tuple[Kernel, ...]
    deprecated: bool = False
    refuses: tuple[str, ...] = ()
    """Attribute settings, such as `layout=1`, that the kernel rejects."""
    attributes: tuple[str, ...] | None = None
    """The attributes that the op accepts, or None if it accepts any."""
    most_inputs: int | None = None


class Target(Struct):
    name: str
    basis: Literal["kernels", "ops listed"]
    """What the target was built from. A list of ops has no types or attributes, so its verdicts are less certain."""
    about: str
    ir: int | None
    opsets: dict[str, tuple[int, int]]
    ops: dict[str, list[Definition]]
    types: list[str] = []
    """The element types that the runtime supports."""
    compiles: bool = False
    """True if the runtime has a provider that compiles subgraphs, whose ops cannot be listed."""


class TargetInfo(Struct):
    name: str
    basis: str
    about: str
    ir: int | None
    opset: int | None
    ops: int
    shipped: bool


class Targets(Struct):
    targets: list[TargetInfo]


class Problem(Notice):
    advice: str
    certain: bool = True
    op: str | None = None
    opset: int | None = None
    types: list[str] = field(default_factory=list)
    node: str | None = None
    """The name of one affected node, as an example."""
    count: int = 0
    graph: str = ""


class Fallback(Struct):
    """The nodes of one op that a provider leaves to the CPU for one reason."""

    op: str
    reason: str
    nodes: list[str]


class Placement(Struct):
    """How a provider's table divides a graph. Nodes that onnxruntime removes before that are not counted."""

    nodes: int
    on_cpu: int
    pieces: int
    """The number of parts that the provider runs, with a return to the CPU between them."""
    fallbacks: list[Fallback]
    conditions: dict[str, str]
    """What the table notes about the ops that the provider takes. The check does not test these."""


class GraphChecked(Struct):
    path: str
    verdict: Verdict
    placement: Placement | None = None


class Checked(Struct):
    target: str
    verdict: Verdict
    problems: list[Problem]
    basis: str = "kernels"
    """`kernels`, `ops listed`, or `table` for a provider, whose verdict is never `loads`."""
    graphs: list[GraphChecked] = []
    """The answer for each ONNX graph. `verdict` is the worst of them."""
    about: str = ""


class GraphReleases(Struct):
    path: str
    format: Format
    """Only an ONNX graph is checked."""
    loads_on: list[str]


class Check(Struct):
    subject: str
    targets: list[Checked]
    loads_on: list[str]
    """The built-in onnxruntime releases that load every ONNX graph, oldest first."""
    unchecked_ops: list[str] = []
    """Ops outside the standard. Their required inputs and attributes, and the shapes after them, were not checked."""
    graphs: list[GraphReleases] = []

    @property
    def has_no_onnx(self) -> bool:
        """True if nothing was checked, since every graph has another format."""
        return bool(self.graphs) and all(graph.format != ONNX for graph in self.graphs)

    @property
    def fails(self) -> bool:
        return any(checked.verdict == "fails" for checked in self.targets)


def releases_text(names: list[str], shipped: list[str]) -> str:
    """Format releases as ranges, such as `onnxruntime 1.17 to 1.32`."""
    runs: list[list[str]] = []
    for name in names:
        if runs and shipped.index(name) == shipped.index(runs[-1][-1]) + 1:
            runs[-1].append(name)
        else:
            runs.append([name])
    ranges = (" to ".join(dict.fromkeys(name.partition("@")[2] for name in (run[0], run[-1]))) for run in runs)
    return f"{RUNTIME} {', '.join(ranges)}"
