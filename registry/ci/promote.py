"""Moves an alias only if the version passes the gates, against the version that the alias names now."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from registry.ci.gates import failing_gates
from registry.ci.pyproject import run_settings
from registry.protocol.requests import Answer, Backend, CheckVersion, Compare, Request, Resolve, SetAlias, Show
from registry.records.ci import GATES, CiSettings, Gate
from registry.records.diff import parse_kinds
from registry.records.errors import BadInput, GateFailed, NotFound
from registry.records.refs import alias_name, parse_ref
from registry.records.run import RUN_GATES
from registry.records.versions import Alias, Version


class Dispatch(Protocol):
    def __call__(self, request: Request[Answer]) -> Answer: ...


class Promotion(NamedTuple):
    version: Version
    alias: str
    current: int
    """The version that the alias names now, or 0."""

    @property
    def exact(self) -> str:
        return f"{self.version.name}:{self.version.version}"

    @property
    def baseline(self) -> str:
        return f"{self.version.name}:{self.current}"


def plan_promotion(ask: Dispatch, ref: str, alias: str) -> Promotion:
    version, alias = ask(Show(str(parse_ref(ref)))), alias_name(alias)
    try:
        return Promotion(version, alias, ask(Resolve(f"{version.name}:{alias}")).version)
    except NotFound:
        return Promotion(version, alias, 0)


def check_promotion(
    ask: Dispatch,
    promotion: Promotion,
    fail_on: Sequence[str],
    targets: Sequence[str] = (),
    backend: Backend | None = None,
) -> list[Gate]:
    """Returns the gates that the promotion fails. The gates that run a model need a `backend`; a server has none."""
    gates = parse_kinds([*fail_on, "target"] if targets else list(fail_on), GATES)
    if "target" in gates and not targets:
        raise BadInput(
            "The target gate has no runtime to check. Name one, as in --target onnxruntime@1.20.", "no-target"
        )
    runs_models, run = not set(gates).isdisjoint(RUN_GATES), None
    settings = run_settings(None, None, None) if "size" in gates or runs_models else CiSettings()
    if runs_models:
        from registry.run.subjects import run_subjects

        assert backend
        diff, run = run_subjects(backend, promotion.baseline if promotion.current else None, promotion.exact, settings)
    else:
        diff = ask(Compare(promotion.baseline, promotion.exact)) if promotion.current and fail_on else None
    check = ask(CheckVersion(promotion.exact, list(targets))) if targets else None
    return failing_gates(gates, promotion.version.graphs, diff, check, settings.max_growth, run)


def promote(backend: Backend, request: SetAlias, fail_on: Sequence[str], targets: Sequence[str]) -> Alias:
    promotion = plan_promotion(backend.call, request.ref, request.alias)
    exact, alias = promotion.exact, promotion.alias
    if gates := check_promotion(backend.call, promotion, fail_on, targets, backend):
        raise GateFailed(
            "\n".join([f"{exact} was not made {alias}:", *(f"  {gate.gate}: {gate.message}" for gate in gates)])
        )
    # If someone moved the alias meanwhile, the comparison was with the wrong version.
    return backend.call(SetAlias(exact, alias, promotion.current if request.expect is None else request.expect))
