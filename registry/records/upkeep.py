"""The answers of deleting, freeing, checking, recovering and copying."""

from msgspec import Struct

from registry.records.facts import Notice


class Named(Struct):
    name: str
    version: int
    size: int

    def __str__(self) -> str:
        return f"{self.name}:{self.version}"


class Moved(Struct):
    """Versions that went into the trash, or came out of it."""

    versions: list[Named]
    dry_run: bool = False


class Collected(Struct):
    versions: list[Named]
    """Those that left the trash for good."""
    uploads: int
    objects: int
    freed_bytes: int
    dry_run: bool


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
    damaged: list[Named]
    problems: list[Notice]
    repaired: int = 0
    """How many chunks were replaced."""

    @property
    def ok(self) -> bool:
        return not self.problems


class Recovered(Struct):
    entries: int
    versions: int
    failed: list[Notice]
    """Versions that are back in the index, but whose bytes cannot be read."""


class Copied(Struct):
    models: int = 0
    versions: int = 0
    entries: int = 0
    sent_bytes: int = 0
    failed: list[Notice] = []
