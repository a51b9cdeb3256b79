"""The settings and the results of `registry ci`."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, field

from registry.records.diff import Diff, parse_kinds
from registry.records.errors import BadInput
from registry.records.graph import Notice
from registry.records.run import Run, RunSettings
from registry.records.targets import Check
from registry.records.versions import Alias

DEFAULT_GATES = ("breaking", "target", "nan", "files", "size", "stale", "runs", "outputs")
GATES = (*DEFAULT_GATES, "metrics", "interface", "graph", "weights", "metadata", "slower")
# A comma that no gate follows is part of a file's name.
_NEXT_GATE = re.compile(rf",(?=\s*(?:{'|'.join(GATES)})\s*(?:[:,]|$))", re.IGNORECASE)


class CiSettings(RunSettings, kw_only=True):
    """The settings in `[tool.onnx-registry]`. The address is not one: a checkout must not choose where a token goes."""

    paths: list[str] = field(default_factory=list)
    against: str = "latest"
    targets: list[str] = field(default_factory=list)
    fail_on: list[str] = field(default_factory=lambda: list(DEFAULT_GATES))
    max_growth: Annotated[float, Meta(ge=0)] = 10
    """How much a model's size may grow, in percent."""
    require: list[str] = field(default_factory=list)
    """Requirements on metrics. Any of them turns the `metrics` gate on."""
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
    accept: list[str] = []
    """In `ci`, the `--accept` values to add so that it passes. If it is accepted, those that it needed."""
    accepted_in: list[str] = []
    """The earlier versions that were recorded with this change accepted."""


class Acceptance(NamedTuple):
    gate: str
    file: str | None


def parse_acceptances(texts: Iterable[str]) -> list[Acceptance]:
    """Parse comma-separated lists of `GATE[:FILE]`."""
    acceptances = []
    for value in (value for text in texts for value in _NEXT_GATE.split(text)):
        names, colon, file = value.partition(":")
        gates = parse_kinds(names, GATES)
        if colon and not file.strip():
            raise BadInput(f"'{gates[-1]}:' names no file. Write GATE or GATE:FILE.", "bad-kind")
        acceptances += [Acceptance(gate, file.strip() or None) for gate in gates]
    return acceptances


class Promoted(Alias):
    """An alias that was set, with the metrics of the versions that it names now and named before."""

    metrics: dict[str, float] = field(default_factory=dict)
    previous_metrics: dict[str, float] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)


class Reviewed(Struct, kw_only=True):
    path: str
    name: str
    status: Literal["recorded", "already-recorded", "passed", "failed", "error"]
    version: int | None = None
    baseline: str | None = None
    gates: list[Gate] = []
    metrics: dict[str, float] = {}
    """The model's own. The baseline's are in `diff`."""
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
    without_registry: bool = False
    """True for a fork's pull request that had no access to the registry. Its models have no baseline."""
    left_out_models: list[str] = []
    """Those of `left_out` that are the files of models in other formats."""
