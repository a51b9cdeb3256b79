"""Handlers that add, list, test and remove webhooks."""

import re
import secrets
from contextlib import suppress

from sqlalchemy import Connection

from registry.index import webhooks
from registry.protocol.requests import AddWebhook, ListWebhooks, PingWebhook, RemoveWebhook
from registry.records.errors import BadInput, Conflict, Forbidden, NotFound, Unavailable
from registry.records.log import EVENTS, now
from registry.records.refs import model_name
from registry.records.text import fold, storable, suggestion
from registry.records.webhook_hosts import Address, listed_address, parse_url
from registry.records.webhooks import Delivery, NewWebhook, Webhook, WebhookDefinition, Webhooks
from registry.service import webhook_call
from registry.service.context import Context
from registry.store import webhook_positions

_MOST_WEBHOOKS = _MOST_PATTERNS = 100


def add(context: Context, request: AddWebhook) -> NewWebhook:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name := fold(request.name)):  # not repeated: it may be a misplaced URL
        raise BadInput("A webhook's name has up to 64 letters, digits and ._-, and comes before its URL.", "bad-name")
    for event in request.events:
        if event not in EVENTS:
            raise BadInput(
                f"There is no event '{storable(event, 80)}'.{suggestion(event, EVENTS)} "
                f"The events are {', '.join(EVENTS)}.",
                "bad-event",
            )
    if len(request.patterns) > _MOST_PATTERNS:
        raise BadInput(f"A webhook may have at most {_MOST_PATTERNS} patterns.")
    for pattern in request.patterns:
        try:
            model_name(pattern.replace("*", "x"))
        except BadInput:
            raise BadInput(
                f"'{storable(pattern, 80)}' is not a pattern. Write a model's name, with * for any text.", "bad-name"
            ) from None
    _require_listed(context, request.url)
    events = list(dict.fromkeys(request.events))
    definition = WebhookDefinition(request.url, webhook_call.new_secret(), events, request.patterns)
    with context.transaction() as transaction:
        names = [hook.name for hook in webhooks.every(transaction.connection)]
        if name in names:
            raise Conflict(f"There is already a webhook named {name}. Remove it first.", "webhook-exists")
        if len(names) >= _MOST_WEBHOOKS:
            raise Conflict(f"A registry may have at most {_MOST_WEBHOOKS} webhooks.", "too-many-webhooks")
        transaction.record("webhook-add", webhook_name=name, webhook=definition)
    return NewWebhook(name, definition.secret)


def list_webhooks(context: Context, _: ListWebhooks) -> Webhooks:
    with context.database.read() as connection:
        return Webhooks([_summary(connection, hook) for hook in webhooks.every(connection)])


def ping(context: Context, request: PingWebhook) -> Delivery:
    with context.database.read() as connection:
        hook = _resolve(connection, request.name)
    address, message_id = _require_listed(context, hook.definition.url), f"msg_{secrets.token_hex(16)}"
    data = {"webhook_name": hook.name, "actor": context.caller.name}
    delivery = webhook_call.call(address, hook.definition.secret, message_id, "test", now(), data).delivery
    if delivery.ok and (hook.retry_at or hook.is_stopped):  # the receiver is back, so its backlog need not wait
        with context.database.write() as connection:
            webhooks.set_state(connection, hook.id, retry_at=None, last=delivery)
    return delivery


def remove(context: Context, request: RemoveWebhook) -> Webhook:
    with context.transaction() as transaction:
        hook = _resolve(transaction.connection, request.name)
        removed = _summary(transaction.connection, hook)
        transaction.record("webhook-remove", webhook_name=hook.name)
    with suppress(Unavailable, OSError):  # a leftover is harmless, and `recover` removes it
        webhook_positions.remove(context.objects, hook.id)
    return removed


def _require_listed(context: Context, url: str) -> Address:
    if address := listed_address(url, context.webhook_hosts):
        return address
    host = parse_url(url).host
    if context.webhook_hosts:
        raise Forbidden(
            f"{host} is not a listed webhook host. The server's operator can add `--webhook-host {host}`.",
            "host-not-listed",
        )
    raise Forbidden(
        f"No webhook host is listed. Only a server sends webhooks: start it with `registry serve --webhook-host "
        f"{host}`, and run this command against its address. `registry log --follow` needs no server.",
        "host-not-listed",
    )


def _resolve(connection: Connection, name: str) -> webhooks.Hook:
    if not (hook := webhooks.named(connection, fold(storable(name)))):
        raise NotFound(f"There is no webhook named {storable(name, 80)}.", "no-such-webhook")
    return hook


def _summary(connection: Connection, hook: webhooks.Hook) -> Webhook:
    return Webhook(
        name=hook.name,
        host=str(parse_url(hook.definition.url).host),
        events=hook.definition.events,
        patterns=hook.definition.patterns,
        backlog=webhooks.backlog(connection, hook),
        last=hook.last,
        failures=hook.failures,
        retry_at=hook.retry_at,
    )
