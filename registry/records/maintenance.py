"""The answers of deleting, freeing, checking, recovering and copying."""

import hashlib
from collections.abc import Iterable

from msgspec import Struct

from registry.records.errors import Conflict
from registry.records.graph import Notice
from registry.records.tokens import Token


class VersionRef(Struct):
    name: str
    version: int
    size: int

    def __str__(self) -> str:
        return f"{self.name}:{self.version}"


def plan_digest(versions: Iterable[VersionRef] | None) -> str | None:
    """Stands for what a dry run listed, and fits in an address however long the list."""
    if versions is None:
        return None
    return hashlib.sha256("".join(sorted(f"{one}\n" for one in versions)).encode()).hexdigest()


def check_expected(going: Iterable[VersionRef], expect: str | None) -> None:
    if expect is not None and plan_digest(going) != expect:
        raise Conflict(
            "The versions that would go are no longer those that were shown. Nothing was removed. Run it again.",
            "plan-changed",
        )


class TrashResult(Struct):
    """Versions that went into the trash, or came out of it."""

    versions: list[VersionRef]
    dry_run: bool = False
    spared: list[VersionRef] = []
    """Those that `prune` kept only because an alias would roll back to them."""


class GcResult(Struct):
    versions: list[VersionRef]
    """Those that left the trash for good."""
    uploads: int
    objects: int
    freed_bytes: int
    dry_run: bool
    waiting_versions: int = 0
    """Those that stay in the trash, since their time has not come."""
    waiting_bytes: int = 0
    retained_bytes: int = 0
    """Deleted but not freed: a versioned bucket keeps them until its lifecycle rule expires them."""
    base_bytes: int = 0
    """Of purged versions' chunks that stay, since other versions are stored as differences from them."""
    base_users: list[VersionRef] = []


class ModelUsage(Struct):
    name: str
    versions: int
    pushed_bytes: int
    stored_bytes: int
    """Of the chunks that it uses, which other models may use too."""


class Usage(Struct):
    versions: int
    pushed_bytes: int
    trash_versions: int
    trash_bytes: int
    stored_bytes: int
    """All chunks, those of the trash included."""
    models: list[ModelUsage]
    """The largest."""


class Verified(Struct):
    versions: int
    chunks: int
    read_bytes: int
    damaged: list[VersionRef]
    problems: list[Notice]
    repaired: int = 0
    """How many chunks were replaced."""
    unindexed: list[VersionRef] = []
    """Versions with no facts, as `recover` leaves those that it cannot read. A search misses them."""
    full: bool = True
    """False if the chunks and the journal were only listed, and not read."""

    @property
    def ok(self) -> bool:
        return not self.problems


class Recovered(Struct):
    entries: int
    versions: int
    """How many were indexed."""
    failed: list[Notice]
    """Versions that are listed again, but have no facts since their bytes cannot be read."""
    rewritten: int = 0
    """How many entries the journal lacked and got from the database."""
    lost: list[Notice] = []
    """What the journal has lost, and what follows from that."""
    tokens: list[Token] = []
    """The tokens in force."""


class Copied(Struct):
    models: int = 0
    versions: int = 0
    entries: int = 0
    sent_bytes: int = 0
    failed: list[Notice] = []
    restored: list[str] = []
    """The versions that the destination had deleted, and that were brought back."""
    skipped: list[str] = []
    """Versions whose history was copied without their files, since the source has deleted them."""
    in_source_trash: list[str] = []
    """With `restore`: the versions that stay deleted, since the source has them only in its trash."""
