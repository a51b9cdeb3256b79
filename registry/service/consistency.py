"""Detects a database or a store that was replaced by an older copy, or by another registry's."""

import threading
import time
from contextlib import suppress

from sqlalchemy import Connection, select

from registry.index import log, schema
from registry.index.database import Database
from registry.records.errors import Conflict, Unavailable
from registry.store import journal, layout
from registry.store.objects import Objects

_CHECK_SECONDS = 1
_LOOKUP_SECONDS = 2
_IDENTITY = select(schema.registry.c.identity)


class Consistency:
    def __init__(self, database: Database, objects: Objects, identity: str | None) -> None:
        self._database = database
        self._objects = objects
        self._identity = identity
        self._format = layout.FIRST_FORMAT
        self._journal_head: int | None = None
        self._lock = threading.Lock()
        self._lookup: threading.Thread | None = None
        self._next_lookup = self._next_check = 0.0

    def require_format(self, format: int) -> None:
        """Raise the store's format. A process reads the marker only once for this, as it holds the write lock."""
        if format > self._format:
            journal.raise_format(self._objects, format)
            self._format = format

    def check_write(self) -> int:
        """Compare the database with the store now, and return the number of the last log entry.

        An outdated database would assign numbers twice, and an outdated store would get a gap in its journal.
        """
        with self._database.read() as connection:
            log_head, journaled = log.head(connection), log.journaled(connection)
            self._check_identity(connection)
        journal_head = journal.head(self._objects, max(journaled - 1, 0))
        if journal_head < journaled:
            raise Conflict(
                f"The store at {self._objects.address} lacks the last changes that its database records. If it is "
                "not mounted, mount it. If it was restored from a backup, run `registry recover`.",
                "store-behind",
            )
        self._journal_head = journal_head
        if journal_head > log_head:
            self._check_database()  # reads the log again, since another writer may just have added entries
        return log_head

    def check_read(self) -> None:
        """Compare the two at most once a second. An outdated database would serve old aliases and revoked tokens."""
        with self._lock:
            started = time.monotonic()
            if started < self._next_check:
                return
            if started >= self._next_lookup:
                self._refresh_journal_head()
                self._next_lookup = started + _CHECK_SECONDS
            self._check_database()
            self._next_check = self._next_lookup

    def _refresh_journal_head(self) -> None:
        """Look up the journal's last entry. While the store is down or slow, reads use the last value seen."""
        if self._lookup and self._lookup.is_alive():
            return
        with self._database.read() as connection:
            log_head = log.head(connection)
        if self._journal_head is None:
            self._journal_head = journal.head(self._objects, log_head)
            return

        def look_up() -> None:
            with suppress(Unavailable, OSError):
                self._journal_head = journal.head(self._objects, log_head)

        self._lookup = threading.Thread(target=look_up, daemon=True)
        self._lookup.start()
        self._lookup.join(_LOOKUP_SECONDS)

    def _check_database(self) -> None:
        journal_head = (
            self._journal_head or 0
        )  # taken before the database is read, so that a concurrent write causes no alarm
        with self._database.read() as connection:
            log_head = log.head(connection)
            self._check_identity(connection)
        if journal_head > log_head:
            raise database_behind(
                self._database, f"lacks the last {journal_head - log_head:,} of the changes that its store records"
            )

    def _check_identity(self, connection: Connection) -> None:
        if connection.scalar(_IDENTITY) not in (None, self._identity):  # the identity is None until `recover` ends
            raise wrong_store(self._database, self._objects, "belongs to another registry")


def database_behind(database: Database, problem: str) -> Conflict:
    return Conflict(
        f"The database at {database.address} {problem}. "
        "If it was lost or restored from a backup, run `registry recover`.",
        "database-behind",
    )


def wrong_store(database: Database, objects: Objects, problem: str) -> Conflict:
    return Conflict(
        f"The store at {objects.address} {problem}, so it is not the one that the database at {database.address} "
        "describes. Check ONNX_REGISTRY_STORAGE and ONNX_REGISTRY_DATABASE.",
        "wrong-store",
    )
