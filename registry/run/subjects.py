"""Where `run`, `diff --run` and the gates enter: runs a reference or a path, alone or beside a baseline."""

import os
from collections.abc import Iterable

from registry.diff.open_version import OpenVersion
from registry.protocol.requests import Backend
from registry.reader.open_version import open_version
from registry.records.diff import Diff
from registry.records.run import Run, RunSettings
from registry.run.compare import compare_by_running
from registry.run.run import check_dims, run_version
from registry.run.runnable import Runnable
from registry.run.session import require_runtime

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

    require_runtime()
    old = None if baseline is None else (baseline, open_version(backend, baseline))
    new = subject, open_version(backend, subject)
    check_dims([graph for opened in (old, new) if opened for graph in opened[1].contents.graphs], dims)
    return run_against(backend, old, new, settings, detail=detail)
