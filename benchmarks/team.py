"""A throwaway PostgreSQL and SeaweedFS, for the benchmarks of a team's stack."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support import services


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
