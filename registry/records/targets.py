"""What a model needs of a runtime, what a runtime offers, and the verdict."""

from typing import Literal

from msgspec import Struct, field

from registry.records.graph import Notice

Verdict = Literal["loads", "fails", "unknown"]
RUNTIME = "onnxruntime"


class Kernel(Struct, array_like=True, frozen=True):
    """For each type constraint: the inputs and outputs that it binds (`i0`, `o1`, `i2+`) and its types."""

    constraints: tuple[tuple[str, str], ...]
    """Both separated by spaces."""


class Definition(Struct, array_like=True, frozen=True):
    """One version of an operator, as a runtime has it."""

    since: int
    until: int | None
    """The last opset, for an op that a vendor lists."""
    kernels: tuple[Kernel, ...]
    deprecated: bool = False
    refuses: tuple[str, ...] = ()
    """Settings, such as `layout=1`, with which its kernel cannot be made."""
    attributes: tuple[str, ...] | None = None
    """None if it takes any."""
    most_inputs: int | None = None


class Target(Struct):
    name: str
    basis: Literal["kernels", "ops listed"]
    """A list of ops says nothing of types or attributes, and so promises less."""
    about: str
    ir: int | None
    opsets: dict[str, tuple[int, int]]
    ops: dict[str, list[Definition]]
    types: list[str] = []
    """The element types that it knows."""
    compiles: bool = False
    """It has a provider that compiles subgraphs, whose ops cannot be listed."""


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
    """An example."""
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
    """The shipped onnxruntime releases that load it, oldest first."""

    @property
    def fails(self) -> bool:
        return any(checked.verdict == "fails" for checked in self.targets)


def releases_text(names: list[str], shipped: list[str]) -> str:
    """`onnxruntime 1.17 to 1.32`."""
    runs: list[list[str]] = []
    for name in names:
        if runs and shipped.index(name) == shipped.index(runs[-1][-1]) + 1:
            runs[-1].append(name)
        else:
            runs.append([name])
    told = (" to ".join(dict.fromkeys(name.partition("@")[2] for name in (run[0], run[-1]))) for run in runs)
    return f"{RUNTIME} {', '.join(told)}"
