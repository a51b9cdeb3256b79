"""The log table, and the pending entries: those that are not yet in the store's journal."""

import msgspec
from sqlalchemy import Connection, delete, func, insert, select

from registry.index.runs import series_key
from registry.index.schema import log, pending
from registry.records.log import Entry
from registry.records.text import fold

_HEAD = select(func.coalesce(func.max(log.c.seq), 0))
_FIRST_PENDING = select(func.min(pending.c.seq))
_LOSSES = select(log.c.entry).where(
    log.c.model_folded.is_(None), log.c.action == "repair", log.c.entry.contains('"lost":')
)
_APPEND, _ADD_PENDING = insert(log), insert(pending)


def head(connection: Connection) -> int:
    return int(connection.execute(_HEAD).scalar_one())


def journaled(connection: Connection) -> int:
    """The number of the last entry that the journal is known to have."""
    first_pending = connection.scalar(_FIRST_PENDING)
    return first_pending - 1 if first_pending else head(connection)


def lost_count(connection: Connection) -> int:
    """How many entries `recover --salvage` recorded as lost. Each may have used a version number of any model."""
    return sum(msgspec.json.decode(entry, type=Entry).lost for entry in connection.scalars(_LOSSES))


def actions(connection: Connection) -> list[str]:
    """The kinds of entry that the log has."""
    return list(connection.scalars(select(log.c.action).distinct()))


def append(connection: Connection, entry: Entry) -> None:
    readable = msgspec.structs.replace(entry, files=[], secret="", target=None, webhook=None)
    row = {
        "seq": entry.seq,
        "at": entry.at,
        "actor": entry.actor,
        "action": entry.action,
        "model_folded": entry.model and fold(entry.model),
        "version": entry.version,
        "alias": series_key(entry.run) if entry.run else entry.alias,
        "git_commit": str(entry.provenance.get("commit", "")).lower() or None,
        "entry": msgspec.json.encode(readable).decode(),
    }
    connection.execute(_APPEND, row)


def add_pending(connection: Connection, entries: list[Entry]) -> None:
    """Keep the full entries as pending until the journal has them."""
    if entries:
        connection.execute(_ADD_PENDING, [{"seq": entry.seq, "entry": msgspec.json.encode(entry)} for entry in entries])


def pending_entries(connection: Connection) -> dict[int, bytes]:
    """The JSON of each pending entry, by sequence number."""
    return {row.seq: row.entry for row in connection.execute(select(pending).order_by(pending.c.seq))}


def clear_pending(connection: Connection, through: int) -> None:
    connection.execute(delete(pending).where(pending.c.seq <= through))


def pushed_from(connection: Connection, name: str, digest: str, commit: str) -> int | None:
    """The number of the version with this digest that was pushed from this git commit, even if it is deleted."""
    query = select(log.c.entry).where(log.c.git_commit == commit.lower(), log.c.model_folded == fold(name))
    entries = (msgspec.json.decode(entry, type=Entry) for entry in connection.scalars(query.order_by(log.c.seq)))
    return next((entry.version for entry in entries if entry.digest == digest), None)
