"""A database and the store that belongs to it, and the order in which a change reaches both."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import URL, Connection, insert, select

from registry.index import changes, log, schema
from registry.index.database import Database
from registry.index.migrating import migrate
from registry.records.errors import BadInput, Conflict
from registry.records.facts import Graph
from registry.records.log import Action, Entry, now
from registry.records.settings import DATABASE_FILE, STORE_FOLDER, Location
from registry.records.tokens import Caller
from registry.store import journal
from registry.store.folder import Folder
from registry.store.objects import Objects


class Change:
    """A write transaction that is told in log entries."""

    def __init__(self, connection: Connection, caller: Caller) -> None:
        self.connection = connection
        self.entries: list[Entry] = []
        self.caller = caller
        self._head = log.head(connection)

    def record(self, action: Action, graphs: Sequence[Graph] = (), **fields: Any) -> None:
        seq = self._head + len(self.entries) + 1
        fields = {"at": now(), "actor": self.caller.name, **fields, "seq": seq, "action": action}
        entry = Entry(**fields)
        if entry.model:
            self.caller.require_write(entry.model)
        changes.apply(self.connection, entry, graphs)
        self.entries.append(entry)


@dataclass(frozen=True)
class Site:
    database: Database
    objects: Objects
    caller: Caller
    pulse: Callable[[], None] = lambda: None
    """Called as long work gets on, so that a watchdog can tell it from a hang."""

    @contextmanager
    def change(self) -> Iterator[Change]:
        """Commit, write the journal, and only then return: what is acknowledged outlives the database."""
        self.check_current()
        with self.database.write() as connection:
            change = Change(connection, self.caller)
            yield change
            log.hold(connection, change.entries)
            held = log.held(connection)  # ours, and any that a writer before us did not get to flush
        if held:
            journal.append(self.objects, max(held), list(held.values()))
            with self.database.write() as connection:
                log.release(connection, max(held))

    def check_current(self) -> None:
        """Refuse a database that lacks entries of the store's journal: it would give out numbers twice."""
        with self.database.read() as connection:
            known = log.head(connection)
        stored = journal.head(self.objects, known)
        if stored > known:
            with self.database.read() as connection:  # another writer may just have added them
                known = log.head(connection)
        if stored > known:
            raise _behind(self, f"lacks the last {stored - known:,} of the changes that its store records")


def open_site(location: Location, caller: Caller, *, paired: bool = True) -> Site:
    if not (location.database and location.storage):
        os.makedirs(location.address, exist_ok=True)
    objects = _objects(location.storage or os.path.join(location.address, STORE_FOLDER))
    database = Database(
        location.database or URL.create("sqlite", database=os.path.join(location.address, DATABASE_FILE))
    )
    site = Site(database, objects, caller)
    try:
        marker = journal.read_marker(objects)
        # With tables and no rows, a server that is still running would call every token unknown.
        migrate(database, lambda: _require_no_history(site) if paired else None)
        with database.read() as connection:
            identity = connection.scalar(select(schema.registry.c.identity))
        if paired and (not marker or marker.identity != identity):
            _pair(site)
    except BaseException:
        database.close()
        raise
    return site


def _objects(storage: str) -> Objects:
    if "://" not in storage:
        return Folder(storage)
    try:
        from registry.store.s3 import Bucket
    except ImportError:
        raise BadInput("S3 needs an extra: install onnx-registry[s3].", "missing-extra") from None
    return Bucket(storage)


def _pair(site: Site) -> None:
    """Give a new database and a new store one identity, and refuse any other pair."""
    with site.database.write() as connection:
        marker, identity = journal.read_marker(site.objects), connection.scalar(select(schema.registry.c.identity))
        if identity and marker and marker.identity == identity:
            return
        if identity:
            found = "belongs to another registry" if marker else "is missing or empty"
            raise Conflict(
                f"The store at {site.objects.address} {found}, so it is not the one that the database at "
                f"{site.database.address} describes. Check ONNX_REGISTRY_STORAGE and ONNX_REGISTRY_DATABASE.",
                "wrong-store",
            )
        _require_no_history(site)
        identity = marker.identity if marker else os.urandom(16).hex()
        if not marker:
            journal.write_marker(site.objects, identity)
        connection.execute(insert(schema.registry), {"id": 1, "identity": identity})


def _require_no_history(site: Site) -> None:
    if journal.head(site.objects):
        raise _behind(site, "is empty, but its store is not")


def _behind(site: Site, how: str) -> Conflict:
    return Conflict(
        f"The database at {site.database.address} {how}. If it was lost or restored from a backup, "
        "run `registry recover`.",
        "database-behind",
    )
