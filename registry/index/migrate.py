"""Brings a database's schema up to this release."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, inspect

from registry.index.database import Database
from registry.records.errors import Conflict

HEAD = "0002"
"""The newest revision, repeated here so that opening a current database does not load Alembic."""


def migrate(database: Database, before_creating: Callable[[], None] = lambda: None) -> None:
    database.create_file()
    with database.read() as connection:
        if _revision(connection, database) == HEAD:
            return
    from alembic import command
    from alembic.config import Config

    from registry import migrations

    with database.write() as connection:
        revision = _revision(connection, database)  # another process may have got here first
        if revision == HEAD:
            return
        if not revision:
            database.require_unicode(connection)
            before_creating()
        elif database.is_sqlite:
            _back_up(database.address, f"{database.address}.{revision}.backup")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent).replace("%", "%%"))
        command.upgrade(config, "head")


def _revision(connection: Connection, database: Database) -> str | None:
    if not inspect(connection).has_table("registry_revision"):
        return None
    revision: str | None = connection.exec_driver_sql("SELECT version_num FROM registry_revision").scalar()
    if revision and revision > HEAD:
        raise Conflict(
            f"The database at {database.address} was written by a newer release (schema {revision}; this one knows "
            f"{HEAD}). Upgrade onnx-registry.",
            "too-new",
        )
    return revision


def _back_up(path: str, backup: str) -> None:
    # Use SQLite's backup API, since closing a plain handle on the file would drop this process's lock on it.
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(f"{backup}.partial")) as target:
        source.backup(target)
    os.replace(f"{backup}.partial", backup)
