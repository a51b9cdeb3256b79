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
# The default random_page_cost suits spinning disks, and prefers reading all of `versions` to a covering index.
_SNAPSHOT = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off; SET LOCAL work_mem = '256MB'; "
    "SET LOCAL random_page_cost = 1.1"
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
_RIGHTS_ADVICE = "Its role needs USAGE and CREATE on the schema, and must own the registry's tables."
_UTF8_ADVICE = "Make a database with ENCODING 'UTF8' TEMPLATE template0."
_ADVICE = {  # by SQLSTATE
    "42501": _RIGHTS_ADVICE,
    "3F000": _RIGHTS_ADVICE,
    "25006": "Changes need the primary server, with default_transaction_read_only off.",
    "22P05": f"{_UTF8_ADVICE} Then point the registry at it and run `registry recover`.",
}


class Emptied(Unavailable):
    """The tables disappeared while the database was open."""

    advice = "has lost its tables. If it was replaced by an empty one, stop the servers and run `registry recover`."


class Database:
    """A SQLite or PostgreSQL database with one writer at a time.

    That keeps the log gapless and leaves no race between a push and gc. Nothing slow may happen inside `write`.
    """

    def __init__(self, url: str | URL) -> None:
        self.url = _parse_url(url)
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
        self._writer_lock = threading.Lock()
        if self.is_sqlite:
            event.listen(self._engine, "connect", _configure_sqlite)
            event.listen(self._engine, "checkout", self._notice_replaced_file)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that reads one snapshot. Keep it short: in SQLite it blocks writers."""
        start = "BEGIN" if self.is_sqlite else _SNAPSHOT
        with self._transaction(start) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        timeout = _BUSY_SECONDS if self.is_sqlite else _LOCK_WAIT_SECONDS
        deadline = time.monotonic() + timeout
        if not self._writer_lock.acquire(timeout=timeout):
            raise _busy_error()
        try:
            wait = max(1, 1000 * (deadline - time.monotonic()))  # 0 would mean for ever
            take_lock = _TAKE_LOCK.format(wait=wait, silent=1000 * _SILENT_HOLDER_SECONDS, lock=_WRITE_LOCK)
            with self._transaction("BEGIN IMMEDIATE" if self.is_sqlite else take_lock) as connection:
                yield connection
        finally:
            self._writer_lock.release()

    def exists(self) -> bool:
        """True if a registry was ever created in this database."""
        if self.is_sqlite and not os.path.exists(self.address):
            return False
        with self.read() as connection:
            return inspect(connection).has_table("registry_revision")

    def create_file(self) -> None:
        """Create SQLite's file and share it with the group. SQLite would make it writable by its owner only."""
        if self.is_sqlite and not os.path.exists(self.address):
            with suppress(FileExistsError):
                with open(self.address, "xb"):
                    pass
                share_with_group(self.address)

    def require_unicode(self, connection: Connection) -> None:
        """Refuse an encoding that cannot hold all of Unicode. SQL_ASCII passes, since it stores UTF-8 unchanged."""
        encoding = "UTF8" if self.is_sqlite else connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise BadInput(
                f"The database at {self.address} has the encoding {encoding}, which cannot hold every name in a "
                f"model. {_UTF8_ADVICE}",
                "bad-setting",
            )

    def keep_reserve(self) -> None:
        if self.is_sqlite:
            disk_reserve.top_up(self.address)

    @contextmanager
    def reserve_released(self) -> Iterator[None]:
        """Release the disk reserve for a command that frees space, and refill it before others take the space."""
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
                raise _busy_error() from error
            if translated := self._translate_error(error):
                raise translated from error
            raise

    def _translate_error(self, error: exc.SQLAlchemyError) -> RegistryError | None:
        """The error to show the user, or None if the cause is a bug in this program."""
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
        with (
            suppress(exc.SQLAlchemyError),
            self._engine.begin() as connection,
        ):  # may fail if the holder has another role
            connection.exec_driver_sql(_END_SILENT_HOLDER.format(lock=_WRITE_LOCK, silent=_SILENT_HOLDER_SECONDS))

    def _notice_replaced_file(self, connection: Any, record: Any, _: object) -> None:
        """Reconnect or drop the page cache if the file was replaced, or a pooled connection would read old data."""
        if not os.path.exists(self.address):
            raise Emptied(f"The database at {self.address} {Emptied.advice}")
        status = os.stat(self.address)
        if record.info.setdefault("inode", status.st_ino) != status.st_ino:
            raise exc.DisconnectionError
        # SQLite trusts its cache if the file's change counter is the same, which it can be after a restore.
        if record.info.get("modified") != status.st_mtime_ns:
            record.info["modified"] = status.st_mtime_ns
            connection.execute("PRAGMA shrink_memory")


def _busy_error() -> Unavailable:
    return Unavailable(
        "Another writer has held the database's lock for too long, so nothing was changed. Try again.", "busy"
    )


def _parse_url(url: str | URL) -> URL:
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
    connection.isolation_level = None  # `_transaction` sends BEGIN itself
    connection.execute("PRAGMA foreign_keys = ON")
    # The rollback journal stays: WAL is unsafe on network folders. EXTRA is FULL, plus a sync of the journal's
    # removal, without which a power cut could undo a commit that is already in the store's journal.
    connection.execute("PRAGMA synchronous = EXTRA")
    connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync leaves the data in the drive's cache
    connection.execute("PRAGMA cache_size = -32000")


_Item = TypeVar("_Item")


def in_groups(items: Iterable[_Item], size: int = 2000) -> Iterator[list[_Item]]:
    """Split the items into lists that are short enough for one SQL IN list."""
    all_items = list(items)
    return (all_items[start : start + size] for start in range(0, len(all_items), size))
