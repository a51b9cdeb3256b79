"""Questions about the past, which the log answers."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import BigInteger, Connection, Select, literal, select

from registry.index.cursors import check_limit, decode_cursor, encode_cursor
from registry.index.database import in_groups
from registry.index.schema import aliases, log, models
from registry.records.log import Entry, LogPage
from registry.records.refs import LATEST, Ref
from registry.records.text import fold

_decode = msgspec.json.Decoder(Entry).decode
_MOVES = (
    select(log.c.model_folded, log.c.alias, log.c.action, log.c.version)
    .where(log.c.action.in_(("alias", "rollback")))
    .order_by(log.c.seq)
)
_Trails = dict[tuple[str, str], list[int | None]]
"""By folded model name and alias."""


def page(connection: Connection, ref: Ref | None, limit: int, cursor: str | None, *, tokens: bool) -> LogPage:
    """Newest first; of everything, or of one model, alias or version."""
    check_limit(limit)
    query = select(log.c.entry).order_by(log.c.seq.desc()).limit(limit + 1)
    if not tokens:
        query = query.where(log.c.action.not_in(("token-create", "token-revoke")))
    if ref:
        query = query.where(log.c.model_folded == fold(ref.name))
        query = query.where(log.c.alias == ref.alias) if ref.alias else query
        query = query if ref.number is None else query.where(log.c.version == ref.number)
    if cursor:
        last: tuple[int] = decode_cursor(cursor, tuple[int])
        query = query.where(log.c.seq < literal(last[0], BigInteger))
    entries = [_decode(entry) for entry in connection.scalars(query)]
    return LogPage(entries[:limit], encode_cursor([entries[limit - 1].seq]) if len(entries) > limit else None)


def of_model(connection: Connection, name: str, number: int | None = None) -> list[Entry]:
    """Oldest first; with `number`, only those that name that version."""
    query = select(log.c.entry).where(log.c.model_folded == fold(name)).order_by(log.c.seq)
    query = query if number is None else query.where(log.c.version == number)
    return [_decode(entry) for entry in connection.scalars(query)]


def between(connection: Connection, first: int, last: int) -> list[Entry]:
    query = select(log.c.entry).where(log.c.seq.between(first, last)).order_by(log.c.seq)
    return [_decode(entry) for entry in connection.scalars(query)]


def trail(connection: Connection, name: str, alias: str) -> list[int | None]:
    """Where an alias has pointed, less the steps that were rolled back. None is a time when it was removed."""
    moves = _MOVES.where(log.c.model_folded == fold(name), log.c.alias == alias)
    return _trails(connection, moves)[fold(name), alias]


def current_trails(connection: Connection, names: Iterable[str]) -> _Trails:
    """Of every alias that these models have now."""
    named = _MOVES.join_from(log, models, models.c.name_folded == log.c.model_folded)
    moves = named.join(aliases, (aliases.c.model_id == models.c.id) & (aliases.c.name == log.c.alias))
    found: _Trails = {}
    for group in in_groups({fold(name) for name in names}):
        found |= _trails(connection, moves.where(log.c.model_folded.in_(group)))
    return found


def _trails(connection: Connection, moves: Select[Any, Any, Any, Any]) -> _Trails:
    found: _Trails = defaultdict(list)
    for name, alias, action, number in connection.execute(moves):
        if action == "rollback":
            found[name, alias] = back_from(found[name, alias])[:-1]
        found[name, alias].append(number)
    return found


def fallbacks(steps: list[int | None]) -> list[int]:
    """The other versions that the alias has named, the last first."""
    return [number for number in dict.fromkeys(reversed(steps)) if number and number != steps[-1]]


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
