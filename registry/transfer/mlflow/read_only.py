"""Keeps MLflow's client from writing to a database or a folder, as it does when it opens one. For the child only."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, create_engine, event, inspect

_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    "postgresql": "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY",
    "mysql": "SET SESSION TRANSACTION READ ONLY",
}


def open_database(uri: str) -> str:
    """Makes the database refuse every write of this process, and returns the URI to give the client.

    The client reads only the schema of its own release. An older SQLite file is therefore migrated, in a copy.
    """
    import mlflow
    from mlflow.store.db import utils

    engine = create_engine(uri)
    if not inspect(engine).has_table("registered_models"):
        raise LookupError("The database has no MLflow registry.")
    try:
        if engine.name == "sqlite" and utils._get_schema_version(engine) != utils._get_latest_schema_revision():
            uri = f"sqlite:///{_copy_of(Path(engine.url.database or ''))}"
            utils._upgrade_db(create_engine(uri))
            return uri
        utils._verify_schema(engine)
    except Exception as error:
        raise LookupError(
            f"MLflow's client {mlflow.__version__} cannot read this database without changing it. Import from its "
            "MLflow server, or install the release of mlflow-skinny that wrote it."
        ) from error

    @event.listens_for(Engine, "connect")
    def refuse_writes(connection: Any, _: object) -> None:
        connection.cursor().execute(_READ_ONLY[engine.name])
        connection.commit()

    return uri


def _copy_of(file: Path) -> Path:
    copy = Path(tempfile.mkdtemp(), "mlflow.db")
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as old, closing(sqlite3.connect(copy)) as new:
        old.backup(new)
    return copy


def open_folder(uri: str) -> None:
    """The client adds a trash folder to a registry that has none. It is given one that exists instead."""
    from mlflow.store.tracking.file_store import FileStore
    from mlflow.utils.file_utils import local_file_uri_to_path

    if not os.path.exists(os.path.join(local_file_uri_to_path(uri), FileStore.TRASH_FOLDER_NAME)):
        FileStore.TRASH_FOLDER_NAME = tempfile.mkdtemp()
