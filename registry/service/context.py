"""The context that handlers run in: a database, its store, and the transaction that writes to both."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import URL, Connection, insert, select

from registry.index import apply_entry, log, schema
from registry.index.database import Database
from registry.index.migrate import migrate
from registry.records.config import DATABASE_FILE, STORE_FOLDER, Location
from registry.records.errors import BadInput, Damaged, NotFound, Unavailable, as_registry_error
from registry.records.graph import Graph
from registry.records.log import Action, Entry, now
from registry.records.permissions import make_folders
from registry.records.tokens import Caller
from registry.service.consistency import Consistency, database_behind, wrong_store
from registry.store import journal, layout
from registry.store.chunk_cache import ChunkCache
from registry.store.folder import Folder
from registry.store.objects import Objects


class Transaction:
    """A write transaction. Each change is recorded as a log entry and applied to the index."""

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
        apply_entry.apply(self.connection, entry, graphs)
        self.entries.append(entry)


@dataclass(frozen=True)
class Context:
    database: Database
    objects: Objects
    consistency: Consistency
    caller: Caller
    webhook_hosts: tuple[str, ...] = ()
    chunk_cache: ChunkCache | None = None
    direct_downloads: bool = False
    heartbeat: Callable[[], None] = lambda: None
    """Called regularly during long work, so that a watchdog can distinguish it from a hang."""
    before_transaction: Callable[[], None] = lambda: None
    """Called before each change, so that the server no longer treats the job as cancellable."""

    @contextmanager
    def transaction(self, *, frees_space: bool = False, makes_versions: bool = False) -> Iterator[Transaction]:
        """Commit to the database, then write the journal, so that an acknowledged change survives losing the database.

        If the store is not writable, the change is refused beforehand, unless it `frees_space`; the caller must then be
        inside `freeing_space`. If the store fails only after the commit, see `flush`.
        """
        self.before_transaction()
        log_head = self.consistency.check_write()
        if not frees_space:
            self.objects.check_writable(layout.journal_key(log_head + 1))
        with self.database.write() as connection:
            transaction = Transaction(connection, self.caller)
            yield transaction
            log.add_pending(connection, transaction.entries)
            # Before the commit, so that no crash leaves an entry where an older release would come upon it.
            self.consistency.require_format(layout.format_for(entry.action for entry in transaction.entries))
        if frees_space:
            with suppress(Unavailable, OSError):
                self.write_journal()
        else:
            self.flush(makes_versions=makes_versions)

    @contextmanager
    def freeing_space(self, *, dry_run: bool) -> Iterator[None]:
        """Wraps `rm`, `prune` and `gc`, which must work on a full disk."""
        if dry_run:
            yield
            return
        with self.database.reserve_released():
            yield
            self.flush()

    def flush(self, *, makes_versions: bool = False) -> None:
        """Write the journal after a commit. A failure is only a warning, since the change has been made.

        With `makes_versions` it is an error: a version that is not in the journal could have its number assigned again.
        """
        try:
            self.write_journal()
        except (Unavailable, OSError) as raised:
            cause = as_registry_error(raised).message.removesuffix(".")
            if makes_versions:
                raise Unavailable(
                    f"{cause}. The version was recorded, with its aliases, but only in the database. Run the command "
                    "again, which writes it to the store's journal."
                ) from raised
            logging.getLogger("registry").warning(
                "warning: %s. The change was made, but only the database has it until the next change, or "
                "`registry verify`, writes it to the store's journal.",
                cause,
            )
        else:
            self.database.keep_reserve()

    def check_current(self) -> None:
        self.consistency.check_write()

    def update_marker(self) -> None:
        """Raise the format of a marker that was restored from a backup older than the log."""
        with self.database.read() as connection:
            actions = log.actions(connection)
        journal.raise_format(self.objects, layout.format_for(actions))

    def write_journal(self) -> None:
        """Write all pending entries to the journal, including those that an earlier writer left unwritten."""
        with self.database.read() as connection:
            pending = log.pending_entries(connection)
        if pending:
            journal.append(self.objects, max(pending), list(pending.values()))
            # If this fails, the next writer just writes the same entries again.
            with suppress(Unavailable, OSError), self.database.write() as connection:
                log.clear_pending(connection, max(pending))


def open_context(location: Location, caller: Caller, *, create: bool = True, paired: bool = True) -> Context:
    """Open a registry. With `paired=False`, as for `recover`, the database may be empty and the marker damaged."""
    objects = _open_store(location.storage or os.path.join(location.address, STORE_FOLDER))
    database = Database(
        location.database or URL.create("sqlite", database=os.path.join(location.address, DATABASE_FILE))
    )
    try:
        marker = None
        with nullcontext() if paired else suppress(Damaged):
            marker = journal.read_marker(objects)
        if not marker and not journal.head(objects):
            if not paired:
                raise NotFound(f"There is no store at {objects.address} to recover from.", "no-such-store")
            if not create and not database.exists():
                where = f"{database.address} and {objects.address}" if location.storage else location.address
                raise NotFound(f"There is no registry at {where}.", "no-such-registry")
        if not (location.database and location.storage):
            make_folders(location.address)
        # Checked before the tables are created: with empty tables, a running server would reject every token.
        migrate(database, lambda: _require_no_history(database, objects) if paired else None)
        with database.read() as connection:
            identity = connection.scalar(select(schema.registry.c.identity))
        if paired and (not marker or marker.identity != identity):
            identity = _pair(database, objects)
    except BaseException:
        database.close()
        raise
    cache = ChunkCache(*location.chunk_cache) if location.chunk_cache else None
    return Context(database, objects, Consistency(database, objects, identity), caller, location.webhook_hosts, cache)


def _open_store(storage: str) -> Objects:
    if "://" not in storage:
        return Folder(storage)
    try:
        from registry.store.s3 import Bucket
    except ImportError:
        raise BadInput("S3 needs an extra: install onnx-registry[s3].", "missing-extra") from None
    return Bucket(storage)


def _pair(database: Database, objects: Objects) -> str:
    """Give a new database and a new store the same identity. Refuses any other pair that does not match."""
    with database.write() as connection:
        marker, identity = journal.read_marker(objects), connection.scalar(select(schema.registry.c.identity))
        if marker and marker.identity == identity:
            return marker.identity
        if identity:
            raise wrong_store(database, objects, "belongs to another registry" if marker else "is missing or empty")
        _require_no_history(database, objects)
        shared = marker.identity if marker else os.urandom(16).hex()
        if not marker:
            journal.write_marker(objects, shared)
        connection.execute(insert(schema.registry), {"id": 1, "identity": shared})
    return shared


def _require_no_history(database: Database, objects: Objects) -> None:
    if journal.head(objects):
        raise database_behind(database, "is empty, but its store is not")
