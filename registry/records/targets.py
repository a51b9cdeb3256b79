"""Targets (what a runtime supports), and the results of checking a model against them."""

from typing import Literal

from msgspec import Struct, field

from registry.records.graph import Notice

Verdict = Literal["loads", "fails", "unknown"]
RUNTIME = "onnxruntime"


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


class Checked(Struct):
    target: str
    verdict: Verdict
    problems: list[Problem]
    basis: str = "kernels"


class Check(Struct):
    subject: str
    targets: list[Checked]
    loads_on: list[str]
    """The built-in onnxruntime releases that load the model, oldest first."""
    unchecked_ops: list[str] = []
    """Ops outside the standard. Their required inputs and attributes, and the shapes after them, were not checked."""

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
