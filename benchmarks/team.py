"""Search on PostgreSQL, in a throwaway cluster with its default settings. Needs SeaweedFS too, for our store."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import Cost, heading, row, run
from benchmarks.search import SIZE, compare, our_times
from tests.support import services

VERSIONS = int(os.environ.get("BENCH_VERSIONS", SIZE))
MANY_VERSIONS = int(os.environ.get("BENCH_MANY_VERSIONS", 1_000_000))


def _analyze(url: str) -> None:
    """With VACUUM, or autovacuum would start on the new rows while they are being timed."""
    run(services.postgres_program("psql"), "--no-psqlrc", "--command=VACUUM ANALYZE", url)


@contextmanager
def team_services() -> Iterator[services.Services]:
    if lacking := services.lacking():
        raise SystemExit(f"This benchmark needs {lacking}.")
    folder = Path(tempfile.mkdtemp(prefix="registry-bench-"))  # the postgres user may not be able to enter WORK
    try:
        yield services.start(folder)
    finally:
        services.stop(folder)


@contextmanager
def _filled(size: int) -> Iterator[tuple[services.Services, dict[str, str]]]:
    """The services, and the variables that name our registry in them."""
    with team_services() as started, started.registry() as variables:
        run(sys.executable, "-m", "benchmarks.filling", size, **variables)
        _analyze(variables["ONNX_REGISTRY_DATABASE"])
        yield started, variables


def search() -> None:
    with _filled(VERSIONS) as (started, ours):
        started.sql("CREATE DATABASE mlflow")
        url = started.database_url("mlflow")
        theirs = url.replace("postgresql:", "postgresql+psycopg:")
        run(sys.executable, "-m", "benchmarks.peers.mlflow_search", "fill", theirs, VERSIONS)
        _analyze(url)
        compare(f"Search among {VERSIONS:,} versions, on PostgreSQL", ours, theirs)


def million() -> None:
    with _filled(MANY_VERSIONS) as (_, ours):
        times = our_times(ours)
    heading(f"Search among {MANY_VERSIONS:,} versions, on PostgreSQL, with no peer")
    for query, seconds in times.items():
        row(f"`{query}`", Cost(seconds))
