"""Connections and transactions, the same on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, exc, make_url

from registry.records.errors import BadInput, Damaged, Unavailable

_WRITE_LOCK = 0x6F6E6E78  # "onnx"
_BUSY_SECONDS = 120
# No prepared statements: one plan does not suit both a common op and a rare one, and poolers dislike them.
_POSTGRES = {"connect_timeout": 10, "prepare_threshold": None}
# With too little work_mem to hash a subquery, NOT IN takes quadratic time: many minutes at a million versions.
_SNAPSHOT = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off; SET LOCAL work_mem = '256MB'"
)
# Under a stricter default, the snapshot would be taken before the wait for the lock, and miss the last writer's rows.
_TURN = f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
_SQLITE_PARAMETERS = 32_766  # in one statement; 999 before 3.32
_UNDEFINED_TABLE = "42P01"


class Emptied(Unavailable):
    """The tables went while the database was open."""

    advice = "has lost its tables. If it was replaced by an empty one, stop the servers and run `registry recover`."


class Database:
    """Writers take turns, on both databases. That keeps the log gapless and leaves no race between a push and gc.

    Nothing slow may happen inside `write`.
    """

    def __init__(self, url: str | URL) -> None:
        self.url = _checked(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.address = (self.is_sqlite and self.url.database) or self.url.render_as_string(hide_password=True)
        arguments = {"timeout": _BUSY_SECONDS} if self.is_sqlite else _POSTGRES
        try:
            self._engine = create_engine(
                self.url, connect_args=arguments, pool_pre_ping=not self.is_sqlite, pool_timeout=_BUSY_SECONDS
            )
        except ImportError:
            raise BadInput("PostgreSQL needs an extra: install onnx-registry[postgres].", "missing-extra") from None
        # SQLite's own waiting is by sleeping, so this process's threads queue here instead.
        self._turn = threading.Lock() if self.is_sqlite else nullcontext()
        if self.is_sqlite:
            event.listen(self._engine, "connect", _configure_sqlite)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot. Keep it short: in SQLite it holds writers up."""
        start = "BEGIN" if self.is_sqlite else _SNAPSHOT
        with self._transaction(start) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        start = "BEGIN IMMEDIATE" if self.is_sqlite else _TURN
        with self._turn, self._transaction(start) as connection:
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, start: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(start)
                yield connection
        except (exc.DatabaseError, exc.InterfaceError, exc.TimeoutError) as error:
            original = getattr(error, "orig", error)
            cause = " ".join(str(original).split())
            if cause.startswith("no such table") or getattr(original, "sqlstate", None) == _UNDEFINED_TABLE:
                raise Emptied(f"The database at {self.address} {Emptied.advice}") from error
            if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError):
                raise Unavailable(f"The database at {self.address} failed: {cause}") from error
            if type(error) is not exc.DatabaseError or not self.is_sqlite:
                raise
            raise Damaged(
                f"The database at {self.address} is damaged ({error.orig}). Move it aside and run `registry recover`."
            ) from error


def _checked(url: str | URL) -> URL:
    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise BadInput("ONNX_REGISTRY_DATABASE is not an SQLAlchemy URL.", "bad-setting") from None
    if parsed.drivername in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.get_backend_name() not in ("sqlite", "postgresql") or parsed.database in (None, "", ":memory:"):
        raise BadInput("ONNX_REGISTRY_DATABASE must name an SQLite file or a PostgreSQL database.", "bad-setting")
    return parsed


def _configure_sqlite(connection: Any, _: object) -> None:
    if connection.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) < _SQLITE_PARAMETERS:
        raise BadInput(
            f"This Python's SQLite ({sqlite3.sqlite_version}) takes too few parameters in a statement. "
            "Use a Python with SQLite 3.32 or later, or PostgreSQL.",
            "old-sqlite",
        )
    connection.isolation_level = None  # we say BEGIN ourselves
    connection.execute("PRAGMA foreign_keys = ON")
    # The rollback journal stays: WAL is unsafe on network folders. EXTRA is FULL, plus a sync of the journal's
    # removal, without which a power cut could undo a commit that the store has already heard of.
    connection.execute("PRAGMA synchronous = EXTRA")
    connection.execute("PRAGMA cache_size = -32000")
