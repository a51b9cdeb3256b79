import sqlite3
from contextlib import closing

import pytest

from registry import BadInput, Registry
from registry.index.database import Database


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_writer_sees_what_was_committed_while_it_waited_whatever_the_default_isolation(
    team_stack, team_services, level
):
    url = team_stack["ONNX_REGISTRY_DATABASE"]
    team_services.sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_isolation = '{level}'")
    database = Database(url)
    with database.write() as connection:
        connection.exec_driver_sql("CREATE TABLE numbers (n int)")
    with database.write() as connection:
        with database._engine.begin() as other:  # commits after the statement that waits for the lock has begun
            other.exec_driver_sql("INSERT INTO numbers VALUES (1)")
        seen = connection.exec_driver_sql("SELECT count(*) FROM numbers").scalar()
    database.close()
    assert seen == 1


def test_sqlite_that_takes_few_parameters_is_refused_before_a_large_model_fails(monkeypatch):
    connect = sqlite3.connect

    def as_before_3_32(*args, **options):
        connection = connect(*args, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return connection

    monkeypatch.setattr(sqlite3.dbapi2, "connect", as_before_3_32)
    with pytest.raises(BadInput, match=r"SQLite 3\.32"), Registry.open() as registry:
        registry.search()


def test_negated_search_is_hashed_at_a_million_versions_whatever_the_default_memory(team_stack, team_services):
    url = team_stack["ONNX_REGISTRY_DATABASE"]
    team_services.sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET work_mem = '4MB'")
    explain = (
        "EXPLAIN SELECT 1 FROM generate_series(1, 9) a WHERE a NOT IN (SELECT generate_series(1::bigint, 1000000))"
    )
    with closing(Database(url)) as database:
        with database.read() as connection:
            assert "hashed SubPlan" in str(connection.exec_driver_sql(explain).all())
        with database._engine.begin() as connection:  # the same connection, which must not keep the setting
            assert "hashed SubPlan" not in str(connection.exec_driver_sql(explain).all())
