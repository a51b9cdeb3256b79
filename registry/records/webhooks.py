"""Webhooks: what defines one, and what an admin sees of it."""

from datetime import datetime

from msgspec import Struct


class WebhookDefinition(Struct):
    """Only the journal and the `webhooks` table hold this. No response has it, since the URL may be a secret too."""

    url: str
    secret: str
    events: list[str] = []
    patterns: list[str] = []


class NewWebhook(Struct):
    name: str
    secret: str


class Delivery(Struct):
    """The result of one call. Its message never names the address."""

    at: datetime
    ok: bool
    message: str
    status: int | None = None

    @property
    def is_gone(self) -> bool:
        """True if the receiver asked for no more calls."""
        return self.status == 410


class Webhook(Struct):
    name: str
    host: str
    """The host and the port of its URL."""
    events: list[str]
    patterns: list[str]
    backlog: int
    last: Delivery | None
    failures: int
    """How many calls in a row have failed."""
    retry_at: datetime | None


class Webhooks(Struct):
    webhooks: list[Webhook]
