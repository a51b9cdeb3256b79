"""Yanks: versions that are marked as bad, each with a reason."""

from collections.abc import Iterable

from msgspec import Struct

from registry.records.errors import Conflict
from registry.records.text import clipped


class YankedWarning(UserWarning):
    """A pull got a version that is yanked."""


class YankedFiles(Struct):
    """A yank that is in force. It outlasts its version, so that the same files do not come back as a new one."""

    version: int
    digest: str
    reason: str


class Yanked(Struct):
    name: str
    version: int
    yanked: str | None
    """The reason, or None after an undo."""
    changed: bool
    latest: int | None
    """The model's latest version now. None if it has none."""
    aliases: list[str]
    """The aliases that name the version. A yank moves none."""
    protected: list[str]
    """Those of `aliases` that only an admin may move."""
    same_files: list[int]
    """The model's other versions that have the same files, and are not yanked."""
    can_roll_back: list[str] = []
    """Those of `aliases` that a rollback would move to a version that is neither yanked nor deleted."""


def yanked_text(ref: object, reason: str) -> str:
    """Return one sentence that says that the version is yanked, and why."""
    text = f"{ref} is yanked: {clipped(reason, 500)}"
    return text if text.endswith((".", "!", "?", "…")) else f"{text}."


def refuse_alias(ref: object, reason: str | None, alias: str) -> None:
    """Raise Conflict if the version has a reason for a yank."""
    if reason:
        advice = f"If it is good after all, run `registry yank {ref} --undo`."
        raise Conflict(f"{yanked_text(ref, reason)} It cannot be made {alias}. {advice}", "yanked")


def refuse_yanked_files(name: str, digest: str, yanks: Iterable[YankedFiles]) -> None:
    """Raise Conflict if a new version with this digest would bring back the files of a yanked one."""
    if yank := next((yank for yank in yanks if yank.digest == digest), None):
        ref = f"{name}:{yank.version}"
        advice = f"If they are good after all, run `registry yank {ref} --undo`."
        raise Conflict(f"{yanked_text(ref, yank.reason)} These are the same files. {advice}", "yanked")
