"""Queries on the log: pages of history, and where aliases pointed in the past."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import BigInteger, Connection, Select, literal, select

from registry.index.cursors import check_limit, decode_cursor, encode_cursor
from registry.index.database import in_groups
from registry.index.log import head
from registry.index.schema import aliases, log, models
from registry.records.errors import BadInput
from registry.records.log import ADMIN_ACTIONS, LAST_SEQ, Entry, LogPage
from registry.records.refs import LATEST, Ref
from registry.records.text import fold

_decode = msgspec.json.Decoder(Entry).decode
_MOVES = (
    select(log.c.model_folded, log.c.alias, log.c.action, log.c.version)
    .where(log.c.action.in_(("alias", "rollback")))
    .order_by(log.c.seq)
)
_Trails = dict[tuple[str, str], list[int | None]]
"""The trail of each alias, keyed by (folded model name, alias)."""


def page(
    connection: Connection, ref: Ref | None, limit: int, cursor: str | None, after: int | None, *, admin: bool
) -> LogPage:
    """A page of the log: newest first, or oldest first from `after`. `ref` narrows it to a model, alias or version."""
    check_limit(limit)
    query = select(log.c.entry).order_by(log.c.seq.desc() if after is None else log.c.seq).limit(limit + 1)
    if after is not None:
        if not 0 <= after <= LAST_SEQ:
            raise BadInput(f"{after} is not the number of a log entry. Use 0 to start at the first.")
        query = query.where(log.c.seq > literal(after, BigInteger))
    if not admin:
        query = query.where(log.c.action.not_in(ADMIN_ACTIONS))
    if ref:
        query = query.where(log.c.model_folded == fold(ref.name))
        if ref.alias:
            query = query.where(log.c.alias == ref.alias)
        if ref.number is not None:
            query = query.where(log.c.version == ref.number)
    if cursor:
        last: tuple[int] = decode_cursor(cursor, tuple[int])
        seq = literal(last[0], BigInteger)
        query = query.where(log.c.seq < seq if after is None else log.c.seq > seq)
    entries = [_decode(entry) for entry in connection.scalars(query)]
    next_cursor = encode_cursor([entries[limit - 1].seq]) if len(entries) > limit else None
    return LogPage(entries[:limit], next_cursor, head(connection))


def of_model(connection: Connection, name: str, number: int | None = None) -> list[Entry]:
    """The model's entries, oldest first. With `number`, only the entries of that version."""
    query = select(log.c.entry).where(log.c.model_folded == fold(name)).order_by(log.c.seq)
    if number is not None:
        query = query.where(log.c.version == number)
    return [_decode(entry) for entry in connection.scalars(query)]


def between(connection: Connection, first: int, last: int) -> list[Entry]:
    query = select(log.c.entry).where(log.c.seq.between(first, last)).order_by(log.c.seq)
    return [_decode(entry) for entry in connection.scalars(query)]


def trail(connection: Connection, name: str, alias: str) -> list[int | None]:
    """The versions that an alias has pointed to, in order, without moves that were rolled back. None is a removal."""
    moves = _MOVES.where(log.c.model_folded == fold(name), log.c.alias == alias)
    return _trails(connection, moves)[fold(name), alias]


def current_trails(connection: Connection, names: Iterable[str]) -> _Trails:
    """The trail of every alias that these models have now."""
    model_moves = _MOVES.join_from(log, models, models.c.name_folded == log.c.model_folded)
    moves = model_moves.join(aliases, (aliases.c.model_id == models.c.id) & (aliases.c.name == log.c.alias))
    trails: _Trails = {}
    for group in in_groups({fold(name) for name in names}):
        trails |= _trails(connection, moves.where(log.c.model_folded.in_(group)))
    return trails


def _trails(connection: Connection, moves: Select[Any, Any, Any, Any]) -> _Trails:
    trails: _Trails = defaultdict(list)
    for name, alias, action, number in connection.execute(moves):
        if action == "rollback":
            trails[name, alias] = back_from(trails[name, alias])[:-1]
        trails[name, alias].append(number)
    return trails


def fallbacks(steps: list[int | None]) -> list[int]:
    """The other versions that the alias has pointed to, most recent first."""
    return [number for number in dict.fromkeys(reversed(steps)) if number and number != steps[-1]]


def back_from(steps: list[int | None]) -> list[int | None]:
    """The trail up to the last version in it that differs from the current one."""
    earlier = steps[:-1]
    while earlier and earlier[-1] in (None, steps[-1]):
        earlier.pop()
    return earlier


def aliases_at(connection: Connection, name: str, moment: datetime) -> dict[str, int]:
    numbers, live, yanked = dict[str, int | None](), set[int](), set[int]()
    for entry in of_model(connection, name):
        if entry.at <= moment and entry.action in ("alias", "rollback") and entry.alias:
            numbers[entry.alias] = entry.version
        elif entry.at <= moment and entry.version:
            if entry.created or entry.action == "restore":
                live.add(entry.version)
            elif entry.action == "delete":
                live.discard(entry.version)
            elif entry.action == "yank":
                yanked.add(entry.version)
            elif entry.action == "unyank":
                yanked.discard(entry.version)
    numbers[LATEST] = max(live - yanked, default=None)
    return {alias: number for alias, number in sorted(numbers.items()) if number}
