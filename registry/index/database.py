"""Connections and transactions, the same on SQLite and PostgreSQL."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, create_engine, event, exc, inspect, make_url

from registry.index import disk_reserve
from registry.records.errors import BadInput, Damaged, RegistryError, Unavailable
from registry.records.permissions import share_with_group

_WRITE_LOCK = 0x6F6E6E78  # "onnx"
_BUSY_SECONDS = 120
_LOCK_WAIT_SECONDS = 20  # on PostgreSQL, where a proxy may give up after 30
_SILENT_HOLDER_SECONDS = 30
# No prepared statements: one plan does not suit both a common op and a rare one, and poolers dislike them.
_POSTGRES = {"connect_timeout": 10, "prepare_threshold": None, "client_encoding": "utf8"}
# With too little work_mem to hash a subquery, NOT IN takes quadratic time: many minutes at a million versions.
_SNAPSHOT = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off; SET LOCAL work_mem = '256MB'"
)
# Under a stricter default, the snapshot would be taken before the wait for the lock, and miss the last writer's rows.
_TAKE_LOCK = (
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {wait:.0f}; "
    "SET LOCAL idle_in_transaction_session_timeout = {silent:.0f}; SELECT pg_advisory_xact_lock({lock})"
)
# A client that freezes in the middle of a batch of statements is not "idle in transaction", so that limit misses it.
_END_SILENT_HOLDER = """
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND classid = 0 AND objid = {lock} AND datname = current_database()
    AND wait_event_type = 'Client' AND state_change < now() - interval '{silent} s'
"""
_SQLITE_PARAMETERS = 32_766  # in one statement; 999 before 3.32
_UNDEFINED_TABLE, _LOCK_TIMEOUT = "42P01", "55P03"
_NEEDS_RIGHTS = "Its role needs USAGE and CREATE on the schema, and must own the registry's tables."
_NEEDS_UTF8 = "Make a database with ENCODING 'UTF8' TEMPLATE template0."
_ADVICE = {  # by SQLSTATE
    "42501": _NEEDS_RIGHTS,
    "3F000": _NEEDS_RIGHTS,
    "25006": "Changes need the primary server, with default_transaction_read_only off.",
    "22P05": f"{_NEEDS_UTF8} Then point the registry at it and run `registry recover`.",
}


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
        # This process's writers queue here. SQLite would wait by sleeping, and on PostgreSQL each would hold a
        # connection that readers need.
        self._turn = threading.Lock()
        if self.is_sqlite:
            event.listen(self._engine, "connect", _configure_sqlite)
            event.listen(self._engine, "checkout", self._notice_replaced_file)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One snapshot. Keep it short: in SQLite it holds writers up."""
        start = "BEGIN" if self.is_sqlite else _SNAPSHOT
        with self._transaction(start) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        patience = _BUSY_SECONDS if self.is_sqlite else _LOCK_WAIT_SECONDS
        deadline = time.monotonic() + patience
        if not self._turn.acquire(timeout=patience):
            raise _busy()
        try:
            wait = max(1, 1000 * (deadline - time.monotonic()))  # 0 would mean for ever
            take_lock = _TAKE_LOCK.format(wait=wait, silent=1000 * _SILENT_HOLDER_SECONDS, lock=_WRITE_LOCK)
            with self._transaction("BEGIN IMMEDIATE" if self.is_sqlite else take_lock) as connection:
                yield connection
        finally:
            self._turn.release()

    def exists(self) -> bool:
        """Whether a registry was ever made in it."""
        if self.is_sqlite and not os.path.exists(self.address):
            return False
        with self.read() as connection:
            return inspect(connection).has_table("registry_revision")

    def create_file(self) -> None:
        """Make SQLite's file, which SQLite itself would make writable by its owner alone."""
        if self.is_sqlite and not os.path.exists(self.address):
            with suppress(FileExistsError):
                with open(self.address, "xb"):
                    pass
                share_with_group(self.address)

    def require_unicode(self, connection: Connection) -> None:
        """SQL_ASCII will do, since it keeps the UTF-8 that it is sent."""
        encoding = "UTF8" if self.is_sqlite else connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise BadInput(
                f"The database at {self.address} has the encoding {encoding}, which cannot hold every name in a "
                f"model. {_NEEDS_UTF8}",
                "bad-setting",
            )

    def keep_reserve(self) -> None:
        if self.is_sqlite:
            disk_reserve.top_up(self.address)

    @contextmanager
    def reserve_released(self) -> Iterator[None]:
        """Lends the reserved space to a command that frees space, and takes it back before other writers can."""
        if self.is_sqlite:
            disk_reserve.release_if_full(self.address)
        try:
            yield
        finally:
            self.keep_reserve()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, start: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(start)
                yield connection
        except (exc.DatabaseError, exc.InterfaceError, exc.TimeoutError) as error:
            if getattr(getattr(error, "orig", None), "sqlstate", None) == _LOCK_TIMEOUT:
                self._end_silent_holder()
                raise _busy() from error
            if explained := self._explain(error):
                raise explained from error
            raise

    def _explain(self, error: exc.SQLAlchemyError) -> RegistryError | None:
        """None for an error that is the program's fault."""
        original = getattr(error, "orig", error)
        state = getattr(original, "sqlstate", None)
        cause = " ".join((original.diag.message_primary if state else str(original)).split())  # type: ignore[union-attr]
        if cause.startswith("no such table") or state == _UNDEFINED_TABLE:
            return Emptied(f"The database at {self.address} {Emptied.advice}")
        if self.is_sqlite and cause == "database or disk is full":
            advice = "Free a few megabytes on that disk, and `registry gc` can free the rest."
            return Unavailable(f"The database at {self.address} failed: {cause}. {advice}")
        if state in _ADVICE:
            return Unavailable(f"The database at {self.address} refused: {cause}. {_ADVICE[state]}")
        if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.InternalError | exc.TimeoutError):
            return Unavailable(f"The database at {self.address} failed: {cause}")
        if self.is_sqlite and type(error) is exc.DatabaseError:
            return Damaged(
                f"The database at {self.address} is damaged ({cause}). Move it aside and run `registry recover`."
            )
        return None

    def _end_silent_holder(self) -> None:
        with suppress(exc.SQLAlchemyError), self._engine.begin() as connection:  # it may be another role's
            connection.exec_driver_sql(_END_SILENT_HOLDER.format(lock=_WRITE_LOCK, silent=_SILENT_HOLDER_SECONDS))

    def _notice_replaced_file(self, connection: Any, record: Any, _: object) -> None:
        """A pooled connection would go on reading the old file, or its cached pages."""
        if not os.path.exists(self.address):
            raise Emptied(f"The database at {self.address} {Emptied.advice}")
        status = os.stat(self.address)
        if record.info.setdefault("inode", status.st_ino) != status.st_ino:
            raise exc.DisconnectionError
        # SQLite trusts its cache if the file's change counter is the same, which it can be after a restore.
        if record.info.get("modified") != status.st_mtime_ns:
            record.info["modified"] = status.st_mtime_ns
            connection.execute("PRAGMA shrink_memory")


def _busy() -> Unavailable:
    return Unavailable(
        "Another writer has held the database's lock for too long, so nothing was changed. Try again.", "busy"
    )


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
    connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync leaves the data in the drive's cache
    connection.execute("PRAGMA cache_size = -32000")


_Item = TypeVar("_Item")


def in_groups(items: Iterable[_Item], size: int = 2000) -> Iterator[list[_Item]]:
    """Few enough at a time for one IN list."""
    listed = list(items)
    return (listed[start : start + size] for start in range(0, len(listed), size))
