"""Where `run`, `diff --run` and the gates enter: runs a reference or a path, alone or beside a baseline."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from registry.diff.open_version import OpenVersion
from registry.protocol.requests import Backend
from registry.reader.fileset import gather
from registry.reader.open_version import open_version
from registry.records.diff import Diff
from registry.records.errors import BadInput, RegistryError
from registry.records.graph import ONNX
from registry.records.run import NOT_ONNX, Run, RunSettings
from registry.run.compare import compare_by_running
from registry.run.run import check_dims, run_version
from registry.run.runnable import Runnable, has_onnx
from registry.run.session import has_runtime, require_runtime

Subject = str | os.PathLike[str]
"""A reference or a path."""


def run_against(
    backend: Backend,
    baseline: tuple[Subject, OpenVersion] | None,
    subject: tuple[Subject, OpenVersion],
    settings: RunSettings,
    *,
    detail: bool = False,
) -> tuple[Diff | None, Run | None]:
    """Runs `subject`, beside `baseline` if there is one. Each is given with its opened version."""

    new = Runnable.of(backend, *subject)
    if baseline is None:
        return None, run_version(new, settings)
    return compare_by_running(Runnable.of(backend, *baseline), new, settings, detail=detail)


def run_subjects(
    backend: Backend,
    baseline: Subject | None,
    subject: Subject,
    settings: RunSettings,
    dims: Iterable[str] = (),
    *,
    detail: bool = False,
) -> tuple[Diff | None, Run | None]:
    """Like `run_against`, and opens them first. `dims` are the axes that the user named, which must exist."""

    old = None if baseline is None else (baseline, open_version(backend, baseline))
    new = subject, open_version(backend, subject)
    if has_onnx(new[1]):
        require_runtime()
    check_dims([graph for opened in (old, new) if opened for graph in opened[1].contents.graphs], dims)
    return run_against(backend, old, new, settings, detail=detail)


def run_alone(backend: Backend, subject: Subject, settings: RunSettings, dims: Iterable[str] = ()) -> Run:
    """`registry run`. It is an error if there is nothing to run."""
    _, run = run_subjects(backend, None, subject, settings, dims)
    assert run
    if run.is_skipped:
        raise BadInput(f"{run.graphs[0].problems[0].message} Nothing was run.", NOT_ONNX)
    return run


def require_runtime_for(paths: Iterable[Path], advice: str) -> None:
    """Raises if onnxruntime is missing and one of the models on disk has an ONNX graph."""
    if not has_runtime() and any(map(_has_onnx_graph, paths)):
        require_runtime(advice)


def _has_onnx_graph(path: Path) -> bool:
    with suppress(RegistryError, OSError):  # a model that cannot be read is not run, and gets its own error
        return any(model.format == ONNX for model in gather(path).models)
    return False
