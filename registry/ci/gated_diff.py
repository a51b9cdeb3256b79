"""`registry diff`: compares two models where that is cheapest, runs them if asked, and applies `--fail-on`."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from registry.arguments import AnyPath
from registry.protocol.requests import Backend, Compare, Show
from registry.records.diff import DIFF_GATES, Diff, parse_kinds
from registry.records.errors import NotFound
from registry.records.graph import Graph
from registry.records.refs import is_path
from registry.records.run import RUN_GATES


def gated_diff(
    backend: Backend,
    old: AnyPath,
    new: AnyPath | None,
    fail_on: Sequence[str],
    *,
    run: bool,
    inputs: AnyPath | None,
    dims: Mapping[str, int] | None,
    provider: str | None,
    detail: bool,
) -> Diff:
    gates = parse_kinds(fail_on, DIFF_GATES)
    if new is None:
        old, new = _with_previous(backend, os.fspath(old))
    if run or inputs or dims or provider or not set(gates).isdisjoint(RUN_GATES):
        from registry.ci.pyproject import run_settings
        from registry.run.subjects import run_subjects

        diff, _ = run_subjects(backend, old, new, run_settings(inputs, dims, provider), dims or (), detail=detail)
        assert diff
    elif _is_stored(old) and _is_stored(new):
        diff = backend.call(Compare(os.fspath(old), os.fspath(new)))  # runs where the weights are stored
    else:
        from registry.diff.compare import compare
        from registry.reader.open_version import open_version

        diff = compare(open_version(backend, old), open_version(backend, new))
    if gates:
        from registry.ci.gates import find_failures

        # An added graph lists no tensors in a diff.
        needs_graphs = "nan" in gates and not all(graph.old for graph in diff.graphs)
        failed = find_failures(gates, _new_graphs(backend, new, diff) if needs_graphs else [], diff, None, math.inf)
        # Here `files` is a kind of change, and so includes the documentation that the gate lets through.
        diff.failed_on = [gate for gate in gates if gate in failed or gate in diff.changes]
    return diff


def _is_stored(subject: AnyPath) -> bool:
    return isinstance(subject, str) and not is_path(subject)


def _with_previous(backend: Backend, reference: str) -> tuple[str, str]:
    ref, hash_sign, graph = reference.partition("#")
    version = backend.call(Show(ref))
    exact = f"{version.name}:{version.version}"
    if not version.previous:
        raise NotFound(f"{exact} has no earlier version to compare with. Name both versions.", "no-such-version")
    return f"{version.name}:{version.previous}{hash_sign}{graph}", f"{exact}{hash_sign}{graph}"


def _new_graphs(backend: Backend, new: AnyPath, diff: Diff) -> list[Graph]:
    if _is_stored(new):
        return backend.call(Show(diff.new.label)).graphs
    from registry.reader.inspect import inspect

    return inspect(Path(new), tensors=False).graphs
