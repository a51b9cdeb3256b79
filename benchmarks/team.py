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


def _analyze(url: str) -> None:
    """With VACUUM, or autovacuum would start on the new rows while they are being timed."""
    run(services.postgres_program("psql"), "--no-psqlrc", "--command=VACUUM ANALYZE", url)


@contextmanager
def team_services() -> Iterator[services.Services]:
    if lacking := services.missing_service():
        raise SystemExit(f"This benchmark needs {lacking}.")
    folder = Path(tempfile.mkdtemp(prefix="registry-bench-"))  # the postgres user may not be able to enter WORK
    try:
        yield services.start(folder)
    finally:
        services.stop(folder)


def mlflow_database(started: services.Services) -> str:
    """Creates a database, and returns MLflow's address for it."""
    started.sql("CREATE DATABASE mlflow")
    return started.database_url("mlflow").replace("postgresql:", "postgresql+psycopg:")


@contextmanager
def _filled(size: int) -> Iterator[tuple[services.Services, dict[str, str]]]:
    """The services, and the variables that name our registry in them."""
    with team_services() as started, started.registry() as variables:
        run(sys.executable, "-m", "benchmarks.fill_registry", size, **variables)
        _analyze(variables["ONNX_REGISTRY_DATABASE"])
        yield started, variables


def search() -> None:
    with _filled(VERSIONS) as (started, ours):
        theirs = mlflow_database(started)
        run(sys.executable, "-m", "benchmarks.peers.mlflow_search", "fill", theirs, VERSIONS)
        _analyze(started.database_url("mlflow"))
        compare(f"Search among {VERSIONS:,} versions, on PostgreSQL", ours, theirs)
        _multiply(ours["ONNX_REGISTRY_DATABASE"], 10)
        _analyze(ours["ONNX_REGISTRY_DATABASE"])
        heading(f"The same catalogue ten times over, {10 * VERSIONS:,} versions, with no peer")
        for query, seconds in our_times(ours).items():
            row(f"`{query}`", Cost(seconds))


def _multiply(url: str, times: int) -> None:
    """Repeats the catalogue under other names and ids, in SQL: through the log, a million versions take an hour."""
    import psycopg

    ids = {"id", "model_id", "version_id", "architecture_id", "seq"}
    statements = ["SET session_replication_role = replica"]  # no check of foreign keys
    with psycopg.connect(url) as connection:
        for table in ("models", "architectures", "graphs", "opsets", "ops", "graph_needs", "versions", "tags", "log"):
            columns = [column.name for column in connection.execute(f"SELECT * FROM {table} LIMIT 0").description or ()]
            unique = {"models": ("name", "name_folded"), "architectures": ("digest",)}.get(table, ())
            values = (
                f"{name} + copy * {VERSIONS}"
                if name in ids
                else f"{name} || '-' || copy"
                if name in unique
                else f'"{name}"'
                for name in columns
            )
            statements.append(
                f"INSERT INTO {table} SELECT {', '.join(values)} FROM generate_series(1, {times - 1}) copy, {table}"
            )
        connection.execute("; ".join(statements))
