"""The results of delete, restore, prune, gc, usage, verify, recover, copy and import."""

import hashlib
from collections.abc import Iterable

from msgspec import Struct

from registry.records.errors import Conflict
from registry.records.graph import Notice
from registry.records.log import Entry
from registry.records.tokens import Token


class VersionRef(Struct):
    name: str
    version: int
    size: int

    def __str__(self) -> str:
        return f"{self.name}:{self.version}"


def plan_digest(versions: Iterable[VersionRef] | None) -> str | None:
    """Digest the versions that a dry run listed. Unlike the list, the digest always fits in a URL."""
    if versions is None:
        return None
    return hashlib.sha256("".join(sorted(f"{version}\n" for version in versions)).encode()).hexdigest()


def check_expected(versions: Iterable[VersionRef], expect: str | None) -> None:
    if expect is not None and plan_digest(versions) != expect:
        raise Conflict(
            "The versions to remove have changed since they were shown. Nothing was removed. Run it again.",
            "plan-changed",
        )


class TrashResult(Struct):
    """The versions that were moved to the trash, or restored from it."""

    versions: list[VersionRef]
    dry_run: bool = False
    spared: list[VersionRef] = []
    """The versions that `prune` kept only because an alias would roll back to them."""


class GcResult(Struct):
    versions: list[VersionRef]
    """The versions that were purged from the trash."""
    uploads: int
    objects: int
    freed_bytes: int
    dry_run: bool
    waiting_versions: int = 0
    """How many versions stay in the trash because they were deleted too recently."""
    waiting_bytes: int = 0
    retained_bytes: int = 0
    """Bytes deleted but not freed: a versioned bucket keeps them until its lifecycle rule expires them."""
    base_bytes: int = 0
    """The size of purged versions' chunks that are kept because other versions' deltas use them as bases."""
    base_users: list[VersionRef] = []


class ModelUsage(Struct):
    name: str
    versions: int
    pushed_bytes: int
    stored_bytes: int
    """The stored size of the model's chunks, including those shared with other models."""


class Usage(Struct):
    versions: int
    pushed_bytes: int
    trash_versions: int
    trash_bytes: int
    stored_bytes: int
    """The stored size of all chunks, including those of the trash."""
    models: list[ModelUsage]
    """The largest models."""


class Verified(Struct):
    versions: int
    chunks: int
    read_bytes: int
    damaged: list[VersionRef]
    problems: list[Notice]
    repaired: int = 0
    """How many chunks were replaced."""
    unindexed: list[VersionRef] = []
    """Versions without graph metadata, because `recover` could not read them. Searches miss them."""
    full: bool = True
    """False if the chunks and the journal were only listed, and not read."""

    @property
    def ok(self) -> bool:
        return not self.problems


class Recovered(Struct):
    entries: int
    versions: int
    """How many versions were indexed."""
    failed: list[Notice]
    """Versions that are listed again, but whose bytes cannot be read."""
    rewritten: int = 0
    """How many missing journal entries were rewritten from the database."""
    lost: list[Notice] = []
    """The entries that the journal has lost, and the consequences."""
    tokens: list[Token] = []
    """The tokens that are valid now."""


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


class ImportedModel(Struct):
    name: str
    source_name: str
    versions: list[int] = []
    """The numbers of the versions that this import brought."""
    bytes: int = 0
    existing: int = 0
    """How many of the source's versions were here already."""
    changes: list[Entry] = []
    """The changes of aliases, tags, metrics and the description. Their `seq` is 0."""


class Imported(Struct):
    source: str
    """The source's address, without credentials."""
    dry_run: bool
    models: list[ImportedModel] = []
    renamed: list[Notice] = []
    left_out: list[Notice] = []
    kept: list[Notice] = []
    """What differs from the source, and was not changed here."""
    failed: list[Notice] = []
