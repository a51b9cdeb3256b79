"""The webhooks, and each one's position in the log, which is its outbox."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, delete, func, insert, or_, select, update

from registry.index.schema import log, webhooks
from registry.records.log import ADMIN_ACTIONS, Entry
from registry.records.text import fold
from registry.records.webhooks import Delivery, WebhookDefinition


class Hook(Struct):
    id: int
    """The number of the entry that added it."""
    name: str
    definition: WebhookDefinition
    position: int
    """No entry up to this one is still to be sent."""
    last: Delivery | None
    failures: int
    retry_at: datetime | None
    lease: str | None
    lease_until: datetime | None

    @property
    def is_stopped(self) -> bool:
        return bool(self.last and self.last.is_gone)

    def is_due(self, moment: datetime) -> bool:
        if self.is_stopped:
            return False
        return all(until is None or until <= moment for until in (self.retry_at, self.lease_until))


def change(connection: Connection, name: str, seq: int, definition: WebhookDefinition | None) -> None:
    """Add or replace the webhook. Without a definition, remove it."""
    connection.execute(delete(webhooks).where(webhooks.c.name == name))
    if definition:
        row = {"id": seq, "name": name, "definition": msgspec.to_builtins(definition), "position": seq, "failures": 0}
        connection.execute(insert(webhooks), row)


def every(connection: Connection, *conditions: ColumnElement[bool]) -> list[Hook]:
    rows = connection.execute(select(webhooks).where(*conditions).order_by(webhooks.c.name))
    return [msgspec.convert(row, Hook, from_attributes=True) for row in rows]


def named(connection: Connection, name: str) -> Hook | None:
    return next(iter(every(connection, webhooks.c.name == name)), None)


def with_id(connection: Connection, webhook_id: int) -> Hook | None:
    return next(iter(every(connection, webhooks.c.id == webhook_id)), None)


def set_state(connection: Connection, webhook_id: int, **values: Any) -> None:
    if "last" in values:
        values["last"] = msgspec.to_builtins(values["last"])
    connection.execute(update(webhooks).where(webhooks.c.id == webhook_id).values(values))


def advance(connection: Connection, positions: Mapping[int, int]) -> None:
    """Move webhooks forward to these positions, and never back."""
    for webhook_id, position in positions.items():
        behind = webhooks.c.id == webhook_id, webhooks.c.position < position
        connection.execute(update(webhooks).where(*behind).values(position=position))


def release(connection: Connection, lease: str) -> None:
    connection.execute(update(webhooks).where(webhooks.c.lease == lease).values(lease=None, lease_until=None))


def next_entry(connection: Connection, hook: Hook) -> Entry | None:
    entry = connection.scalar(select(log.c.entry).where(*_unsent(hook)).order_by(log.c.seq).limit(1))
    return msgspec.json.decode(entry, type=Entry) if entry else None


def backlog(connection: Connection, hook: Hook) -> int:
    return connection.execute(select(func.count()).select_from(log).where(*_unsent(hook))).scalar_one()


def _unsent(hook: Hook) -> list[ColumnElement[bool]]:
    conditions = [log.c.seq > hook.position, log.c.action.not_in(ADMIN_ACTIONS)]
    if events := hook.definition.events:
        conditions.append(log.c.action.in_([*events, "rollback"] if "alias" in events else events))
    if patterns := hook.definition.patterns:
        likes = (re.sub("[%_!]", r"!\g<0>", fold(pattern)).replace("*", "%") for pattern in patterns)
        conditions.append(or_(*(log.c.model_folded.like(like, escape="!") for like in likes)))
    return conditions
