"""Moves an alias only if the version passes the gates, against the version that the alias names now."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import asdict

from registry.ci.gates import find_failures, gate_message
from registry.ci.model_names import is_named, models_named
from registry.ci.pyproject import project_settings, run_settings
from registry.ci.requirements import Requirement, parse_requirement, unchecked, unmet
from registry.protocol.requests import Answer, Backend, CheckVersion, Compare, Request, SetAlias, Show
from registry.records.ci import GATES, CiSettings, Gate, Promoted
from registry.records.diff import Compared, Diff, parse_kinds
from registry.records.errors import BadInput, GateFailed, NotFound
from registry.records.graph import Notice
from registry.records.refs import alias_name, check_alias_target, parse_ref
from registry.records.run import RUN_GATES, Run
from registry.records.versions import Version
from registry.records.yanks import refuse_alias
from registry.report.metrics import metric_lines


class Dispatch(Protocol):
    def __call__(self, request: Request[Answer]) -> Answer: ...


class Promotion(NamedTuple):
    version: Version
    alias: str
    previous: Version | None
    """The version that the alias names now."""

    @property
    def current(self) -> int:
        return self.previous.version if self.previous else 0

    @property
    def previous_metrics(self) -> dict[str, float] | None:
        return self.previous.metrics if self.previous else None

    @property
    def exact(self) -> str:
        return f"{self.version.name}:{self.version.version}"

    @property
    def baseline(self) -> str:
        return f"{self.version.name}:{self.current}"


def plan_promotion(ask: Dispatch, ref: str, alias: str) -> Promotion:
    version, alias = ask(Show(str(parse_ref(ref)))), alias_name(alias)
    # Before the gates, which may take long.
    check_alias_target(alias, version.name, version.version)
    refuse_alias(f"{version.name}:{version.version}", version.yanked, alias)
    try:
        return Promotion(version, alias, ask(Show(f"{version.name}:{alias}")))
    except NotFound:
        return Promotion(version, alias, None)


def check_promotion(
    ask: Dispatch,
    promotion: Promotion,
    fail_on: Sequence[str],
    targets: Sequence[str] = (),
    backend: Backend | None = None,
    requirements: Sequence[Requirement] = (),
    warnings: list[Notice] | None = None,
) -> list[Gate]:
    """Returns the gates that the promotion fails, and adds to `warnings` what running could not establish.

    The gates that run a model need a `backend`; a server has none.
    """
    gates = parse_kinds([*fail_on, "target"] if targets else list(fail_on), GATES)
    if "target" in gates and not targets:
        raise BadInput(
            "The target gate has no runtime to check. Name one, as in --target onnxruntime@1.20.", "no-target"
        )
    if not backend:
        refuse_run_gates(gates)
    runs_models, run = not set(gates).isdisjoint(RUN_GATES), None
    settings = run_settings(None, None, None) if "size" in gates or runs_models else CiSettings()
    if runs_models:
        from registry.run.subjects import run_subjects

        assert backend
        diff, run = run_subjects(backend, promotion.baseline if promotion.current else None, promotion.exact, settings)
        if warnings is not None:
            warnings += _run_warnings(diff, run, gates)
    else:
        needs_diff = promotion.current and set(gates) - {"target", "metrics"}
        diff = ask(Compare(promotion.baseline, promotion.exact)) if needs_diff else None
    check = ask(CheckVersion(promotion.exact, list(targets))) if targets else None
    old = promotion.previous
    baseline = Compared(promotion.baseline, old.digest, 0, old.metrics) if old else None
    faults = unmet(requirements, promotion.version.metrics, baseline)
    by_gate = find_failures(gates, promotion.version.graphs, diff, check, settings.max_growth, run, faults)
    return [Gate(gate, gate_message(failures)) for gate, failures in by_gate.items()]


def _run_warnings(diff: Diff | None, run: Run | None, gates: Sequence[str]) -> Iterator[Notice]:
    for graph in run.graphs if run else ():
        if graph.verdict != "runs":
            yield Notice(graph.problems[0].code, f"{graph.path} is not known to work. {graph.problems[0].message}")
    if "outputs" not in gates:
        return
    if not diff:
        yield Notice("not-compared", "The alias named no version, so the outputs were not compared.")
    for pair in diff.graphs if diff else ():
        if pair.run and (not pair.run.outputs or pair.run.change == "retrained" or pair.run.has_moved_far):
            yield Notice("not-compared", f"The outputs of {pair.path} are not known to agree with the baseline's.")


def refuse_run_gates(gates: Sequence[str]) -> None:
    if asked := ",".join(gate for gate in gates if gate in RUN_GATES):
        raise BadInput(
            f"A server never runs a model, so it cannot check {asked}. "
            f"On your own machine, use `registry alias set REF ALIAS --fail-on {asked}`.",
            "cannot-run",
        )


def promote(
    backend: Backend, request: SetAlias, fail_on: Sequence[str], targets: Sequence[str], require: Sequence[str]
) -> Promoted:
    gates = parse_kinds([*fail_on, "metrics"] if require else fail_on, GATES)
    promotion = plan_promotion(backend.call, request.ref, request.alias)
    exact, alias, metrics = promotion.exact, promotion.alias, promotion.version.metrics
    requirements = _requirements(promotion.version.name, require) if "metrics" in gates else []
    warnings = [] if promotion.previous else unchecked(requirements)
    if failed := check_promotion(backend.call, promotion, gates, targets, backend, requirements, warnings):
        lines = [f"{exact} was not made {alias}:", *(f"  {gate.gate}: {gate.message}" for gate in failed)]
        if changes := metric_lines(promotion.previous_metrics, metrics):
            lines += [f"Metrics, from {promotion.baseline}:" if promotion.previous else "Metrics:"]
            lines += [f"  {change}" for change in changes]
        raise GateFailed("\n".join(lines))
    # If someone moved the alias meanwhile, the comparison was with the wrong version.
    expect = promotion.current if request.expect is None else request.expect
    moved = backend.call(SetAlias(exact, alias, expect, request.message))
    return Promoted(
        **asdict(moved), metrics=metrics, previous_metrics=promotion.previous_metrics or {}, warnings=warnings
    )


def _requirements(name: str, require: Sequence[str]) -> list[Requirement]:
    """Returns the given requirements, or else those that the project's settings have for this model."""
    requirements = [*map(parse_requirement, require or project_settings(Path()).require)]
    for requirement in requirements if require else ():
        models_named(requirement.model, [name], requirement.text)
    if not (own := [requirement for requirement in requirements if is_named(name, requirement.model)]):
        raise BadInput(
            "The metrics gate has nothing to check. Require something, as in --require 'accuracy>=0.9'.",
            "no-requirement",
        )
    return own
