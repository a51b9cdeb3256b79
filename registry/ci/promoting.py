"""Moves an alias only if the version passes the gates, against the version that the alias names now."""

from collections.abc import Sequence

from registry.ci.gates import failing_gates
from registry.records.diffs import parse_kinds
from registry.records.errors import BadInput, GateFailed, NotFound
from registry.records.gates import GATES, CiSettings
from registry.records.names import alias_name, parse_ref
from registry.records.requests import Backend, CheckVersion, Compare, Resolve, SetAlias, Show
from registry.records.versions import Alias


def promote(backend: Backend, request: SetAlias, fail_on: Sequence[str], targets: Sequence[str]) -> Alias:
    wanted = parse_kinds([*fail_on, *["target"] * bool(targets)], GATES)
    if "target" in wanted and not targets:
        raise BadInput(
            "The target gate has no runtime to check. Name one, as in --target onnxruntime@1.20.", "no-target"
        )
    version = backend.call(Show(str(parse_ref(request.ref))))
    exact, alias = f"{version.name}:{version.version}", alias_name(request.alias)
    try:
        current = backend.call(Resolve(f"{version.name}:{alias}")).version
    except NotFound:
        current = 0
    diff = backend.call(Compare(f"{version.name}:{current}", exact)) if current and fail_on else None
    check = backend.call(CheckVersion(exact, list(targets))) if targets else None
    if gates := failing_gates(wanted, version.graphs, diff, check, CiSettings().max_growth):
        raise GateFailed(
            "\n".join([f"{exact} was not made {alias}:", *(f"  {gate.gate}: {gate.message}" for gate in gates)])
        )
    # If someone moved it meanwhile, the comparison was with the wrong version.
    return backend.call(SetAlias(exact, alias, current if request.expect is None else request.expect))
