import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from registry import Conflict, Registry, migrations
from registry.index.database import Database
from registry.index.migrate import HEAD, migrate
from registry.index.schema import schema
from tests.support.models import conv


@pytest.fixture
def migrated(tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/migrated.db")) as database:
        migrate(database)
        yield database


def definitions(database):
    with database.read() as connection:
        rows = connection.exec_driver_sql("SELECT name, sql FROM sqlite_master WHERE tbl_name != 'registry_revision'")
        return {name: {part.strip() for part in re.split(r",\s|\n", sql)} for name, sql in rows if sql}


def test_migrations_give_the_schema(migrated):
    with migrated.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "registry_revision"})
        assert compare_metadata(context, schema) == []


def test_migrations_give_the_checks_and_partial_indexes_that_alembic_does_not_compare(migrated, tmp_path):
    with closing(Database(f"sqlite:///{tmp_path}/created.db")) as created:
        with created.write() as connection:
            schema.create_all(connection)
        assert definitions(migrated) == definitions(created)


def test_head_is_the_newest_revision():
    assert ScriptDirectory(str(Path(migrations.__file__).parent)).get_heads() == [HEAD]


def test_newer_database_is_refused_unchanged(tmp_path):
    with Registry.open(tmp_path) as registry:
        registry.push(conv(), name="net")
    with closing(sqlite3.connect(tmp_path / "registry.db")) as connection, connection:
        connection.execute("UPDATE registry_revision SET version_num = '9999'")

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    with Registry.open(tmp_path) as registry:
        for use in (registry.models, lambda: registry.push(conv(1), name="net")):
            with pytest.raises(Conflict, match="Upgrade") as caught:
                use()
            assert caught.value.code == "too-new"
    assert files() == before
