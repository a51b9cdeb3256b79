"""Log entries. Every change to a registry is an entry, and replaying the entries rebuilds the database."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, get_args

from msgspec import Struct

from registry.records.about import AboutField
from registry.records.errors import Conflict
from registry.records.recipes import Recipe
from registry.records.run import Run
from registry.records.targets import Target
from registry.records.tokens import Token
from registry.records.webhooks import WebhookDefinition

ModelAction = Literal[
    "push", "alias", "rollback", "protect", "unprotect", "tag", "run", "describe", "delete", "restore", "yank", "unyank"
]
AdminAction = Literal["token-create", "token-revoke", "webhook-add", "webhook-remove"]
Action = Literal[ModelAction, AdminAction, "purge", "gc", "repair", "target-add", "target-remove"]
COPIED_ACTIONS = get_args(ModelAction)
ADMIN_ACTIONS = get_args(AdminAction)
"""Only an admin reads these entries, and no webhook gets them."""
EVENTS = tuple(action for action in get_args(Action) if action not in ADMIN_ACTIONS)
LAST_SEQ = 2**63 - 1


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
    provenance: dict[str, str | bool] = {}
    accepted: list[str] = []
    files: list[Recipe] = []
    """Only in the journal. Set for a repair, and for a push that created a version unless copied without files."""

    alias: str | None = None
    previous: int | None = None

    tags: dict[str, str | None] = {}
    metrics: dict[str, float | None] = {}
    """In `tags` and `metrics`, None removes the key."""
    replaced: dict[str, str | float] = {}
    """The previous values of the tags and metrics that changed."""

    about: dict[AboutField, str] = {}
    """For `describe`, the fields that were set. An empty text clears one."""
    run: Run | None = None
    """As its client reported it. `digest` is that of the files that were run."""

    token: Token | None = None
    secret: str = ""
    """The SHA-256 of a new token's secret. Only in the journal."""

    target_name: str | None = None
    target: Target | None = None
    """Only in the journal."""

    webhook_name: str | None = None
    webhook: WebhookDefinition | None = None
    """Only in the journal."""

    freed_bytes: int = 0
    lost: int = 0
    """How many entries the journal lost here. Set on the first of the `repair` entries that replace them."""

    def identity(self) -> tuple[object, ...]:
        """Return a key that is the same in every registry that the entry is copied to."""
        return self.at, self.actor, self.action, self.version, self.alias


class LogPage(Struct):
    entries: list[Entry]
    next: str | None
    head: int = 0
    """The number of the last entry in the whole log."""


class AliasesThen(Struct):
    name: str
    at: datetime
    aliases: dict[str, int]


def refuse_renumbering(name: str, theirs: Iterable[Entry], ours: Iterable[Entry]) -> None:
    """Raise Conflict if the two logs give one version number to different files, even if those are deleted."""
    digests: dict[int | None, str | None] = {}
    for entry in (entry for entry in (*ours, *theirs) if entry.created):
        if digests.setdefault(entry.version, entry.digest) != entry.digest:
            raise Conflict(f"{name}:{entry.version} names other bytes at the destination.", "number-taken")


def now() -> datetime:
    return datetime.now(UTC)
