"""Search on PostgreSQL with its default settings. The cluster is kept, stopped, for the next run."""

import sqlite3
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.catalogue import QUERIES
from benchmarks.harness import WORK, Cost, at_most, heading, row, run
from benchmarks.search import PEER, SIZE, compare, keep, our_folder, our_recipe, our_times, their_recipe
from tests.support import services

_CLUSTER = WORK / "catalogue-postgres"
_REPEATED = (
    *("models", "versions", "tags", "log"),
    *("architectures", "graphs", "opsets", "ops", "graph_needs", "signatures", "weights", "traits"),
)


@contextmanager
def _cluster() -> Iterator[str]:
    """Yields the server's address."""
    if not services.postgres_program("initdb"):
        raise SystemExit("This benchmark needs PostgreSQL.")
    if not _CLUSTER.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        _CLUSTER.unlink(missing_ok=True)
        _CLUSTER.symlink_to(tempfile.mkdtemp(prefix="registry-bench-"))  # the postgres user may be unable to enter WORK
        services.create_postgres(_CLUSTER.resolve())
    (port,) = services.free_ports(1)
    services.start_postgres(_CLUSTER.resolve(), port)
    try:
        yield f"postgresql://postgres@127.0.0.1:{port}"
    finally:
        services.postgres(_CLUSTER.resolve(), "pg_ctl", "stop")


def _sql(url: str, *statements: str) -> None:
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def _database(server: str, name: str, recipe: str, fill: Callable[[str], object], template: str = "template1") -> str:
    """Fills a database, or reuses it. Returns its address."""

    def create() -> None:
        _sql(f"{server}/postgres", f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name} TEMPLATE {template}")
        fill(f"{server}/{name}")
        _sql(f"{server}/{name}", "VACUUM ANALYZE")  # or autovacuum would start on the new rows while they are timed

    keep(_CLUSTER / f"{name}.filled", recipe, create)
    return f"{server}/{name}"


def _for_mlflow(url: str) -> str:
    return url.replace("postgresql:", "postgresql+psycopg:")


def search() -> None:
    folder = our_folder()
    store = {"ONNX_REGISTRY_URL": str(folder), "ONNX_REGISTRY_STORAGE": str(folder / "store")}
    recipe = our_recipe() + (folder / "store/registry.json").read_text()  # a store belongs to one registry
    with _cluster() as server:
        theirs = _database(server, "mlflow", their_recipe(), lambda url: run(*PEER, "fill", _for_mlflow(url), SIZE))
        ours = _database(server, "ours", recipe, lambda url: _copy(folder / "registry.db", url))
        million = _database(server, "million", recipe, lambda url: _multiply(url, 10), template="ours")
        title = f"Search among {SIZE:,} versions, on PostgreSQL"
        compare(title, store | {"ONNX_REGISTRY_DATABASE": ours}, _for_mlflow(theirs))
        times = our_times(store | {"ONNX_REGISTRY_DATABASE": million})
    heading(f"The same catalogue ten times over, {10 * SIZE:,} versions, with no peer")
    for name, seconds in times.items():
        row(f"`{name}`", Cost(seconds), target="300 ms" if seconds <= 0.3 else "300 ms, **missed**")
    at_most("median of the first nine", 1000 * statistics.median(times[query] for query in QUERIES), 100, " ms")
    at_most("median of all", 1000 * statistics.median(times.values()), 100, " ms")


def _copy(path: Path, url: str) -> None:
    """Copies our catalogue from SQLite, which is far quicker than filling it again."""
    import psycopg

    from registry.index.database import Database
    from registry.index.migrate import migrate
    from registry.index.schema import schema

    with closing(Database(url)) as database:
        migrate(database)
    with closing(sqlite3.connect(path)) as source, psycopg.connect(url) as target:
        target.execute("SET session_replication_role = replica")  # no check of foreign keys
        for table in schema.tables.values():
            columns = ", ".join(f'"{column.name}"' for column in table.c)
            with target.cursor().copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
                for values in source.execute(f"SELECT {columns} FROM {table.name}"):
                    copy.write_row(values)


def _multiply(url: str, times: int) -> None:
    """Repeats the catalogue under other names and ids, in SQL: through the log, a million versions take an hour."""
    from registry.index.schema import schema

    ids = {"id", "model_id", "version_id", "architecture_id", "seq"}
    statements = ["SET session_replication_role = replica"]
    for table in _REPEATED:
        names = schema.tables[table].c.keys()
        unique = {"models": ("name", "name_folded"), "architectures": ("digest",)}.get(table, ())
        values = (
            f"{name} + copy * {SIZE}" if name in ids else f"{name} || '-' || copy" if name in unique else f'"{name}"'
            for name in names
        )
        columns = ", ".join(f'"{name}"' for name in names)
        statements.append(
            f"INSERT INTO {table} ({columns}) SELECT {', '.join(values)} "
            f"FROM generate_series(1, {times - 1}) copy, {table}"
        )
    _sql(url, *statements)
