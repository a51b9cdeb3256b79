"""The settings and the results of `registry ci`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from registry.records.diff import Diff
from registry.records.graph import Notice
from registry.records.run import Run, RunSettings
from registry.records.targets import Check

DEFAULT_GATES = ("breaking", "target", "nan", "files", "size", "runs", "outputs")
GATES = (*DEFAULT_GATES, "interface", "graph", "weights", "metadata", "slower")


class CiSettings(RunSettings, kw_only=True):
    """The settings in `[tool.onnx-registry]`. The address is not one: a checkout must not choose where a token goes."""

    paths: list[str] = field(default_factory=list)
    against: str = "latest"
    targets: list[str] = field(default_factory=list)
    fail_on: list[str] = field(default_factory=lambda: list(DEFAULT_GATES))
    max_growth: Annotated[float, Meta(ge=0)] = 10
    """How much a model's size may grow, in percent."""
    name: str | None = None
    prefix: str | None = None
    aliases: list[str] = field(default_factory=list)
    attach: list[str] = field(default_factory=list)
    bundle: bool = False
    main_branch: str | None = None
    run: bool = True
    """False turns off the gates that run a model."""


class Gate(Struct):
    """A gate that failed."""

    gate: str
    message: str
    accepted: bool = False


class Reviewed(Struct, kw_only=True):
    path: str
    name: str
    status: Literal["recorded", "already-recorded", "passed", "failed", "error"]
    version: int | None = None
    baseline: str | None = None
    gates: list[Gate] = []
    diff: Diff | None = None
    check: Check | None = None
    run: Run | None = None
    """None if it was not run. The comparison with the baseline is in `diff`."""
    error: Notice | None = None
    warnings: list[Notice] = []


class Review(Struct):
    models: list[Reviewed]
    recording: bool
    reason: str
    """Why this run records versions, or why it only reports."""
    passed: bool
    left_out: list[str] = []
    """Files in the folders that belong to no model."""
