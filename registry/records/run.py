"""The results of running a model, and of comparing the outputs of two."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from registry.records.graph import Notice

RUN_GATES = ("runs", "outputs", "slower")
NOT_ONNX = "not-onnx"
"""The code of the problem of a graph that is not run because of its format."""
InputSource = Literal["samples", "generated"]
ChangeKind = Literal["same-weights", "precision", "fine-tuned", "retrained"]
_Positive = Annotated[float, Meta(gt=0)]


class RunSettings(Struct, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    inputs: str | None = None
    """An .npz file, or a folder of them or of test_data_set_N folders."""
    dims: dict[str, Annotated[int, Meta(ge=0)]] = {}
    """The sizes of dynamic axes, for generated inputs."""
    provider: str | None = None
    run_timeout: _Positive = 300
    """Seconds for one load or one inference."""
    # Real pairs differ by 5e-7 at the same precision, and by up to 0.2 at a lower one. Broken ones differ by 1 or more.
    close_tolerance: _Positive = 0.001
    rough_tolerance: _Positive = 0.5
    max_slowdown: Annotated[float, Meta(ge=0)] = 25
    """Percent."""


class RunProblem(Notice):
    gate: str | None = None
    """The gate that it fails. None for a remark."""


class OutputShape(Struct):
    name: str
    dtype: str
    shape: list[int]


class Latency(Struct):
    median: float
    p95: float


class OutputComparison(Struct):
    """The figures are over all inputs and finite values, and None where they mean nothing."""

    name: str
    max_abs: float | None = None
    relative_l2: float | None = None
    cosine: float | None = None
    top1: float | None = None
    """The share of rows whose argmax agrees. For labels, the share that are equal."""
    note: str = ""


class Agreement(Struct):
    reference: str
    """The largest graph of the bundle that has the same signature."""
    outputs: list[OutputComparison]


class GraphRun(Struct):
    path: str
    verdict: Literal["runs", "fails", "unknown"]
    problems: list[RunProblem] = []
    inputs: InputSource = "generated"
    input_shapes: dict[str, list[int]] = {}
    """Of the inputs that were timed."""
    outputs: list[OutputShape] = []
    latency_ms: Latency | None = None
    load_ms: float | None = None
    peak_bytes: int | None = None
    size: int = 0
    """Of the graph's file and its external data."""
    agreement: Agreement | None = None

    @property
    def is_skipped(self) -> bool:
        """True if the graph was not tried, because it is not ONNX."""
        return any(problem.code == NOT_ONNX for problem in self.problems)


class Divergence(Struct):
    """The names of the first node, in each graph, whose values differ."""

    old: str
    new: str
    relative_l2: float | None = None


class RunComparison(Struct):
    inputs: InputSource
    problems: list[RunProblem]
    new: GraphRun
    old: GraphRun | None = None
    """None for a graph that the baseline lacks."""
    change: ChangeKind | None = None
    """What the diff found, which decides how closely the outputs must agree."""
    latency_ratio: float | None = None
    """New over old."""
    outputs: list[OutputComparison] = []
    diverges_at: Divergence | None = None

    @property
    def has_moved_far(self) -> bool:
        """True if training changed the outputs by more than a light fine-tune does, which is about 0.1."""
        return self.change == "fine-tuned" and any(
            (output.relative_l2 or 0) > 0.2 or (output.top1 is not None and output.top1 < 0.9)
            for output in self.outputs
        )


class Baseline(Struct):
    """How a run compared with that of another version."""

    ref: str
    graphs: list[RunComparison]


class Run(Struct):
    subject: str
    runtime: str
    provider: str
    machine: str
    graphs: list[GraphRun]
    baseline: Baseline | None = None
    """Only in a run that `ci` recorded."""

    @property
    def fails(self) -> bool:
        return any(graph.verdict == "fails" for graph in self.graphs)

    @property
    def is_skipped(self) -> bool:
        return all(graph.is_skipped for graph in self.graphs)
