"""The log's entries. Every change to a registry is one, and replaying them rebuilds it."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from registry.records.recipes import Recipe
from registry.records.tokens import Token

Action = Literal["push", "alias", "tag", "token-create", "token-revoke"]


class Entry(Struct, kw_only=True, omit_defaults=True):
    seq: int
    at: datetime
    actor: str
    action: Action
    model: str | None = None
    version: int | None = None

    digest: str | None = None
    created: bool = False
    message: str = ""
    parent: str | None = None
    origin: str = ""
    provenance: dict[str, str] = {}
    files: list[Recipe] = []
    """Only in the journal, for a push that made a version."""

    alias: str | None = None
    previous: int | None = None

    tags: dict[str, str | None] = {}
    metrics: dict[str, float | None] = {}
    """In both, None removes."""
    replaced: dict[str, str | float] = {}
    """The values that those had before."""

    token: Token | None = None
    secret: str = ""
    """A new token's SHA-256. Only in the journal."""


def now() -> datetime:
    return datetime.now(UTC)
