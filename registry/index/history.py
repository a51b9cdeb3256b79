"""Questions about the past, which the log answers."""

from datetime import datetime

import msgspec
from sqlalchemy import BigInteger, Connection, literal, select

from registry.index.paging import check_limit, cursor_at, place_of
from registry.index.schema import log
from registry.records.log import Entry, LogPage
from registry.records.names import LATEST, Ref
from registry.records.text import fold

_decode = msgspec.json.Decoder(Entry).decode


def page(connection: Connection, ref: Ref | None, limit: int, cursor: str | None) -> LogPage:
    """Newest first; of everything, or of one model, alias or version."""
    check_limit(limit)
    query = select(log.c.entry).order_by(log.c.seq.desc()).limit(limit + 1)
    if ref:
        query = query.where(log.c.model_folded == fold(ref.name))
        query = query.where(log.c.alias == ref.alias) if ref.alias else query
        query = query if ref.number is None else query.where(log.c.version == ref.number)
    if cursor:
        last: tuple[int] = place_of(cursor, tuple[int])
        query = query.where(log.c.seq < literal(last[0], BigInteger))
    entries = [_decode(entry) for entry in connection.scalars(query)]
    return LogPage(entries[:limit], cursor_at([entries[limit - 1].seq]) if len(entries) > limit else None)


def of_model(connection: Connection, name: str, alias: str | None = None) -> list[Entry]:
    """Oldest first."""
    query = select(log.c.entry).where(log.c.model_folded == fold(name)).order_by(log.c.seq)
    return [_decode(entry) for entry in connection.scalars(query.where(log.c.alias == alias) if alias else query)]


def trail(connection: Connection, name: str, alias: str) -> list[int | None]:
    """Where an alias has pointed, less the steps that were rolled back. None is a time when it was removed."""
    steps: list[int | None] = []
    for entry in of_model(connection, name, alias):
        if entry.action == "rollback":
            steps = back_from(steps)[:-1]
        if entry.action in ("alias", "rollback"):
            steps.append(entry.version)
    return steps


def back_from(steps: list[int | None]) -> list[int | None]:
    """The trail up to the last other version that the alias named."""
    earlier = steps[:-1]
    while earlier and earlier[-1] in (None, steps[-1]):
        earlier.pop()
    return earlier


def aliases_at(connection: Connection, name: str, moment: datetime) -> dict[str, int]:
    named, alive = dict[str, int | None](), set[int]()
    for entry in of_model(connection, name):
        if entry.at <= moment and entry.action in ("alias", "rollback") and entry.alias:
            named[entry.alias] = entry.version
        elif entry.at <= moment and entry.version:
            if entry.created or entry.action == "restore":
                alive.add(entry.version)
            elif entry.action == "delete":
                alive.discard(entry.version)
    named[LATEST] = max(alive, default=None)
    return {alias: number for alias, number in sorted(named.items()) if number}
